"""Records JᵀJ, added up from batch to batch, for a matrix J whose rows are made of outer products."""

from typing import NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.language.tile_shapes import CONTINUE
from downslope.engine.language.words import Part, View, simd
from downslope.engine.products.loops import PART, Finish, Scalars, Vectors, cover, transpose
from downslope.engine.products.operands import BLOCK_BYTES, flat, slabs
from downslope.engine.runtime.buffers import Batch, aligned_zeros, round_up
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.slabs import SLAB_BYTES


class Outer(NamedTuple):
    """A share of some columns of J: J[start + i m + j] += (a[i] − centre[i]) δ[j], where δ has m units."""

    start: int
    a: Batch
    centre: Array
    delta: Batch


def gram(plan: Plan, outers: list[Outer], scales: Array) -> Array:
    """Each replay adds its rows to the lower triangle of the matrix that is returned. Above that, it means nothing.

    Each column of J is multiplied by its number in `scales`. J is held for one batch only, and each sum runs in the
    order of the rows.
    """
    n, size = len(scales), plan.dtype.itemsize
    J, width, filled = plan.batch(n), SLAB_BYTES // size, set[int]()
    for start, a, centre, delta in outers:
        columns = J.units(start, a.n_units * delta.n_units)
        plan.call(_add_outer, a, centre, delta, scales[start:], int(start in filled), columns)
        filled.add(start)

    panels = aligned_zeros((-(-n // width), plan.n_slabs * plan.width, width), plan.dtype)
    by_rows = Vectors(flat(panels), panels.strides[1], panels.strides[0])
    plan.call(transpose, round_up(n, plan.lanes), PART, width, slabs(J), by_rows, cycles=2 * plan.n_vectors(n))

    sums = aligned_zeros((n, round_up(n, 2 * plan.lanes) + plan.lanes), plan.dtype)  # An odd stride spares the cache.
    squares = np.array([(p, q) for q in range(len(panels)) for p in range(q, len(panels))], np.int64)
    job, out = Job(len(squares), -(-len(squares) // 256)), Vectors(flat(sums), sums.strides[0], 0)
    job.call(_add_squares, squares, n, width, by_rows, out, cycles=n * (n + width) * plan.capacity // (4 * plan.lanes))
    plan.add(job)
    return sums[:, :n]


def _add_outer(part: Part, a: View, centre: View, delta: View, scales: View, is_further: int, J: View) -> None:
    for i in range(a.shape[0]):
        for j in range(delta.shape[0]):
            column = i * delta.shape[0] + j
            middle, scale = centre[i], scales[column]
            for row in simd(part.size):
                J[column, row] = (J[column, row] if is_further else 0.0) + scale * (a[i, row] - middle) * delta[j, row]


def _add_squares(part: Part, squares: View, n: int, width: int, J: Vectors, out: Vectors) -> None:
    """Square (p, q) of the result comes from panels p and q of J."""
    size, depth = J.data.itemsize, BLOCK_BYTES // J.stride
    a = Scalars(J.data, size, J.stride, depth, 0, 0, 0)
    for square in range(part.start, part.start + part.size):
        p, q, k = squares[square, 0], squares[square, 1], 0
        at_out = out.data.address + width * (p * out.stride + q * size)
        shape = min(width, n - p * width), min(width, n - q * width)
        while k < part.control.rows:
            rows, length = J.data.address + k * J.stride, min(depth, part.control.rows - k)
            starts = rows + p * J.panel_stride, rows + q * J.panel_stride, at_out
            cover((0, shape[0]), shape[1], length, CONTINUE, starts, a, J.stride, out, Finish(0, out.data, out.data))
            k += depth
