"""`Network`: a dense network of any depth and width."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.nn import inspection
from downslope.nn.activations import Activation
from downslope.nn.architecture import Architecture
from downslope.nn.baseline import baseline_bias
from downslope.nn.history import History
from downslope.nn.initializers import Initializer
from downslope.nn.layers import Dense
from downslope.nn.losses import Loss, loss_for
from downslope.nn.objective import mean_loss
from downslope.nn.rules import Rules
from downslope.nn.run import Run
from downslope.nn.sources import checked_weights
from downslope.nn.stack import Stack
from downslope.nn.windows import WindowedExamples, is_large_map, loss_in_windows, predict_in_windows
from downslope.pickling import ModelData, PickledAsData

_ATTRIBUTES = "architecture", "seed", "run", "n_inputs", "n_outputs", "layers", "output", "dtype", "parameters", "_idle"


class LayerArrays(Sequence[Array]):
    """The live arrays of a network, one for each layer. Writing into one and assigning to it both take effect."""

    def __init__(self, name: str, arrays: list[Array]) -> None:
        self._name, self._arrays = name, arrays

    def __len__(self) -> int:
        return len(self._arrays)

    @overload
    def __getitem__(self, layer: int) -> Array: ...
    @overload
    def __getitem__(self, layer: slice) -> list[Array]: ...
    def __getitem__(self, layer: int | slice) -> Array | list[Array]:
        return self._arrays[layer]

    def __setitem__(self, layer: int, values: ArrayLike) -> None:
        self._arrays[layer][...] = self._checked(layer, values)

    def assign(self, arrays: Sequence[ArrayLike]) -> None:
        """Replace all of them or, on an error, none."""
        if len(arrays) != len(self):
            raise InputError(f"{self._name} needs one array for each of the {len(self)} layers, not {len(arrays)}.")
        for array, values in zip(self, [self._checked(*pair).copy() for pair in enumerate(arrays)], strict=True):
            array[...] = values

    def _checked(self, layer: int, values: ArrayLike) -> Array:
        array, name = self._arrays[layer], f"{self._name}[{layer}]"
        given = checks.numbers(name, values, array.dtype)
        if given.shape != array.shape:
            raise InputError(f"{name} must have shape {array.shape}, not {given.shape}.")
        return given

    def __add__(self, other: Sequence[Array]) -> list[Array]:
        return [*self, *other]

    def __repr__(self) -> str:
        return repr(self._arrays)


class Network(PickledAsData, Stack):
    """A dense network.

    Args:
        sizes: The number of inputs, the width of each hidden layer, and the number of outputs.
        activation: For the hidden layers: a name or an `Activation`, or a list with one for each.
        output: The function on the last layer: "identity", "sigmoid", "softmax" or another activation.
        dropout: The share of each hidden layer's outputs to drop in training, or a list with one for each.
        layer_norm: Whether to normalize each hidden layer before its activation, or a list with one for each.
        initializer: "glorot", "he", "lecun", "small_random", "constant" or an `Initializer`.
        dtype: "float32" or "float64".
        seed: For the initial weights.
    """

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
        shape = self.architecture = Architecture.of(sizes, activation, dropout, layer_norm, output, initializer)
        self.seed = checks.whole("seed", seed, least=0)
        super().__init__(shape.sizes[0], shape.layers(), shape.sizes[-1], shape.output, checks.precision(dtype))
        self.run: Run | None = None
        """The state of the last call of `train`, from which `resume=True` goes on."""
        self.reset()

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.architecture.sizes

    @property
    def weights(self) -> LayerArrays:
        """For each layer, a writable array of shape (inputs, outputs)."""
        return LayerArrays("weights", [self.parameters[layer.weights] for layer in self._dense()])

    @weights.setter
    def weights(self, arrays: Sequence[ArrayLike]) -> None:
        self.weights.assign(arrays)

    @property
    def biases(self) -> LayerArrays:
        """For each layer, a writable array of shape (outputs,)."""
        return LayerArrays("biases", [self.parameters[layer.biases] for layer in self._dense()])

    @biases.setter
    def biases(self, arrays: Sequence[ArrayLike]) -> None:
        self.biases.assign(arrays)

    @property
    def history(self) -> History | None:
        """That of the last run, also after Ctrl-C."""
        return self.run.history() if self.run else None

    def predict(self, X: ArrayLike, *, threads: int | None = None) -> Array:
        """The outputs, after the output function, as (rows, outputs). Any number of threads may call this at once."""
        if is_large_map(X):
            return predict_in_windows(self, X, None if threads is None else checks.whole("threads", threads))
        return super().predict(X, threads=threads)

    def _dense(self) -> list[Dense]:
        return [layer for layer in self.layers if isinstance(layer, Dense)]

    def __repr__(self) -> str:
        hidden = ", ".join(dict.fromkeys(activation.name for activation in self.architecture.activations))
        parts = ["-".join(map(str, self.sizes)), hidden, f"{self.output.name} output", self.dtype.name]
        return f"Network({', '.join(filter(None, parts))}, {self.n_parameters:,} parameters)"

    # Starting again

    def reset(self, seed: int | None = None) -> None:
        """Draw the initial weights again, from the network's own seed by default, and forget the last run."""
        if seed is not None:
            self.seed = checks.whole("seed", seed, least=0)
        self.parameters.initialize(self.seed)
        self.run = None

    def start_at_baseline(
        self, y: ArrayLike, loss: Loss | str | None = None, sample_weight: ArrayLike | None = None
    ) -> None:
        """Zero the output weights, and set the output bias to the best constant prediction of y under the loss."""
        chosen = loss_for(self.output, loss)
        targets = self.checked_targets(y, chosen)
        weights = None if sample_weight is None else checked_weights(sample_weight, np.dtype(float), len(targets))[:, 0]
        self.biases[-1] = baseline_bias(self.output, self.n_outputs, chosen, targets, weights)
        self.weights[-1][:] = 0

    def copy(self, dtype: DTypeLike | None = None) -> Self:
        """An independent twin. In another precision it has the weights but not the last run."""
        if dtype is None or checks.precision(dtype) == self.dtype:
            return copy.deepcopy(self)
        twin = copy.copy(self)
        Stack.__init__(twin, self.n_inputs, self.layers, self.n_outputs, self.output, dtype)
        twin.parameters.assign(self.parameters)
        twin.run = None
        return twin

    # Looking inside

    def inspect(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        loss: Loss | str | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> inspection.Trace:
        """Every layer's z and a for a batch and, given targets, its δ and gradients. Dropout is off."""
        inputs = self.checked_inputs(X)
        if len(inputs) == 0:
            raise InputError("X has no rows.")
        if y is None:
            return inspection.trace_forward(self, inputs)
        chosen = loss_for(self.output, loss)
        return inspection.trace_backward(self, inputs, chosen, self.examples(inputs, y, chosen, sample_weight))

    def loss(
        self, X: ArrayLike, y: ArrayLike, loss: Loss | str | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean loss over the rows, without dropout or penalties."""
        chosen = loss_for(self.output, loss)
        if is_large_map(X):
            return loss_in_windows(self, chosen, WindowedExamples(self, chosen, X, y, sample_weight))
        return mean_loss(self, chosen, self.examples(X, y, chosen, sample_weight))

    def jacobian(self, X: ArrayLike) -> Array:
        """∂output/∂input for each row, as (rows, outputs, inputs)."""
        return inspection.jacobian(self, X)

    def check_gradients(
        self,
        X: ArrayLike,
        y: ArrayLike,
        loss: Loss | str | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_samples: int = 100,
        tolerance: float = 1e-5,
    ) -> inspection.GradientCheck:
        """Compare backpropagation with finite differences, on a float64 copy and `n_samples` numbers of each tensor."""
        twin, chosen = self.copy("float64"), loss_for(self.output, loss)
        data = twin.examples(X, y, chosen, sample_weight)
        return inspection.check_gradients(twin, chosen, data, checks.whole("n_samples", n_samples), tolerance)

    # Files

    def save(self, path: PathLike, *, checkpoint: bool = False) -> None:
        """Write a file for `downslope.load`. A checkpoint also holds the last run, so that it can be resumed."""
        if not np.isfinite(self.parameters.flat).all():
            raise InputError("The network's weights are not all finite, so it was not saved.")
        write_model(path, "network", *self._to_file(checkpoint))

    def _to_file(self, checkpoint: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        description, tensors = self.describe(), dict(self.parameters)
        if checkpoint and self.run is not None:
            description["run"], run_tensors = self.run.to_file()
            tensors |= run_tensors
        return description, tensors

    def _to_data(self) -> ModelData:
        return ModelData("network", *self._to_file(checkpoint=True), self.architecture.rules, covers=_ATTRIBUTES)

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        vars(self).update(vars(Network.from_file(file, rules)))

    def describe(self) -> dict[str, Any]:
        """All but the weights, as JSON."""
        return {**self.architecture.describe(), "dtype": self.dtype.name, "seed": self.seed}

    @classmethod
    def from_file(
        cls, file: ModelFile, rules: Rules = (), description: Mapping[str, Any] | None = None, prefix: str = ""
    ) -> Self:
        """A model that holds a network gives that network's `description`, and the `prefix` of its tensors."""
        description = file.description if description is None else description
        arguments, dtype = Architecture.arguments(description, rules), checks.precision(description["dtype"])
        layers = Architecture.of(**arguments).layers()
        file.check_parameters((parameter for layer in layers for parameter in layer.parameters()), dtype, prefix)
        net = cls(**arguments, dtype=dtype, seed=description["seed"])
        net.parameters.assign(file.tensors, prefix)
        if "run" in description:
            net.run = Run.from_file(description["run"], file, net.parameters)
        return net
