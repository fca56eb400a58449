"""The compiled model behind an estimator's `coefs_` and `intercepts_`."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine.kernels.sources import in_place
from downslope.engine.lowering.function import Function
from downslope.errors import InputError
from downslope.models.model import Model
from downslope.models.ports import Ports
from downslope.models.signature import Signature
from downslope.nn.activations import Activation
from downslope.nn.architecture import Architecture
from downslope.nn.graph import Graph

LOGITS = sys.maxsize
"""As a depth: all the layers, without the output function."""


class Form(NamedTuple):
    """The settings that shape the layers, in an estimator's words."""

    activation: Any
    dropout: Any
    output: str

    def architecture(self, sizes: Sequence[int]) -> Architecture:
        is_list = isinstance(self.activation, list | tuple)
        activation = list(map(activation_for, self.activation)) if is_list else activation_for(self.activation)
        return Architecture.of(sizes, activation, self.dropout, False, activation_for(self.output), "glorot")


def activation_for(given: Any) -> Activation:
    return Activation.resolve("sigmoid" if given == "logistic" else given)


class Perceptron(Model):
    """Its `coefs` and `intercepts` are live views, so an estimator that holds them never has to copy weights."""

    def __init__(self, sizes: Sequence[int], form: Form, dtype: DTypeLike) -> None:
        self.architecture = shape = form.architecture(sizes)
        self.form = Form._make(value.copy() if isinstance(value, list) else value for value in form)
        self._set_up(Signature(shape.graph(), Ports(None), Ports(None), np.dtype(dtype)), seed=0)
        self.sizes, layers = shape.sizes, range(1, len(shape.sizes))
        self.coefs = [self.parameters[f"dense{layer}.weights"] for layer in layers]
        self.intercepts = [self.parameters[f"dense{layer}.biases"] for layer in layers]
        self._arrays = self.coefs + self.intercepts
        self._up_to: dict[int | None, Function] = {}

    def is_behind(self, coefs: Sequence[Any], intercepts: Sequence[Any], form: Form) -> bool:
        """Whether these are still the model's own arrays and settings."""
        arrays = [*coefs, *intercepts]
        return form == self.form and len(arrays) == len(self._arrays) and all(map(is_, arrays, self._arrays))

    def assign(self, coefs: Sequence[Any], intercepts: Sequence[Any]) -> None:
        for array, values in zip(self._arrays, (*coefs, *intercepts), strict=True):
            array[...] = values

    def forward(self, X: Any, depth: int | None = None, threads: int | None = None) -> Any:
        """The outputs, or those of the layer at this depth, for an array or a sparse matrix of the right width.

        An array that is not finite raises FloatingPointError.
        """
        if depth not in self._up_to:
            part = self if depth is None else Model.of(_up_to(self.graph, depth), self.dtype, self.parameters)
            self._up_to[depth] = part.function
        layout, X = in_place(X, self.dtype)
        return self._up_to[depth](X, threads, layout, True)


@lru_cache(maxsize=32)
def _up_to(graph: Graph, depth: int) -> Graph:
    outputs = [output for _, output in graph.layer_outputs()]
    return Graph(graph.inputs, [outputs[-1].operands[1] if depth == LOGITS else outputs[depth - 1]])


def sizes_of(coefs: Sequence[Any], intercepts: Sequence[Any]) -> tuple[int, ...]:
    """The layer sizes of weights that a user may have assigned."""
    shapes, lengths = [np.shape(W) for W in coefs], [np.shape(b) for b in intercepts]
    if shapes and all(len(shape) == 2 for shape in shapes):
        sizes = (shapes[0][0], *(shape[1] for shape in shapes))
        if shapes == list(pairwise(sizes)) and lengths == [(size,) for size in sizes[1:]]:
            return sizes
    raise InputError(
        "Each layer needs coefs_ of shape (inputs, outputs) and intercepts_ of shape (outputs,), and its outputs are "
        f"the next layer's inputs. The shapes are {shapes} and {lengths}."
    )


def dtype_of(coefs: Sequence[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if all(np.asarray(W).dtype == np.float32 for W in coefs) else np.float64)
