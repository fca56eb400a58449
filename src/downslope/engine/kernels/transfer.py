"""Moves rows between ordinary (rows, columns) arrays and batches, and from batch to batch."""

import numpy as np

from downslope.engine import Array
from downslope.engine.language.machine import prefetch, transpose_tile
from downslope.engine.language.words import LANES, Part, View, simd
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.buffers import Batch, aligned_zeros
from downslope.engine.runtime.plan import Job, Plan

Rows = Array | Slot

_CACHE_BYTES = 2**20
_TILES_AHEAD = 8


def gather(plan: Plan, source: Rows, order: Rows | None = None, column_block: int = 0) -> Batch:
    """The batch of rows `source[order[first : first + rows]]`, or without an order `source[first : first + rows]`.

    `first` and `rows` come from the control block. Copies of the last row fill its vector, so padding is as finite as
    the data. A row number outside the source raises IndexError at the replay. With a `column_block`, threads share
    the work out by blocks of that many columns, and not by rows.
    """
    out = plan.batch(_n_columns(plan, source))
    if order is not None and _array(order).dtype != np.int64:
        raise TypeError("A row order must hold int64.")
    numbers = np.arange(plan.capacity, dtype=np.int64) if order is None else order
    offsets = aligned_zeros((plan.n_slabs * plan.width,), np.int64)
    cycles = plan.capacity * (2 + out.n_units // (plan.lanes if plan.mode.is_row_wise else 4))
    if column_block:
        plan.call(_find_offsets, source, numbers, order is not None, offsets)
        job = Job(out.n_units, column_block)
        job.call(_copy_columns, source, offsets, out.padded, cycles=cycles)
        plan.add(job)
    else:
        plan.call(_gather, source, numbers, order is not None, offsets, out, cycles=cycles)
    return out


def copy(plan: Plan, source: Batch, target: Batch) -> Batch:
    plan.call(_copy_units, source, target)
    return target


def scatter(plan: Plan, batch: Batch, target: Rows) -> None:
    """Write a batch to `target[first : first + rows]`."""
    if _n_columns(plan, target) != batch.n_units:
        raise TypeError(f"Cannot write {batch.n_units} units to rows of shape {_array(target).shape[1:]}.")
    plan.call(_scatter, batch, target, cycles=plan.capacity * batch.n_units)


def _array(rows: Rows) -> Array:
    return rows.array if isinstance(rows, Slot) else rows


def _n_columns(plan: Plan, rows: Rows) -> int:
    array = _array(rows)
    if array.ndim != 2 or array.dtype != plan.dtype:
        raise TypeError(f"Expected a matrix of {plan.dtype}, not {array.ndim} axes of {array.dtype}.")
    return int(array.shape[1])


def _gather(part: Part, source: View, order: View, is_ordered: int, offsets: View, out: View) -> None:
    _find_offsets(part, source, order, is_ordered, offsets)
    if LANES == 1:
        first = offsets[part.start] // source.itemsize
        for column in range(source.shape[1]):
            out[column, 0] = source[0, first + column]
    else:
        _copy(source, offsets, (part.start, part.start + part.size), (0, source.shape[1]), out.address, out.strides[0])


def _find_offsets(part: Part, source: View, order: View, is_ordered: int, offsets: View) -> None:
    """Note where each of the slab's rows starts in the source, in bytes."""
    first = part.start + (part.control.first if is_ordered else 0)
    shift = 0 if is_ordered else part.control.first
    if first < 0 or first + part.size > order.shape[0]:
        raise IndexError("A batch reaches outside its row order.")
    last, highest = order[first + part.size - 1], np.uint64(0)
    for row in simd(part.size):
        number = (order[first + row] if row < part.size else last) + shift
        highest = max(highest, np.uint64(number))  # A negative number becomes a huge one.
        offsets[part.start + row] = number * source.strides[0] * source.itemsize
    if highest >= np.uint64(source.shape[0]):
        raise IndexError("A batch asks for a row that its source does not have.")


def _copy_columns(part: Part, source: View, offsets: View, out: View) -> None:
    n_rows, width, columns = part.control.rows, out.shape[2], (part.start, part.start + part.size)
    for slab in range((n_rows + width - 1) // width):
        rows = slab * width, min(n_rows, (slab + 1) * width)
        _copy(source, offsets, rows, columns, out.address + slab * out.strides[0] * out.itemsize, width)


def _copy(source: View, offsets: View, rows: tuple[int, int], columns: tuple[int, int], slab: int, width: int) -> None:
    size, row, far_row, far_column, lead = source.itemsize, rows[0], rows[0], columns[0], 0
    if source.shape[0] * source.shape[1] * size <= _CACHE_BYTES:
        far_row = rows[1]
    while row < rows[1]:
        column = columns[0]
        while column < columns[1]:
            while far_row < rows[1] and lead <= _TILES_AHEAD:  # No hardware can guess a shuffle's rows.
                for i in range(LANES):
                    prefetch(source.address + offsets[far_row + i] + far_column * size)
                lead, far_column = lead + 1, far_column + LANES
                if far_column >= columns[1]:
                    far_row, far_column = far_row + LANES, columns[0]
            transpose_tile(
                source,
                (LANES, columns[1] - column),
                (source.address + column * size, 0),
                offsets.address + 8 * row,
                (slab + (column * width + row - rows[0]) * size, width * size),
            )
            column, lead = column + LANES, lead - 1
        row += LANES


def _scatter(part: Part, batch: View, target: View) -> None:
    first = part.control.first + part.start
    if first < 0 or first + part.size > target.shape[0]:
        raise IndexError("A batch reaches outside its target.")
    for unit in range(batch.shape[0]):
        for row in range(part.size):
            target[first + row, unit] = batch[unit, row]


def _copy_units(part: Part, source: View, target: View) -> None:
    for unit in range(target.shape[0]):
        for row in simd(part.size):
            target[unit, row] = source[unit, row]
