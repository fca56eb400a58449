"""Buffers as the product kernels take them, and the blocks in which they go through."""

from typing import Any

from downslope.engine import Array
from downslope.engine.language.tile_shapes import FLAT_DOT_COLUMNS
from downslope.engine.products.loops import ROWS, Axes, Finish, Vectors
from downslope.engine.runtime.buffers import Batch, Matrix, round_up
from downslope.engine.runtime.plan import Plan

BLOCK_BYTES = 32 * 1024  # the block of the vector operand that is used again and again, and so should stay in L1
TASK_CYCLES = 1500  # Smaller blocks of a job would spend too much of their time being handed out.
_LEAST_STAYING_BYTES = 64 * 1024


def weights_stay(plan: Plan, matrix: Matrix) -> bool:
    """Whether it is cheaper to keep each stored row in the core that updates it, and to pass activations around."""
    is_large = matrix.storage.nbytes >= _LEAST_STAYING_BYTES and len(matrix.storage) >= max(64, 3 * plan.capacity)
    return plan.moves_weights and is_large


def task_block(size: int, cycles: int, multiple: int) -> int:
    """A block length for a job: small enough to share out evenly, and large enough to be worth a call."""
    n_blocks = max(1, min(cycles // TASK_CYCLES, max(16, size // (2 * multiple))))
    return round_up(-(-size // n_blocks), multiple)


def even_block(size: int, most: int, multiple: int) -> int:
    """The length of the fewest equal blocks that are no longer than `most`."""
    return round_up(-(-size // -(-size // most)), multiple)


def flat(array: Array) -> Array:
    return array.reshape(-1)


def slabs(batch: Batch) -> Vectors:
    return Vectors(flat(batch.padded), batch.padded.strides[1], batch.padded.strides[0])


def strips(matrix: Array, width: int) -> Vectors:
    return Vectors(flat(matrix), matrix.strides[0], width * matrix.itemsize)


def no_finish(result: Array) -> Finish:
    return Finish(0, flat(result), flat(result))


def for_dots(width: int, a: Vectors, b: Vectors, axes: Axes, c: Vectors) -> tuple[Any, ...]:
    """Where a is the smaller, it stays in the cache, and a large b goes past it in strips."""
    in_strips = (axes.m == ROWS or 0 <= axes.m < axes.n) and b.data.nbytes > BLOCK_BYTES
    return axes, width, 2 * FLAT_DOT_COLUMNS if in_strips else b.data.size, a, b, c
