"""The last step of a model: from the ensemble's sum to probabilities and labels, or to numbers in their own units."""

from dataclasses import dataclass

import numpy as np

from downslope.tables.calibration import Spread, softmax
from downslope.tables.columns import Floats
from downslope.tables.metrics import Codes
from downslope.tables.targets import Label


@dataclass(frozen=True)
class ClassHead:
    labels: tuple[Label, ...]
    shares: tuple[float, ...]
    """Of each class in training. They are the baseline's probabilities."""
    positive: int | None = None
    """Of two classes, the one that precision, recall and the threshold refer to."""
    threshold: float | None = None

    @property
    def baseline(self) -> Floats:
        return np.array(self.shares)

    def finish(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def decide(self, probabilities: Floats) -> Codes:
        if self.positive is None or self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)


@dataclass(frozen=True)
class NumberHead:
    means: tuple[float, ...]
    scales: tuple[float, ...]
    spreads: tuple[Spread, ...] = ()

    @property
    def baseline(self) -> Floats:
        return np.array(self.means)

    def finish(self, outputs: Floats) -> Floats:
        return np.asarray(outputs * self.scales + self.baseline)

    def interval(self, predictions: Floats, coverage: float) -> tuple[Floats, Floats]:
        bounds = [spread.interval(one, coverage) for spread, one in zip(self.spreads, predictions.T, strict=True)]
        low, high = np.stack(bounds, axis=-1)
        return low, high
