"""Reading rows for a fitted model: by its types and formats, with a word about what it has never seen.

A cell's value depends on the model and the user's options alone. The other rows can only cause a refusal.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.fit.encoding import Encoder, Matrix, Seen
from downslope.tables.reading.numbers import MISSING_MARKS
from downslope.tables.reading.plain import PlainRows
from downslope.tables.reading.table import Cells, Chunk, Table, as_text, fold, holds
from downslope.tables.schema.columns import Column, Floats, distinct_texts
from downslope.tables.schema.conventions import Evidence, count_marks, count_orders, date_order
from downslope.tables.schema.familiar import Familiar, near_range
from downslope.tables.schema.tally import Tally
from downslope.tables.text.scorer import Scorer, with_scores

_OTHER = {".": ",", ",": ".", "day-first": "month-first", "month-first": "day-first"}


class NewRows:
    """Yields each chunk with the values of its features. `tally` then has the notices."""

    def __init__(
        self,
        table: Table,
        features: Sequence[Column],
        encoder: Encoder,
        scorers: Sequence[Scorer] = (),
        familiar: Familiar | None = None,
    ) -> None:
        self.table, self.features, self.seen, self.tally = table, features, encoder.seen, Tally()
        self._scorers, self._is_first = scorers, True
        self._familiar = None if table.options.missing else familiar
        self._exposure = encoder.offset and features[encoder.offset.position].name
        self.positions = table.positions([column.name for column in features])
        self._columns: dict[str, Column] = {}
        self._evidence: defaultdict[str, Evidence[Any]] = defaultdict(Evidence)
        self._shown_otherwise: dict[bool, str] = {}
        """Cells with another decimal mark than their column had in training, by whether that is usual there now."""
        self._unsure: Column | None = None
        """A column with ambiguous numbers, which shows no mark of its own."""

    def __iter__(self) -> Iterator[tuple[Chunk, Matrix]]:
        features, positions = self.features, self.positions
        for chunk in self.table.chunks():
            values, left = self._familiar_values(chunk)
            for i in left:
                values[:, i] = features[i].centred(self.read(features[i], chunk[positions[i]], self.seen[i]))
            places = (scorer.position for scorer in self._scorers)
            texts = {i: self._columns[features[i].name].texts(chunk[positions[i]]) for i in places}
            yield chunk, with_scores(values, self._scorers, texts)
            self._is_first = False

    def _familiar_values(self, chunk: Chunk) -> tuple[Matrix, Iterable[int]]:
        """The values so far, and the features that are left to read."""
        if isinstance(chunk, PlainRows):
            pairs = zip(self.features, self.positions, strict=True)
            columns = [self._parsed(column, chunk, position) for column, position in pairs]
        else:
            columns = [chunk[position] for position in self.positions]
        values = np.empty((len(columns[0]), len(columns)), np.float32)
        return values, self._familiar.read(columns, values) if self._familiar else range(len(columns))

    def _parsed(self, column: Column, rows: PlainRows, position: int) -> Cells:
        """Plain numbers skip Python's strings, if they can show nothing new about the decimal mark."""
        options, evidence = self.table.options, self._evidence[column.name]
        if column.kind == "number" and (options.decimal or column.decimal) == ".":
            has_point = rows.holds(position, ".")
            is_telling = has_point and not options.decimal and not self._is_settled(column)
            if not is_telling and (numbers := rows.numbers(position)) is not None:
                if not has_point:
                    evidence.n_cells += int(np.sum(numbers == numbers))
                return numbers
        return rows[position]

    def _is_settled(self, column: Column) -> bool:
        evidence = self._evidence[column.name]
        return evidence.counts.keys() == evidence.usual == {column.decimal}

    def read(self, column: Column, cells: Cells, seen: Seen | None = None) -> Floats:
        options = self.table.options
        column = self._columns.get(column.name) or column.under(options)
        if column.kind == "date" and not options.dates:
            column = self._checked_dates(column, cells)
        if column.kind == "number" and not options.decimal and cells.dtype == object:
            self._check_marks(column, cells)
        self._columns[column.name] = column
        is_ranged = seen is not None and column.kind in ("number", "date")
        reach = float(np.abs(column.uncentred([seen.low, seen.high])).max()) if seen and is_ranged else None
        values, unread = self.tally.read(column, cells, reach)
        if self._is_first and column.kind != "category" and np.count_nonzero(unread):
            self._refuse_if_unreadable(column, cells[unread], int(np.sum(~np.isnan(values))))
        if seen and not seen.has_blanks:
            blank = np.isnan(values) & ~unread
            self.tally.add(column, "A blank", "training had none, so these predictions are less sure", cells, blank)
        if column.name == self._exposure:
            if (values < 0).any():
                raise InputError(f'An exposure cannot be negative, and "{column.name}" has {np.nanmin(values):g}.')
        elif seen and is_ranged:
            (low, high), centred = near_range(seen), column.centred(values)
            far = (centred < low) | (centred > high)
            self.tally.add(column, "A value far outside those in training", "treated as extreme", cells, far)
        return values

    def _checked_dates(self, column: Column, cells: Cells) -> Column:
        """Where training needed no order, the new dates must show theirs, as those for training must."""
        evidence = count_orders(self._evidence[column.name], cells)
        if column.order is None and (evidence.ambiguous or evidence.counts):
            column = replace(column, order=date_order(column.name, evidence, distinct_texts(cells)))
        for other in evidence.counts.keys() - {column.order} if evidence.ambiguous else ():
            self._object(column, evidence.examples[other], is_firm=other in evidence.shown)
        return column

    def _check_marks(self, column: Column, cells: Cells) -> None:
        evidence = self._evidence[column.name]
        if self._is_settled(column) and not holds(cells, _OTHER[column.decimal]):
            return  # They can only show more of the same.
        count_marks(evidence, cells)
        for other in evidence.counts.keys() - {column.decimal}:
            self._shown_otherwise.setdefault(other in evidence.usual, evidence.examples[other])
            if evidence.ambiguous:
                self._object(column, evidence.examples[other], is_firm=other in evidence.shown)
        if evidence.ambiguous and not evidence.usual:
            self._unsure = self._unsure or column
        if self._unsure and self._shown_otherwise:
            is_firm = max(self._shown_otherwise)
            self._object(self._unsure, self._shown_otherwise[is_firm], is_firm)

    def _object(self, column: Column, example: str, is_firm: bool) -> None:
        """A stray cell against the column's format gets a notice. More than that is refused."""
        if column.kind == "number":
            usual = f'with the decimal mark "{column.decimal}"'
            other = option("decimal", _OTHER[column.decimal])
        else:
            usual = f"as {column.order}"
            other = option("dates", _OTHER[str(column.order)])
        cell = self._evidence[column.name].ambiguous
        doubt = f'The model reads "{cell}" in column "{column.name}" {usual}, but there is also "{example}".' + advice(
            "If all are written that way, give {} for it. Otherwise mend those that are.",
            other,
            otherwise="Write them as in training, or convert them from text first.",
        )
        if is_firm:
            raise InputError(doubt)
        self.tally.note(doubt)

    def _refuse_if_unreadable(self, column: Column, unread: Cells, n_read: int) -> None:
        strange = [text for text in as_text(unread) if fold(text) not in MISSING_MARKS]
        if len(strange) > max(2, n_read):
            raise InputError(
                f'Column "{column.name}" of {self.table.name} has cells such as "{strange[0][:40]}", '
                f"but the model reads it as a {column.describe()}."
            )
