"""How the rows of a batch are cut up. The cuts depend on the batch size alone, so no sum depends on the threads."""

from itertools import pairwise
from typing import Any

import numpy as np

from downslope.engine.buffers import line_length, round_up

SLAB_BYTES = 256  # the most that one unit takes in a slab
_GROUP_ROWS = 256
_MOST_GROUPS = 32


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
