"""Records the sums over all the rows of a batch, of which gradients are made. Their order depends on shapes alone."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from downslope.engine.cpu import CACHE_LINE
from downslope.engine.language.tile_shapes import DOT_COLUMNS, DOT_ROWS, FLAT_DOT_COLUMNS, TILE_ROWS
from downslope.engine.language.words import Mode
from downslope.engine.products import pairs, row_wise
from downslope.engine.products.loops import (
    PART,
    ROWS,
    Axes,
    Scalars,
    Vectors,
    add_groups,
    dots,
    product,
    transpose,
)
from downslope.engine.products.operands import (
    BLOCK_BYTES,
    even_block,
    flat,
    for_dots,
    no_finish,
    slabs,
    strips,
    task_block,
    weights_stay,
)
from downslope.engine.runtime.buffers import Batch, Matrix, aligned_zeros, line_length, round_up
from downslope.engine.runtime.jobs import SHARED_CYCLES, Job, Kernel
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.slabs import SLAB_BYTES

_CROSSING_CYCLES = 24  # for a cache line that another core has written


def outer_sum(plan: Plan, x: Batch, y: Batch, out: Matrix) -> Job:
    """out = x yᵀ: the sum, over the rows of data, of the outer products of their columns in x and y.

    It needs every slab, so it is returned as a job over the stored rows of `out`, for `plan.add`. Until then x and y
    must not change. Past the last row of data, y must hold zeros to the end of that vector, and x finite numbers.
    """
    plan.check(x, y)
    if out.shape != (x.n_units, y.n_units) or out.storage.dtype != plan.dtype:
        raise TypeError(f"Cannot put {x.n_units} by {y.n_units} sums in a {out.storage.dtype} {out.shape} matrix.")
    if out.transposed:
        x, y = y, x
    job = (row_wise.outer_sum if plan.mode.is_row_wise else _outer_sum)(plan, x, y, out)
    job.is_spread = weights_stay(plan, out)
    return job


def _outer_sum(plan: Plan, x: Batch, y: Batch, out: Matrix) -> Job:
    m, n, size, n_groups = x.n_units, y.n_units, plan.dtype.itemsize, _n_groups(plan)
    row_vectors, n_vectors = -(-plan.capacity // plan.lanes), -(-n // plan.lanes)
    per_word = 2 if pairs.pays(plan, out.shape) else 1
    by_dots = int(m * round_up(n, DOT_COLUMNS) * (0.55 * row_vectors + n_groups))
    by_product = int(
        m * max(n_vectors, 1.5) * (plan.capacity / per_word + 2) / 2 + 4 * n_vectors * plan.lanes * row_vectors + 50
    )
    if by_dots < by_product:
        return _sum_over_rows(
            plan, dots, partial(for_dots, plan.width, slabs(x), slabs(y)), (m, _padded(n)), by_dots, out
        )
    job, mode = None, None
    if per_word == 2:
        job, mode = _job_over(plan, m, by_product, product) if n_groups == 1 else None, plan.paired_mode
        x, y = pairs.pack_rows(plan, x, job), pairs.pack_rows(plan, y)
    width, run = even_block(n, SLAB_BYTES // size, line_length(plan.dtype)), plan.width // per_word
    slab_bytes, unit_bytes = x.padded.strides[:2]
    a = Scalars(flat(x.padded), unit_bytes, size, run, slab_bytes, TILE_ROWS * unit_bytes, TILE_ROWS * size)
    depth = max(1, BLOCK_BYTES // (width * size * run)) * run
    b = _transposed(plan, y, width, run, mode)

    def arguments(axes: Axes, c: Vectors) -> tuple[Any, ...]:
        return axes, width, depth, a, b, c._replace(panel_stride=width * size), no_finish(out.storage)

    return _sum_over_rows(plan, product, arguments, (m, n), by_product, out, job, mode)


def row_sum(plan: Plan, y: Batch, out: Matrix) -> Job:
    """out = the sum of y's columns over the rows of data, as a (1, units) matrix. All else is as in `outer_sum`."""
    plan.check(y)
    if out.shape != (1, y.n_units) or out.transposed or out.storage.dtype != plan.dtype:
        raise TypeError(f"Cannot put {y.n_units} sums in a {out.storage.dtype} {out.shape} matrix.")
    if plan.mode.is_row_wise:
        return row_wise.outer_sum(plan, plan.ones(), y, out)
    ones = aligned_zeros((plan.width,), plan.dtype)
    ones[:] = 1
    cycles = round_up(y.n_units, FLAT_DOT_COLUMNS) * (plan.capacity // plan.lanes + 2)
    arguments = partial(for_dots, plan.width, Vectors(ones, 0, 0), slabs(y))
    return _sum_over_rows(plan, dots, arguments, (1, _padded(y.n_units)), cycles, out)


def _padded(n_units: int) -> int:
    """A batch's padding is zero, so dot products may cover it where whole tiles are quicker than single columns."""
    return n_units if n_units % DOT_COLUMNS == 1 else round_up(n_units, DOT_COLUMNS)


def _sum_over_rows(
    plan: Plan,
    kernel: Kernel,
    arguments: Callable[[Axes, Vectors], tuple[Any, ...]],
    shape: tuple[int, int],
    cycles: int,
    out: Matrix,
    job: Job | None = None,
    mode: Mode | None = None,
) -> Job:
    """The job that fills `out`: by running the kernel over all rows, or by adding what it found for each group."""
    (m, n), n_groups = shape, _n_groups(plan)
    if n_groups == 1:
        job = job or _job_over(plan, m, cycles, kernel)
        job.call(kernel, *arguments(Axes(PART, n, ROWS), strips(out.storage, 0)), cycles=cycles, mode=mode)
        return job
    sums = aligned_zeros((n_groups, out.storage.size), plan.dtype)
    by_group = arguments(Axes(m, n, PART), Vectors(flat(sums), out.storage.strides[0], 0, sums.strides[0]))
    plan.call_by_groups(kernel, *by_group, cycles=cycles, mode=mode)
    cycles = _CROSSING_CYCLES * sums.nbytes // CACHE_LINE
    job = Job(m, task_block(m, cycles // 2, 1))
    job.call(add_groups, sums, np.array(plan.group_bounds), out.storage.shape[1], flat(out.storage), cycles=cycles)
    return job


def _job_over(plan: Plan, m: int, cycles: int, kernel: Kernel) -> Job:
    return Job(m, m if _is_tiny(plan) else task_block(m, cycles, DOT_ROWS if kernel is dots else 2 * TILE_ROWS))


def _n_groups(plan: Plan) -> int:
    """Into how many groups to split sums over the rows.

    Where the weights are few beside the activations, each group sums its own rows, while they are in its core's
    cache, and only the small results cross between cores. A tiny plan runs on one thread, and is better off without.
    """
    n_groups, (n_weights, n_activations) = len(plan.group_bounds) - 1, _counts(plan)
    return n_groups if n_weights * n_groups < n_activations / 2 and not _is_tiny(plan) else 1


def _is_tiny(plan: Plan) -> bool:
    n_weights, n_activations = _counts(plan)
    return (n_weights * plan.capacity + 4 * n_activations) // plan.lanes < 2 * SHARED_CYCLES


def _counts(plan: Plan) -> tuple[int, int]:
    """The weights that the plan multiplies by, and the numbers that go in and out of those products."""
    shapes = plan.matrices
    return sum(map(math.prod, shapes)), sum(map(sum, shapes)) * plan.capacity


def _transposed(plan: Plan, x: Batch, width: int, run: int, mode: Mode | None) -> Vectors:
    """Record a copy of x with its units in the lanes, as (panels, rows, width). A slab has `run` rows."""
    n_units = x.padded.shape[1]  # with its zeros, so that the copy's padding is zero too
    rows = aligned_zeros((-(-n_units // width), plan.n_slabs * run, width), plan.dtype)
    panels = Vectors(flat(rows), rows.strides[1], rows.strides[0])
    cycles = 4 * n_units * -(-plan.n_slabs * run // plan.lanes)
    plan.call(transpose, round_up(x.n_units, plan.lanes), PART, width, slabs(x), panels, cycles=cycles, mode=mode)
    return panels
