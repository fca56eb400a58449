"""Making probabilities and intervals mean what they say, from predictions for rows that a network did not fit."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from downslope.described import Count, Positive, Share
from downslope.errors import InputError
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.fit.metrics import Codes, hits_by_threshold
from downslope.tables.fit.noise import Step, fit_noise, noise_factors
from downslope.tables.schema.columns import Floats

_FEW_CLASSES = 6
_LEVELS = np.linspace(0, 1, 401)


def softmax(logits: Floats) -> Floats:
    powers: Floats = np.exp(logits - _over_classes(np.maximum, logits))
    powers /= _over_classes(np.add, powers)
    return powers


def _over_classes(combine: np.ufunc, numbers: Floats) -> Floats:
    """NumPy is slow to reduce a short last axis."""
    if numbers.shape[-1] > _FEW_CLASSES:
        return np.asarray(combine.reduce(numbers, axis=-1, keepdims=True))
    return np.asarray(reduce(combine, numbers.T).T[..., None])


def best_sharpness(logits: Floats, y: Codes, weights: Floats | None) -> tuple[float, float]:
    """The factor on the logits (one over the temperature) with the least log loss, and that loss.

    As in Platt scaling, the labels are doubted by one row's worth, or a flawless fit would claim certainty.
    """
    logits = np.array(logits.T, order="C")  # Sums over a few classes are several times as quick this way round.
    logits -= logits.max(axis=0)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()

    def average(numbers: Floats) -> float:
        return float((shares * numbers).sum())

    doubt = 1 / (len(y) + 2)
    aim = average((1 - doubt) * logits[y, np.arange(len(y))] + doubt * logits.mean(axis=0))
    low, high, sharpness = 0.0, 20.0, 1.0
    for _ in range(20):  # Newton's method on a convex loss, bisecting where a step overshoots
        powers = np.exp(sharpness * logits)
        total = powers.sum(axis=0)
        loss = average(np.log(total)) - sharpness * aim
        mean = (powers * logits).sum(axis=0) / total
        slope = average(mean) - aim
        curvature = average((powers * logits**2).sum(axis=0) / total - mean**2)
        if curvature < 1e-12 or abs(slope) < 2e-3 * sharpness * curvature:
            break
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        step = float(sharpness - slope / curvature)
        sharpness = step if low < step < high else (low + high) / 2
    return sharpness, loss


def best_f1_threshold(is_positive: NDArray[np.bool_], probability: Floats, weights: Floats | None) -> float:
    scores, true, false = hits_by_threshold(is_positive, probability, weights)
    best = int(np.argmax(true / np.maximum(true + false + true[-1], 1e-300)))
    return float(scores[best : best + 2].mean())


@dataclass(frozen=True)
class Spread:
    """One target's errors in validation: conformal intervals whose width follows the prediction and the inputs."""

    predictions: tuple[float, ...]
    sizes: tuple[Positive, ...]
    """The mean absolute error around each of those predictions."""
    quantiles: tuple[float, ...]
    """Of the errors over their local size, at evenly spaced levels."""
    n_rows: Count
    steps: tuple[Step, ...] = ()
    """Factors on the size, for inputs with more or less noise."""
    zeros: tuple[Share, ...] = ()
    """For counts and amounts: the share of rows that are exactly 0, around each of those predictions."""

    def __post_init__(self) -> None:
        sizes = {len(part) for part in (self.predictions, self.sizes, self.zeros or self.sizes)}
        if not (len(sizes) == 1 and self.sizes and len(self.quantiles) > 2 and self.n_rows):
            raise InputError("the parts of an interval do not fit together")

    @classmethod
    def of(cls, y: Floats, predicted: Floats, weights: Floats | None, encoder: Encoder, inputs: Matrix) -> "Spread":
        errors = y - predicted
        # The inputs account for what the prediction leaves open. Their noise blurred its part, which is measured again.
        centres, sizes = _sizes_along(predicted, errors)
        steps = fit_noise(encoder, inputs, errors / np.interp(predicted, centres, sizes))
        errors /= noise_factors(steps, inputs)
        centres, sizes = _sizes_along(predicted, errors)
        scaled = errors / np.interp(predicted, centres, sizes)
        quantiles = np.quantile(scaled, _LEVELS, weights=weights, method="inverted_cdf")
        return cls(tuple(centres), tuple(sizes), tuple(quantiles.tolist()), len(y), steps)

    def with_zeros(self, y: Floats, predicted: Floats) -> "Spread":
        return replace(self, zeros=tuple(float(np.mean(y[rows] == 0)) for rows in _bins(predicted)))

    def reaches_zero(self, predicted: Floats, coverage: float) -> NDArray[np.bool_]:
        """Where more rows are 0 than an interval may leave below it."""
        return np.interp(predicted, self.predictions, self.zeros or np.zeros(len(self.sizes))) > (1 - coverage) / 2

    def size(self, predicted: Floats, inputs: Matrix) -> Floats:
        return np.interp(predicted, self.predictions, self.sizes) * noise_factors(self.steps, inputs)

    def reach(self, coverage: float, holds_prediction: bool) -> tuple[float, float, float]:
        """In sizes: how far an interval's centre is above the prediction, and its reach below and above that."""
        half = min(coverage * (1 + 1 / self.n_rows), 1) / 2
        levels = np.linspace(0, 1, len(self.quantiles))
        low, median, high = np.interp([0.5 - half, 0.5, 0.5 + half], levels, self.quantiles)
        centre = 0 if holds_prediction else median
        return centre, max(centre - low, 0), max(high - centre, 0)

    @property
    def deviation(self) -> float:
        """The root of the mean squared error, in sizes."""
        return float(np.sqrt(np.mean(np.square(self.quantiles[1:-1]))))


def _bins(predicted: Floats) -> list[NDArray[np.intp]]:
    return np.array_split(np.argsort(predicted), np.clip(len(predicted) // 150, 1, 12))


def _sizes_along(predicted: Floats, errors: Floats) -> tuple[list[float], list[float]]:
    """The mean prediction and the mean absolute error of up to twelve bins."""
    bins = _bins(predicted)
    floor = max(float(np.abs(errors).mean()) / 100, 1e-300)
    sizes = [max(float(np.abs(errors[rows]).mean()), floor) for rows in bins]
    return [float(predicted[rows].mean()) for rows in bins], sizes
