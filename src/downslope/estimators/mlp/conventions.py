"""Where scikit-learn's numbers differ from those of `nn/`: its Adam, its reported losses and its initial weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import log, sqrt
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.language.words import Real, scaled
from downslope.engine.tracing import Value
from downslope.nn.activations import Activation, Sigmoid
from downslope.nn.losses import CrossEntropy, SquaredError
from downslope.nn.notes import last_function, reported
from downslope.nn.optimizers import Adam

# Compiled code can call a function, but not a base class's method.
_adam = Adam.rule


class EarlyEpsilonAdam(Adam):
    """Adam with ε added to √v before v is corrected, which is the same as a larger ε in the first steps."""

    def rule(self, w: Real, g: Real, t: Real, m: Real, v: Real) -> tuple[Real, Real, Real]:
        return _adam(scaled(self, "epsilon", 1 / sqrt(1 - self.beta2**t)), w, g, t, m, v)


@dataclass(frozen=True)
class ClippedLogLoss(CrossEntropy):
    """Cross-entropy whose value, but not its slope, is that of a probability no smaller than the precision's ε."""

    most: float = np.inf

    @classmethod
    @cache
    def for_dtype(cls, dtype: np.dtype[Any]) -> "ClippedLogLoss":
        return cls(most=-log(np.finfo(dtype).eps))

    def forward(self, a: Value, y: Value) -> Value:
        loss, (function, z) = super().forward(a, y), last_function(a)
        if function == "softmax":
            return reported(ops.sum(-y * ops.maximum(ops.log_softmax(z), -self.most)), loss)
        return reported(ops.minimum(loss, self.most), loss)


@dataclass(frozen=True)
class AveragedSquaredError(SquaredError):
    """Squared error whose value is the mean over the outputs, while its slope is that of their sum."""

    share: float = 1.0  # 1 / outputs

    def forward(self, a: Value, y: Value) -> Value:
        loss = super().forward(a, y)
        return reported(self.share * loss, loss)


def draw_weights(
    coefs: Sequence[Array],
    intercepts: Sequence[Array],
    activations: Sequence[Activation],
    generator: np.random.RandomState,
) -> None:
    """Glorot's uniform weights, narrower for a sigmoid, and biases from the same range."""
    for W, b, activation in zip(coefs, intercepts, activations, strict=True):
        bound = sqrt((2 if type(activation) is Sigmoid else 6) / sum(W.shape))
        W[...] = generator.uniform(-bound, bound, W.shape)
        b[...] = generator.uniform(-bound, bound, b.shape)
