"""Losses. Each gives every output's share of a row's loss J, from the outputs a and the targets y.

A row's loss is the sum of those shares, and a batch's is the mean over its rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from downslope import checks, ops
from downslope.engine import Array
from downslope.engine.tracing import Value, mistake, walk
from downslope.errors import InputError
from downslope.nn import notes
from downslope.nn.activations import Activation
from downslope.nn.formulas import Formula, name_of
from downslope.nn.rules import Rule


class Loss(Rule):
    """For one of your own on scalars, subclass this and write `rule`. A function of `ops` needs no class."""

    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "rule(self, a, y) that returns the loss and its slope"

    def forward(self, a: Value, y: Value) -> Value:
        raise NotImplementedError

    def __call__(self, a: Value, y: Value) -> Value:
        return notes.rule(a, y, setting=self) if self.has_scalar_rule() else self.forward(a, y)

    @classmethod
    def of_function(cls, function: Callable[[Value, Value], Value]) -> "Loss":
        return RowLoss(function)

    def check(self, function: str | None, y: Array) -> None:
        """Refuse an output function or targets that this loss makes no sense for. NaN is a missing target."""

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        """The one prediction for all rows that has the lowest loss. Unless a subclass knows better: the mean."""
        return np.asarray(np.average(y, axis=0, weights=weights))


@dataclass(frozen=True)
class RowLoss(Loss):
    """A user's function of a whole row. The targets may have any number of columns."""

    function: Callable[[Value, Value], Value]

    @property
    def name(self) -> str:  # type: ignore[override]
        return name_of(self.function)

    def forward(self, a: Value, y: Value) -> Value:
        shares = self.function(a, y)
        if not (isinstance(shares, Value) and shares.shape[0] is None):
            raise mistake(f"{self.name} must return a traced value with a row for each row, not {shares!r:.60}.")
        if shares.n_units > max(a.n_units, y.n_units):  # As from an array with a number for each row of the data.
            raise mistake(
                f"{self.name} gives {shares.n_units} numbers for each row, more than there are outputs or targets. "
                "An array in it stands for units: what differs by row belongs in y. If this is meant, use ops.sum."
            )
        for value in set(walk([shares])).difference(walk([a, y])):
            if value.op in (notes.parameter, notes.input_rows):
                raise mistake(
                    f"{self.name} can use its arguments and downslope.ops, but no layer or other input. "
                    "Make what else it needs a part of the model's output, or a column of y."
                )
        return shares

    def describe(self) -> dict[str, Any]:
        if isinstance(self.function, Formula):
            return {"formula": self.function.describe(), "custom": False}
        return {"name": self.name, "settings": {}, "custom": True}


class SquaredError(Loss):
    """½ (a − y)²"""

    name = "squared_error"

    def forward(self, a: Value, y: Value) -> Value:
        return 0.5 * (a - y) ** 2


class AbsoluteError(Loss):
    """|a − y|, which is lowest at the median."""

    name = "absolute_error"

    def forward(self, a: Value, y: Value) -> Value:
        return abs(a - y)

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return Quantile(0.5).best_constant(y, weights)


@dataclass(frozen=True)
class Huber(Loss):
    """Squared error within `delta` of the target, and a straight line beyond."""

    name = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        checks.number("delta", self.delta, above=0)

    def forward(self, a: Value, y: Value) -> Value:
        error = abs(a - y)
        return ops.where(error < self.delta, 0.5 * error**2, self.delta * (error - 0.5 * self.delta))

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

    def forward(self, a: Value, y: Value) -> Value:
        return (1 - self.quantile) * ops.relu(a - y) + self.quantile * ops.relu(y - a)

    def best_constant(self, y: Array, weights: Array | None) -> Array:
        return np.asarray(np.quantile(y, self.quantile, axis=0, weights=weights, method="inverted_cdf"))


class Poisson(Loss):
    """Half the Poisson deviance, y log(y / a) − y + a, which is 0 for a perfect prediction."""

    name = "poisson"

    def forward(self, a: Value, y: Value) -> Value:
        function, z = notes.last_function(a)
        log_a = z if function == "exp" else ops.log(a)
        return ops.where(y > 0, y * (ops.log(y) - log_a), 0) - y + a

    def check(self, function: str | None, y: Array) -> None:
        if function in Activation.built_in.keys() - {"exp", "softplus", "sigmoid", "softmax"}:
            raise InputError(f'The Poisson loss needs a positive output, not "{function}". Use output="exp".')
        if (y < 0).any():
            raise InputError(f"The Poisson loss needs targets of at least 0, and y holds {np.nanmin(y):g}.")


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

    def forward(self, a: Value, y: Value) -> Value:
        function, z = notes.last_function(a)
        if function == "softmax":
            y = y + self.label_smoothing * (1 / a.n_units - y)
            return ops.sum(-y * ops.log_softmax(z))
        if function == "sigmoid":
            y = y + self.label_smoothing * (0.5 - y)
            return ops.softplus(z) - y * z
        raise InputError(f'Cross-entropy needs output="sigmoid" or output="softmax", not "{function or a.op.name}".')

    def check(self, function: str | None, y: Array) -> None:
        is_softmax = function == "softmax"
        if is_softmax and y.shape[1] == 1:
            return  # class indices
        if (is_outside := (y < 0) | (y > 1)).any():
            raise InputError(f"Cross-entropy needs targets from 0 to 1, and y holds {y[is_outside][0]:g}.")
        if is_softmax and (is_off := np.abs(y.sum(axis=1) - 1) > 1e-3).any():
            row = int(is_off.argmax())
            raise InputError(
                f"With a softmax output each row of y must add up to 1, and row {row} adds up to {y[row].sum():g}. "
                'For several labels in a row, use output="sigmoid".'
            )


def loss_for(output: Value, given: Any) -> Loss:
    """The loss that a user asked for, or else the one that suits the output."""
    usual: dict[str | None, str] = {"sigmoid": "cross_entropy", "softmax": "cross_entropy", "exp": "poisson"}
    return Loss.resolve(usual.get(notes.last_function(output)[0], "squared_error") if given is None else given)
