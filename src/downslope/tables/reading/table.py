"""A table of raw cells, read a chunk at a time, whatever it came from."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError, suggestion

MAX_COLUMNS = 10_000
CELLS_PER_CHUNK = 50_000

Cell = str | float
"""Text, with "" for a blank, or a number that was stored as one and so has no spelling to doubt."""

Cells = NDArray[Any]
"""Part of one column: numbers, with NaN for a blank, or `Cell` objects."""

Chunk = Sequence[Cells]
Decimal = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]

_SEPARATOR_NAMES: dict[str | None, str] = {"tab": "\t", "\\t": "\t", "space": " "}


class EmptyFileError(InputError):
    """A file without a single filled row."""


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about a file where it does not speak for itself."""

    separator: str | None = None
    header: bool = True
    encoding: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    missing: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()
    """Folded cells that a model knows as categories. "Average" as one of them does not mark a row of totals."""

    def __post_init__(self) -> None:
        for name, choices in (("decimal", get_args(Decimal)), ("dates", get_args(DateOrder))):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {quoted(choices)}, not {getattr(self, name)!r}.")
        object.__setattr__(self, "separator", _SEPARATOR_NAMES.get(self.separator, self.separator))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f'The separator must be one character, "tab" or "space", not "{self.separator}".')


@dataclass
class Table:
    """Column names, and a function that reads the rows from the start each time it is called."""

    name: str
    columns: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    options: ReadOptions = field(default_factory=ReadOptions)
    usual_decimal: Decimal | None = "."
    """The decimal mark to assume when no cell shows it. Files with semicolons or tabs come with either."""
    unnamed: frozenset[str] = frozenset()
    """The first columns, if the header leaves them blank as it does a saved row index."""
    coded: frozenset[str] = frozenset()
    """The columns that are stored as categories, though they may look like numbers."""
    has_nulls: bool = False
    """Whether it stores a blank as such, as frames and Parquet do. A label such as "NA" is then a class."""
    notices: list[str] = field(default_factory=list)
    hint: str = ""
    """A likely reason why a column cannot be found."""

    def __post_init__(self) -> None:
        check_width(len(self.columns), self.name)
        if len(set(self.columns)) < len(self.columns):
            self._fold_copies()

    def _fold_copies(self) -> None:
        """A join repeats its key. Columns of one name are one column, as long as they agree in every row."""
        names, read = self.columns, self.chunks
        firsts = {name: names.index(name) for name in names}
        copies = [(position, name) for position, name in enumerate(names) if position != firsts[name]]

        def chunks() -> Iterator[Chunk]:
            for chunk in read():
                for position, name in copies:
                    if as_text(chunk[position]) != as_text(chunk[firsts[name]]):
                        problem = f'{self.name} has two columns named "{name}" that differ. Rename one.'
                        raise InputError(self.hint or problem)
                yield [chunk[position] for position in firsts.values()]

        self.columns, self.chunks = list(firsts), chunks
        self.notices.append(f"Read {quoted(dict.fromkeys(name for _, name in copies))} once, of several equal columns.")

    def find(self, name: str) -> int | None:
        """The position of a column. An exact match wins; otherwise letter case and spacing do not matter."""
        if name in self._exact:
            return self._exact[name]
        matches = self._folded.get(fold(name), [])
        if len(matches) > 1:
            raise InputError(f'"{name}" could be any of {quoted(self.columns[i] for i in matches)} in {self.name}.')
        return matches[0] if matches else None

    def positions(self, names: Sequence[str]) -> list[int]:
        """The positions of columns that must all be there."""
        exact = [self._exact[name] for name in names if name in self._exact]
        if len(exact) == len(names):
            return exact
        taken = set(exact)  # "t" cannot stand in for "T" as well
        found = [None if (i := self.find(name)) in taken and name not in self._exact else i for name in names]
        absent = [name for name, position in zip(names, found, strict=True) if position is None]
        if absent:
            advice = self.hint or suggestion(absent[0], self.columns)
            if len(names) > 1:  # The columns that were found, and the many that are unlike it, are no help.
                close = get_close_matches(absent[0], [c for i, c in enumerate(self.columns) if i not in found], n=1)
                advice = self.hint or (suggestion(absent[0], close) if close and len(absent) == 1 else "")
            raise InputError(f"No column{'s' * (len(absent) > 1)} {quoted(absent)} in {self.name}. {advice}".strip())
        return [position for position in found if position is not None]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(fold(name), []).append(position)
        return positions


def check_width(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit.")


def rows_per_chunk(n_columns: int) -> int:
    return max(128, CELLS_PER_CHUNK // max(n_columns, 1))


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: padding, and how accents are stored."""
    return unicodedata.normalize("NFC", text.strip().strip("\0\ufeff").strip())


def fold(text: str) -> str:
    return " ".join(tidy(text).casefold().split())


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else "" if cell != cell else repr(cell).removesuffix(".0")


def as_text(cells: Cells) -> list[str]:
    if cells.dtype == object:
        texts = cells.tolist()
        try:
            "".join(texts)  # the quickest check that all are text
        except TypeError:
            return list(map(text_of, texts))
        return texts  # type: ignore[no-any-return]
    return ["" if text == "nan" else text.removesuffix(".0") for text in cells.astype(str).tolist()]


def holds(cells: Cells, character: str) -> bool:
    """Whether any cell's text does. A stored number has none."""
    try:
        return cells.dtype == object and character in "".join(cells.tolist())
    except TypeError:
        return any(isinstance(cell, str) and character in cell for cell in cells)


def unused_name(name: str, taken: Sequence[str]) -> str:
    return unused_name(f"{name}_", taken) if name in taken else name


def as_strings(given: Any) -> tuple[str, ...]:
    """An argument that names nothing, one thing or several."""
    return () if given is None else tuple(map(str, [given] if np.isscalar(given) else given))


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
