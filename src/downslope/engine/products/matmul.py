"""Records the product of a matrix and a batch. Its kernel and blocks follow from the shapes and the threads, and the
order of its sums from the shapes alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from downslope.engine.cpu import CACHE_LINE
from downslope.engine.language.tile_shapes import ADD_BIAS, GATE, RECTIFY, TILE_ROWS
from downslope.engine.language.words import Mode, Part, View, real, simd, where
from downslope.engine.products import pairs, row_wise
from downslope.engine.products.loops import PART, ROWS, Axes, Finish, Scalars, product, small_product, transpose
from downslope.engine.products.operands import BLOCK_BYTES, even_block, flat, slabs, strips, task_block, weights_stay
from downslope.engine.runtime.buffers import Batch, Matrix, aligned_zeros, line_length, round_up
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan


class Ending(NamedTuple):
    """The steps of `tile_shapes` that follow a product, and what they need."""

    steps: int = 0
    bias: Matrix | None = None
    factors: Batch | None = None  # to multiply or gate by


NO_ENDING = Ending()


def matmul(plan: Plan, matrix: Matrix, x: Batch, ending: Ending = NO_ENDING, packed: Matrix | None = None) -> Batch:
    """matrix @ x, where the matrix is (outputs, inputs) and x has one column for each row of data.

    Given the matrix as `pairs.pack_matrices` makes it, the product is taken in bfloat16.
    """
    plan.check(x)
    if x.n_units != matrix.shape[1] or matrix.storage.dtype != plan.dtype:
        raise TypeError(f"Cannot multiply a {matrix.storage.dtype} {matrix.shape} matrix by {x.n_units} units.")
    out, mode = plan.batch(matrix.shape[0]), plan.paired_mode if packed else None
    is_in_halves, is_by_units = _is_in_halves(plan, matrix), _is_better_by_units(plan, matrix)
    middle = _middle(plan, matrix)
    if packed:
        matrix, x, middle = packed, pairs.pack_units(plan, x, column_block(plan, matrix)), middle // 2
    n_outputs, n_inputs = matrix.shape
    if is_in_halves:
        return end(plan, out, ending, _in_halves(plan, matrix, x, out, middle, mode))
    if plan.mode.is_row_wise:
        plan.add(row_wise.matmul(plan, matrix, x, out))
        return end(plan, out, ending)
    if matrix.transposed and 2 * plan.capacity <= plan.lanes and min(matrix.shape) >= line_length(plan.dtype):
        # Most lanes would be empty, so the matrix goes in the lanes. A row's result has the same bits as in bulk.
        rows = aligned_zeros((plan.capacity, matrix.storage.shape[1]), plan.dtype)
        plan.add(row_wise.combine(plan, matrix, x, range(n_inputs), rows))
        plan.call(transpose, PART, n_outputs, plan.width, strips(rows, 0), slabs(out), cycles=3 * n_outputs)
        return end(plan, out, ending)
    if is_by_units:
        block = task_block(n_outputs, _cycles(plan, n_outputs, n_inputs), 2 * TILE_ROWS)
        plan.add(_by_units(plan, matrix, x, range(n_inputs), out, block, ending, mode))
        return out
    width, depth, *operands = _operands(plan, matrix, x, range(n_inputs), out, ending)
    cycles = _cycles(plan, n_outputs, n_inputs)
    if depth == n_inputs and matrix.storage.nbytes <= BLOCK_BYTES:
        plan.call(small_product, n_outputs, n_inputs, *operands, cycles=cycles, mode=mode)
    else:
        plan.call(product, Axes(n_outputs, PART, n_inputs), width, depth, *operands, cycles=cycles, mode=mode)
    return out


def end(plan: Plan, z: Batch, ending: Ending, other_half: Batch | None = None) -> Batch:
    """Take the steps in a call of their own, after a product whose tile could not."""
    if ending.steps or other_half:
        bias = flat(ending.bias.storage) if ending.bias else np.zeros(z.n_units, plan.dtype)
        operands = [batch or plan.batch(0) for batch in (other_half, ending.factors)]
        plan.call(_end, z, ending.steps, bias, *operands, cycles=3 * plan.n_vectors(z.n_units))
    return z


def _end(part: Part, z: View, steps: int, bias: View, other_half: View, factors: View) -> None:
    for unit in range(other_half.shape[0]):
        for row in simd(part.size):
            z[unit, row] += other_half[unit, row]
    if steps & (ADD_BIAS | RECTIFY):
        floor = real(0.0 if steps & RECTIFY else -math.inf)
        for unit in range(z.shape[0]):
            shift = bias[unit]
            for row in simd(part.size):
                total = z[unit, row] + shift
                z[unit, row] = where(total < floor, floor, total)
    for unit in range(factors.shape[0]):
        for row in simd(part.size):
            total, factor = z[unit, row], factors[unit, row]
            z[unit, row] = where(steps & GATE != 0, where(factor > 0, total, 0), total * factor)


def column_block(plan: Plan, matrix: Matrix) -> int:
    """How many of x's units each half of the threads will read, and so should fetch. 0 if they all read all."""
    return (
        _middle(plan, matrix) if _is_in_halves(plan, matrix) and plan.threads > 1 and not plan.mode.is_row_wise else 0
    )


def _is_in_halves(plan: Plan, matrix: Matrix) -> bool:
    return matrix.transposed and weights_stay(plan, matrix)


def _middle(plan: Plan, matrix: Matrix) -> int:
    return round_up(matrix.shape[1] // 2, line_length(plan.dtype))


def _in_halves(plan: Plan, matrix: Matrix, x: Batch, out: Batch, middle: int, mode: Mode | None) -> Batch:
    """Each half of the threads sums over half of the stored rows: the same half that it will update.

    Returns the sums of the second half.
    """
    n_outputs, n_inputs = matrix.shape
    other = plan.batch(n_outputs)
    halves = (range(middle), out), (range(middle, n_inputs), other)
    if plan.mode.is_row_wise:
        plan.add(*(row_wise.combine(plan, matrix, x, inputs, sums.padded[..., 0]) for inputs, sums in halves))
    else:
        block = round_up(-(-n_outputs // -(-plan.threads // 2)), line_length(plan.dtype))
        plan.add(*(_by_units(plan, matrix, x, inputs, sums, block, NO_ENDING, mode) for inputs, sums in halves))
    return other


def _by_units(
    plan: Plan, matrix: Matrix, x: Batch, inputs: range, out: Batch, block: int, ending: Ending, mode: Mode | None
) -> Job:
    job, cycles = Job(out.n_units, block), _cycles(plan, out.n_units, len(inputs))
    job.call(
        product,
        Axes(PART, ROWS, len(inputs)),
        *_operands(plan, matrix, x, inputs, out, ending),
        cycles=cycles,
        mode=mode,
    )
    return job


def _operands(plan: Plan, matrix: Matrix, x: Batch, inputs: range, out: Batch, ending: Ending) -> tuple[Any, ...]:
    """The arguments of `product`, after its axes, for the sums over these inputs."""
    size, stride = plan.dtype.itemsize, matrix.storage.strides[0]
    m_stride, k_stride, ahead = (size, stride, CACHE_LINE) if matrix.transposed else (stride, size, TILE_ROWS * stride)
    depth = even_block(len(inputs), BLOCK_BYTES // (plan.width * size), 1)
    weights = flat(matrix.storage)[inputs.start * k_stride // size :]
    a = Scalars(weights, m_stride, k_stride, depth, depth * k_stride, ahead, k_stride)
    b = slabs(x)._replace(data=flat(x.padded)[inputs.start * plan.width :])
    bias = out.padded if ending.bias is None else ending.bias.storage
    finish = Finish(ending.steps, flat(bias), flat((ending.factors or out).padded))
    return plan.width, depth, a, b, slabs(out), finish


def _cycles(plan: Plan, n_outputs: int, n_inputs: int) -> int:
    return n_outputs * (n_inputs + 2) * -(-plan.capacity // plan.lanes) // 2


def _is_better_by_units(plan: Plan, matrix: Matrix) -> bool:
    """Whether threads should share the outputs and not the slabs, which would move the weights or leave some idle."""
    if _cycles(plan, *matrix.shape) <= 20_000 or matrix.shape[0] < 4 * TILE_ROWS or plan.threads == 1:
        return False
    if weights_stay(plan, matrix):
        return True
    if 2 * math.prod(matrix.shape) < sum(matrix.shape) * plan.capacity:
        return False
    longest_share = -(-plan.n_slabs // plan.threads) * plan.width
    return min(longest_share, plan.capacity) * plan.threads > 1.15 * plan.capacity
