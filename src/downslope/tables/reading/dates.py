"""Dates and times of day, as days since 1970."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from dateutil import parser

from downslope.errors import InputError
from downslope.tables.reading.table import DateOrder

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|\d\d)(?!\d)")
_SHORT_YEAR_FIRST = re.compile(r"\d\d[-/.](?:0[1-9]|1[0-2])[-/.](?:0[1-9]|[12]\d|3[01])")
_DOTTED_CLOCK = re.compile(r"([01]\d|2[0-3])\.([0-5]\d)\.([0-5]\d)")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")  # a date only in a column that is known to hold dates
# dateutil finds a date in nearly anything ("3", "May"), so it sees only what has the shape of one.
_SHAPE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: \d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}} | (?:19|20)\d\d[-/]\d\d | \d\d?/(?:19|20)\d\d
      | \d{{1,2}}[-/]\d{{1,2}}[-/](?:\d{{4}}|\d\d) | \d{{1,2}}\.\d{{1,2}}\.\d{{4}} | \d\d\.\d\d\.\d\d
      | {_DAY}[-./ ]*{_MONTH}[-,/ ]*(?:\d{{4}}|\d\d) | {_MONTH}[- ](?:{_DAY}[-, ]+)?\d{{4}} )
    (?:(?:T|,?\ +)\d{{1,2}}:\d\d[-+:.\da-z ]{{0,24}})?""",
    re.VERBOSE | re.IGNORECASE,
)


def parse_date(text: str, order: DateOrder | None) -> float | None:
    """Days since 1970 on the clock that the cell shows, whatever its time zone; None if it is no date."""
    if not (_SHAPE.fullmatch(text) or _COMPACT.fullmatch(text)):
        return None
    try:
        moment = datetime.fromisoformat(text)  # fifty times as fast as dateutil
    except ValueError:
        day_first = order == "day-first" and _YEAR_LAST.search(text) is not None and not text[:4].isdigit()
        try:
            moment = parser.parse(text, default=_EPOCH, dayfirst=day_first, ignoretz=True)
        except (ValueError, OverflowError):
            return None
    return (moment.replace(tzinfo=None) - _EPOCH) / timedelta(days=1)


def parse_time(text: str) -> float | None:
    """A time of day, such as 18:30, 6:30 pm or 18.30.00, in hours."""
    if _DOTTED_CLOCK.fullmatch(text):
        text = text.replace(".", ":")
    days = parse_date(f"1970-01-01 {text}", None) if re.fullmatch(_CLOCK, text, re.IGNORECASE) else None
    return None if days is None else days * 24


def is_date_like(text: str) -> bool:
    return _SHAPE.fullmatch(text) is not None


def doubtful_century(texts: Iterable[str], order: DateOrder | None) -> tuple[str, int] | None:
    """A date whose two-digit year is read as over ten years ahead, as a birth in 65 is; and that year."""
    for text in texts:
        if not re.search(r"\d{4}", text) and (days := parse_date(text, order)) is not None:
            year = (_EPOCH + timedelta(days)).year
            if year > datetime.now().year + 10:
                return text, year
    return None


def _may_start_with_year(texts: list[str]) -> str | None:
    """One of these dates, if all fit YY-MM-DD and their last numbers vary more than their first, as days would."""
    found = [match for text in texts if (match := _YEAR_LAST.match(text))]
    if not found or not all(_SHORT_YEAR_FIRST.fullmatch(match[0]) for match in found):
        return None
    is_likely = len({match[0][-2:] for match in found}) > len({match[1] for match in found})
    return found[0].string if is_likely else None


def date_order(column: str, texts: Iterable[str], assumed: DateOrder | None) -> DateOrder | None:
    """Whether day or month comes first, as the cells show or else as assumed. None if no cell needs it."""
    shown: dict[DateOrder, str] = {}
    unclear, texts = None, list(texts)
    if assumed is None and (odd := _may_start_with_year(texts)):
        raise InputError(
            f'Dates such as "{odd}" in column "{column}" may have the year first. Write its years with four digits '
            "or, if they come last, give --dates day-first or --dates month-first."
        )
    for text in texts:
        match = None if text[:4].isdigit() else _YEAR_LAST.search(text)
        if match is None:
            continue
        first, second = int(match[1]), int(match[3])
        if first > 12 >= second or (match[2] == "." and second <= 12):
            shown.setdefault("day-first", text)
        elif second > 12 >= first:
            shown.setdefault("month-first", text)
        elif first != second:
            unclear = unclear or text
    if len(shown) == 2 and unclear:
        raise InputError(
            f'Column "{column}" has the day first in "{shown["day-first"]}" and the month first in '
            f'"{shown["month-first"]}", so "{unclear}" could be either. Write its dates in one way.'
        )
    if unclear and not shown and assumed is None:
        raise InputError(
            f'Day and month cannot be told apart in column "{column}", as in "{unclear}". '
            "Give --dates day-first or --dates month-first."
        )
    return next(iter(shown), assumed)
