"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 7%, (300), 4 kg."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from downslope.tables.reading.table import Decimal

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING_MARKS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "\\n", "missing"}
    | {error.lower() for error in SPREADSHEET_ERRORS}
)
"""In lower case: what stands for a missing value among numbers."""

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|kr|zł)(?![^\W\d])"
_NUMBER = re.compile(
    rf"""(?P<bracket>\()?
    (?P<sign>[-+])? \s? (?P<currency>{_CURRENCY})? \s* (?P<late_bracket>\()? (?P<late_sign>-)?
    (?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?) (?P<exponent>[eE][-+]?\d+)?
    \s? (?P<unit>(?:[%°$€£¥₹₩₽₺₪₫฿]|[^\W\d_])(?:[^\W\d_]|[/$]){{0,7}})? (?P<last_sign>-)?
    (?(bracket)\))(?(late_bracket)\))""",
    re.VERBOSE,
)
_PLAIN = {mark: re.compile(rf"\d*[{mark}]?\d*") for mark in ".,"}
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(?:(?:[, ']\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d*)?"),  # also 12,34,567 as in India
    ",": re.compile(r"[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?"),
}
_ASCII = str.maketrans("−–－＋．，％’\u00a0\u202f\u2009", "---+.,%'   ")
_LONGEST = 400


class Number(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma (None where it cannot be), and its unit."""

    with_point: float | None
    with_comma: float | None
    unit: str

    def value(self, decimal: Decimal) -> float:
        """The reading under `decimal`, or the only reading there is."""
        readings = (self.with_point, self.with_comma) if decimal == "." else (self.with_comma, self.with_point)
        return next(reading for reading in readings if reading is not None)

    @property
    def is_ambiguous(self) -> bool:
        return None not in (self.with_point, self.with_comma) and self.with_point != self.with_comma


def parse_number(text: str) -> Number | None:
    """The number in a tidy cell, or None."""
    text = text.translate(_ASCII)
    if text.lstrip("+-").lower() in ("inf", "infinity", "∞"):
        infinity = -math.inf if text[0] == "-" else math.inf
        return Number(infinity, infinity, "")
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        return None
    negative = "-" in (match["sign"], match["late_sign"], match["last_sign"]) or text.endswith(")")
    unit = (match["currency"] or "") + (match["unit"] or "")
    exponent = match["exponent"] or ("e-2" if unit == "%" else "")
    with_point, with_comma = (_value(match["digits"], mark, exponent, negative) for mark in ".,")
    return None if with_point is None and with_comma is None else Number(with_point, with_comma, unit)


def _value(digits: str, decimal: str, exponent: str, negative: bool) -> float | None:
    if not _PLAIN[decimal].fullmatch(digits):
        if exponent not in ("", "e-2") or not _GROUPED[decimal].fullmatch(digits):
            return None
        digits = re.sub(rf"[^\d{decimal}]", "", digits)
    return float(("-" if negative else "") + digits.replace(",", ".") + exponent)


def is_symbol(unit: str) -> bool:
    """Whether a unit is a currency or percent sign, which spreadsheets add and drop as mere formatting."""
    return unit == "%" or re.fullmatch(_CURRENCY, unit) is not None


def decimal_shown_by(numbers: Iterable[Number]) -> Decimal | None:
    """The decimal mark of the cells that can be read in one way only."""
    votes: Counter[Decimal] = Counter(
        "." if number.with_comma is None else "," for number in numbers if None in number[:2]
    )
    return votes.most_common(1)[0][0] if votes else None
