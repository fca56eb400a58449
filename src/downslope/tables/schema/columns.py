"""What a column means, and how its cells become numbers. A model keeps these, so new files are read the same way."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from downslope.errors import InputError
from downslope.tables.reading.dates import date_order, parse_date, parse_time
from downslope.tables.reading.numbers import MISSING_MARKS, Number, decimal_shown_by, is_symbol, parse_number
from downslope.tables.reading.table import Cells, DateOrder, Decimal, ReadOptions, Stored, as_text, tidy

Kind = Literal["number", "category", "date", "time"]
Floats = NDArray[np.float64]

LARGEST = 1e30
"""Larger values are cut to this, which float32 can hold."""

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_PLAIN_NUMBER = re.compile(r"-?\d{1,99}(\.\d{1,99})?([eE][-+]?\d{1,9})?")
# In these centuries, float64 holds each microsecond since 1970.
_PLAIN_DATE = re.compile(r"(?:19|20|21)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)


class Reading(NamedTuple):
    """Values, with NaN where there is none, and which cells were filled but gave no value."""

    values: Floats
    unread: NDArray[np.bool_]


@dataclass(frozen=True)
class Column:
    """A number is read as itself, a date in days since 1970, a time in hours and a category as its position."""

    name: str
    kind: Kind
    origin: float = 0.0
    """A typical value. It is subtracted before rounding to float32, so that 1,000,000,000.5 keeps its last digits."""
    magnitude: float = 1.0
    """A divisor, for numbers that are too large or too small for float32."""
    decimal: Decimal = "."
    unit: str = ""
    order: DateOrder | None = None
    categories: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Further cells that the user has declared to stand for a missing value."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f'there is no kind of column called "{self.kind}"')

    def describe(self) -> str:
        if self.kind == "category":
            shown = ", ".join(category[:20] for category in self.categories[:4])
            return f"category: {shown}{f', ... ({len(self.categories):,} in all)' if len(self.categories) > 4 else ''}"
        details = ("decimal comma" if self.decimal == "," else "", f"in {self.unit}" if self.unit else "", self.order)
        return ", ".join(filter(None, ("time of day" if self.kind == "time" else self.kind, *details)))

    def read(self, cells: Cells) -> Reading:
        values = plain_numbers(cells, self.decimal) if self.kind == "number" else None
        if self.kind == "date":
            values = _plain_dates(cells, self.missing)
        if values is None:
            reading = _read_each(as_text(cells), self._parser(), self.missing)
            if self.kind == "number" and self.decimal == ",":
                stored = np.array([isinstance(cell, Stored) for cell in cells], dtype=bool) & ~np.isnan(reading.values)
                reading.values[stored] = cells[stored].astype(np.float64)
        else:
            reading = Reading(values, np.zeros(len(values), bool))
        if self.missing_numbers:
            reading.values[np.isin(reading.values, self.missing_numbers)] = np.nan
        return reading

    @cached_property
    def missing_numbers(self) -> list[float]:
        """So that declaring -200 also covers "-200,0"."""
        numbers = map(parse_number, self.missing) if self.kind == "number" else ()
        return [number.value(".") for number in numbers if number]

    def centred(self, values: Floats) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            return ((values - self.origin) / self.magnitude).clip(-LARGEST, LARGEST).astype(np.float32)

    def uncentred(self, values: ArrayLike) -> Floats:
        return np.asarray(values, np.float64) * self.magnitude + self.origin

    def adapted(self, cells: Cells, options: ReadOptions, file_decimal: Decimal | None) -> "Column":
        """This column in a new file, which may show beyond doubt that it writes decimals or dates another way."""
        missing, order, decimal = tuple(dict.fromkeys(self.missing + options.missing)), self.order, self.decimal
        if self.kind == "date":
            order = options.dates or date_order(self.name, distinct_texts(cells), order)
        if self.kind == "number":
            decimal = options.decimal or decimal_of(cells) or file_decimal or decimal
        if (missing, order, decimal) == (self.missing, self.order, self.decimal):
            return self  # A copy would index its categories again, at every prediction.
        return replace(self, missing=missing, order=order, decimal=decimal)

    def _parser(self) -> Callable[[str], float | None]:
        return {"number": self._number, "category": self._code, "date": self._date, "time": parse_time}[self.kind]

    def _number(self, text: str) -> float | None:
        number = parse_number(text)
        return number.value(self.decimal) if number and fits_unit(number, self.unit) else None

    def _date(self, text: str) -> float | None:
        return parse_date(text, self.order or date_order(self.name, [text], None))

    def _code(self, text: str) -> float | None:
        key = category_key(text)
        return self._codes[key] if key in self._codes else self._loose_codes.get(loose_key(key))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category_key(category): code for code, category in enumerate(self.categories)}

    @cached_property
    def _loose_codes(self) -> dict[str, int]:
        return {loose_key(key): code for key, code in reversed(self._codes.items())}


def category_key(text: str) -> str:
    """One key for the spellings that programs give the same value: 3 and 3.0, true and TRUE."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1] if len(text) - whole.end(1) != 4 else text  # 3,000 is not 3
    return text.lower() if text.lower() in ("true", "false", "yes", "no") else text


def loose_key(key: str) -> str:
    """What is left of a category after a spreadsheet has dropped its leading zeros or a person has retyped it."""
    return key.lstrip("0") if key.isdigit() else unicodedata.normalize("NFKC", key).casefold().removesuffix(".")


def fits_unit(number: Number, unit: str) -> bool:
    return number.unit in ("", unit) or (not unit and is_symbol(number.unit))


def plain_numbers(cells: Cells, decimal: Decimal = ".") -> Floats | None:
    """The quick way, for cells that are all blank or as Python writes numbers."""
    if cells.dtype != object:
        return cells.astype(np.float64)
    if decimal == "," and "." in "".join(cells):
        return None
    try:
        return np.where(cells == "", "nan", cells).astype(np.float64)
    except ValueError:
        return None


def _plain_dates(cells: Cells, missing: tuple[str, ...]) -> Floats | None:
    """The quick way, for cells that are all blank or in ISO 8601 without a time zone."""
    texts = as_text(cells)
    if not all(map(_PLAIN_DATE.fullmatch, filter(None, texts))) or not set(missing).isdisjoint(texts):
        return None
    try:
        moments = np.array(texts, "datetime64[us]")
    except ValueError:
        return None
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def distinct_texts(cells: Cells) -> list[str]:
    return [tidy(text) for text in dict.fromkeys(as_text(cells))]


def decimal_of(cells: Cells) -> Decimal | None:
    """The decimal mark that a column shows, if it is mostly numbers and shows one."""
    if cells.dtype != object:
        return None
    texts = [text for text in distinct_texts(cells[:2000]) if text.lower() not in MISSING_MARKS]
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):  # None of them can show a comma, so the first to show a point decides.
        pointed = filter(None, (parse_number(text) for text in texts if "." in text))
        return "." if any(number.with_comma is None for number in pointed) else None
    numbers = [number for text in texts if (number := parse_number(text))]
    return decimal_shown_by(numbers) if len(numbers) > len(texts) / 2 else None


def file_decimal(columns: Iterable[Cells]) -> Decimal | None:
    """The decimal mark of a file whose columns agree on one."""
    shown = {decimal_of(cells) for cells in columns} - {None}
    return shown.pop() if len(shown) == 1 else None


def _read_each(texts: list[str], parse: Callable[[str], float | None], missing: tuple[str, ...]) -> Reading:
    """Parse each distinct cell once."""
    positions = {text: position for position, text in enumerate(dict.fromkeys(texts))}
    rows = np.fromiter(map(positions.__getitem__, texts), np.intp, len(texts))
    parsed = [np.nan if not text or text in missing else parse(text) for text in map(tidy, positions)]
    unread = np.array([value is None for value in parsed], dtype=bool)
    return Reading(np.array(parsed, dtype=np.float64)[rows], unread[rows])
