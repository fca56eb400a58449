"""How the rows of a batch are cut up. The cuts depend on the shapes alone, so no sum depends on the threads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine.cpu import VECTOR_BYTES
from downslope.engine.runtime.buffers import line_length, round_up

SLAB_BYTES = 256  # the most that one unit takes in a slab
_GROUP_ROWS = 256
_MOST_GROUPS = 32


def row_wise_pays(capacity: int, dtype: DTypeLike, matrices: Sequence[tuple[int, ...]]) -> bool:
    """Whether a plan that multiplies by these (inputs, outputs) matrices is quicker with one row in each slab.

    That fills the lanes that a small batch leaves empty, and costs calls for each row. The constants were fitted to
    the times of a few hundred random networks in both layouts.
    """
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    work = sum((n_inputs + 8) * n_outputs for n_inputs, n_outputs in matrices)
    by_rows = capacity * (1.5 * work / lanes + 30 * (len(matrices) + 1))
    return capacity == 1 or (capacity < 2 * lanes and by_rows < work * (-(-capacity // lanes) + 0.75))


def cut(capacity: int, dtype: np.dtype[Any]) -> tuple[int, list[int]]:
    """The rows in a slab, and the bounds of the groups of slabs.

    A group goes to one thread, which can then sum the gradients of its own rows. Their number is a power of two.
    """
    line, widest = line_length(dtype), SLAB_BYTES // dtype.itemsize
    n_slabs = -(-capacity // widest)
    even = round_up(-(-capacity // n_slabs), line)
    n_groups = min(n_slabs, 2)
    while n_groups < _MOST_GROUPS and capacity > n_groups * _GROUP_ROWS:
        n_groups *= 2

    def bounds(width: int) -> list[int]:
        return [round(capacity * group / n_groups / width) * width for group in range(n_groups)] + [capacity]

    def longest(width: int) -> int:
        return max(round_up(stop - start, line) for start, stop in pairwise(bounds(width)))

    narrower = widest - line  # A little slower for each row, so it has to balance the groups clearly better.
    width = narrower if even == widest and 1.1 * longest(narrower) < longest(even) else even
    return width, bounds(width)
