"""Where in the inputs errors are larger or smaller: a few shallow trees, grown only while a split is beyond chance.

Each split multiplies the expected size of the errors on its two sides. Where noise is even, there are none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from downslope.described import Count
from downslope.errors import InputError
from downslope.tables.fit.encoding import Encoder, Matrix
from downslope.tables.schema.columns import Floats

_MOST_STEPS = 24
_DEPTH = 3
_EVIDENCE = 11
"""The squared z score that a split of a single input needs. Chance gives it to a few tables in a hundred."""
_LEAST_ROWS = 25
_LIMIT = 1e3
_SMALL_CHANGE = 0.1
"""Widths that are off by less than this share cover nearly the same."""


@dataclass(frozen=True)
class Side:
    input: Count
    edge: float
    is_above: bool


@dataclass(frozen=True)
class Step:
    """For the rows on all these sides, a factor for each stretch of one encoded input between the edges."""

    within: tuple[Side, ...]
    input: Count
    edges: tuple[float, ...]
    factors: tuple[Annotated[float, Meta(ge=1 / _LIMIT, le=_LIMIT)], ...]

    def __post_init__(self) -> None:
        if len(self.factors) != len(self.edges) + 1:
            raise InputError("a step of the intervals needs one more factor than edges")

    def factors_for(self, inputs: Matrix) -> Floats:
        factors = np.array(self.factors)[np.searchsorted(self.edges, inputs[:, self.input])]
        for side in self.within:
            factors[(inputs[:, side.input] > np.float64(side.edge)) != side.is_above] = 1
        return factors


def noise_factors(steps: Sequence[Step], inputs: Matrix) -> Floats:
    factors = np.ones(len(inputs))
    for step in steps:
        factors *= step.factors_for(inputs)
    return factors


def fit_noise(encoder: Encoder, inputs: Matrix, errors: Floats) -> tuple[Step, ...]:
    """Steps whose factors, multiplied, follow the size of these errors."""
    if len(errors) < 2 * _LEAST_ROWS or not errors.any():
        return ()
    n_ordered = len(encoder.numbers) + len(encoder.indicators)
    grower = _Grower(inputs[:, :n_ordered], np.abs(errors))
    steps: list[Step] = []
    while len(steps) < _MOST_STEPS and (tree := list(grower.grow(np.ones(len(errors), bool), ()))):
        steps += tree
    for position, lookup in enumerate(encoder.lookups, n_ordered):
        if step := _by_category(position, inputs[:, position].astype(np.intp), len(lookup.codes) + 1, grower.sizes):
            grower.sizes /= step.factors_for(inputs)
            steps.append(step)
    return tuple(steps)


class _Grower:
    """`sizes` are the errors over the factors of all steps so far."""

    def __init__(self, inputs: Matrix, sizes: Floats) -> None:
        self.columns, self.sizes = np.ascontiguousarray(inputs.T), sizes
        self.orders = np.argsort(self.columns, axis=1, kind="stable")

    def grow(self, is_within: NDArray[np.bool_], within: tuple[Side, ...]) -> Iterator[Step]:
        if len(within) == _DEPTH or is_within.sum() < 2 * _LEAST_ROWS or not len(self.columns):
            return
        position, edge, evidence = self._best_split(is_within)
        if evidence < 2 * np.log(len(self.columns)) + _EVIDENCE:
            return
        is_above = self.columns[position] > edge
        sides = is_within & ~is_above, is_within & is_above
        means = np.array([_tamed(self.sizes[rows]).mean() for rows in sides])
        if means.max() < means.min() * (1 + _SMALL_CHANGE):
            return
        factors = np.clip(means / np.average(means, weights=np.sum(sides, axis=1)), 1 / _LIMIT, _LIMIT)
        self.sizes[is_within] /= factors[is_above[is_within].astype(np.intp)]
        yield Step(within, position, (edge,), tuple(factors.tolist()))
        for side, rows in enumerate(sides):
            yield from self.grow(rows, (*within, Side(position, edge, bool(side))))

    def _best_split(self, is_within: NDArray[np.bool_]) -> tuple[int, float, float]:
        """An input, an edge, and the evidence as a squared z score."""
        ratios = np.zeros(len(self.sizes))
        ratios[is_within] = _ratios(self.sizes[is_within])
        orders = self.orders[is_within[self.orders]].reshape(len(self.orders), -1)
        ordered, n_rows = np.take_along_axis(self.columns, orders, axis=1), orders.shape[1]
        n_below = np.arange(_LEAST_ROWS, n_rows - _LEAST_ROWS + 1)
        below = ratios[orders].cumsum(axis=1)[:, n_below - 1]
        # Twice the gain in likelihood, for sizes that have a gamma distribution.
        gains = np.zeros(below.shape)
        for count, total in ((n_below, below), (n_rows - n_below, n_rows - below)):
            gains -= 2 * count * np.log(np.maximum(total / count, 1 / _LIMIT))
        gains[ordered[:, n_below - 1] == ordered[:, n_below]] = 0
        position, best = np.unravel_index(np.argmax(gains), gains.shape)
        evidence = gains[position, best] / max(ratios[is_within].var(), 0.1)
        return int(position), float(ordered[position, n_below[best] - 1]), float(evidence)


def _tamed(sizes: Floats) -> Floats:
    """With the largest cut back, so that a few outliers decide nothing, and with none at 0."""
    return np.asarray(np.minimum(sizes, np.quantile(sizes, 0.98)) + 1e-12 * sizes.max() + 1e-300)


def _ratios(sizes: Floats) -> Floats:
    return (tamed := _tamed(sizes)) / float(tamed.mean())


def _by_category(position: int, codes: NDArray[np.intp], n_codes: int, sizes: Floats) -> Step | None:
    """Each category's own mean, drawn toward the common one as far as chance explains their differences."""
    ratios, counts = _ratios(sizes), np.bincount(codes, minlength=n_codes)
    means = np.bincount(codes, ratios, n_codes) / np.maximum(counts, 1)
    n_filled = int(np.count_nonzero(counts))
    chance = float(np.sum((ratios - means[codes]) ** 2)) / max(len(codes) - n_filled, 1)
    excess = counts @ (means - 1) ** 2 - chance * (n_filled + 3 * np.sqrt(2 * n_filled))
    if excess / len(codes) < _SMALL_CHANGE**2:
        return None
    n_prior = min(chance * len(codes) / excess, 1e6) + 1e-3
    factors = np.clip((counts * means + n_prior) / (counts + n_prior), 1 / _LIMIT, _LIMIT)
    return Step((), position, tuple(code + 0.5 for code in range(n_codes - 1)), tuple(factors.tolist()))
