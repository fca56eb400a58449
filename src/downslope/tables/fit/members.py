"""One network of an ensemble: an embedding, then dense layers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from downslope import checks, ops
from downslope.engine import Array
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.shapes import PER_NUMBER
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.models.model import Model
from downslope.nn.architecture import Architecture
from downslope.nn.graph import Graph
from downslope.nn.initializers import Initializer, SmallRandom
from downslope.nn.layers import Dense, Input, Layer
from downslope.nn.operations import lookup
from downslope.nn.ramps import ramps
from downslope.nn.rules import Rules
from downslope.tables.fit.designs import Design
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.schema.columns import Floats

PER_CATEGORY = 8
_LARGEST = 1e15  # A larger weight could overflow float32.


class _FirstRampOnly(Initializer):
    """Random weights on the first ramp and zeros on the others, so that each function starts as a straight line."""

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        weights = np.zeros(shape)
        weights[:, :PER_NUMBER] = generator.normal(0, 0.5, (shape[0], PER_NUMBER))
        return weights


@dataclass(frozen=True)
class _Inputs:
    """Numbers to embed, then numbers to pass on, then category codes, then any offset."""

    ramp_shape: tuple[int, ...]
    ramp_bytes: bytes  # as bytes, so that members with equal ramps can share a graph
    n_passed: int
    category_sizes: tuple[int, ...]
    has_offset: bool
    rate: float

    @classmethod
    def of(cls, encoder: Encoder, ramps: Matrix, rate: float = 1.0) -> "_Inputs":
        n_passed = len(encoder.numbers) - len(ramps) + len(encoder.indicators)
        sizes = tuple(len(lookup.codes) + 1 for lookup in encoder.lookups)
        return cls(ramps.shape, ramps.astype(np.float32).tobytes(), n_passed, sizes, bool(encoder.offset), rate)

    @property
    def ramps(self) -> Matrix:
        return np.frombuffer(self.ramp_bytes, np.float32).reshape(self.ramp_shape)

    @property
    def widths(self) -> list[int]:
        """The embedding's units for each input."""
        learned = [PER_NUMBER] * self.ramp_shape[0] + [1] * self.n_passed + [PER_CATEGORY] * len(self.category_sizes)
        return learned + [1] * self.has_offset

    @property
    def n_embedded(self) -> int:
        """The units that the dense layers get."""
        return sum(self.widths) - self.has_offset


class _Embedding(Layer):
    """Turns each number and each category into a few learned numbers, in the order of the inputs."""

    def __init__(self, inputs: _Inputs) -> None:
        super().__init__("embedding", "embedding")
        self._inputs = inputs

    def forward(self, x: Value) -> tuple[Value, Value]:
        inputs, parts = self._inputs, []
        (n_numbers, n_ramps, _), factors = inputs.ramp_shape, {"rate": inputs.rate, "decay": 1 / inputs.rate}
        first_code = n_numbers + inputs.n_passed
        if n_numbers:
            weights = self.parameter("weights", (n_numbers, n_ramps * PER_NUMBER), _FirstRampOnly(), **factors)
            parts.append(ramps(x[:, :n_numbers], weights, setting=inputs.ramps))
        if inputs.n_passed:
            parts.append(x[:, n_numbers:first_code])
        for i, size in enumerate(inputs.category_sizes):
            # From zeros, a network of categories alone would get no gradient.
            table = self.parameter(f"table{i}", (size, PER_CATEGORY), SmallRandom(0.1), **factors)
            parts.append(lookup(x[:, first_code + i], table))
        if inputs.has_offset:
            parts.append(x[:, -1:])
        embedded = ops.concat(parts)
        return embedded, embedded


class _ScaledDense(Dense):
    """Steps shrink with the root of the inputs, as the weights do, so one learning rate suits every width."""

    def parameter(self, role: str, shape: Any, initializer: Initializer | None = None, **factors: Any) -> Value:
        factors |= {"rate": 1 / math.sqrt(shape[0]), "decay": math.sqrt(shape[0])} if len(shape) == 2 else {"rate": 0.1}
        return super().parameter(role, shape, initializer, **factors)


@lru_cache(maxsize=32)
def _graph(inputs: _Inputs, architecture: Architecture, is_tuned: bool) -> Graph:
    x = Input(inputs.ramp_shape[0] + inputs.n_passed + len(inputs.category_sizes) + inputs.has_offset)
    embedded, dense = _Embedding(inputs)(x), _ScaledDense if is_tuned else Dense
    if inputs.has_offset:
        return Graph([x], [architecture.forward(embedded[:, :-1], dense) + embedded[:, -1:]])
    return Graph([x], [architecture.forward(embedded, dense)])


@dataclass
class Member:
    """It gives logits, or standardized targets."""

    design: str
    inputs: _Inputs
    architecture: Architecture
    parameters: Tensors
    is_tuned: bool = False
    curves: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """(epochs, 2): training and validation loss."""
    coefficient: float = 1.0
    """Its factor in the ensemble's sum."""

    def __post_init__(self) -> None:
        self.model = Model.of(_graph(self.inputs, self.architecture, self.is_tuned), np.float32, self.parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        """For its way back from a worker."""
        return Member, tuple(getattr(self, item.name) for item in fields(self))

    @classmethod
    def of(cls, design: Design, encoder: Encoder, ramps: Matrix, n_outputs: int) -> "Member":
        inputs = _Inputs.of(encoder, ramps, design.embedding_rate)
        sizes = inputs.n_embedded, *design.hidden, n_outputs
        shape = Architecture.of(sizes, design.activation, design.dropout, False, "identity", "lecun")
        parameters = Tensors(_graph(inputs, shape, design.is_tuned).parameters, np.float32)
        return cls(design.name, inputs, shape, parameters, design.is_tuned)

    @property
    def last_layer(self) -> tuple[Array, Array]:
        """Its weights and biases."""
        name = f"dense{len(self.architecture.sizes) - 1}"
        return self.parameters[f"{name}.weights"], self.parameters[f"{name}.biases"]

    def describe(self) -> dict[str, Any]:
        return {"design": self.design, "coefficient": self.coefficient, "architecture": self.architecture.describe()}

    def tensors(self, prefix: str) -> dict[str, Any]:
        tensors = {"ramps": self.inputs.ramps, "curves": self.curves, **self.parameters}
        return {prefix + name: array for name, array in tensors.items()}

    @classmethod
    def from_file(
        cls, file: ModelFile, rules: Rules, description: Mapping[str, Any], prefix: str, encoder: Encoder
    ) -> "Member":
        ramps = file.tensor(f"{prefix}ramps", (None, None, 4), np.float32)
        inputs = _Inputs.of(encoder, ramps)
        shape = Architecture.of(**Architecture.arguments(description["architecture"], rules))
        if len(ramps) not in (0, len(encoder.numbers)) or shape.sizes[0] != inputs.n_embedded:
            raise InputError("a network does not fit the columns")
        parameters = Tensors.from_file(file, _graph(inputs, shape, False).parameters, np.float32, prefix)
        if not all((np.abs(array) < _LARGEST).all() for array in (ramps, *parameters.values())):
            raise InputError("a network has weights that no training gives")
        curves = file.tensor(f"{prefix}curves", (None, 2), np.float64)
        coefficient = checks.number("coefficient", description["coefficient"], above=-_LARGEST, below=_LARGEST)
        return cls(str(description["design"]), inputs, shape, parameters, curves=curves, coefficient=coefficient)
