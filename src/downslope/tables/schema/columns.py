"""What a column means, and how its cells become numbers. A model keeps these, so new files are read the same way."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from downslope.described import Positive
from downslope.tables.reading.dates import parse_date, parse_time
from downslope.tables.reading.numbers import parse_number
from downslope.tables.reading.table import Cell, Cells, DateOrder, Decimal, ReadOptions, as_text, tidy
from downslope.tables.reading.units import ONES, factor

Kind = Literal["number", "category", "date", "time", "text"]
Floats = NDArray[np.float64]

LARGEST = 1e30
"""Larger values are cut to this, which float32 can hold."""
LONGEST_TEXT = 10_000
"""Characters. The rest of a free text is not read."""
MINUTES = "mm:ss"
"""The unit of a column of times in which 59:30 is less than an hour."""

_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?")
_TRUTHS = {"false": "0", "true": "1"}
# In these centuries, float64 holds each microsecond since 1970.
_PLAIN_DATE = re.compile(
    r"^((?:19|20|21)\d\d-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?|)(?:(?<=:\d\d)(?:Z|[-+]\d\d:\d\d))?$",
    re.ASCII | re.MULTILINE,
)


class Reading(NamedTuple):
    """Values, with NaN where there is none, and which cells were filled but gave no value."""

    values: Floats
    unread: NDArray[np.bool_]


@dataclass(frozen=True)
class Column:
    """A number is read as itself, a date in days since 1970, a time in hours and a category as its position.

    Free text is read as a checksum, which tells equal texts and blanks. Its meaning is in `texts`.

    Each cell is read by itself: nothing here looks at one cell to read another.
    """

    name: str
    kind: Kind
    origin: float = 0.0
    """A typical value. It is subtracted before rounding to float32, so that 1,000,000,000.5 keeps its last digits."""
    magnitude: Positive = 1.0
    """A divisor, for numbers that are too large or too small for float32."""
    decimal: Decimal = "."
    unit: str = ""
    order: DateOrder | None = None
    categories: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Further cells that the user has declared to stand for a missing value."""
    last_year: Annotated[int, Meta(ge=100, le=10_099)] = 2076
    """A two-digit year lies in the hundred years that end with this one."""

    def describe(self) -> str:
        if self.kind == "category":
            shown = ", ".join(category[:20] for category in self.categories[:4])
            return f"category: {shown}{f', ... ({len(self.categories):,} in all)' if len(self.categories) > 4 else ''}"
        unit = "" if self.unit in ("", ONES) else f"in {self.unit}"
        details = ("decimal comma" if self.decimal == "," else "", unit, self.order)
        return ", ".join(
            filter(None, ({"time": "time of day", "text": "free text"}.get(self.kind, self.kind), *details))
        )

    def read(self, cells: Cells) -> Reading:
        values = None
        if self.kind == "number":
            values = plain_numbers(cells, self.decimal)
        elif self.kind == "date":
            values = plain_dates(cells, self.missing)
        reading = self._read_each(cells) if values is None else Reading(values, np.zeros(len(values), bool))
        if self.missing_numbers:
            reading.values[np.isin(reading.values, self.missing_numbers)] = np.nan
        return reading

    def texts(self, cells: Cells) -> list[str]:
        return ["" if text in self.missing else text[:LONGEST_TEXT] for text in map(tidy, as_text(cells))]

    @cached_property
    def missing_numbers(self) -> list[float]:
        """So that declaring -999.9 also covers "-999,90", and what float32 has made of it."""
        numbers = map(parse_number, self.missing) if self.kind == "number" else ()
        values = [number.value(".") for number in numbers if number]
        with np.errstate(over="ignore"):  # Whole numbers that float32 only rounds are other numbers.
            rounded = [float(np.float32(value)) for value in values if value % 1 or abs(value) > 2**53]
        return list(dict.fromkeys(values + [value for value in rounded if 0 < abs(value) < np.inf]))

    def centred(self, values: Floats) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            return ((values - self.origin) / self.magnitude).clip(-LARGEST, LARGEST).astype(np.float32)

    def uncentred(self, values: ArrayLike) -> Floats:
        return np.asarray(values, np.float64) * self.magnitude + self.origin

    def under(self, options: ReadOptions) -> "Column":
        """This column in a new file, of which the user may have said that it is written another way."""
        missing = tuple(dict.fromkeys(self.missing + options.missing))
        order = options.dates or self.order if self.kind == "date" else self.order
        decimal = options.decimal or self.decimal if self.kind == "number" else self.decimal
        if (missing, order, decimal) == (self.missing, self.order, self.decimal):
            return self  # A copy would index its categories again, at every prediction.
        return replace(self, missing=missing, order=order, decimal=decimal)

    def _read_each(self, cells: Cells) -> Reading:
        """Parse each distinct cell once."""
        given: Sequence[Cell] = cells.tolist() if self.kind == "number" else as_text(cells)
        positions = {cell: position for position, cell in enumerate(dict.fromkeys(given))}
        rows = np.fromiter(map(positions.__getitem__, given), np.intp, len(given))
        parse, blanks = self._parser(), {"", *self.missing}
        tidied = (tidy(cell) if isinstance(cell, str) else cell for cell in positions)
        parsed = [np.nan if cell in blanks else parse(cell) if isinstance(cell, str) else cell for cell in tidied]
        unread = np.array([value is None for value in parsed], dtype=bool)
        return Reading(np.array(parsed, dtype=np.float64)[rows], unread[rows])

    def _parser(self) -> Callable[[str], float | None]:
        parsers = {"number": self._number, "category": self._code, "date": self._date, "time": self._time}
        return parsers.get(self.kind, _checksum)

    def _number(self, text: str) -> float | None:
        number = parse_number(_TRUTHS.get(text.lower(), text))
        scale = factor(number.unit, self.unit) if number else None
        return number.value(self.decimal) * scale if number and scale else None

    def _date(self, text: str) -> float | None:
        date = parse_date(text)
        return date.days(self.order, self.last_year) if date else None

    def _time(self, text: str) -> float | None:
        hours = parse_time(text)
        return hours / 60 if hours and self.unit == MINUTES and text.count(":") == 1 else hours

    def _code(self, text: str) -> float | None:
        key = category_key(text)
        return self._codes[key] if key in self._codes else self._loose_codes.get(loose_key(key))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category_key(category): code for code, category in enumerate(self.categories)}

    @cached_property
    def _loose_codes(self) -> dict[str, int]:
        return {loose_key(key): code for key, code in reversed(self._codes.items())}


def _checksum(text: str) -> float:
    return zlib.crc32(text.encode(errors="surrogatepass")) % 2**24  # which float32 holds


def category_key(text: str) -> str:
    """One key for the spellings that programs give the same value: 3 and 3.0, true and TRUE."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1] if len(text) - whole.end(1) != 4 else text  # 3,000 is not 3
    return text.lower() if text.lower() in ("true", "false", "yes", "no") else text


def loose_key(key: str) -> str:
    """What is left of a category after a spreadsheet has dropped its leading zeros or a person has retyped it."""
    if stamp := _STAMP.fullmatch(key):  # Each program writes a date in its own way.
        return f"{stamp[1]} {stamp[2]}".removesuffix(" 00:00:00")
    key = "0" if key == "-0" else _TRUTHS.get(key, key)
    return key.lstrip("0") if key.isdigit() else unicodedata.normalize("NFKC", key).casefold().removesuffix(".")


def plain_numbers(cells: Cells, decimal: Decimal = ".") -> Floats | None:
    """The quick way, for cells that are all blank or as Python writes numbers, but for the decimal mark."""
    if cells.dtype != object:
        return cells.astype(np.float64)
    if len(cells) > 100 and plain_numbers(cells[:10], decimal) is None:  # Most text shows itself at once.
        return None
    try:
        joined = "".join(texts := cells.tolist())
        if "_" in joined or (decimal == "," and "." in joined):  # Python takes 1_000 for a number.
            return None
        if decimal == "," or not all(texts):
            cells = np.array([text.replace(decimal, ".") or "nan" for text in texts], dtype=object)
        return cells.astype(np.float64)
    except (TypeError, ValueError):
        return None


def plain_dates(cells: Cells, missing: tuple[str, ...] = ()) -> Floats | None:
    """The quick way, for cells that are all blank or in ISO 8601."""
    if not all(map(_PLAIN_DATE.fullmatch, as_text(cells[:5]))):
        return None
    texts = as_text(cells)
    joined = "\n".join(texts)
    clocks = _PLAIN_DATE.findall(joined)
    if not len(clocks) == len(texts) == joined.count("\n") + 1 or not set(missing).isdisjoint(texts):
        return None
    try:
        moments = np.array(clocks, "datetime64[us]")
    except ValueError:
        return None
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def distinct_texts(cells: Cells) -> list[str]:
    return [tidy(text) for text in dict.fromkeys(as_text(cells))]
