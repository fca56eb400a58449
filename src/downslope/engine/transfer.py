"""Moves rows between ordinary (rows, columns) arrays and batches."""

import numpy as np

from downslope.engine.arguments import Slot
from downslope.engine.buffers import Array, Batch, aligned_zeros
from downslope.engine.language import LANES, Part, View, simd
from downslope.engine.machine import prefetch, transpose_tile
from downslope.engine.plan import Plan

Rows = Array | Slot

_CACHE_BYTES = 2**20
_TILES_AHEAD = 8


def gather(plan: Plan, source: Rows, order: Rows | None = None) -> Batch:
    """The batch of rows `source[order[first : first + rows]]`, or without an order `source[first : first + rows]`.

    `first` and `rows` come from the control block. Copies of the last row fill its vector, so padding is as finite as
    the data. A row number outside the source raises IndexError at the replay.
    """
    out = plan.batch(_n_columns(plan, source))
    if order is not None and _array(order).dtype != np.int64:
        raise TypeError("A row order must hold int64.")
    numbers = np.arange(plan.capacity, dtype=np.int64) if order is None else order
    offsets = aligned_zeros((plan.n_slabs * plan.width,), np.int64)
    cycles = plan.capacity * (2 + out.n_units // (plan.lanes if plan.mode.is_row_wise else 4))
    plan.call(_gather, source, numbers, order is not None, offsets, out, cycles=cycles)
    return out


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
    first = part.start + (part.control.first if is_ordered else 0)
    shift = 0 if is_ordered else part.control.first
    if first < 0 or first + part.size > order.shape[0]:
        raise IndexError("A batch reaches outside its row order.")
    n_columns, size, outside = source.shape[1], source.itemsize, 0
    last = order[first + part.size - 1]
    for row in simd(part.size):
        number = (order[first + row] if row < part.size else last) + shift
        outside |= number | (source.shape[0] - 1 - number)
        offsets[part.start + row] = number * source.strides[0] * size
    if outside < 0:
        raise IndexError("A batch asks for a row that its source does not have.")
    if LANES == 1:
        for column in range(n_columns):
            out[column, 0] = source[last + shift, column]
        return
    is_far = is_ordered and source.shape[0] * n_columns * size > _CACHE_BYTES
    row = far_row = far_column = lead = 0
    while row < part.size:
        column = 0
        while column < n_columns:
            while is_far and lead <= _TILES_AHEAD and far_row < part.size:  # No hardware can guess a shuffle's rows.
                for i in range(LANES):
                    prefetch(source.address + offsets[part.start + far_row + i] + far_column * size)
                lead, far_column = lead + 1, far_column + LANES
                if far_column >= n_columns:
                    far_row, far_column = far_row + LANES, 0
            lead -= 1
            transpose_tile(
                out,
                (LANES, n_columns - column),
                (source.address + column * size, 0),
                offsets.address + 8 * (part.start + row),
                (out.address + (column * out.strides[0] + row) * size, out.strides[0] * size),
            )
            column += LANES
        row += LANES


def _scatter(part: Part, batch: View, target: View) -> None:
    first = part.control.first + part.start
    if first < 0 or first + part.size > target.shape[0]:
        raise IndexError("A batch reaches outside its target.")
    for unit in range(batch.shape[0]):
        for row in range(part.size):
            target[first + row, unit] = batch[unit, row]
