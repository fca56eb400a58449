"""Whether a column's text holds dates, times or numbers, and in which unit and century."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from downslope.tables.reading.dates import Date, parse_date, parse_time
from downslope.tables.reading.numbers import MISSING_MARKS, Number, parse_number
from downslope.tables.reading.table import Cells
from downslope.tables.reading.units import DOUBTFUL_SCALES, ONES, SCALES, factor
from downslope.tables.schema.columns import MINUTES, Kind, plain_numbers
from downslope.tables.schema.conventions import are_strays

MOST_LABELS = 10
"""So few different values may be labels, whatever they look like."""

_CODE = re.compile(r"0\d+")
_PADDED = re.compile(r"\n0\d+\n")
_PADDED_FRACTION = re.compile(r"\.[02-9]0$")
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_CHOICES = re.compile(r"(?:[1-9]?\d)(?:, ?[1-9]?\d)*")
_MOST_CHOICES = 30


class Texts:
    """The different cells of a column, without the blanks, and what each could be."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = Counter({text: count for text, count in counts.items() if text.lower() not in MISSING_MARKS})
        self.n_cells = self.counts.total()

    def kind(self, has_decimal_point: bool) -> Kind:
        """`has_decimal_point` says that the table is known to, so that a comma may separate ticked choices."""
        if self._are_most(self.numbers):
            is_labels = self._are_codes() or self._are_grades() or self._are_choices(has_decimal_point)
            return "category" if is_labels else "number"
        if self._are_most([text for text in self.dates if not text.isdigit()]) and not self._are_seasons():
            return "date"
        return "time" if self._are_most(self._hours) else "category"

    def _are_most(self, readable: Collection[str]) -> bool:
        """Whether the others are a few stray cells, or a few words that stand for no value, as "refused" does."""
        n_readable = self._count(readable)
        n_others = self.n_cells - n_readable
        if n_readable > n_others and n_others <= max(1, self.n_cells / 10):
            return True
        others = self.counts.keys() - set(readable)
        most = 3 if any(map(str.isdigit, "".join(others))) else MOST_LABELS  # With digits they may be codes, as V45.
        return len(readable) > 2 * MOST_LABELS and len(others) <= min(most, len(readable) / 10)

    def _count(self, texts: Collection[str]) -> int:
        return sum(map(self.counts.__getitem__, texts))

    # Numbers

    @cached_property
    def _parsed(self) -> dict[str, Number]:
        return {text: number for text in self.counts if (number := parse_number(text))}

    @cached_property
    def numbers(self) -> dict[str, Number]:
        """Those that can be read in the column's unit."""
        return self._in_unit(self.unit)

    def _in_unit(self, unit: str) -> dict[str, Number]:
        return {text: number for text, number in self._parsed.items() if factor(number.unit, unit)}

    @cached_property
    def unit(self) -> str:
        """Of the units that more than strays have, the one in which most cells can be read."""
        units: Counter[str] = Counter()
        for text, number in self._parsed.items():
            units[number.base_unit] += self.counts[text] if number.unit or number.value(".") else 0  # 0 needs none
        ranked = [unit for unit, _ in units.most_common()]
        usual = [unit for unit in ranked if not are_strays(units[unit], self.n_cells)] or ranked[:1] or [""]
        scales = SCALES.keys() & usual
        if len(scales) > 1 and not scales <= {"", *DOUBTFUL_SCALES}:
            usual.insert(0, ONES)
        if "%" not in usual:  # Between 25 and 25%, the commoner decides. Otherwise a bare number lacks only its unit.
            usual = [unit for unit in usual if unit] or usual
        return max(usual, key=lambda unit: self._count(self._in_unit(unit))) if len(usual) > 1 else usual[0]

    def _are_codes(self) -> bool:
        """Leading zeros: often, or twice among cells of one length, as postal codes have them."""
        n_padded = self._count([text for text in self.counts if _CODE.fullmatch(text)])
        return not are_strays(n_padded, self.n_cells) or (n_padded > 1 and len(set(map(len, self.counts))) == 1)

    def _are_grades(self) -> bool:
        """A few labels that numbers would not keep apart: <=50K and >50K, 3 and 3a, 3.1 and 3.10, 0 No and 1 Yes."""
        if len(self.counts) > MOST_LABELS:
            return False
        repeated = {text: number for text, number in self._parsed.items() if self.counts[text] > 1}
        is_padded = any(_PADDED_FRACTION.search(text) for text in repeated)
        grades = set()
        for text, number in repeated.items():
            letter = number.unit if len(number.unit) == 1 and number.unit.isalpha() else ""
            grades.add((number.value("."), number.bound, letter, text.endswith(".10") and not is_padded))
        return len({grade[0] for grade in grades}) < len(grades) or not repeated.keys() <= self.numbers.keys()

    @cached_property
    def _ticked(self) -> list[str]:
        return list(filter(_CHOICES.fullmatch, self.counts))

    @property
    def look_ticked(self) -> bool:
        return self._are_most(self._ticked)

    def _are_choices(self, has_decimal_point: bool) -> bool:
        """A survey's ticked boxes, as 1,10. They are no decimals beside 1,2,3 or 1,1, or where points are."""
        if not self.look_ticked:
            return False
        lists = [text for text in self._ticked if "," in text]
        n_choices = len({choice.strip() for text in self._ticked for choice in text.split(",")})
        if n_choices > _MOST_CHOICES or are_strays(self._count(lists), self.n_cells):
            return False
        values = [
            number.value(",") for text, number in self.numbers.items() if self.counts[text] > 1 and ",0" not in text
        ]
        n_longer = self._count([text for text in lists if text not in self.numbers])
        return has_decimal_point or n_longer > 1 or len(set(values)) < len(values)

    # Dates

    @cached_property
    def dates(self) -> dict[str, Date]:
        return {text: found for text in self.counts if (found := parse_date(text))}

    def _are_seasons(self) -> bool:
        """2010-11 is a month, but not beside 2009-10 and 2011-12."""
        matches = filter(None, map(_SEASON.fullmatch, self.counts))
        return self._are_most([match[0] for match in matches if (int(match[1]) + 1) % 100 == int(match[2])])

    @cached_property
    def _hours(self) -> dict[str, float]:
        return {text: time for text in self.counts if (time := parse_time(text)) is not None}

    @property
    def time_unit(self) -> str:
        """What the first of two parts counts, if not hours: beside 1:02:00, 59:30 is a stopwatch's minutes."""
        minutes = [text for text, time in self._hours.items() if time > 24 and text.count(":") == 1]
        longer = [text for text in self._hours if text.count(":") == 2]
        return MINUTES if self._count(minutes) > 1 and self._count(longer) > 1 else ""

    def years(self) -> NDArray[np.int64]:
        return np.repeat([found.year for found in self.dates.values()], [self.counts[text] for text in self.dates])


def last_year(years: NDArray[np.int64]) -> int:
    """The end of the hundred years around a column's, in which its two-digit years lie.

    Without four-digit years to go by, the middle of those is in the past, or at most ten years ahead.
    """
    long, today = np.sort(years[years >= 100]), date.today().year
    if not len(years):
        return today + 49
    if len(long) == len(years) or not are_strays(len(long), len(years)):
        near = long[np.abs(long - long[len(long) // 2]) < 100]  # 9999 stands for "never"
        return int(np.quantile(near, [0.01, 0.99]).mean()) + 50
    middle = round(float(np.angle(np.exp(2j * np.pi * years / 100).sum())) * 50 / np.pi)  # as on a clock's face
    return today + 10 - (today + 10 - middle) % 100 + 50


def are_plain_numbers(cells: Cells) -> bool:
    """Whether these are numbers as programs write them, which spares looking at them one by one."""
    if cells.dtype != object:
        return True
    has_commas = plain_numbers(cells) is None
    if has_commas and (plain_numbers(cells, ",") is None or len(set(cells)) <= _MOST_CHOICES**2):
        return False
    joined = "\n" + "\n".join(cells.tolist()) + "\n"
    may_be_versions = ".10\n" in joined and len(set(cells) - {""}) <= MOST_LABELS
    return not (may_be_versions or _PADDED.search(joined))
