"""Losses. Each `rule` gives one output's share of a row's loss J and, beside it, the slope ∂J/∂a.

A row's loss is the sum over its outputs, and a batch's is the mean over its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, log
from typing import Any, ClassVar

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.engine.language.words import Real
from downslope.errors import InputError
from downslope.nn.activations import Activation, Exp, Sigmoid, Softmax, Softplus, softplus_and_sigmoid
from downslope.nn.rules import Rule

LossRule = Callable[[Any, Real, Real], tuple[Real, Real]]


class Loss(Rule):
    """Subclass this and write `rule` to define your own. It runs as fast as the ones below."""

    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "rule(self, a, y) that returns the loss and its slope"

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        raise NotImplementedError

    def logit_rule(self, output: Activation) -> LossRule | None:
        """A rule in z that includes this output function, where that is more exact than going through a."""
        return None

    def check(self, output: Activation, y: Array) -> None:
        """Refuse an output function or targets that this loss makes no sense for."""

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        """The one prediction for all rows that has the lowest loss. Unless a subclass knows better: the mean."""
        return np.asarray(np.average(y, axis=0, weights=weights))


class SquaredError(Loss):
    """½ (a − y)²"""

    name = "squared_error"

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        return 0.5 * (a - y) ** 2, a - y


class AbsoluteError(Loss):
    """|a − y|, which is lowest at the median."""

    name = "absolute_error"

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        return abs(a - y), 1.0 if a > y else -1.0 if a < y else 0.0

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return Quantile(0.5).best_constant(y, weights)


@dataclass(frozen=True)
class Huber(Loss):
    """Squared error within `delta` of the target, and a straight line beyond."""

    name = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        checks.number("delta", self.delta, above=0)

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        slope = min(max(a - y, -self.delta), self.delta)
        return slope * (a - y - 0.5 * slope), slope

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        low, high = y.min(axis=0), y.max(axis=0)
        for _ in range(60):  # Bisect for the place where the mean slope is 0.
            middle = (low + high) / 2
            is_high = np.average(np.clip(middle - y, -self.delta, self.delta), axis=0, weights=weights) > 0
            low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
        return np.asarray(middle)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, which is lowest where a share `quantile` of the targets lies below the prediction."""

    name = "quantile"
    quantile: float = 0.5

    def __post_init__(self) -> None:
        checks.number("quantile", self.quantile, above=0, below=1)

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        slope = 1 - self.quantile if a > y else -self.quantile if a < y else 0.0
        return slope * (a - y), slope

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return np.asarray(np.quantile(y, self.quantile, axis=0, weights=weights, method="inverted_cdf"))


class Poisson(Loss):
    """Half the Poisson deviance, y log(y / a) − y + a, which is 0 for a perfect prediction."""

    name = "poisson"

    def rule(self, a: Real, y: Real) -> tuple[Real, Real]:
        return (y * log(y / a) - y + a, 1 - y / a) if y > 0 else (a, 1.0)

    def from_log_rate(self, z: Real, y: Real) -> tuple[Real, Real]:
        a = exp(z)
        return (y * (log(y) - z) if y > 0 else 0.0) - y + a, a - y

    def logit_rule(self, output: Activation) -> LossRule | None:
        return Poisson.from_log_rate if type(output) is Exp and type(self).rule is Poisson.rule else None

    def check(self, output: Activation, y: Array) -> None:
        if output.name in Activation.built_in and not isinstance(output, Exp | Softplus | Sigmoid | Softmax):
            raise InputError(f'The Poisson loss needs a positive output, not "{output.name}". Use output="exp".')
        if y.min() < 0:
            raise InputError(f"The Poisson loss needs targets of at least 0, and y holds {y.min():g}.")


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """−Σ y log a over the classes of a softmax output, or −y log a − (1 − y) log(1 − a) for each sigmoid output.

    Both are computed from the logits z, and for both δ = a − y. `label_smoothing` spreads that share of each target
    evenly over the classes.
    """

    name = "cross_entropy"
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        checks.number("label_smoothing", self.label_smoothing, least=0, below=1)

    def of_sigmoid(self, z: Real, y: Real) -> tuple[Real, Real]:
        y += self.label_smoothing * (0.5 - y)
        softplus, a = softplus_and_sigmoid(z)
        return softplus - y * z, a - y

    def of_softmax(self, a: Real, log_a: Real, y: Real, n_classes: Real) -> tuple[Real, Real]:
        y += self.label_smoothing * (1 / n_classes - y)
        return -y * log_a, a - y

    def logit_rule(self, output: Activation) -> LossRule | None:
        return type(self).of_sigmoid if self.is_from_logits() else None

    def is_from_logits(self) -> bool:
        """A subclass with a `rule` of its own is scored by that, on the probabilities."""
        return type(self).rule is Loss.rule

    def check(self, output: Activation, y: Array) -> None:
        if not (isinstance(output, Softmax) or type(output).rule is Sigmoid.rule or not self.is_from_logits()):
            raise InputError(f'Cross-entropy needs output="sigmoid" or output="softmax", not "{output.name}".')
        if isinstance(output, Softmax) and y.shape[1] == 1:
            return  # class indices
        if y.min() < 0 or y.max() > 1:
            outlier = y.min() if y.min() < 0 else y.max()
            raise InputError(f"Cross-entropy needs targets from 0 to 1, and y holds {outlier:g}.")
        if isinstance(output, Softmax) and (is_off := np.abs(y.sum(axis=1) - 1) > 1e-3).any():
            row = int(is_off.argmax())
            raise InputError(
                f"With a softmax output each row of y must add up to 1, and row {row} adds up to {y[row].sum():g}. "
                'For several labels in a row, use output="sigmoid".'
            )


def loss_for(output: Activation, given: Loss | str | None) -> Loss:
    """The loss that a user asked for, or else the one that suits the output."""
    if given is None:
        given = {"sigmoid": "cross_entropy", "softmax": "cross_entropy", "exp": "poisson"}.get(output.name)
    return Loss.resolve(given or "squared_error")
