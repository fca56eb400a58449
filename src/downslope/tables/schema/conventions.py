"""Decimal marks and date orders: what a column's cells show of them, and when that settles the ambiguous ones.

One cell never settles anything. Two that show a way are evidence for it, and evidence for both ways is a doubt.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar, get_args

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.reading.dates import Date, parse_date
from downslope.tables.reading.numbers import Number, parse_number
from downslope.tables.reading.table import Cells, DateOrder, Decimal, tidy

Way = TypeVar("Way", Decimal, DateOrder)

PLAIN_NUMBERS = "Write the numbers like 1234.5."
PLAIN_DATES = "Write the dates like 2024-01-31."

_PLAIN = re.compile(r"[-+0-9eE.,\n]*")
_MARKED_TWICE = {mark: re.compile(rf"\{mark}[0-9]*+\{mark}") for mark in ".,"}
# These start at the mark and look back, which is several times as fast as trying each line.
_WHOLE_PART = "|".join(rf"(?<=[-+\n][1-9]{'[0-9]' * more}....)" for more in range(3))
_THOUSANDS = {mark: re.compile(rf"\{mark}[0-9]{{3}}(?=\n)(?:{_WHOLE_PART})") for mark in ".,"}
_ISO = re.compile(r"(?:(?:\d{4}-.*)?\n)*+")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.]\d\d?[-/.](\d+)")
_SHORT_YEAR_FIRST = re.compile(r"\d\d[-/.](?:0[1-9]|1[0-2])[-/.](?:0[1-9]|[12]\d|3[01])")


def are_strays(count: int, n_cells: int) -> bool:
    """Whether so few cells of a column say nothing about the rest."""
    return count <= max(1, n_cells / 20)


@dataclass
class Evidence(Generic[Way]):
    n_cells: int = 0
    counts: Counter[Way] = field(default_factory=Counter)
    """The cells that can be read in one way only."""
    examples: dict[Way, str] = field(default_factory=dict)
    ambiguous: str | None = None
    """A cell that can be read in both."""

    @property
    def shown(self) -> set[Way]:
        return {way for way, count in self.counts.items() if count > 1}

    @property
    def usual(self) -> set[Way]:
        """The ways that more than strays show."""
        return {way for way, count in self.counts.items() if not are_strays(count, self.n_cells)}

    def way(self, assumed: set[Way]) -> Way | None:
        """The column's own usual way, or else the one on which its cells and all that is `assumed` agree."""
        if self.usual and len(self.shown) == 1:
            return self.usual.pop()
        ways = assumed | (self.shown or set(self.counts))
        return ways.pop() if len(ways) == 1 and (assumed or self.shown) else None

    def count(self, way: Way, example: str, n_cells: int) -> None:
        self.counts[way] += n_cells
        self.examples.setdefault(way, example)

    def count_each(self, texts: Iterable[str], parse: Callable[[str], Number | Date | None]) -> None:
        for text, n_cells in Counter(texts).items():
            if (parsed := parse(tidy(text))) and parsed.shows:
                self.count(parsed.shows, text, n_cells)  # type: ignore[arg-type]
            elif parsed and parsed.is_ambiguous:
                self.ambiguous = self.ambiguous or text


def count_marks(evidence: Evidence[Decimal], cells: Cells) -> Evidence[Decimal]:
    texts = _texts(evidence, cells)
    joined = "\n" + "\n".join(texts) + "\n"
    marks: list[Decimal] = [mark for mark in get_args(Decimal) if mark in joined]
    if len(marks) == 1 and _PLAIN.fullmatch(joined) and not _MARKED_TWICE[marks[0]].search(joined):
        _count_plain(evidence, texts, joined, marks[0])
    elif marks:
        evidence.count_each((text for text in texts if "." in text or "," in text), parse_number)
    return evidence


def _count_plain(evidence: Evidence[Decimal], texts: list[str], joined: str, mark: Decimal) -> None:
    """The quick way, for numbers as programs write them. Only the first example of each sort is parsed."""
    n_ambiguous = len(_THOUSANDS[mark].findall(joined))

    def example(is_ambiguous: bool) -> str:
        numbers = ((text, parse_number(text)) for text in texts if mark in text)
        return next((text for text, number in numbers if number and number.is_ambiguous == is_ambiguous), "")

    if n_ambiguous and not evidence.ambiguous:
        evidence.ambiguous = example(is_ambiguous=True)
    if n_others := joined.count(mark) - n_ambiguous:
        evidence.count(mark, evidence.examples.get(mark) or example(is_ambiguous=False), n_others)


def count_orders(evidence: Evidence[DateOrder], cells: Cells) -> Evidence[DateOrder]:
    texts = _texts(evidence, cells)
    if not _ISO.fullmatch("\n".join(texts) + "\n"):
        evidence.count_each(texts, parse_date)
    return evidence


def _texts(evidence: Evidence[Way], cells: Cells) -> list[str]:
    """A stored number shows nothing."""
    texts = [cell for cell in cells.tolist() if cell and type(cell) is str] if cells.dtype == object else []
    evidence.n_cells += len(texts)
    return texts


def decimal_mark(name: str, evidence: Evidence[Decimal], assumed: set[Decimal]) -> Decimal:
    decimal = evidence.way(assumed)
    if decimal is None and evidence.ambiguous:
        raise InputError(
            f'"{evidence.ambiguous}" in column "{name}" could have a decimal mark or a thousands separator.'
            + advice("Give {} or {}.", option("decimal", "."), option("decimal", ","), otherwise=PLAIN_NUMBERS)
        )
    return decimal or ("," if (evidence.shown or assumed) == {","} else ".")


def date_order(name: str, evidence: Evidence[DateOrder], texts: Iterable[str]) -> DateOrder | None:
    """None if no cell needs one or shows one."""
    orders = option("dates", "day-first"), option("dates", "month-first")
    if odd := _may_start_with_year(texts):
        raise InputError(
            f'Dates such as "{odd}" in column "{name}" may have the year first. Write its years with four digits.'
            + advice("Or, if they come last, give {} or {}.", *orders)
        )
    is_dotted = re.match(r"\D*\d+\.", evidence.ambiguous or "")
    order = evidence.way({"day-first"} if is_dotted else set())
    if order or not evidence.ambiguous:
        return order
    if len(evidence.shown) == 2:
        raise InputError(
            f'Column "{name}" has the day first in "{evidence.examples["day-first"]}" and the month first in '
            f'"{evidence.examples["month-first"]}", so "{evidence.ambiguous}" could be either. '
            "Write its dates in one way."
        )
    raise InputError(
        f'Day and month cannot be told apart in column "{name}", as in "{evidence.ambiguous}".'
        + advice("Give {} or {}.", *orders, otherwise=PLAIN_DATES)
    )


def _may_start_with_year(texts: Iterable[str]) -> str | None:
    """One of these dates, if all fit YY-MM-DD and some start above 31 or their last numbers vary more, as days do."""
    found = [match for text in texts if (match := _YEAR_LAST.match(text))]
    if not found or not all(_SHORT_YEAR_FIRST.fullmatch(match[0]) for match in found):
        return None
    is_likely = sum(int(match[1]) > 31 for match in found) > 1
    is_likely |= len({match[2] for match in found}) > len({match[1] for match in found})
    return found[0].string if is_likely else None
