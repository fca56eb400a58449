"""The shape of a dense network, checked, and the layers that it stands for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.nn.activations import Activation, Softmax
from downslope.nn.graph import Graph
from downslope.nn.initializers import Initializer
from downslope.nn.layers import Dense, Dropout, Input, LayerNorm
from downslope.nn.rules import Rules


@dataclass(frozen=True)
class Architecture:
    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]  # one for each hidden layer, as are the next two
    dropout: tuple[float, ...]
    layer_norm: tuple[bool, ...]
    output: Activation
    initializer: Initializer

    @classmethod
    def of(
        cls, sizes: Any, activation: Any, dropout: Any, layer_norm: Any, output: Any, initializer: Any
    ) -> "Architecture":
        """From the arguments of `Network`."""
        if not _is_list(sizes) or len(sizes) < 2:
            raise InputError(f"sizes must list the inputs, any hidden layers and the outputs, not {sizes!r}.")
        n_hidden = len(sizes) - 2
        found = cls(
            tuple(checks.whole("Each layer's size", size) for size in sizes),
            _each_layer("activation", activation, n_hidden, Activation.resolve),
            _each_layer("dropout", dropout, n_hidden, lambda rate: checks.number("dropout", rate, least=0, below=1)),
            _each_layer("layer_norm", layer_norm, n_hidden, bool),
            Activation.resolve(output),
            Initializer.resolve(initializer),
        )
        if any(isinstance(activation, Softmax) for activation in found.activations):
            raise InputError('softmax is for the output. Pass output="softmax".')
        if isinstance(found.output, Softmax) and found.sizes[-1] < 2:
            raise InputError('A softmax over one output is always 1. Use output="sigmoid", or one output per class.')
        return found

    def forward(self, x: Value, dense: type[Dense] = Dense) -> Value:
        """Dense, layer normalization, activation and dropout, for each hidden layer; then the last dense layer."""
        for i, n_units in enumerate(self.sizes[1:-1]):
            activation: Any = self.activations[i]
            if self.layer_norm[i]:
                activation = _after(LayerNorm(name=f"norm{i + 1}"), activation)
            x = dense(n_units, activation, initializer=self.initializer, name=f"dense{i + 1}")(x)
            x = Dropout(self.dropout[i])(x)
        return dense(self.sizes[-1], self.output, initializer=self.initializer, name=f"dense{len(self.sizes) - 1}")(x)

    def graph(self) -> Graph:
        """Networks of one shape share a graph, and with it all that has been lowered. A user's class may change."""
        return _graph_of(self) if all(rule.is_built_in for rule in self.rules) else _graph_of.__wrapped__(self)

    @property
    def rules(self) -> tuple[Activation | Initializer, ...]:
        return *self.activations, self.output, self.initializer

    def describe(self) -> dict[str, Any]:
        return {
            "sizes": self.sizes,
            "activation": [activation.describe() for activation in self.activations],
            "dropout": self.dropout,
            "layer_norm": self.layer_norm,
            "output": self.output.describe(),
            "initializer": self.initializer.describe(),
        }

    @staticmethod
    def arguments(description: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
        """The arguments of `Network` that a description stands for."""
        return {
            **{name: description[name] for name in ("sizes", "dropout", "layer_norm")},
            "activation": [Activation.restore(activation, rules) for activation in description["activation"]],
            "output": Activation.restore(description["output"], rules),
            "initializer": Initializer.restore(description["initializer"], rules),
        }


@lru_cache(maxsize=64)
def _graph_of(architecture: Architecture) -> Graph:
    x = Input(architecture.sizes[0])
    return Graph([x], [architecture.forward(x)])


def _after(norm: LayerNorm, activation: Activation) -> Callable[[Value], Value]:
    return lambda z: activation(norm(z))


def _is_list(value: Any) -> bool:
    return (isinstance(value, Sequence) and not isinstance(value, str)) or np.ndim(value) == 1


def _each_layer(name: str, value: Any, n_hidden: int, check: Any) -> tuple[Any, ...]:
    if not _is_list(value):
        return (check(value),) * n_hidden
    if len(value) != n_hidden:
        raise InputError(
            f"{name} must be one value, or one for each of the {n_hidden} hidden layers, not {len(value)}."
        )
    return tuple(map(check, value))
