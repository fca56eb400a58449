"""Deciding from a sample of its cells what a column means, and whether it can help to predict."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

import numpy as np

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.reading.table import Cells, Decimal, Table, as_text
from downslope.tables.schema.categories import categorical, filled_counts
from downslope.tables.schema.columns import Column, Floats, Kind, plain_dates
from downslope.tables.schema.conventions import Evidence, count_marks, count_orders, date_order, decimal_mark
from downslope.tables.schema.kinds import MOST_LABELS, Texts, are_plain_numbers, last_year

LEAST_ROWS_PER_ID = 10
"""An ID with more rows than this for each value, as a store has, is a category."""

_INDEX_NAME = re.compile(r"(?i)|unnamed: 0(\.\d+|_level_\d+)?|__index_level_\d+__|\.\.\.1|level_0")
_ROW_NAME = re.compile(r"(?i)index|row([\W_]?(id|no\.?|nr|number|names?))?")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(row|customer|patient|user|subject|client|participant"
    r"|account|order|record)[\W_]?(id|no\.?|nr|number)$|^(index|row|customer|patient|user|participant)$)|[a-z]I[dD]$"
)
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(n|no|nr|#|idx|obs|case)\.?$|(num|number|key|ref|code|serial|index|record)$")
_MEASUREMENT_NAME = re.compile(
    r"(?i)year|yr|month|week|day|date|hour|minute|second|time|age|step|period|cycle|epoch|iteration|generation"
    r"|dose|size|dist|depth|height|length|weight|temp|speed|angle|level|amount|quantity|price|^[txyz]\d*$"
)


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str
    is_id: bool = False


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


@dataclass
class Inference:
    """What is known about a table beyond one column's cells."""

    table: Table
    sample: Sequence[Cells]
    n_rows: int

    @property
    def is_whole(self) -> bool:
        return len(self.sample[0]) == self.n_rows

    # What a column means

    def column(self, name: str, cells: Cells, kind: Kind | None = None) -> Column:
        """A `kind` given by the user is not questioned. A category's own list is that of the sample."""
        return _measured(self._typed(name, cells, kind), cells)[0]

    def _typed(self, name: str, cells: Cells, kind: Kind | None) -> Column:
        options = self.table.options
        column = partial(Column, name, missing=options.missing)
        if kind in (None, "number") and are_plain_numbers(cells):
            return column("number", decimal=self._decimal(name, cells))
        if kind in (None, "date") and (days := plain_dates(cells)) is not None:
            years = (1970 + days[~np.isnan(days)] / 365.2425).astype(np.int64)
            return column("date", order=options.dates, last_year=last_year(years))
        counts = self._counts(cells)
        texts = Texts(counts)
        match kind or texts.kind(self._has_decimal_point):
            case "category":
                return categorical(name, counts, options.missing)[0]
            case "number":
                return column("number", decimal=self._decimal(name, cells), unit=texts.unit)
            case "date":
                return self._dates(name, cells, texts)
            case "time":
                return column("time")

    def _counts(self, cells: Cells) -> Counter[str]:
        return filled_counts(Counter(as_text(cells)).items(), self.table.options.missing)

    def _decimal(self, name: str, cells: Cells) -> Decimal:
        usual = {self.table.usual_decimal} if self.table.usual_decimal else set()
        return self.table.options.decimal or decimal_mark(name, count_marks(Evidence(), cells), self._marks | usual)

    @cached_property
    def _marks(self) -> set[Decimal]:
        """The decimal marks that the table's columns of numbers show."""
        marks: set[Decimal] = set()
        for cells in self.sample:
            cells = cells[:: len(cells) // 200 + 1]
            usual = count_marks(Evidence(), cells).usual
            if not usual <= marks and Texts(self._counts(cells)).kind(has_decimal_point=False) == "number":
                marks |= usual
        return marks

    @property
    def _has_decimal_point(self) -> bool:
        """A stored fraction counts, since a CSV file would show it."""
        if self.table.options.decimal:
            return self.table.options.decimal == "."
        return "." in self._marks or self._stores_fractions

    @cached_property
    def _stores_fractions(self) -> bool:
        return any(cells.dtype.kind == "f" and not _are_whole(cells[np.isfinite(cells)]) for cells in self.sample)

    def _dates(self, name: str, cells: Cells, texts: Texts) -> Column:
        if texts.counts and not texts.dates:
            raise InputError(
                f'Column "{name}" has cells such as "{next(iter(texts.counts))[:40]}", which are not dates. '
                "Write them like 2024-01-31."
            )
        order = self.table.options.dates or date_order(name, count_orders(Evidence(), cells), texts.counts)
        last = last_year(texts.years())
        years = {last - (last - found.year) % 100 for found in texts.dates.values() if found.year < 100}
        if years and not date.today().year - 50 < min(years) <= max(years) <= date.today().year + 10:
            self.table.notices.append(
                f'In column "{name}", two-digit years are read as {min(years)} to {max(years)}. '
                "If that is wrong, write them with four digits."
            )
        return Column(name, "date", order=order, last_year=last, missing=self.table.options.missing)

    def mix_of(self, column: Column, cells: Cells) -> str | None:
        """The start of a notice, for a column that is read as text though it has many numbers."""
        if column.kind != "category" or len(column.categories) <= MOST_LABELS:
            return None
        texts = Texts(self._counts(cells))
        odd = next((text for text in texts.counts if text not in texts.numbers), None)
        if odd is None or texts.look_ticked or len(texts.numbers) <= max(MOST_LABELS, len(texts.counts) / 2):
            return None
        return f'Column "{column.name}" mixes numbers with cells such as "{odd[:40]}", so it is read as text.'

    # Whether it can help

    def feature(self, name: str, cells: Cells, kind: Kind | None = None, is_coded: bool = False) -> Column | LeftOut:
        """A column to learn from, or the reason to leave it out."""
        if kind is None and (index := self._as_index(name, cells)):
            return index
        is_coded = is_coded or name in self.table.coded
        column, values = _measured(self._typed(name, cells, kind or ("category" if is_coded else None)), cells)
        filled = values[~np.isnan(values)]
        if not len(filled):
            return LeftOut(name, "empty")
        if self.is_whole and len(filled) == len(values) and filled.min() == filled.max():
            return LeftOut(name, "the same in every row")
        if kind or column.kind in ("date", "time") or not _are_whole(filled):
            return column
        if is_id_name(name) and not column.unit:
            return self._named_id(name, cells)
        if column.kind == "number":
            return LeftOut(name, "an ID", is_id=True) if self._counts_rows(name, filled) else column
        if not is_coded and (mix := self.mix_of(column, cells)):
            remedy = advice("Or give {} to count them as missing.", option("numeric", name))
            self.table.notices.append(f"{mix} Mend those cells.{remedy}")
        counts = list(self._counts(cells).values())
        is_few = len(counts) <= min(2 * MOST_LABELS, len(cells) - 1)
        repeats = self._rows_per_value([*counts, len(cells) - sum(counts)]) > 2  # A blank is a value like any other.
        return column if is_few or repeats else LeftOut(name, "nearly unique", is_id=True)

    def _as_index(self, name: str, cells: Cells) -> LeftOut | None:
        """A saved row index tells how the file was sorted. Labels that repeat are a column that lacks its name."""
        if not (name in self.table.unnamed or _INDEX_NAME.fullmatch(name)) or not (counts := self._counts(cells)):
            return None
        if self._rows_per_value(list(counts.values())) > 2 and not all(map(str.isdigit, counts)):
            return None
        return LeftOut(name, "the row index", is_id=max(counts.values()) == 1)

    def _named_id(self, name: str, cells: Cells) -> Column | LeftOut:
        counts = list(self._counts(cells).values())
        is_few = len(counts) <= min(MOST_LABELS, len(cells) * 0.8)
        if not is_few and (_ROW_NAME.fullmatch(name) or self._rows_per_value(counts) <= LEAST_ROWS_PER_ID):
            return LeftOut(name, "an ID", is_id=True)
        if not is_few:
            self.table.notices.append(
                f'Column "{name}" is named like an ID but repeats often, so it is read as a category.'
                + advice("If new rows will bring new values of it, give it as {}.", option("group"))
            )
        return self.column(name, cells, "category")

    def _rows_per_value(self, counts: list[int]) -> float:
        """In the whole table, the rows that share a row's value, on average. A sample holds only some of each pair."""
        n_mates = sum(count * (count - 1) for count in counts) / sum(counts)
        return 1 + n_mates * self.n_rows / len(self.sample[0])

    def _counts_rows(self, name: str, numbers: Floats) -> bool:
        """Whole numbers that hardly repeat or leave a gap, and are named or ordered as row numbers are."""
        distinct = np.unique(numbers)
        span = (distinct[-1] - distinct[0]) * len(self.sample[0]) / self.n_rows
        if len(distinct) < max(20, 0.9 * len(numbers), 0.95 * span) or _MEASUREMENT_NAME.search(name):
            return False
        is_rising = np.mean(np.diff(numbers) > 0) > 0.9 and len(self.table.columns) > 2
        return bool(_COUNTER_NAME.search(name) or is_rising)


def _are_whole(numbers: Floats) -> bool:
    return np.array_equal(numbers, np.round(numbers))


def _measured(column: Column, cells: Cells) -> tuple[Column, Floats]:
    """The column with its origin and magnitude, and its values."""
    values = column.read(cells).values
    if column.kind == "category":
        return column, values
    finite = values[np.isfinite(values)]
    middle = float(np.quantile(finite, 0.5, method="lower")) if len(finite) else 0.0
    distances = np.abs(finite[finite != middle] - middle)
    usual = float(np.median(distances)) if len(distances) else 1.0
    magnitude = 1.0 if 1e-15 < usual < 1e15 else usual
    return replace(column, origin=middle // 1 if column.kind == "date" else middle, magnitude=magnitude), values
