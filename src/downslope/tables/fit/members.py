"""One network of an ensemble: an embedding, then dense layers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope import checks
from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.nn.activations import Identity
from downslope.nn.architecture import Architecture
from downslope.nn.embedding import Embedding
from downslope.nn.layers import Dense
from downslope.nn.parameters import Parameter
from downslope.nn.rules import Rules
from downslope.nn.stack import Stack
from downslope.nn.tape import Layer
from downslope.tables.fit.designs import Design
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.schema.columns import Floats

_LARGEST = 1e15  # A larger weight could overflow float32.


@dataclass(frozen=True)
class _ScaledDense(Dense):
    """Steps shrink with the root of the inputs, as the weights do, so one learning rate suits every width."""

    def parameters(self) -> Sequence[Parameter]:
        weights, biases = super().parameters()
        root = math.sqrt(self.n_inputs)
        return replace(weights, rate=1 / root, decay=root), replace(biases, rate=0.1)


@dataclass
class Member:
    """It gives logits, or standardized targets."""

    design: str
    ramps: Matrix
    architecture: Architecture
    stack: Stack
    curves: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    """(epochs, 2): training and validation loss."""
    coefficient: float = 1.0
    """Its factor in the ensemble's sum."""

    @classmethod
    def of(cls, design: Design, encoder: Encoder, ramps: Matrix, n_outputs: int) -> "Member":
        embedding = _embedding(encoder, ramps, design.embedding_rate)
        sizes = embedding.n_outputs, *design.hidden, n_outputs
        shape = Architecture.of(sizes, design.activation, design.dropout, False, "identity", "lecun")
        layers = [
            _ScaledDense(**vars(layer)) if isinstance(layer, Dense) and design.is_tuned else layer
            for layer in _layers(embedding, shape)
        ]
        return cls(design.name, ramps, shape, Stack(embedding.n_inputs, layers, n_outputs, Identity(), np.float32))

    def describe(self) -> dict[str, Any]:
        return {"design": self.design, "coefficient": self.coefficient, "architecture": self.architecture.describe()}

    def tensors(self, prefix: str) -> dict[str, Any]:
        tensors = {"ramps": self.ramps, "curves": self.curves, **self.stack.parameters}
        return {prefix + name: array for name, array in tensors.items()}

    @classmethod
    def from_file(
        cls, file: ModelFile, rules: Rules, description: Mapping[str, Any], prefix: str, encoder: Encoder
    ) -> "Member":
        ramps = file.tensor(f"{prefix}ramps", (None, None, 4), np.float32)
        embedding = _embedding(encoder, ramps)
        shape = Architecture.of(**Architecture.arguments(description["architecture"], rules))
        if len(ramps) not in (0, len(encoder.numbers)) or shape.sizes[0] != embedding.n_outputs:
            raise InputError("a network does not fit the columns")
        layers = _layers(embedding, shape)
        file.check_parameters((parameter for layer in layers for parameter in layer.parameters()), np.float32, prefix)
        stack = Stack(embedding.n_inputs, layers, shape.sizes[-1], Identity(), np.float32)
        stack.parameters.assign(file.tensors, prefix)
        if not all((np.abs(array) < _LARGEST).all() for array in (ramps, *stack.parameters.values())):
            raise InputError("a network has weights that no training gives")
        curves = file.tensor(f"{prefix}curves", (None, 2), np.float64)
        coefficient = checks.number("coefficient", description["coefficient"], above=-_LARGEST, below=_LARGEST)
        return cls(str(description["design"]), ramps, shape, stack, curves, coefficient)


def _embedding(encoder: Encoder, ramps: Matrix, rate: float = 1.0) -> Embedding:
    n_passed = len(encoder.numbers) - len(ramps) + len(encoder.indicators)
    sizes = tuple(len(lookup.codes) + 1 for lookup in encoder.lookups)
    return Embedding("embedding", ramps, n_passed, sizes, rate)


def _layers(embedding: Embedding, architecture: Architecture) -> list[Layer]:
    is_needed = embedding.n_passed < embedding.n_inputs
    return [*([embedding] if is_needed else []), *architecture.layers()]
