"""Deciding from a sample of its cells what a column means."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial

import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.table import Cells, Decimal, Table, as_text
from downslope.tables.schema.categories import blank_marks, categorical, filled_counts
from downslope.tables.schema.columns import Column, Floats, Kind, plain_dates
from downslope.tables.schema.conventions import Evidence, count_marks, count_orders, date_order, decimal_mark
from downslope.tables.schema.kinds import MOST_LABELS, Texts, are_plain_numbers, last_year


@dataclass
class Inference:
    """What is known about a table beyond one column's cells."""

    table: Table
    sample: Sequence[Cells]
    n_rows: int
    _counted: list[tuple[Cells, Counter[str]]] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return len(self.sample[0]) == self.n_rows

    def column(self, name: str, cells: Cells, kind: Kind | None = None) -> Column:
        """A `kind` given by the user is not questioned. A category's own list is that of the sample."""
        return self.read(name, cells, kind)[0]

    def read(self, name: str, cells: Cells, kind: Kind | None = None) -> tuple[Column, Floats]:
        """The column and its values."""
        return _measured(self._typed(name, cells, kind), cells)

    def _typed(self, name: str, cells: Cells, kind: Kind | None) -> Column:
        options = self.table.options
        column = partial(Column, name, missing=options.missing)
        if kind in (None, "number") and are_plain_numbers(cells):
            return column("number", decimal=self._decimal(name, cells))
        if kind in (None, "date") and (days := plain_dates(cells)) is not None:
            years = (1970 + days[~np.isnan(days)] / 365.2425).astype(np.int64)
            return column("date", order=options.dates, last_year=last_year(years))
        counts = self.counts(cells)
        texts = Texts(counts)
        match kind or texts.kind(self._has_decimal_point):
            case "category":
                return categorical(name, counts, options.missing)[0]
            case "number":
                return column("number", decimal=self._decimal(name, cells), unit=texts.unit)
            case "date":
                return self._dates(name, cells, texts)
            case "time":
                return column("time", unit=texts.time_unit)
            case "text":
                return column("text", missing=(*blank_marks(counts), *options.missing))

    def counts(self, cells: Cells) -> Counter[str]:
        """Several rules ask for those of one column in turn, so the latest are kept."""
        if not (self._counted and self._counted[0][0] is cells):
            self._counted = [(cells, filled_counts(Counter(as_text(cells)).items(), self.table.options.missing))]
        return self._counted[0][1]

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
            if not usual <= marks and Texts(self.counts(cells)).kind(has_decimal_point=False) == "number":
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
        return any(cells.dtype.kind == "f" and not are_whole(cells[np.isfinite(cells)]) for cells in self.sample)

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
        texts = Texts(self.counts(cells))
        odd = next((text for text in texts.counts if text not in texts.numbers), None)
        if odd is None or texts.look_ticked or len(texts.numbers) <= max(MOST_LABELS, len(texts.counts) / 2):
            return None
        return f'Column "{column.name}" mixes numbers with cells such as "{odd[:40]}", so it is read as text.'

    def rows_per_value(self, counts: Collection[int]) -> float:
        """In the whole table, the rows that share a row's value, on average. A sample holds only some of each pair."""
        n_mates = sum(count * (count - 1) for count in counts) / sum(counts)
        return 1 + n_mates * self.n_rows / len(self.sample[0])


def are_whole(numbers: Floats) -> bool:
    return np.array_equal(numbers, np.round(numbers))


def _measured(column: Column, cells: Cells) -> tuple[Column, Floats]:
    """The column with its origin and magnitude, and its values."""
    values = column.read(cells).values
    if column.kind in ("category", "text"):
        return column, values
    finite = np.sort(values[np.isfinite(values)])
    middle = float(finite[(len(finite) - 1) // 2]) if len(finite) else 0.0
    distances = np.abs(finite[finite != middle] - middle)
    usual = float(np.median(distances)) if len(distances) else 1.0
    magnitude = 1.0 if 1e-15 < usual < 1e15 else usual
    return replace(column, origin=middle // 1 if column.kind == "date" else middle, magnitude=magnitude), values
