"""How far the truth may lie from predictions of numbers. Four things add up, as variances do:

1. the errors of validation, at their size for such a prediction and such inputs (`Spread`);
2. disagreement among the networks, beyond what is usual in training;
3. beyond a column's training range, where the networks level off, what its trend would add if it went on;
4. for a blank or a category that training did not have, how much the prediction depends on what it stands for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from downslope.errors import InputError
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.fit.heads import NumberHead
from downslope.tables.fit.shapley import drawn_rows
from downslope.tables.schema.columns import Floats

_N_STRETCHES = 4
_SLOPE_DOUBT = 0.25
"""The standard deviation of a trend beyond the range, as a share of its steepest stretch, even if it was steady."""
_N_GUESSES = 16
_FAMILIAR_SHARE = 0.02
"""Where more of the training rows have rare categories, validation has measured the errors for such rows."""


@dataclass(frozen=True)
class Intervals:
    """All are (rows, targets), and all but the predictions are on the criterion's even scale."""

    head: NumberHead
    predictions: Floats
    sizes: Floats
    """Of errors, for rows like those in training."""
    doubts: Floats
    """A further standard deviation, for rows unlike them."""
    shifts: Floats
    """Where the truth lies from the prediction if trends go on."""

    def bounds(self, coverage: float) -> tuple[Floats, Floats]:
        check_coverage(coverage)
        is_central = self.head.criterion.name != "quantile"
        centre, below, above = np.array([spread.reach(coverage, is_central) for spread in self.head.spreads]).T
        z, z_90 = NormalDist().inv_cdf(0.5 - coverage / 2), NormalDist().inv_cdf(0.05)
        # A 90% interval holds both futures: that in which trends level off, and that in which they go on.
        even = self.head.criterion.evened(self.predictions) + centre * self.sizes
        with np.errstate(over="ignore"):
            low = even - np.hypot(below * self.sizes, z * self.doubts) + z / z_90 * self.shifts.clip(max=0)
            high = even + np.hypot(above * self.sizes, z * self.doubts) + z / z_90 * self.shifts.clip(min=0)
        for spread, lows, centres in zip(self.head.spreads, low.T, even.T, strict=True):
            lows[spread.reaches_zero(centres, coverage)] = 0
        return self._numbers(low), self._numbers(high)

    @property
    def std(self) -> Floats:
        """The root of the expected squared error."""
        criterion, further = self.head.criterion, np.hypot(self.doubts, self.shifts)
        if not criterion.is_logarithmic:
            return np.asarray(np.hypot(self.sizes * [spread.deviation for spread in self.head.spreads], further))
        even, total = criterion.evened(self.predictions), np.zeros(self.sizes.shape)
        levels = np.array([spread.quantiles[1:-1:2] for spread in self.head.spreads]).T
        for errors in levels:
            total = np.hypot(total, self._numbers(even + errors * self.sizes) - self.predictions)
        return np.asarray(np.hypot(total / np.sqrt(len(levels)), self._numbers(even + further) - self.predictions))

    def _numbers(self, even: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.head.bounded(self.head.criterion.unevened(even))


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"An interval's coverage must lie between 0 and 1, such as 0.9, not {coverage:g}.")


def unknown_variance(
    encoder: Encoder, marginals: Matrix, values: Matrix, outputs: Floats, predict: Callable[[Matrix], Floats]
) -> Floats:
    """The mean squared change in each row's outputs when its unknown values are replaced by some from training."""
    is_unknown = np.isnan(values[:, : len(encoder.seen)]) & [not seen.has_blanks for seen in encoder.seen]
    for position, codes in encoder.known_codes.items():
        new, rare = (~np.isin(x, codes) & ~np.isnan(x) for x in (values[:, position], marginals[:, position]))
        is_unknown[:, position] |= new & (rare.mean() < _FAMILIAR_SHARE)
    variances, rows = np.zeros(outputs.shape), np.flatnonzero(is_unknown.any(axis=1))
    is_guessed = is_unknown[rows][:, encoder.value_owners]
    for guess in drawn_rows(marginals, np.ones(_N_GUESSES), np.random.default_rng(0)) if len(rows) else ():
        guessed = encoder.encode(np.where(is_guessed, guess, values[rows]))
        variances[rows] += (predict(guessed) - outputs[rows]) ** 2 / _N_GUESSES
    return variances


def beyond_range(
    encoder: Encoder, values: Matrix, inputs: Matrix, outputs: Floats, predict: Callable[[Matrix], Floats]
) -> tuple[Floats, Floats]:
    """For each row, the shift and the variance that come of its numbers and dates outside the training range.

    The row is predicted at five points across the range, with its other inputs, a date's month and weekday too, as they
    are.
    """
    shifts, variances = np.zeros(outputs.shape), np.zeros(outputs.shape)
    for position, indices in encoder.rising.items():
        cells, seen = values[:, position].astype(np.float64), encoder.seen[position]
        for start, edge in ((seen.low, seen.high), (seen.high, seen.low)) if seen.low < seen.high else ():
            distances = (cells - edge) / (edge - start) * _N_STRETCHES
            if not len(rows := np.flatnonzero(distances > 0)):
                continue
            moved, path = inputs[rows], []
            for point in np.linspace(start, edge, _N_STRETCHES + 1):
                for index in indices:
                    moved[:, index] = encoder.numbers[index].encode(np.array([point]))
                path.append(predict(moved))
            change, doubt = _continued(np.diff(path, axis=0), np.minimum(distances[rows, None], 1e30))
            shifts[rows] += path[-1] + change - outputs[rows]
            variances[rows] += doubt**2
    return shifts, variances


def _continued(steps: Floats, far: Floats) -> tuple[Floats, Floats]:
    """The change over `far` more stretches, and its standard deviation, from the change over each stretch so far."""
    direction = np.sign(steps[-1])
    rises = direction * steps
    pace = np.maximum(rises[-1], rises.mean(axis=0))  # A trend that has slowed may recover.
    speeding = np.diff(rises, axis=0).min(axis=0).clip(min=0)  # It counts only if it was there throughout.
    unsteadiness = steps.std(axis=0, ddof=1) + _SLOPE_DOUBT * np.abs(steps).max(axis=0)
    # Near the edge a series may wander as a random walk does, with the root of the distance.
    return direction * far * (pace + speeding * (far + 1) / 2), unsteadiness * np.maximum(far, np.sqrt(far))
