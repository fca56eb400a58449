"""Making probabilities and intervals mean what they say, from predictions for rows that a network did not fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError
from downslope.tables.fit.metrics import Codes, hits_by_threshold
from downslope.tables.schema.columns import Floats

_LEVELS = np.linspace(0, 1, 401)


def softmax(logits: Floats) -> Floats:
    powers: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def best_sharpness(logits: Floats, y: Codes, weights: Floats | None) -> tuple[float, float]:
    """The factor on the logits (one over the temperature) with the least log loss, and that loss.

    As in Platt scaling, the labels are doubted by one row's worth, or a flawless fit would claim certainty.
    """
    logits = logits - logits.max(axis=1, keepdims=True)
    doubt = 1 / (len(y) + 2)
    aim = (1 - doubt) * logits[np.arange(len(y)), y] + doubt * logits.mean(axis=1)
    low, high, sharpness = 0.0, 20.0, 1.0
    for _ in range(20):  # Newton's method on a convex loss, bisecting where a step overshoots
        powers = np.exp(sharpness * logits)
        total = powers.sum(axis=1)
        loss = float(np.average(np.log(total) - sharpness * aim, weights=weights))
        mean = (powers * logits).sum(axis=1) / total
        slope = np.average(mean - aim, weights=weights)
        curvature = np.average((powers * logits**2).sum(axis=1) / total - mean**2, weights=weights)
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
    """How far the truth lies from one target's predictions: conformal intervals whose width follows the prediction."""

    predictions: tuple[float, ...]
    sizes: tuple[float, ...]
    """The mean absolute error around each of those predictions."""
    quantiles: tuple[float, ...]
    """Of the errors over their local size, at evenly spaced levels."""
    n_rows: int

    @classmethod
    def of(cls, y: Floats, predicted: Floats, weights: Floats | None) -> "Spread":
        errors = y - predicted
        bins = np.array_split(np.argsort(predicted), np.clip(len(y) // 150, 1, 12))
        centres = [float(predicted[rows].mean()) for rows in bins]
        floor = max(float(np.abs(errors).mean()) / 100, 1e-300)
        sizes = [max(float(np.abs(errors[rows]).mean()), floor) for rows in bins]
        scaled = errors / np.interp(predicted, centres, sizes)
        quantiles = np.quantile(scaled, _LEVELS, weights=weights, method="inverted_cdf")
        return cls(tuple(centres), tuple(sizes), tuple(quantiles.tolist()), len(y))

    def interval(self, predicted: Floats, coverage: float) -> tuple[Floats, Floats]:
        check_coverage(coverage)
        half = min(coverage * (1 + 1 / self.n_rows), 1) / 2
        below, above = np.interp([0.5 - half, 0.5 + half], np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        size = np.interp(predicted, self.predictions, self.sizes)
        return predicted + min(below, 0) * size, predicted + max(above, 0) * size


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"An interval's coverage must lie between 0 and 1, such as 0.9, not {coverage:g}.")
