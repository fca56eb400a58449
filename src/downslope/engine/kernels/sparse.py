"""Products with sparse rows, which touch only the weights of the inputs that are not 0.

The weights of a wide layer are stored with a row for each input, and those of a narrow one with a row for each unit.
So each product comes in two forms.
"""

from downslope.engine.kernels.sources import SparseBatch
from downslope.engine.language.words import LANES, Part, View, simd
from downslope.engine.products.matmul import Ending, end
from downslope.engine.runtime.buffers import Batch, Matrix, aligned_zeros
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan

_BLOCK_BYTES = 64 * 1024  # of the gradient. It stays in L2 with the weights and the optimizer's memory.
_ENTRIES_PER_ROW = 30  # a guess, by which threads are given their shares


def matmul(plan: Plan, matrix: Matrix, x: SparseBatch, ending: Ending) -> Batch:
    """As `products.matmul`."""
    z = plan.batch(matrix.shape[0])
    cycles = _ENTRIES_PER_ROW * plan.capacity * (2 + z.n_units // plan.lanes)
    if matrix.transposed:
        sums = aligned_zeros((plan.n_slabs, matrix.storage.shape[1]), plan.dtype)
        plan.call(_wide_product, x, matrix.storage, sums, z, cycles=cycles)
    else:
        plan.call(_narrow_product, x, matrix.storage, z, cycles=cycles)
    return end(plan, z, ending)


def outer_sum(plan: Plan, x: SparseBatch, delta: Batch, out: Matrix) -> Job:
    """As `batch_sums.outer_sum`."""
    storage, by_rows = out.storage, aligned_zeros((plan.capacity, delta.padded.shape[1]), plan.dtype)
    plan.call(_to_rows, delta, by_rows, cycles=plan.capacity * delta.n_units)
    cycles = storage.size // plan.lanes + _ENTRIES_PER_ROW * by_rows.size // plan.lanes
    # Each block searches every row for its columns, so it should have more work than that.
    job = Job(len(storage), 1 if out.transposed else max(plan.capacity, _BLOCK_BYTES // storage.strides[0]))
    if out.transposed:
        job.call(_narrow_gradient, x, by_rows, storage, cycles=cycles)
    else:
        job.call(_wide_gradient, x, by_rows, delta.n_units, storage, cycles=cycles)
    return job


def _entries(x: SparseBatch, row: int) -> tuple[int, int]:
    number = x.numbers[row]
    return x.starts[number], x.starts[number + 1]


def _fill_vector(part: Part, z: View) -> None:
    """The lanes past the last row hold copies of it, as in a dense batch."""
    for unit in range(z.shape[0]):
        for row in range(part.size, (part.size + LANES - 1) & -LANES):
            z[unit, row] = z[unit, part.size - 1]


def _wide_product(part: Part, x: SparseBatch, W: View, sums: View, z: View) -> None:
    for row in range(part.size):
        for unit in simd(z.shape[0]):
            sums[part.number, unit] = 0.0
        start, stop = _entries(x, part.start + row)
        for entry in range(start, stop):
            column, value = x.columns[entry], x.values[entry]
            for unit in simd(z.shape[0]):
                sums[part.number, unit] += value * W[column, unit]
        for unit in range(z.shape[0]):
            z[unit, row] = sums[part.number, unit]
    _fill_vector(part, z)


def _narrow_product(part: Part, x: SparseBatch, W: View, z: View) -> None:
    for row in range(part.size):
        start, stop = _entries(x, part.start + row)
        for unit in range(z.shape[0]):
            total = 0.0
            for entry in range(start, stop):
                total += x.values[entry] * W[unit, x.columns[entry]]
            z[unit, row] = total
    _fill_vector(part, z)


def _to_rows(part: Part, delta: View, by_rows: View) -> None:
    for row in range(part.size):
        for unit in range(delta.shape[0]):
            by_rows[part.start + row, unit] = delta[unit, row]


def _wide_gradient(part: Part, x: SparseBatch, delta: View, n_units: int, gradient: View) -> None:
    """For the inputs in this block."""
    _clear(part, gradient)
    for row in range(part.control.rows):
        entry, stop = _entries(x, row)
        entry = _first_from(x.columns, entry, stop, part.start)
        while entry < stop and x.columns[entry] < part.start + part.size:
            column, value = x.columns[entry], x.values[entry]
            for unit in simd(n_units):
                gradient[column, unit] += value * delta[row, unit]
            entry += 1


def _narrow_gradient(part: Part, x: SparseBatch, delta: View, gradient: View) -> None:
    """For one unit."""
    _clear(part, gradient)
    for row in range(part.control.rows):
        start, stop = _entries(x, row)
        for entry in range(start, stop):
            gradient[part.start, x.columns[entry]] += x.values[entry] * delta[row, part.start]


def _clear(part: Part, gradient: View) -> None:
    for i in range(part.start, part.start + part.size):
        for j in simd(gradient.shape[1]):
            gradient[i, j] = 0.0


def _first_from(columns: View, start: int, stop: int, column: int) -> int:
    """The first entry of a row that is in this column or a later one, by bisection."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if columns[middle] < column else (start, middle)
    return start
