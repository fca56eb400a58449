"""The products of a row-wise plan, where a batch is an ordinary (rows, units) matrix with the units in the lanes."""

from downslope.engine import Array
from downslope.engine.language.tile_shapes import FLAT_DOT_COLUMNS, TILE_ROWS
from downslope.engine.products.loops import PART, ROWS, Axes, Scalars, dots, product
from downslope.engine.products.operands import BLOCK_BYTES, even_block, flat, for_dots, no_finish, strips, task_block
from downslope.engine.runtime.buffers import Batch, Matrix
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.slabs import SLAB_BYTES


def matmul(plan: Plan, matrix: Matrix, x: Batch, out: Batch) -> Job:
    (n_outputs, n_inputs), rows, results = matrix.shape, _rows(x), _rows(out)
    if matrix.transposed:
        return combine(plan, matrix, x, range(n_inputs), results)
    cycles = _cycles(plan, matrix)
    job = Job(n_outputs, task_block(n_outputs, cycles, 2 * FLAT_DOT_COLUMNS))
    a, b, c = (strips(array, 0) for array in (rows, matrix.storage, results))
    job.call(dots, *for_dots(rows.shape[1], a, b, Axes(ROWS, PART, n_inputs), c), cycles=cycles, mode=plan.padded_mode)
    return job


def combine(plan: Plan, matrix: Matrix, x: Batch, inputs: range, results: Array) -> Job:
    """Each row of results is a sum of these stored rows of the matrix, in their order. x may be in either layout."""
    n_outputs, size = matrix.shape[0], plan.dtype.itemsize
    cycles = _cycles(plan, matrix) * len(inputs) // matrix.shape[1]
    job = Job(n_outputs, task_block(n_outputs, cycles // 8, 2 * SLAB_BYTES // size))
    depth = even_block(len(inputs), max(16, BLOCK_BYTES // (job.block * size)), 1)
    row_bytes, unit_bytes = x.padded.strides[0] if plan.mode.is_row_wise else size, plan.width * size
    a = Scalars(flat(x.padded)[inputs.start * plan.width :], row_bytes, unit_bytes, depth, depth * unit_bytes, 0, 0)
    b, c = strips(matrix.storage[inputs.start :], job.block), strips(results, job.block)
    job.call(
        product,
        Axes(ROWS, PART, len(inputs)),
        job.block,
        depth,
        a,
        b,
        c,
        no_finish(results),
        cycles=cycles,
        mode=plan.padded_mode,
    )
    return job


def outer_sum(plan: Plan, x: Batch, y: Batch, out: Matrix) -> Job:
    """Each stored row of `out` is a sum of y's rows."""
    rows, width = _rows(x), _rows(y).shape[1]
    cycles = _cycles(plan, out)
    job = Job(x.n_units, task_block(x.n_units, cycles, TILE_ROWS))
    a = Scalars(flat(rows), rows.itemsize, rows.strides[0], plan.capacity, 0, 0, 0)
    b, c = strips(_rows(y), width), strips(out.storage, width)
    job.call(
        product,
        Axes(PART, y.n_units, ROWS),
        width,
        plan.capacity,
        a,
        b,
        c,
        no_finish(rows),
        cycles=cycles,
        mode=plan.padded_mode,
    )
    return job


def _rows(batch: Batch) -> Array:
    return batch.padded[:, :, 0]


def _cycles(plan: Plan, matrix: Matrix) -> int:
    return matrix.storage.size * (plan.capacity + 2) // (2 * plan.lanes)
