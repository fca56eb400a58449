"""Deciding from a sample of its cells what a column means, and whether it can help to predict."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.dates import date_order, doubtful_century, is_date_like, parse_date, parse_time
from downslope.tables.reading.numbers import (
    MISSING_MARKS,
    SPREADSHEET_ERRORS,
    Number,
    decimal_shown_by,
    is_symbol,
    parse_number,
)
from downslope.tables.reading.table import Cells, Decimal, Table, as_text, tidy
from downslope.tables.schema.columns import Column, Kind, category_key, decimal_of, fits_unit, loose_key, plain_numbers

MAX_CATEGORIES = 10_000
"""The most frequent categories of a column are kept. The others count as one."""

MOST_LABELS = 10
"""A column that is named like an ID is one if it has more values than this."""

_BLANK_MARKS = ("NA", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *SPREADSHEET_ERRORS)
_CODE = re.compile(r"0\d+")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed: 0$|^(row|customer|patient|user|subject|client|participant"
    r"|account|order|record)[\W_]?(id|no\.?|nr|number)$|^(index|row|customer|patient|user|participant)$)|[a-z]I[dD]$"
)
_MEASUREMENT_NAME = re.compile(r"year|yr|month|week|day|date|hour|time|age|step|period|^[txyz]\d*$", re.IGNORECASE)


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str
    is_id: bool = False


@dataclass(frozen=True)
class Inference:
    """What is known about a table beyond one column's cells."""

    table: Table
    decimal: Decimal | None
    """The decimal mark that its other columns show."""
    is_whole: bool
    """Whether the sample holds every row."""

    def feature(self, name: str, cells: Cells, kind: Kind | None = None, is_coded: bool = False) -> Column | LeftOut:
        """A column to learn from, or the reason to leave it out. A `kind` given by the user is not questioned."""
        column = self.column(name, cells, kind or ("category" if is_coded else None))
        values = column.read(cells).values
        filled = values[~np.isnan(values)]
        distinct = np.unique(filled)
        if not len(filled):
            return LeftOut(name, "empty")
        if self.is_whole and len(distinct) == 1 and len(filled) == len(values):
            return LeftOut(name, "the same in every row")
        if kind is not None or column.kind in ("date", "time"):
            return column
        if column.kind == "category":
            counts = self._counts(cells)
            n_distinct, n_filled = len(counts), counts.total()
            limit = 0.5 if self.is_whole and n_distinct > 20 else 0.9
            is_id = n_distinct > max(limit * n_filled, min(20, len(cells) - 1))
        elif np.array_equal(distinct, np.round(distinct)):
            n_distinct = len(distinct)
            is_id = _counts_rows(name, distinct, len(filled))
        else:
            return column
        if is_id or (is_id_name(name) and n_distinct > min(MOST_LABELS, len(cells) * 0.8)):
            return LeftOut(name, "an ID" if is_id_name(name) or column.kind == "number" else "nearly unique", True)
        return column

    def column(self, name: str, cells: Cells, kind: Kind | None = None) -> Column:
        column = Column(name, "number", missing=self.table.options.missing)
        if kind in ("category", "date") or (cells.dtype == object and not self._is_plain(cells)):
            column = self._from_text(column, cells, kind)
        if column.kind == "category":
            return column
        values = column.read(cells).values
        finite = values[np.isfinite(values)]
        middle = float(np.quantile(finite, 0.5, method="lower")) if len(finite) else 0.0
        distances = np.abs(finite[finite != middle] - middle)
        usual = float(np.median(distances)) if len(distances) else 1.0
        magnitude = 1.0 if 1e-15 < usual < 1e15 else usual
        return replace(column, origin=middle // 1 if column.kind == "date" else middle, magnitude=magnitude)

    def _is_plain(self, cells: Cells) -> bool:
        """Whether these are numbers with a decimal point beyond doubt, which spares parsing them one by one."""
        if self.table.options.decimal == "," or plain_numbers(cells) is None:
            return False
        has_codes_or_underscores = re.search(r"\n0\d+\n|_", "\n" + "\n".join(cells) + "\n")
        return not has_codes_or_underscores and decimal_of(cells[:200]) == "."

    def _counts(self, cells: Cells) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, count in Counter(as_text(cells)).items():
            counts[tidy(text)] += count
        for text in ("", *blank_marks(counts), *self.table.options.missing):
            counts.pop(text, None)
        return counts

    def _from_text(self, column: Column, cells: Cells, kind: Kind | None) -> Column:
        counts = self._counts(cells)
        if kind == "category":
            return self._categorical(column, counts)
        filled = Counter({text: count for text, count in counts.items() if text.lower() not in MISSING_MARKS})
        if kind is None and _mostly(filled, [text for text in filled if parse_time(text) is not None]):
            return replace(column, kind="time")
        if kind == "date" or (kind is None and _mostly(filled, [text for text in filled if is_date_like(text)])):
            order = self.table.options.dates or date_order(column.name, filled, None)
            if kind and filled and all(parse_date(text, order) is None for text in filled):
                raise InputError(
                    f'Column "{column.name}" has cells such as "{next(iter(filled))[:40]}", which are not dates. '
                    "Write them like 2024-01-31."
                )
            if doubt := doubtful_century(filled, order):
                self.table.notices.append(
                    f'In column "{column.name}", "{doubt[0]}" is read as a date in {doubt[1]}. '
                    "If that is wrong, write its years with four digits."
                )
            return replace(column, kind="date", order=order)
        numbers = {text: number for text in filled if (number := parse_number(text))}
        unit = _unit(numbers, filled)
        readable = {text: number for text, number in numbers.items() if fits_unit(number, unit)}
        if kind == "number" or (_mostly(filled, list(readable)) and not any(map(_CODE.fullmatch, filled))):
            bare = (text for text, number in readable.items() if not number.unit and abs(number.value(".")) > 1)
            if unit == "%" and (odd := next(bare, None)):
                self.table.notices.append(
                    f'Column "{column.name}" has percentages, and "{odd}" without a sign counts as 100 times '
                    f'"{odd}%". If it is a percentage too, add the sign.'
                )
            return replace(column, unit=unit, decimal=self._decimal(column.name, readable))
        if len(readable) < len(filled) and len(numbers) > max(10, len(filled) / 2):
            odd = next(text for text in filled if text not in readable)
            self.table.notices.append(
                f'Column "{column.name}" mixes numbers with cells such as "{odd[:40]}", so it is read as text. '
                "Mend those cells, or give --numeric to count them as missing."
            )
        return self._categorical(column, counts)

    def _categorical(self, column: Column, counts: Counter[str]) -> Column:
        """A word in another letter case joins its commonest spelling. Short codes, as Aa and AA, do so only if rare."""
        kept: dict[str, str] = {}
        commonest: dict[str, str] = {}
        merged = []
        for text, count in counts.most_common(MAX_CATEGORIES):
            key = category_key(text)
            usual = commonest.setdefault(loose_key(key), text)
            is_retyped = usual != text and not key.isdigit() and (len(key) > 2 or count * 5 < counts[usual])
            if is_retyped and key not in kept:
                merged.append(f'"{text}" as "{usual}"')
            else:
                kept.setdefault(key, text)
        if merged:
            more = f" and {len(merged) - 3:,} more alike" if len(merged) > 3 else ""
            self.table.notices.append(f'In column "{column.name}", read {", ".join(merged[:3])}{more}.')
        categories = tuple(kept[key] for key in sorted(kept))
        return replace(column, kind="category", categories=categories, missing=(*blank_marks(counts), *column.missing))

    def _decimal(self, name: str, numbers: dict[str, Number]) -> Decimal:
        table = self.table
        decimal = table.options.decimal or decimal_shown_by(numbers.values()) or self.decimal or table.usual_decimal
        unclear = next((text for text, number in numbers.items() if number.is_ambiguous), None)
        if decimal is None and unclear:
            raise InputError(
                f'"{unclear}" in column "{name}" could have a decimal mark or a thousands separator. '
                'Give --decimal "." or --decimal ",".'
            )
        if unclear and not table.options.decimal:
            shown = {number.with_comma is None: text for text, number in numbers.items() if None in number[:2]}
            if len(shown) == 2:
                table.notices.append(
                    f'Column "{name}" has both decimal marks, in "{shown[True]}" and "{shown[False]}", so cells such '
                    f'as "{unclear}" may be read 1,000 times too large or small. Write its numbers in one way.'
                )
        return decimal or "."


def blank_marks(texts: Iterable[str]) -> tuple[str, ...]:
    """What programs write for a blank, in a column with these labels. Beside EU and APAC, NA is a label too."""
    others = set(texts) - {"", *_BLANK_MARKS}
    na_is_a_code = all(re.fullmatch("[A-Z]{2,5}", text) for text in others - {"TRUE", "FALSE"})
    return _BLANK_MARKS[1:] if na_is_a_code and any(len(text) == 2 for text in others) else _BLANK_MARKS


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def _counts_rows(name: str, distinct: np.ndarray, n_filled: int) -> bool:
    """Whole numbers that hardly repeat and leave hardly a gap number the rows, unless the name says otherwise."""
    is_run = len(distinct) >= max(20, 0.9 * n_filled, 0.95 * (distinct[-1] - distinct[0]))
    return bool(is_run) and not _MEASUREMENT_NAME.search(name)


def _mostly(filled: Counter[str], readable: list[str]) -> bool:
    """Whether all cells are readable but for a few stray ones."""
    n_readable = sum(filled[text] for text in readable)
    strays = filled.total() - n_readable
    return n_readable > strays and (strays <= 1 or strays <= filled.total() / 10)


def _unit(numbers: dict[str, Number], counts: Counter[str]) -> str:
    """The commonest unit. Letters count only if no number goes without: beside 900, the k of 1.2k is no unit."""
    units: Counter[str] = Counter()
    for text, number in numbers.items():
        units[number.unit] += counts[text] if number.unit or number.value(".") else 0
    bare = units.pop("", 0)
    unit = units.most_common(1)[0][0] if units else ""
    return unit if is_symbol(unit) or not bare else ""
