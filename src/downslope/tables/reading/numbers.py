"""Numbers as people write them: 1,234.5 and 1.234,5, $1.2M, 7%, (300), 4 kg, <5."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

from downslope.tables.reading.table import Decimal
from downslope.tables.reading.units import CURRENCY, DOUBTFUL_SCALES, DURATION, ONES, SCALES, SIGNS, factor, split_unit

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING_MARKS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "\\n", "missing"}
    | {error.lower() for error in SPREADSHEET_ERRORS}
)
"""In lower case: what stands for a missing value among numbers."""

_LETTER = r"[^\W\d_]"
_UNIT = rf"""/(?:5|100?) | out\ of\ \d+ | ['"‰]
    | (?:[%°{SIGNS}]|(?:/\ ?)?{_LETTER})  # Then words, as in µg/m3, sq. ft. and years old.
      (?:{_LETTER}|[/.{SIGNS}]|(?<=[mst])[23](?!\w)|\ (?={_LETTER}|[/{SIGNS}])){{0,23}}?"""
_NUMBER = re.compile(
    rf"""(?:(?P<bound>[<>]=?|[≤≥~≈]|(?i:under|over|below|above|about|up\ to|(?:less|more)\ than))\ *)?
    (?P<bracket>\()?
    (?P<sign>[-+])? \s? (?P<currency>{CURRENCY})? \s* (?P<late_bracket>\()? (?P<late_sign>-)?
    (?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?) (?:(?<=[.,])[-—]{{1,2}})?  # The dash of 19,- stands for no cents.
    (?P<exponent>[eE][-+]?\d+)? (?(sign)|(?P<plus>\+)?)
    (?:\ ?(?P<scale>[kKMB]|thousand|[mb]illion)(?=\ ))?
    (?P<space>\s)? (?P<unit>{_UNIT})??
    (?P<last_sign>-)? (?(sign)|(?P<late_bound>\+|\ ?or\ (?:more|less|fewer))?)
    (?(bracket)\))(?(late_bracket)\))""",
    re.VERBOSE,
)
_DURATION = re.compile(r"(-?\d{1,9}) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas and Python write one
_PART = re.compile(r"""(\d+) ?([a-z]+|['"]),? ?""")
_PLAIN = {mark: re.compile(rf"\d*[{mark}]?\d*") for mark in ".,"}
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(?:(?:[, ']\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d*)?"),  # also 12,34,567 as in India
    ",": re.compile(r"[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?"),
}
_ASCII = str.maketrans("−–－＋．，％’\u00a0\u202f\u2009", "---+.,%'   ")
_LONGEST = 400


class Number(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma (None where it cannot be), and what is beside it."""

    with_point: float | None
    with_comma: float | None
    unit: str = ""
    is_spaced: bool = False
    """Whether the unit stands apart: 300K is 300,000, and 300 K a temperature."""
    bound: str = ""
    """As in <5 or 10+. The value is the bound itself."""

    def value(self, decimal: Decimal) -> float:
        """The reading under `decimal`, or the only reading there is."""
        readings = (self.with_point, self.with_comma) if decimal == "." else (self.with_comma, self.with_point)
        return next(reading for reading in readings if reading is not None)

    @property
    def shows(self) -> Decimal | None:
        """The decimal mark, if only one gives a reading."""
        return "." if self.with_comma is None else "," if self.with_point is None else None

    @property
    def is_ambiguous(self) -> bool:
        return not self.shows and self.with_point != self.with_comma

    @property
    def base_unit(self) -> str:
        """The unit of a column of such cells: $1.2M is in dollars."""
        currency, rest = split_unit(self.unit) if self.unit else ("", "")
        if rest in SCALES and (
            currency or len(rest) > 1 or (rest not in ("", *DOUBTFUL_SCALES) and not self.is_spaced)
        ):
            return currency or ONES
        return "s" if self.unit == DURATION else self.unit


def parse_number(text: str) -> Number | None:
    """The number in a tidy cell, or None."""
    if len(text) > _LONGEST:
        return None
    text = text.translate(_ASCII)
    if text.lstrip("+-").lower() in ("inf", "infinity", "∞"):
        infinity = -math.inf if text[0] == "-" else math.inf
        return Number(infinity, infinity)
    if (match := _NUMBER.fullmatch(text)) is None:
        return _duration(text) or _compound(text)
    negative = "-" in (match["sign"], match["late_sign"], match["last_sign"]) or text.endswith(")")
    unit = (match["currency"] or "") + (match["unit"] or "")
    exponent = match["exponent"] or ("e-2" if unit == "%" else "")
    scale = SCALES[match["scale"] or ""] * (-1 if negative else 1)
    with_point, with_comma = (_value(match["digits"], mark, exponent, scale) for mark in ".,")
    if with_point is None and with_comma is None:
        return _compound(text)
    bound = match["bound"] or match["plus"] or match["late_bound"] or ""
    return Number(with_point, with_comma, unit, bool(match["space"]), bound)


def _value(digits: str, decimal: str, exponent: str, scale: float) -> float | None:
    if not _PLAIN[decimal].fullmatch(digits):
        if exponent not in ("", "e-2") or not _GROUPED[decimal].fullmatch(digits):
            return None
        digits = re.sub(rf"[^\d{decimal}]", "", digits)
    return float(digits.replace(",", ".") + exponent) * scale


def _compound(text: str) -> Number | None:
    """Whole numbers of falling units, as in 1h 30m or 5'10", in the first of them."""
    parts = _PART.findall(text)
    if len(parts) < 2 or _PART.sub("", text):
        return None
    sizes = [factor(unit, parts[0][1]) or 0 for _, unit in parts]
    total = sum(float(digits) * size for (digits, _), size in zip(parts, sizes, strict=True))
    return Number(total, total, parts[0][1]) if all(a > b > 0 for a, b in pairwise(sizes)) else None


def _duration(text: str) -> Number | None:
    if (match := _DURATION.fullmatch(text)) is None:
        return None
    days, hours, minutes, seconds = map(float, match.groups())
    seconds += ((days * 24 + hours) * 60 + minutes) * 60
    return Number(seconds, seconds, DURATION)
