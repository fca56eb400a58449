"""The settings that a sweep varies, the values that each may take, and the network that a choice of them stands for."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from downslope import checks
from downslope.errors import InputError, suggestion
from downslope.nn.activations import Activation
from downslope.nn.optimizers import Optimizer
from downslope.tables.fit.designs import Design

Point = dict[str, Any]
"""A value for each setting of one trial."""


@dataclass(frozen=True)
class Range:
    """On a logarithmic scale, unless it starts at 0. With whole bounds it holds whole numbers only."""

    low: float
    high: float

    def __contains__(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)


Values = Range | list[Any]

_OF_OPTIMIZERS: dict[str, dict[str, Values]] = {
    "adam": {"learning_rate": Range(0.001, 0.05), "beta2": [0.95, 0.99, 0.999], "weight_decay": Range(0.01, 2.0)},
    "rmsprop": {"learning_rate": Range(0.0005, 0.02), "rho": [0.9, 0.99]},
    "sgd": {"learning_rate": Range(0.005, 0.5), "momentum": [0.0, 0.5, 0.9]},
    "adagrad": {"learning_rate": Range(0.01, 0.3)},
    "soap": {"learning_rate": Range(0.001, 0.05), "weight_decay": Range(0.01, 2.0)},
    "muon": {"learning_rate": Range(0.001, 0.05), "weight_decay": Range(0.01, 2.0)},
}


def _name_among(known: Iterable[str], name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(f'A sweep has no {name} "{value}". {suggestion(str(value), known)}')
    return str(value)


_share = partial(checks.number, least=0, below=1)
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "layers": checks.whole,
    "width": checks.whole,
    "activation": partial(_name_among, [name for name in Activation.built_in if name != "softmax"]),
    "bins": partial(checks.whole, least=0),
    "embedding_rate": partial(checks.number, above=0),
    "dropout": _share,
    "epochs": checks.whole,
    "batch_size": checks.whole,
    "optimizer": partial(_name_among, _OF_OPTIMIZERS),
    "learning_rate": partial(checks.number, above=0),
    "weight_decay": partial(checks.number, least=0),
    "beta2": _share,
    "rho": _share,
    "momentum": _share,
}


def checked_space(given: Mapping[str, Any]) -> dict[str, Values]:
    """A user's part of the space."""
    if not isinstance(given, Mapping):
        raise InputError(f'space must map settings to values, as in {{"width": [32, 64]}}, not {given!r}.')
    for name in given:
        _name_among(_CHECKS, "setting", name)
    space = {name: _checked_values(name, values) for name, values in given.items()}
    for name in space:
        owners = [optimizer for optimizer, own in _OF_OPTIMIZERS.items() if name in own]
        if owners and not any(owner in space.get("optimizer", owners) for owner in owners):
            raise InputError(f"{name} is a setting of {owners[0]}, which is not among the optimizers to try.")
    return space


def _checked_values(name: str, given: Any) -> Values:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    values = [_CHECKS[name](name, value) for value in (given if is_many else [given])]
    if not values:
        raise InputError(f"The space has no value to try for {name}.")
    if not (isinstance(given, tuple) and len(values) == 2) or isinstance(values[0], str):
        return sorted(set(values))
    if values[0] >= values[1]:
        raise InputError(f"The range for {name} must rise, not go from {values[0]:g} to {values[1]:g}.")
    return Range(*values)


class Space:
    """Around the `usual` designs, which `fit` would train on this table, and so in proportion to its size."""

    def __init__(self, usual: Sequence[Design], given: Mapping[str, Any]) -> None:
        self.starts = [_point_of(design) for design in usual]
        most = {name: max(start[name] for start in self.starts) for name in ("width", "bins", "epochs", "batch_size")}
        nearby: dict[str, list[Any]] = {
            "layers": [1, 2, 3, 4],
            "width": [most["width"] // share for share in (8, 4, 2, 1)],
            "activation": ["gelu", "relu", "selu", "silu", "tanh"],
            "bins": [most["bins"] // share for share in (12, 3, 1)],
            "embedding_rate": [0.1],
            "dropout": [0.0, 0.1, 0.25],
            "epochs": [2 * most["epochs"]],
            "batch_size": [most["batch_size"] // 2, 2 * most["batch_size"]],
            "optimizer": list(_OF_OPTIMIZERS),
        }
        self._given = checked_space(given)
        self.common: dict[str, Values] = {
            name: self._given.get(name) or sorted({*values, *(start[name] for start in self.starts)})
            for name, values in nearby.items()
        }

    def of_optimizer(self, optimizer: str) -> dict[str, Values]:
        return {name: self._given.get(name, values) for name, values in _OF_OPTIMIZERS[optimizer].items()}


# A design's rate is divided by the root of each layer's inputs. A point's rate and decay are those that act on a layer
# with `width` inputs, so that they mean what they do elsewhere.


def design_of(point: Point) -> Design:
    root = math.sqrt(point["width"])
    own = {name: point[name] for name in _OF_OPTIMIZERS[point["optimizer"]]}
    own["learning_rate"] *= root
    if "weight_decay" in own:
        own["weight_decay"] /= root
    optimizer = Optimizer.built_in[point["optimizer"]](**own)
    network = (point["width"],) * point["layers"], point["activation"], point["bins"]
    same = {name: point[name] for name in ("epochs", "batch_size", "dropout", "embedding_rate")}
    return Design("swept", *network, optimizer, **same)


def _point_of(design: Design) -> Point:
    root, optimizer = math.sqrt(design.hidden[0]), design.optimizer
    own = {name: getattr(optimizer, name) for name in _OF_OPTIMIZERS[optimizer.name]}
    own["learning_rate"] /= root
    if "weight_decay" in own:
        own["weight_decay"] *= root
    return {
        "layers": len(design.hidden),
        "width": design.hidden[0],
        "activation": design.activation,
        "bins": design.n_bins,
        "embedding_rate": design.embedding_rate,
        "dropout": design.dropout,
        "epochs": design.epochs,
        "batch_size": design.batch_size,
        "optimizer": optimizer.name,
        **own,
    }
