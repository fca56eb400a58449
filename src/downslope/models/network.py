"""`Network`: a dense network of any depth and width."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.models.baseline import baseline_bias
from downslope.models.model import Model
from downslope.models.ports import Ports
from downslope.models.signature import Signature
from downslope.nn.activations import Activation
from downslope.nn.architecture import Architecture
from downslope.nn.graph import Graph
from downslope.nn.initializers import Initializer
from downslope.nn.losses import Loss
from downslope.nn.rules import Rule, Rules
from downslope.sharing import changes, changing
from downslope.training.examples import checked_targets, checked_weights


class LayerArrays(Sequence[Array]):
    """The live arrays of a network, one for each layer. Writing into one and assigning to it both take effect."""

    def __init__(self, name: str, network: "Network") -> None:
        self._name, self._network = name, network
        self._keys = [f"dense{layer + 1}.{name}" for layer in range(len(network.sizes) - 1)]
        self._arrays = [network.parameters[key] for key in self._keys]

    def __len__(self) -> int:
        return len(self._arrays)

    @overload
    def __getitem__(self, layer: int) -> Array: ...
    @overload
    def __getitem__(self, layer: slice) -> list[Array]: ...
    def __getitem__(self, layer: int | slice) -> Array | list[Array]:
        return self._arrays[layer]

    def __setitem__(self, layer: int, values: ArrayLike) -> None:
        with changing(self._network):
            self._arrays[layer][...] = self._checked(layer, values)

    def assign(self, arrays: Sequence[ArrayLike]) -> None:
        """Replace all of them or, on an error, none."""
        if len(arrays) != len(self):
            raise InputError(f"{self._name} needs one array for each of the {len(self)} layers, not {len(arrays)}.")
        with changing(self._network):
            for array, values in zip(self, [self._checked(*pair).copy() for pair in enumerate(arrays)], strict=True):
                array[...] = values

    def _checked(self, layer: int, values: ArrayLike) -> Array:
        return self._network.parameters.checked(self._keys[layer], values, f"{self._name}[{layer}]")

    def __add__(self, other: Sequence[Array]) -> list[Array]:
        return [*self, *other]

    def __repr__(self) -> str:
        return repr(self._arrays)


class Network(Model):
    """A dense network: the `Model` that is one chain of layers.

    Args:
        sizes: The number of inputs, the width of each hidden layer, and the number of outputs.
        activation: For the hidden layers: a name, an `Activation` or a function of `ops`, or a list with one for each.
        output: The function on the last layer: "identity", "sigmoid", "softmax" or another activation.
        dropout: The share of each hidden layer's outputs to drop in training, or a list with one for each.
        layer_norm: Whether to normalize each hidden layer before its activation, or a list with one for each.
        initializer: "glorot", "he", "lecun", "small_random", "constant" or an `Initializer`.
        dtype: "float32" or "float64".
        seed: For the initial weights.
    """

    _KIND = "network"
    _ATTRIBUTES = *Model._ATTRIBUTES, "architecture"

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation | str | Sequence[Activation | str] = "relu",
        output: Activation | str = "identity",
        *,
        dropout: float | Sequence[float] = 0.0,
        layer_norm: bool | Sequence[bool] = False,
        initializer: Initializer | str = "glorot",
        dtype: DTypeLike = "float32",
        seed: int = 0,
    ) -> None:
        self.architecture = Architecture.of(sizes, activation, dropout, layer_norm, output, initializer)
        self._set_up(Signature(self.architecture.graph(), Ports(None), Ports(None), checks.precision(dtype)), seed)
        self.reset()

    @property
    def output(self) -> Activation:
        return self.architecture.output

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.architecture.sizes

    @property
    def weights(self) -> LayerArrays:
        """For each layer, a writable array of shape (inputs, outputs)."""
        return LayerArrays("weights", self)

    @weights.setter
    def weights(self, arrays: Sequence[ArrayLike]) -> None:
        self.weights.assign(arrays)

    @property
    def biases(self) -> LayerArrays:
        """For each layer, a writable array of shape (outputs,)."""
        return LayerArrays("biases", self)

    @biases.setter
    def biases(self, arrays: Sequence[ArrayLike]) -> None:
        self.biases.assign(arrays)

    if TYPE_CHECKING:

        def predict(self, X: Any, *, threads: int | None = None) -> Array: ...

    def __repr__(self) -> str:
        hidden = ", ".join(dict.fromkeys(activation.name for activation in self.architecture.activations))
        parts = ["-".join(map(str, self.sizes)), hidden, f"{self.output.name} output", self.dtype.name]
        return f"Network({', '.join(filter(None, parts))}, {self.n_parameters:,} parameters)"

    @changes
    def start_at_baseline(
        self, y: ArrayLike, loss: Loss | str | None = None, sample_weight: ArrayLike | None = None
    ) -> None:
        """Zero the output weights, and set the output bias to the best constant prediction of y under the loss."""
        (chosen,) = self.signature.losses(loss)
        targets = checked_targets(y, self.graph.outputs[0], chosen, self.dtype, "y", is_alone=True)
        weights = None if sample_weight is None else checked_weights(sample_weight, np.dtype(float), len(targets))[:, 0]
        bias = baseline_bias(self.output.name, self.n_outputs, chosen, targets, weights)
        self.biases[-1] = bias
        self.weights[-1][:] = 0

    def _describe_shape(self) -> dict[str, Any]:
        return self.architecture.describe()

    def _restore_shape(self, description: Mapping[str, Any], rules: Rules) -> tuple[Graph, Ports, Ports]:
        self.architecture = Architecture.of(**Architecture.arguments(description, rules))
        return self.architecture.graph(), Ports(None), Ports(None)

    def _rules(self) -> Sequence[Rule]:
        return self.architecture.rules
