"""`from_torch`: a PyTorch `Sequential` as a `Model`. It goes by the modules' attributes, and never imports PyTorch."""

from collections.abc import Callable, Iterator
from math import pi, sqrt
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.models.model import Model
from downslope.nn.activations import Activation, LeakyReLU
from downslope.nn.layers import BatchNorm, Dense, Dropout, Embedding, Input, Layer, LayerNorm

Function = Callable[[Value], Value]


def _gelu(module: Any) -> Function:
    if module.approximate == "none":
        return Activation.resolve("gelu")
    return lambda z: 0.5 * z * (1 + ops.tanh(sqrt(2 / pi) * (z + 0.044715 * z**3)))


def _across_units(module: Any, function: Function) -> Function:
    if module.dim not in (1, -1, None):
        raise InputError(f"{module} mixes rows. Only dim=1 can be brought in.")
    return function


_ACTIVATIONS: dict[str, Callable[[Any], Function]] = {
    **dict.fromkeys(
        ("ReLU", "Sigmoid", "Tanh", "SELU", "SiLU"), lambda m: Activation.resolve(type(m).__name__.lower())
    ),
    "LeakyReLU": lambda module: LeakyReLU(module.negative_slope),
    "GELU": _gelu,
    "ELU": lambda module: lambda z: ops.where(z > 0, z, module.alpha * ops.expm1(z)),
    "Mish": lambda module: lambda z: z * ops.tanh(ops.softplus(z)),
    "Softplus": lambda m: lambda z: ops.where(m.beta * z > m.threshold, z, ops.softplus(m.beta * z) / m.beta),
    "Softmax": lambda module: _across_units(module, Activation.resolve("softmax")),
    "LogSoftmax": lambda module: _across_units(module, ops.log_softmax),
}
_PASS_ON = "Identity", "Flatten"


def from_torch(sequential: Any, n_inputs: int | None = None) -> Model:
    """A model with the same layers and a copy of their weights.

    `n_inputs` is needed only if the first layer does not tell it, as an `Embedding` of several columns does not.
    """
    modules = _on_rows(list(_modules_in(sequential)), n_inputs or 1)
    first = next((module for module in modules if _kind(module) not in (*_ACTIVATIONS, "Dropout")), None)
    widths = [getattr(first, name, None) for name in ("in_features", "num_features", "normalized_shape")]
    x = a = Input(n_inputs or next((int(np.prod(width)) for width in widths if width), 1))
    layers: dict[int, Layer] = {}  # by the module's identity, since one that is listed twice shares its weights
    numbers: dict[Layer, dict[str, Array]] = {}
    while modules:
        module = modules.pop(0)
        if _kind(module) in _ACTIVATIONS:
            a = _ACTIVATIONS[_kind(module)](module)(a)
        elif _kind(module) == "Dropout":
            a = Dropout(module.p)(a)
        else:
            layer = layers.setdefault(id(module), _layer_for(module))
            numbers[layer] = _tensors_of(module)
            if getattr(module, "in_features", a.n_units) != a.n_units:
                raise InputError(f"{module} would get {a.n_units} inputs. Give n_inputs, the columns of your data.")
            if isinstance(layer, Dense):  # It takes the activation that follows, so that `inspect` shows z and a.
                is_activated = bool(modules) and _kind(modules[0]) in _ACTIVATIONS
                layer.activation = _ACTIVATIONS[_kind(modules[0])](modules.pop(0)) if is_activated else lambda z: z
            a = layer(a)
    arrays = [array for tensors in numbers.values() for array in tensors.values()]
    model = Model(x, a, dtype="float64" if any(array.dtype == np.float64 for array in arrays) else "float32")
    for layer, tensors in numbers.items():
        for role, array in tensors.items():
            model.parameters[f"{model.graph.names[layer]}.{role}"] = array
    return model


def _kind(module: Any) -> str:
    """A subclass from elsewhere may compute anything, so only PyTorch's own classes are known."""
    kind = type(module)
    return kind.__name__ if kind.__module__.startswith("torch.nn.") else f"{kind.__module__}.{kind.__name__}"


def _modules_in(module: Any) -> Iterator[Any]:
    if getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None):
        raise InputError(
            f"Cannot bring in a {_kind(module)} with hooks, which may change what it computes. Remove them first, "
            "as torch.nn.utils.prune.remove and remove_weight_norm do."
        )
    if _kind(module) == "Sequential":
        for inner in module:
            yield from _modules_in(inner)
    else:
        yield module


def _on_rows(modules: list[Any], n_inputs: int) -> list[Any]:
    """Without those that pass a row on. After an `Embedding` of several columns, PyTorch has a third axis."""
    has_third_axis = False
    for module in modules:
        if _kind(module) == "Flatten" and (module.start_dim, module.end_dim) not in ((1, -1), (1, 2)):
            raise InputError(f"{module} does not keep a row for each row. Only Flatten() can be brought in.")
        if has_third_axis and _kind(module) in ("Linear", "LayerNorm", "BatchNorm1d", "Softmax", "LogSoftmax"):
            raise InputError(f"{module} would work on each embedding by itself. It must come after a Flatten().")
        if _kind(module) in ("Embedding", "Flatten"):
            has_third_axis = _kind(module) == "Embedding" and n_inputs > 1
    return [module for module in modules if _kind(module) not in _PASS_ON]


def _layer_for(module: Any) -> Layer:
    match _kind(module):
        case "Linear":
            return Dense(module.out_features, bias=module.bias is not None)
        case "LayerNorm" if len(module.normalized_shape) == 1:
            return LayerNorm(module.eps)
        case "BatchNorm1d" if module.track_running_stats:
            return BatchNorm(module.eps, 0.1 if module.momentum is None else module.momentum)
        case "Embedding" if module.max_norm is None:
            return Embedding(module.num_embeddings, module.embedding_dim)
    known = ", ".join(["Linear", "LayerNorm", "BatchNorm1d", "Embedding", "Dropout", *_PASS_ON, *_ACTIVATIONS])
    raise InputError(f"Cannot bring in {module!r:.80}. from_torch takes a Sequential of: {known}.")


def _tensors_of(module: Any) -> dict[str, Array]:
    """By their roles here. A normalization without gains or biases keeps our 1 and 0."""
    is_linear, is_norm = _kind(module) == "Linear", "Norm" in _kind(module)
    roles = {"gains" if is_norm else "weights": "weight", "biases": "bias"}
    roles |= {"means": "running_mean", "variances": "running_var"}
    tensors = {role: tensor for role, name in roles.items() if (tensor := getattr(module, name, None)) is not None}
    arrays = {role: (t if t.element_size() >= 4 else t.float()).detach().cpu().numpy() for role, t in tensors.items()}
    return {role: array.T if is_linear else array for role, array in arrays.items()}
