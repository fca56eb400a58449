"""A text's words, pairs of words and runs of characters, hashed to codes. `export/c/library.c` must give the same.

Letter case and the amount of white space do not count. Runs of characters serve scripts without spaces, word endings,
misspellings and punctuation. Saved models depend on every number here.
"""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from downslope.tables.schema.columns import LONGEST_TEXT

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BITS = 19
N_CODES = 2 << BITS
"""Those of words are the lower half, and those of characters the upper."""
LONGEST_RUN = 4
CHARACTERS_FOR_RUNS = 1000
_FACTOR, _PAIR_FACTOR, _MIXER = np.uint32(16_777_619), np.uint32(0x85EBCA6B), np.uint32(0x9E3779B1)
_SPACE = ord(" ")
_CHARACTERS_AT_ONCE = 200_000
Hashes = NDArray[np.uint32]
Places = NDArray[np.intp]


def symbol_of(point: int) -> int:
    """Twice the character in lower case, plus 1 if it can be part of a word."""
    character = chr(point)
    if character.isspace() or not point:
        return 2 * _SPACE
    return 2 * ord(character.lower()[0]) + (unicodedata.category(character)[0] in "LMN")


@cache
def symbol_runs() -> tuple[list[int], list[int]]:
    """All of `symbol_of`: the characters from which on it rises by 2 with each, and their symbols."""
    symbols = np.fromiter(map(symbol_of, range(sys.maxunicode + 1)), np.int64)
    starts = np.flatnonzero(np.diff(symbols, prepend=0) != 2)
    return starts.tolist(), symbols[starts].tolist()


def counted_grams(texts: Sequence[str]) -> Iterator["csr_array"]:
    """How often each code occurs in each text, as (texts, codes), for some texts at a time."""
    start = n_characters = 0
    for stop, text in enumerate(texts, 1):
        n_characters += min(len(text), LONGEST_TEXT) + 1
        if n_characters > _CHARACTERS_AT_ONCE or stop == len(texts):
            yield _counts(texts[start:stop])
            start, n_characters = stop, 0


def _counts(texts: Sequence[str]) -> "csr_array":
    from scipy.sparse import csr_array

    symbols, rows = _symbols(texts)
    kinds = [(0, _words(symbols, rows)), (1 << BITS, _runs(symbols, rows))]
    keys = [row * N_CODES + (hashes * _MIXER >> (32 - BITS)) + first for first, parts in kinds for hashes, row in parts]
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    starts = np.searchsorted(distinct, np.arange(len(texts) + 1) * N_CODES).astype(np.int32)
    return csr_array((counts.astype(np.float32), (distinct % N_CODES).astype(np.int32), starts), (len(texts), N_CODES))


def _symbols(texts: Sequence[str]) -> tuple[Hashes, Places]:
    """Of all texts end to end, each between single spaces; and the text that each is from."""
    padded = [f" {text[:LONGEST_TEXT]} " for text in texts]
    points = np.frombuffer("".join(padded).encode("utf-32-le", "surrogatepass"), np.uint32)
    symbols, is_rare = _ascii_symbols()[points % 128], points >= 128
    rare, inverse = np.unique(points[is_rare], return_inverse=True)
    symbols[is_rare] = np.array([symbol_of(point) for point in rare.tolist()], np.uint32)[inverse]
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in padded])
    is_repeat = (symbols[1:] == 2 * _SPACE) & (symbols[:-1] == 2 * _SPACE) & (rows[1:] == rows[:-1])
    is_kept = np.append(True, ~is_repeat)
    return symbols[is_kept], rows[is_kept]


@cache
def _ascii_symbols() -> Hashes:
    return np.array([symbol_of(point) for point in range(128)], np.uint32)


@cache
def _powers() -> Hashes:
    return np.cumprod(np.full(LONGEST_TEXT, _FACTOR), dtype=np.uint32)


def _words(symbols: Hashes, rows: Places) -> list[tuple[Hashes, Places]]:
    """A word's hash is Σ symbolᵢ FACTORⁱ, from i = 1."""
    is_letter = symbols % 2 == 1
    letters = np.flatnonzero(is_letter)
    starts = np.flatnonzero(~is_letter[letters - 1])
    places = np.arange(len(letters)) - np.repeat(starts, np.diff(starts, append=len(letters)))
    words, rows = np.add.reduceat(symbols[letters] * _powers()[places], starts, dtype=np.uint32), rows[letters[starts]]
    is_pair = rows[1:] == rows[:-1]
    return [(words, rows), ((words[:-1] * _PAIR_FACTOR + words[1:])[is_pair], rows[1:][is_pair])]


def _runs(symbols: Hashes, rows: Places) -> Iterator[tuple[Hashes, Places]]:
    is_early = np.arange(len(rows)) - np.flatnonzero(np.diff(rows, prepend=-1))[rows] < CHARACTERS_FOR_RUNS
    symbols, rows = symbols[is_early], rows[is_early]
    hashes = np.zeros(len(rows), np.uint32)
    for extra in range(min(LONGEST_RUN, len(rows))):
        hashes = (hashes[: len(rows) - extra] + symbols[extra:]) * _FACTOR
        is_within = rows[extra:] == rows[: len(hashes)]
        yield hashes[is_within], rows[extra:][is_within]
