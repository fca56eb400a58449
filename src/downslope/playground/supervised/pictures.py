"""A network's numbers, cut down to what the page can draw."""

from functools import lru_cache

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.playground.wire import Message

MOST_LINKS = 150  # between two layers
MOST_SHOWN = 8  # rows and columns of a table of gradients


@lru_cache(maxsize=32)
def _grid(side: int, features: tuple[str, ...]) -> Array:
    return ds.datasets.features(ds.datasets.grid(side), features).astype(np.float32)


def _shades(values: Array) -> Array:
    """From −1 to 1 as bytes."""
    return np.asarray(np.fmin(np.fmax(values, -1), 1) * 127.49 + 128, np.uint8)  # fmax drops NaN.


def _signed(net: ds.Network, prediction: Array) -> Array:
    """With two classes, −1 for the one and 1 for the other."""
    return 2 * prediction - 1 if net.output.name == "sigmoid" else prediction


def surface(net: ds.Network, features: tuple[str, ...], side: int) -> Message:
    """The prediction over the square: a signed shade or, among several classes, the likeliest one and its lead."""
    a = net.predict(_grid(side, features), threads=1)
    if net.output.name != "softmax":
        return {"side": side, "shades": _shades(_signed(net, a))}
    ranked = np.sort(a, axis=1)
    return {"side": side, "shades": _shades(ranked[:, -1] - ranked[:, -2]), "classes": a.argmax(1).astype(np.uint8)}


def heat_maps(net: ds.Network, features: tuple[str, ...]) -> Message:
    """For each layer from the inputs on, each unit's output over the square. Inner ones are scaled to ±1."""
    side = 32 if sum(net.sizes) <= 100 else 20
    trace = net.inspect(_grid(side, features))
    *inner, last = trace.inputs, *(layer.a for layer in trace.layers)
    with np.errstate(all="ignore"):
        maps = [*(a / (np.abs(a).max(axis=0) + 1e-12) for a in inner), _signed(net, last)]
    return {"side": side, "layers": [_shades(a.T) for a in maps]}


def links(net: ds.Network) -> list[Array]:
    """For each layer, rows of (from, to, weight) for its largest weights, the largest last."""
    found = []
    for weights in net.weights:
        sizes = np.abs(weights).ravel()
        largest = np.argpartition(sizes, -min(MOST_LINKS, sizes.size))[-MOST_LINKS:]
        index = np.unravel_index(largest[sizes[largest].argsort()], weights.shape)
        found.append(np.stack([*index, weights[index]], axis=1))
    return found


def backpropagation(net: ds.Network, x: Array, y: Array, loss: str, layer: int, unit: int) -> Message:
    """One point's way forward and back, from `Network.inspect`. The tables include the chosen unit."""
    trace = net.inspect(x[None], y[None], loss)
    tables = []
    for number, seen in enumerate(trace.layers):
        assert seen.delta is not None
        assert seen.weight_gradient is not None
        first = unit // MOST_SHOWN * MOST_SHOWN if number == layer else 0
        gradients = seen.weight_gradient.T[first : first + MOST_SHOWN, :MOST_SHOWN]
        tables.append(
            {"z": seen.z[0], "a": seen.a[0], "delta": seen.delta[0], "first": first, "gradients": list(gradients)}
        )
    found = {"x": x, "y": y, "loss": trace.loss, "layers": tables}
    activation = (*net.architecture.activations, net.output)[layer]
    if activation.name != "softmax":
        found["slope"] = _slope(activation, float(trace.layers[layer].z[0, unit]))
    if layer < len(tables) - 1:
        found["outgoing"] = net.weights[layer + 1][unit]
    return found


def _slope(activation: ds.Activation, z: float) -> float:
    alone = ds.Network([1, 1], output=activation, initializer=ds.Constant(1))
    return float(alone.jacobian([[z]]).item()) if np.isfinite(z) else np.nan
