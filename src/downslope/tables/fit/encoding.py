"""From the values of columns to the inputs of a network, with statistics from training rows only."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from downslope.described import Count
from downslope.errors import InputError
from downslope.tables.fit.scaling import BLANK, CLIP, Scales, clipped, scale
from downslope.tables.fit.splits import Rows
from downslope.tables.reading.table import fold
from downslope.tables.schema.columns import LARGEST, Column, Floats

Matrix = NDArray[np.float32]
Part = Literal["value", "month", "day", "weekday", "hour"]
Centred = Annotated[float, Meta(ge=-2 * LARGEST, le=2 * LARGEST)]

MOST_INDICATORS = 16
"""A column with more categories is embedded instead."""
LEAST_ROWS_PER_CATEGORY = 2
CALENDAR_DAYS = 146_097
"""The calendar, weekdays included, repeats after 400 years."""
LEAST_EXPOSURE = 1e-15
_N_RANKS = 32
_ROWS_AT_ONCE = 4096
_CELLS_AT_ONCE = 1_000_000
_ROWS_FOR_QUANTILES = 50_000


@cache
def calendar(part: Part) -> NDArray[np.uint8]:
    """The month, day of the month or weekday of each day from 1970 on."""
    days = np.arange(CALENDAR_DAYS).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts = {
        "month": months.astype(int) % 12,
        "day": (days - months).astype(int),
        "weekday": (days.astype(int) + 3) % 7,
    }
    return np.asarray(parts[part], np.uint8)


def part_of(values: Floats, part: Part, origin: float) -> Floats:
    """A column's centred values as they are, or one calendar feature of its dates."""
    if part == "value":
        return values
    days = np.nan_to_num(values) + origin
    whole = np.floor(days)
    feature = (days - whole) * 24 if part == "hour" else calendar(part)[(whole % CALENDAR_DAYS).astype(np.intp)]
    return np.where(np.isnan(values), np.nan, feature)


@dataclass(frozen=True)
class Scaled:
    """A number less its median, over its interquartile range, clipped smoothly to ±3. A blank becomes 0."""

    position: Count
    part: Part
    origin: float
    median: Centred
    scale: Annotated[float, Meta(ge=1e-50)]
    knots: tuple[Centred, ...] = ()
    """If there are any, the number is first replaced by its place among them."""

    def __post_init__(self) -> None:
        if len(self.knots) == 1 or (np.diff(self.knots) < 1e-50).any():
            raise InputError("the knots of a number must rise")

    def encode(self, values: Floats) -> Floats:
        return np.asarray(clipped(self._standard(values)))

    def slope(self, values: Floats) -> Floats:
        slopes = (1 + (self._standard(values) / CLIP) ** 2) ** -1.5 / self.scale
        if self.knots:
            slopes *= np.pad(1 / np.diff(self.knots), 1)[np.searchsorted(self.knots, values)]
        return np.where(np.isnan(values), 0, slopes)

    def _standard(self, values: Floats) -> Floats:
        feature = part_of(values, self.part, self.origin)
        if self.knots:
            feature = np.interp(feature, self.knots, np.arange(len(self.knots)))
        z = (feature - self.median) / self.scale
        return np.where(np.isnan(z), 0, z)


@dataclass(frozen=True)
class Indicator:
    """1 where a column has this category or, for a code of None, is blank."""

    position: Count
    code: Count | None


@dataclass(frozen=True)
class Lookup:
    """A category's row in an embedding table. Rare, new and blank ones share row 0."""

    position: Count
    codes: tuple[Count, ...]
    """The categories that have rows of their own, from row 1 on, in rising order."""

    def encode(self, values: Floats) -> NDArray[Any]:
        codes = self._ended
        places = np.minimum(codes.searchsorted(values), len(self.codes))
        return np.where(codes[places] == values, places + 1, 0)

    @cached_property
    def _ended(self) -> Floats:
        return np.array([*self.codes, np.nan])


@dataclass(frozen=True)
class Offset:
    """The logarithm of an exposure over the usual one. Networks add it to their outputs, and do not learn from it."""

    position: Count
    usual: Annotated[float, Meta(ge=1e-50, le=LARGEST)]

    def encode(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), 0, np.log(np.maximum(values / self.usual, LEAST_EXPOSURE)))


@dataclass(frozen=True)
class Seen:
    """What a column held in training, in centred values."""

    low: Centred
    typical: Centred
    high: Centred
    has_blanks: bool


@dataclass(frozen=True)
class Encoder:
    """The inputs are the numbers, then the indicators, then the lookups, then any offset."""

    numbers: tuple[Scaled, ...]
    indicators: tuple[Indicator, ...]
    lookups: tuple[Lookup, ...]
    seen: tuple[Seen, ...]
    offset: Offset | None = None
    scored: tuple[Count, ...] = ()
    """Values have a column for each feature, and then the scores of texts. This is each score's feature."""

    @classmethod
    def fit(
        cls, columns: tuple[Column, ...], values: Matrix, rows: Rows, exposure: int | None, scored: tuple[int, ...]
    ) -> "Encoder":
        inputs: list[Scaled | Indicator | Lookup] = []
        seen, offset = [], None
        for position, column in enumerate(columns):
            cells = values[rows, position].astype(np.float64)
            filled = cells[~np.isnan(cells)]
            has_blanks = len(filled) < len(cells)
            inputs += [Indicator(position, None)] if has_blanks else []
            if not len(filled):
                filled = np.zeros(1)
            if column.kind == "category":
                counts = np.bincount(filled.astype(np.intp))
                inputs += _category_inputs(position, counts)
                typical = float(counts.argmax())
            elif column.kind == "text":
                filled, typical = np.zeros(1), 0.0
            elif position == exposure:
                typical = float(np.median(filled[filled > 0])) if filled.any() else 1.0
                offset = Offset(position, typical)
            else:
                ordered = np.sort(_thinned(filled))
                inputs += _number_inputs(position, column, ordered)
                typical = _quantiles(ordered, [0.5])[0]
            seen.append(Seen(float(filled.min()), typical, float(filled.max()), has_blanks))
        owners = [*range(len(columns)), *scored]
        for position, owner in enumerate(scored, len(columns)):
            scores = np.sort(values[_thinned(rows), position].astype(np.float64))
            inputs += _number_inputs(position, columns[owner], scores)[:1]
        inputs.sort(key=lambda one: fold(columns[owners[one.position]].name))  # The columns' order changes nothing.
        numbers = tuple(one for one in inputs if isinstance(one, Scaled))
        indicators = tuple(one for one in inputs if isinstance(one, Indicator))
        lookups = tuple(one for one in inputs if isinstance(one, Lookup))
        return cls(numbers, indicators, lookups, tuple(seen), offset, scored)

    @cached_property
    def inputs(self) -> tuple[Scaled | Indicator | Lookup | Offset, ...]:
        return (*self.numbers, *self.indicators, *self.lookups, *filter(None, [self.offset]))

    @property
    def owners(self) -> NDArray[np.intp]:
        """For each input, the feature that it comes from."""
        return self.value_owners[[one.position for one in self.inputs]]

    @property
    def value_owners(self) -> NDArray[np.intp]:
        return np.array([*range(len(self.seen)), *self.scored], np.intp)

    @cached_property
    def known_codes(self) -> dict[int, list[int]]:
        """For each column of categories, those that the networks tell apart."""
        codes = {one.position: list(one.codes) for one in self.lookups}
        for one in self.indicators:
            if one.code is not None:
                codes.setdefault(one.position, []).append(one.code)
        return codes

    def offsets(self, values: Matrix) -> Floats:
        """The outputs of a network that has learned nothing, as (rows, 1)."""
        if self.offset is None:
            return np.zeros((len(values), 1))
        return self.offset.encode(values[:, [self.offset.position]].astype(np.float64))

    @property
    def rising(self) -> dict[int, list[int]]:
        """For each column of numbers or dates, the inputs that rise with it: a date's trend, but not its month."""
        indices: dict[int, list[int]] = {}
        for index, one in enumerate(self.numbers):
            if one.part == "value" and one.position < len(self.seen):
                indices.setdefault(one.position, []).append(index)
        return indices

    def within_range(self, inputs: Matrix) -> Matrix:
        """Encoded rows, with numbers and the trends of dates moved to the nearest value in the training range."""
        inside = inputs.copy()
        for position, indices in self.rising.items() if len(inputs) else ():
            ends = np.array([self.seen[position].low, self.seen[position].high])
            for index in indices:
                inside[:, index] = inputs[:, index].clip(*self.numbers[index].encode(ends))
        return inside

    def encode(self, values: Matrix) -> Matrix:
        out = np.empty((len(values), len(self.inputs)), np.float32)
        scale(values, self._scales, out)
        for start in range(0, len(values), _ROWS_AT_ONCE) if self._uncompiled else ():
            block = slice(start, start + _ROWS_AT_ONCE)
            for index, one in self._uncompiled:
                out[block, index] = one.encode(values[block, one.position].astype(np.float64))
        return out

    @cached_property
    def _scales(self) -> Scales:
        positions = [one.position for one in self.numbers] + [one.position for one in self.indicators]
        centres = [one.median for one in self.numbers] + [BLANK if i.code is None else i.code for i in self.indicators]
        scales = [one.scale for one in self.numbers]
        return Scales(np.array(positions, np.int64), np.array(centres, float), np.array(scales, float))

    @cached_property
    def _uncompiled(self) -> list[tuple[int, Scaled | Lookup | Offset]]:
        """The parts of dates, ranks, lookups and any offset, by their places among the inputs."""
        others = [(index, one) for index, one in enumerate(self.inputs) if not isinstance(one, Indicator)]
        return [(i, one) for i, one in others if not isinstance(one, Scaled) or one.part != "value" or one.knots]


def blocks(n_rows: int, n_columns: int, n_cells: int = _CELLS_AT_ONCE) -> Iterator[slice]:
    """Rows to take at once, so that memory is bounded however many columns come in or go out."""
    step = min(max(n_cells // n_columns, 16), 16_384)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _thinned(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[:: -(-len(rows) // _ROWS_FOR_QUANTILES)]


def _category_inputs(position: int, counts: NDArray[np.intp]) -> list[Indicator] | list[Lookup]:
    if np.count_nonzero(counts) <= MOST_INDICATORS:
        return [Indicator(position, code) for code in np.flatnonzero(counts).tolist()]
    return [Lookup(position, tuple(np.flatnonzero(counts >= LEAST_ROWS_PER_CATEGORY).tolist()))]


def _quantiles(ordered: Floats, levels: list[float]) -> list[float]:
    """As `np.quantile`, which takes ten times as long."""
    return np.interp(np.multiply(levels, len(ordered) - 1), np.arange(len(ordered)), ordered).tolist()  # type: ignore[no-any-return]


def _number_inputs(position: int, column: Column, ordered: Floats) -> list[Scaled]:
    parts: tuple[Part, ...] = ("value", "month", "day", "weekday", "hour") if column.kind == "date" else ("value",)
    inputs = []
    for part in parts:
        feature = ordered if part == "value" else np.sort(part_of(ordered, part, column.origin))
        low, median, high = _quantiles(feature, [0.25, 0.5, 0.75])
        # A mostly constant column has no interquartile range, so its other values give the scale.
        others = np.abs(feature[feature != median] - median)
        if len(others) or part == "value":
            spread = high - low or (_quantiles(np.sort(others), [0.75])[0] if len(others) else 1.0)
            inputs.append(Scaled(position, part, column.origin, median, spread))
    return inputs + _ranked(inputs[0], ordered)


def _ranked(scaled: Scaled, ordered: Floats) -> list[Scaled]:
    """A second input, by rank, where scaling leaves many rows indistinct: in a far cluster, or beside many 999999s."""
    knots = np.unique(ordered[np.arange(_N_RANKS + 1) * (len(ordered) - 1) // _N_RANKS])
    if np.sum(np.diff(scaled.encode(knots)) < 1e-3) < 3:
        return []
    middle = (len(knots) - 1) / 2
    return [replace(scaled, median=middle, scale=middle / 1.5, knots=tuple(knots.tolist()))]
