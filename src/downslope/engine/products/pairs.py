"""Operands for products in bfloat16, which is the upper half of a float32.

The instruction reads two neighbours along the sum from each 32-bit word. So a packed operand is an ordinary float32
one with a sum of half the length, and goes through the same loops and tiles, compiled in a paired mode.
"""

from downslope.engine.language.machine import pair, pair_neighbours
from downslope.engine.language.words import Part, View, real, simd
from downslope.engine.products.loops import PART, ROWS, span
from downslope.engine.products.operands import task_block, weights_stay
from downslope.engine.runtime.buffers import Batch, Matrix, aligned_zeros, storage_for
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan

_LEAST_USES = 12  # Packing a number costs about as much as is saved on this many products with it.
_LEAST_PRODUCTS = 20_000  # Fewer do not repay the further calls.


def pays(plan: Plan, shape: tuple[int, int]) -> bool:
    """Whether the products of a matrix of this shape, and its gradient, are quicker in bfloat16."""
    n_weights = shape[0] * shape[1]
    is_reused = min(n_weights / sum(shape), plan.capacity) >= _LEAST_USES
    return plan.is_mixed and is_reused and n_weights * plan.capacity >= _LEAST_PRODUCTS


def halved(n: int) -> int:
    return (n + 1) // 2


def pack_matrices(plan: Plan, matrices: list[Matrix]) -> list[Matrix]:
    """Record a copy of each (outputs, inputs) matrix, with pairs of inputs. It is stored the same way round."""
    packed, jobs = [], dict[int, Job]()
    for matrix in matrices:
        shape = matrix.shape[0], halved(matrix.shape[1])
        stored, _ = storage_for(shape[::-1] if matrix.transposed else shape, plan.dtype, by_rows=True)
        packed.append(Matrix(aligned_zeros(stored, plan.dtype), shape, matrix.transposed))
        n_rows, cycles = len(matrix.storage), matrix.storage.size // plan.lanes
        job = Job(n_rows, task_block(n_rows, cycles, 2), is_spread=weights_stay(plan, matrix))
        job = jobs.setdefault(id(matrix.storage), job)  # Both copies are made while a block is in the cache.
        kernel = _pair_stored_rows if matrix.transposed else _pair_within_rows
        job.call(kernel, matrix.storage, packed[-1].storage, cycles=cycles)
    plan.add(*jobs.values())
    return packed


def pack_units(plan: Plan, x: Batch, column_block: int = 0) -> Batch:
    """Record a copy of x with pairs of units. With a `column_block`, threads share that out by units, not by rows."""
    out, cycles = plan.batch(halved(x.n_units)), plan.n_vectors(x.n_units)
    if column_block:
        job = Job(out.n_units, column_block // 2)
        job.call(_pair_units, PART, ROWS, x.padded, out.padded, cycles=cycles)
        plan.add(job)
    else:
        plan.call(_pair_units, out.n_units, PART, x.padded, out.padded, cycles=cycles)
    return out


def pack_rows(plan: Plan, x: Batch, job: Job | None = None) -> Batch:
    """Record a copy of x with pairs of rows, whose slabs are half as wide. A job over x's units can make it."""
    out, cycles = Batch(x.n_units, plan.n_slabs, plan.width // 2, plan.dtype), plan.n_vectors(x.n_units)
    if job is None:
        plan.call(_pair_rows, x.n_units, PART, x.padded, out.padded, cycles=cycles)
    else:
        job.call(_pair_rows, PART, ROWS, x.padded, out.padded, cycles=cycles)
    return out


def _pair_stored_rows(part: Part, matrix: View, out: View) -> None:
    for i in range(part.start, part.start + part.size, 2):
        has_second = i + 1 < matrix.shape[0]
        second, factor = i + has_second, real(has_second)
        for j in simd(matrix.shape[1]):
            out[i >> 1, j] = pair(matrix[i, j], factor * matrix[second, j])


def _pair_within_rows(part: Part, matrix: View, out: View) -> None:
    for i in range(part.start, part.start + part.size):
        pair_neighbours(
            matrix, matrix.address + 4 * i * matrix.strides[0], out.address + 4 * i * out.strides[0], matrix.shape[1]
        )


def _pair_units(part: Part, pairs: int, rows: int, x: View, out: View) -> None:
    """After an odd number of units comes padding, which is 0."""
    (first, stop), (row, end), width = span(part, pairs), span(part, rows), x.shape[2]
    slab = part.number if rows == PART else 0
    while row < end:
        for i in range(first, stop):
            for j in simd(min(width, end - row)):
                out[slab, i, j] = pair(x[slab, 2 * i, j], x[slab, 2 * i + 1, j])
        row, slab = row + width, slab + 1


def _pair_rows(part: Part, units: int, rows: int, x: View, out: View) -> None:
    (first, stop), (row, end), width = span(part, units), span(part, rows), x.shape[2]
    slab = part.number if rows == PART else 0
    while row < end:
        at = slab * x.strides[0] + first * width
        pair_neighbours(x, x.address + 4 * at, out.address + 2 * at, (stop - first) * width)
        row, slab = row + width, slab + 1
