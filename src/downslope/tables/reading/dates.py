"""Dates and times of day as people write them. A time zone is ignored: the clock that the cell shows counts."""

import re
from datetime import date
from typing import NamedTuple

from downslope.tables.reading.table import DateOrder

_EPOCH = date(1970, 1, 1).toordinal()
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_NAMES.split(), 1) for end in range(3, len(name) + 1)}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<name>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT = r"(?P<year>(?:19|20)\d\d)"
_HALF = r"(?: ?(?P<half>[ap])\.?m\.?)?"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:(?P<mark>[-:._]?)(?P<minute>\d\d)(?:(?P=mark)(?P<second>\d\d(?:[.,]\d+)?))?)?"
    rf"{_HALF}(?:[-+ z][-+:/()\w ]{{0,60}})?"
)
_STAMP = rf"(?:(?:t|,? +(?:at |- )?|[-_:](?=\d\d?[-:._]?\d\d)){_CLOCK})?"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_WEEKDAY}(?P<year>\d{{4}})[-/.:年](?P<month>\d\d?)[-/.:月]{_DAY}日?{_STAMP}",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)/\d{4}-\d\d-\d\d",  # a week, as pandas writes it
        rf"{_WEEKDAY}(?P<year>3[2-9]|[4-9]\d)[-/.](?P<month>\d\d)[-/.](?P<day>\d\d){_STAMP}",  # which can be no day
        rf"{_WEEKDAY}(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}{_STAMP}",
        rf"{_WEEKDAY}{_DAY}[-./ ]*{_MONTH}[-,/ ]*{_YEAR}{_STAMP}",
        rf"{_WEEKDAY}{_MONTH} +{_DAY} (?=\d\d?:){_CLOCK} (?P<year>\d{{4}})",  # Wed Jan 31 18:30:00 UTC 2024
        rf"{_WEEKDAY}{_MONTH}[-/ ]+{_DAY}[-,/ ]+{_YEAR}{_STAMP}",
        rf"{_RECENT}[-/ ]{_MONTH}(?:[-/ ]{_DAY}{_STAMP})?",
        rf"{_RECENT}(?P<month>\d\d)(?P<day>\d\d)(?:[-_t ]?{_CLOCK})?",
        rf"{_RECENT}(?:[-/m](?P<month>\d\d)|[- ]?q(?P<quarter>[1-4])|-?w(?P<week>\d\d))",
        rf"(?:(?P<month>\d\d?)[-/]|q(?P<quarter>[1-4])[-/ ]){_RECENT}",
        rf"{_MONTH}(?:-| '| (?=\d{{4}})){_YEAR}",  # Jan-24 is a month. Spreadsheets write a day as 24-Jan.
    )
]
_TIME = re.compile(
    rf"(?P<hour>\d{{1,3}}):(?P<minute>\d\d(?:\.\d+$)?)(?::(?P<second>\d\d(?:\.\d+)?))?{_HALF}(?:z|(?<=:\d\d:\d\d)[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DOTTED_TIME = re.compile(r"([01]\d|2[0-3])\.\d\d\.\d\d")
_SPACED_DOTS = re.compile(r"^(\d{1,4})\. ?(\d\d?)\. ?(\d{1,4})(?:\.(?!\d))?")  # 31. 1. 2024 and 2024. 01. 31.
_LONGEST = 120


class Date(NamedTuple):
    """A cell's month and day if the day comes first, and if the month does (None where it cannot be)."""

    day_first: tuple[int, int] | None
    month_first: tuple[int, int] | None
    year: int
    """Below 100 where it has two digits."""
    seconds: float

    def days(self, order: DateOrder | None, last_year: int) -> float | None:
        """Since 1970. A two-digit year is the latest such up to `last_year`. None for lack of an order."""
        readings = {"day-first": self.day_first, "month-first": self.month_first}
        reading = None if self.is_ambiguous and order is None else readings[self.shows or order or "day-first"]
        year = self.year if self.year >= 100 else last_year - (last_year - self.year) % 100
        if reading is None or not _exists(year, *reading):
            return None
        return ((date(year, *reading).toordinal() - _EPOCH) * 86_400 + self.seconds) / 86_400

    @property
    def shows(self) -> DateOrder | None:
        """The order, if only one gives a date."""
        return "day-first" if self.month_first is None else "month-first" if self.day_first is None else None

    @property
    def is_ambiguous(self) -> bool:
        return not self.shows and self.day_first != self.month_first


def parse_date(text: str) -> Date | None:
    """The date in a tidy cell, or None. 20240131 is one, which only a column of dates should believe."""
    text = _SPACED_DOTS.sub(r"\1.\2.\3", text)
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None) if len(text) <= _LONGEST else None
    if match is None or (seconds := _seconds(parts := match.groupdict())) is None or seconds > 86_400:
        return None
    year = int(parts["year"])
    if parts.get("week"):
        try:
            monday = date.fromisocalendar(year, int(parts["week"]), 1)
        except ValueError:
            return None
        return Date((monday.month, monday.day), (monday.month, monday.day), monday.year, 0)
    if parts.get("first"):
        readings = [(int(parts["other"]), int(parts["first"])), (int(parts["first"]), int(parts["other"]))]
    else:
        readings = [(_month(parts), int(parts.get("day") or 1))] * 2
    is_short = len(parts["year"]) == 2
    day_first, month_first = (one if _exists(year + 2000 * is_short, *one) else None for one in readings)
    return (
        Date(day_first, month_first, year, seconds) if (day_first or month_first) and (is_short or year > 99) else None
    )


def parse_time(text: str) -> float | None:
    """A time of day, such as 18:30, 6:30 pm or 18.30.00, in hours. As a stopwatch's, it may pass 24."""
    match = _TIME.fullmatch(text.replace(".", ":") if _DOTTED_TIME.fullmatch(text) else text)
    seconds = _seconds(match.groupdict()) if match else None
    return None if seconds is None else seconds / 86_400 * 24


def _month(parts: dict[str, str]) -> int:
    if parts.get("name"):
        return _MONTHS.get(parts["name"].lower(), 0)
    return int(parts["month"]) if parts.get("month") else 3 * int(parts["quarter"]) - 2


def _seconds(parts: dict[str, str]) -> float | None:
    hour, minute, second = (float((parts.get(name) or "0").replace(",", ".")) for name in ("hour", "minute", "second"))
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"].lower() == "p")
    return (hour * 60 + minute) * 60 + second if minute < 60 and second < 61 else None


def _exists(year: int, month: int, day: int) -> bool:
    try:
        date(year, month, day)
    except ValueError:
        return False
    return True
