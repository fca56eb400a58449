"""The rows on which a table's types are settled."""

import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.table import Cells, Chunk, Table

SAMPLE_CELLS = 700_000  # Python keeps most of the memory that their strings took.
_MOST_EXCEPTIONS = 20


def sample_of(table: Table) -> tuple[list[Cells], int]:
    """Every row of a small table, or rows from all over a large one; and the number of rows.

    A column whose sampled cells are all alike, or all blank, is given some of the cells that differ, if it has any.
    """
    limit = max(2_000, SAMPLE_CELLS // len(table.columns))
    generator = np.random.default_rng(0)
    parts: list[Chunk] = []
    firsts: list[Cells] = []
    exceptions: dict[int, Cells] = {}
    n_rows, share = 0, 1.0
    for chunk in table.chunks():
        n_rows += len(chunk[0])
        firsts = firsts or [cells[:1].copy() for cells in chunk]
        for position, cells in enumerate(chunk):
            if position not in exceptions and len(others := _unlike(firsts[position], cells)):
                exceptions[position] = np.concatenate([firsts[position], others[:_MOST_EXCEPTIONS]])
        parts.append(_thinned(chunk, share, generator))
        if sum(len(part[0]) for part in parts) > limit:
            share /= 2
            parts = [_thinned(part, 0.5, generator) for part in parts]
    if not n_rows:
        raise InputError(f"{table.name} has no rows of data.")
    sample = [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
    for position, others in exceptions.items():
        if not len(_unlike(sample[position][:1], sample[position])):
            sample[position] = np.concatenate([others, sample[position][len(others) :]])
    return sample, n_rows


def _unlike(first: Cells, cells: Cells) -> Cells:
    return np.asarray(cells[~_are_blank(cells) if _are_blank(first)[0] else cells != first])


def _are_blank(cells: Cells) -> Cells:
    return np.asarray((cells != cells) | (cells.dtype == object and cells == ""))


def _thinned(chunk: Chunk, share: float, generator: np.random.Generator) -> Chunk:
    kept = generator.random(len(chunk[0])) < share
    return [cells[kept] for cells in chunk]
