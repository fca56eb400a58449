"""The last step of a model: from the ensemble's sum to probabilities and labels, or to numbers in their own units."""

import sys
from dataclasses import dataclass

import numpy as np

from downslope.described import NotNegative, Positive, Share
from downslope.errors import InputError
from downslope.tables.fit.calibration import Spread, softmax
from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.metrics import Codes
from downslope.tables.schema.columns import Floats
from downslope.tables.targets import Label

_UNBOUNDED = sys.float_info.max  # JSON has no infinity.


@dataclass(frozen=True)
class ClassHead:
    labels: tuple[Label, ...]
    shares: tuple[Share, ...]
    """Of each class in training. They are the baseline's probabilities."""
    positive: int | None = None
    """Of two classes, the one that precision, recall and the threshold refer to."""
    threshold: Share | None = None

    def __post_init__(self) -> None:
        positives = (None, 0, 1) if len(self.labels) == 2 else (None,)
        if len(self.labels) != len(self.shares) or self.positive not in positives:
            raise InputError("the classes do not fit together")

    @property
    def baseline(self) -> Floats:
        return np.array(self.shares)

    def finish(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def losses(self, probabilities: Floats, y: Floats) -> Floats:
        """Each row's log loss, as (rows, 1)."""
        return -np.log(np.maximum(np.take_along_axis(probabilities, y.astype(np.intp), axis=1), 1e-15))

    def decide(self, probabilities: Floats) -> Codes:
        if self.positive is None or self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class NumberHead:
    means: tuple[float, ...]
    scales: tuple[Positive, ...]
    floors: tuple[float, ...]
    caps: tuple[float, ...]
    spreads: tuple[Spread, ...] = ()
    usual_disagreement: tuple[NotNegative, ...] = ()
    """Among the networks in training, in sizes of error. Without it, intervals are those of the spreads alone."""

    def __post_init__(self) -> None:
        if any(
            len(part) != len(self.means)
            for part in (self.scales, self.floors, self.caps, self.usual_disagreement or self.means)
        ):
            raise InputError("the targets do not fit together")

    @classmethod
    def of(cls, y: Floats, weights: Floats | None) -> "NumberHead":
        """A target has a floor or a cap where rows pile up at its extreme, and a floor of 0 if none is negative."""
        size = np.maximum(np.abs(y).max(axis=0), 1e-300)  # so that squares neither overflow nor vanish
        means = np.average(y / size, axis=0, weights=weights)
        scales = np.maximum(np.sqrt(np.average((y / size - means) ** 2, axis=0, weights=weights)), 1e-12)
        least, most, pile = y.min(axis=0), y.max(axis=0), max(10, len(y) / 50)
        floors = np.where((y == least).sum(axis=0) >= pile, least, np.where(least >= 0, 0, -_UNBOUNDED))
        caps = np.where((y == most).sum(axis=0) >= pile, most, _UNBOUNDED)
        return cls(*(tuple(numbers.tolist()) for numbers in (means * size, scales * size, floors, caps)))

    @property
    def baseline(self) -> Floats:
        return np.array(self.means)

    def finish(self, outputs: Floats) -> Floats:
        return np.asarray(np.clip(outputs * self.scales + self.baseline, self.floors, self.caps))

    def losses(self, predictions: Floats, y: Floats) -> Floats:
        """Squared errors over the variance, as (rows, targets)."""
        return np.asarray(((predictions - y) / self.scales) ** 2)

    def sizes(self, predictions: Floats, inputs: Matrix) -> Floats:
        """The usual size of each prediction's error."""
        return np.stack([spread.size(one, inputs) for spread, one in zip(self.spreads, predictions.T, strict=True)], 1)
