"""The last step of a model: from the ensemble's sum to probabilities and labels, or to numbers in their own units."""

import sys
from dataclasses import dataclass

import numpy as np

from downslope.described import NotNegative, Positive, Share
from downslope.errors import InputError
from downslope.tables.fit.calibration import Spread, softmax
from downslope.tables.fit.criteria import Criterion
from downslope.tables.fit.encoding import Matrix
from downslope.tables.fit.metrics import Codes
from downslope.tables.schema.columns import Floats
from downslope.tables.targets import Label

UNBOUNDED = sys.float_info.max  # JSON has no infinity.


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
    """Outputs, times `scales` and plus `means`, are the z of the criterion."""

    means: tuple[float, ...]
    scales: tuple[Positive, ...]
    floors: tuple[float, ...]
    caps: tuple[float, ...]
    spreads: tuple[Spread, ...] = ()
    usual_disagreement: tuple[NotNegative, ...] = ()
    """Among the networks in training, in sizes of error. Without it, intervals are those of the spreads alone."""
    criterion: Criterion = Criterion()  # noqa: RUF009

    def __post_init__(self) -> None:
        if any(
            len(part) != len(self.means)
            for part in (self.scales, self.floors, self.caps, self.usual_disagreement or self.means)
        ):
            raise InputError("the targets do not fit together")

    @classmethod
    def of(cls, y: Floats, weights: Floats | None, criterion: Criterion, offsets: Floats) -> "NumberHead":
        """A target has a floor or a cap where rows pile up at its extreme, and a floor of 0 if none is negative."""
        if criterion.is_deviance:
            means, scales = criterion.best_offset(offsets, y, weights), np.ones(y.shape[1])
        else:
            means, scales = _centres_and_scales(criterion.link(y), weights, criterion)
        least, most, pile = y.min(axis=0), y.max(axis=0), np.inf if offsets.any() else max(10, len(y) / 50)
        is_piled = ((y == least).sum(axis=0) >= pile) & (not criterion.is_deviance)
        floors = np.where(is_piled, least, np.where(least >= 0, 0, -UNBOUNDED))
        caps = np.where(((y == most).sum(axis=0) >= pile) & (not criterion.is_deviance), most, UNBOUNDED)
        parts = (tuple(numbers.tolist()) for numbers in (means, scales, floors, caps))
        return cls(*parts, criterion=criterion)  # type: ignore[arg-type,misc]

    @property
    def baseline(self) -> Floats:
        return self.finish(np.zeros(len(self.means)))

    def finish(self, outputs: Floats) -> Floats:
        return self.bounded(self.criterion.unlink(outputs * self.scales + self.means))

    def bounded(self, numbers: Floats) -> Floats:
        return np.asarray(np.minimum(np.maximum(numbers, self.floors), self.caps))

    def targets(self, y: Floats) -> Floats:
        """What the criterion compares outputs with."""
        return y / np.exp(self.means) if self.criterion.is_deviance else self._outputs(y)

    def losses(self, predictions: Floats, y: Floats) -> Floats:
        """Without units, as (rows, targets). Squared errors are over the variance."""
        return np.asarray(self.criterion.losses(self._outputs(predictions), self.targets(y)))

    def _outputs(self, numbers: Floats) -> Floats:
        return (self.criterion.link(numbers) - self.means) / self.scales

    def sizes(self, even: Floats, inputs: Matrix) -> Floats:
        """The usual size of each prediction's error. Both are on the criterion's even scale."""
        return np.stack([spread.size(one, inputs) for spread, one in zip(self.spreads, even.T, strict=True)], 1)

    def slopes(self, even: Floats) -> Floats:
        """Of the even scale in the outputs."""
        return np.maximum(np.multiply(self.criterion.even_slopes(even), self.scales), 1e-300)


def _centres_and_scales(y: Floats, weights: Floats | None, criterion: Criterion) -> tuple[Floats, Floats]:
    size = np.maximum(np.abs(y).max(axis=0), 1e-300)  # so that squares neither overflow nor vanish
    y = y / size
    centres = criterion.best_offset(np.zeros(1), y, weights)
    scales = np.sqrt(np.average((y - centres) ** 2, axis=0, weights=weights))
    if criterion.is_pinball:  # Outliers, which this loss is chosen to withstand, must not set the scale.
        usual = np.quantile(np.abs(y - centres), 0.7, axis=0)
        scales = np.where(usual > 0, usual, scales)
    return centres * size, np.maximum(scales, 1e-12) * size
