"""What a model of numbers minimizes. Training, blending and scoring all measure by the one formula here."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from downslope import ops
from downslope.described import NotNegative
from downslope.errors import InputError
from downslope.nn.losses import Loss, Quantile, SquaredError
from downslope.options import advice, option
from downslope.tables.schema.columns import Floats
from downslope.tables.settings import LossName, Settings

MOST_EXPONENT = 700.0
_TINY = 1e-30
_SCORES = {
    "squared_error": "rmse",
    "absolute_error": "mae",
    "quantile": "pinball_loss",
    "poisson": "poisson_deviance",
    "tweedie": "tweedie_deviance",
    "log": "rmsle",
}


@dataclass(frozen=True)
class Criterion:
    """Networks give z: the prediction itself or, if `is_logarithmic`, the logarithm of the prediction plus `shift`."""

    name: LossName = "squared_error"
    quantile: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    power: Annotated[float, Meta(ge=1, le=2)] = 1.0
    """A deviance suits a variance that grows with this power of the mean."""
    shift: NotNegative = 0.0

    @classmethod
    def of(cls, settings: Settings, y: Floats) -> "Criterion":
        if settings.loss == "quantile":
            return cls("quantile", quantile=settings.quantile or 0.5)
        if settings.loss == "tweedie":
            return cls("tweedie", power=settings.power or 1.5)
        if settings.loss == "log" and y.min() == 0 < y.max():  # For counts that is the usual log(1 + y).
            return cls("log", shift=float(np.quantile(y[y > 0], 0.01, method="lower")))
        return cls(settings.loss)

    @property
    def is_deviance(self) -> bool:
        return self.name in ("poisson", "tweedie")

    @property
    def is_logarithmic(self) -> bool:
        return self.is_deviance or self.name == "log"

    @property
    def is_pinball(self) -> bool:
        return self.name in ("absolute_error", "quantile")

    @property
    def score_name(self) -> str:
        return _SCORES[self.name]

    def check(self, y: Floats, name: str) -> None:
        if self.is_logarithmic and not (y.max() > 0 and self.allows(y)):
            rule = "above 0" if self.power == 2 else "of 0 or more, and some above 0"
            remedy = advice("For any numbers, give {}.", option("loss", "squared_error"))
            raise InputError(f'The {self.name} loss needs values {rule}, and "{name}" has {y.min():g}.{remedy}')

    def allows(self, y: Floats) -> bool:
        needs_positive = self.power == 2 or (self.name == "log" and not self.shift)
        return not self.is_logarithmic or bool(y.min() > 0 if needs_positive else y.min() >= 0)

    def link(self, numbers: Floats) -> Floats:
        return np.log(np.maximum(numbers + self.shift, 1e-300)) if self.is_logarithmic else numbers

    def unlink(self, z: Floats) -> Floats:
        return np.exp(np.minimum(z, MOST_EXPONENT)) - self.shift if self.is_logarithmic else z

    def losses(self, z: Any, y: Any, math: Any = np) -> Any:
        """For arrays, or with `ops` for traced values. For the log loss, `y` is a logarithm too."""
        if self.is_pinball:
            return abs(y - z) + (2 * self.quantile - 1) * (y - z)  # twice the pinball loss
        if not self.is_deviance:
            return (z - y) ** 2
        log_y, p = math.log(math.maximum(y, _TINY)), self.power
        if p == 1:
            return 2 * (y * (log_y - z) - y + math.exp(z))
        if p == 2:
            return 2 * (z - log_y + y * math.exp(-z) - 1)
        best = math.where(y > 0, math.exp((2 - p) * log_y), 0) / ((1 - p) * (2 - p))
        return 2 * (best - y * math.exp((1 - p) * z) / (1 - p) + math.exp((2 - p) * z) / (2 - p))

    def best_offset(self, z: Floats, y: Floats, weights: Floats | None) -> Floats:
        """For each target, the number to add to every z for the lowest loss."""
        if self.is_pinball:
            return Quantile(self.quantile).best_constant(y - z, weights)
        if not self.is_deviance:
            return np.asarray(np.average(y - z, axis=0, weights=weights))
        pulls = y * np.exp((1 - self.power) * z), np.exp((2 - self.power) * z) * np.ones_like(y)
        up, down = (np.average(pull, axis=0, weights=weights) for pull in pulls)
        return np.asarray(np.log(np.maximum(up / down, 1e-300)))

    def scores(self, y: Floats, predicted: Floats, weights: Floats | None) -> dict[str, float | None]:
        """One target's own measure, as scikit-learn defines it, unless that is among the usual scores."""
        if self.name in ("squared_error", "absolute_error"):
            return {}
        if not self.allows(y):
            return {self.score_name: None}
        losses = self.losses(self.link(predicted), y if self.is_deviance else self.link(y))
        mean = float(np.average(losses, weights=weights))
        if self.name == "quantile":
            return {self.score_name: mean / 2, "share_below": float(np.average(y <= predicted, weights=weights))}
        return {self.score_name: mean**0.5 if self.name == "log" else mean}

    @property
    def for_training(self) -> Loss:
        if self.is_deviance:
            return _Deviance(self)
        return Quantile(self.quantile) if self.is_pinball else SquaredError()

    # Intervals are made on a scale on which errors are about as large for every prediction.

    @property
    def root(self) -> float:
        """That scale is this power of the numbers, and for 0 their logarithm."""
        return 1 - self.power / 2 if self.is_deviance else 0.0 if self.is_logarithmic else 1.0

    def evened(self, numbers: Floats) -> Floats:
        return np.maximum(numbers, 0) ** self.root if 0 < self.root < 1 else self.link(numbers)

    def unevened(self, even: Floats) -> Floats:
        return np.maximum(even, 0) ** (1 / self.root) if 0 < self.root < 1 else self.unlink(even)

    def even_slopes(self, even: Floats) -> Floats | float:
        """Of that scale in z."""
        return self.root * even if 0 < self.root < 1 else 1.0


@dataclass(frozen=True)
class _Deviance(Loss):
    criterion: Criterion

    def forward(self, a: ops.Value, y: ops.Value) -> ops.Value:
        return self.criterion.losses(a, y, ops) / 2  # type: ignore[no-any-return]

    def best_constant(self, y: Floats, weights: Floats | None) -> Floats:
        """Targets come divided by their mean rate."""
        return np.zeros(y.shape[1])
