"""Moves rows between ordinary (rows, columns) arrays and batches."""

import numpy as np

from downslope.engine.arguments import Slot
from downslope.engine.buffers import Array, Batch
from downslope.engine.language import LANES, Part, View
from downslope.engine.machine import prefetch, transpose_tile
from downslope.engine.plan import Plan

Rows = Array | Slot

_CACHE_BYTES = 2**20


def gather(plan: Plan, source: Rows, order: Rows | None = None) -> Batch:
    """The batch of rows `source[order[first : first + rows]]`, or without an order `source[first : first + rows]`.

    `first` and `rows` come from the control block. Copies of the last row fill its vector, so padding is as finite as
    the data. A row number outside the source raises IndexError at the replay.
    """
    out = plan.batch(_n_columns(plan, source))
    if order is not None and _array(order).dtype != np.int64:
        raise TypeError("A row order must hold int64.")
    numbers = np.arange(plan.capacity, dtype=np.int64) if order is None else order
    plan.call(_gather, source, numbers, order is not None, out, cycles=plan.capacity * (4 + out.n_units // 4))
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


def _gather(part: Part, source: View, order: View, is_ordered: int, out: View) -> None:
    first = part.start + (part.control.first if is_ordered else 0)
    offset = 0 if is_ordered else part.control.first
    if first < 0 or first + part.size > order.shape[0]:
        raise IndexError("A batch reaches outside its row order.")
    outside = 0
    for row in range(part.size):
        number = order[first + row] + offset
        outside |= number | (source.shape[0] - 1 - number)
    if outside < 0:
        raise IndexError("A batch asks for a row that its source does not have.")
    n_columns, size = source.shape[1], source.itemsize
    if n_columns <= 2:  # Too few for a transpose to pay.
        for column in range(n_columns):
            for row in range(part.size):
                out[column, row] = source[order[first + row] + offset, column]
            for row in range(part.size, (part.size + LANES - 1) & -LANES):
                out[column, row] = out[column, part.size - 1]
        return
    is_far = is_ordered and source.shape[0] * n_columns * size > _CACHE_BYTES
    for row in range(0, part.size, LANES):
        for column in range(0, n_columns, LANES):
            if is_far:  # No hardware can guess the next rows of a shuffle.
                for i in range(first + row + LANES, first + min(row + 2 * LANES, part.size)):
                    prefetch(source.address + (order[i] * source.strides[0] + column) * size)
            transpose_tile(
                out,
                (part.size - row, n_columns - column),
                (source.address + (offset * source.strides[0] + column) * size, source.strides[0] * size),
                order.address + 8 * (first + row),
                (out.address + (column * out.strides[0] + row) * size, out.strides[0] * size),
            )


def _scatter(part: Part, batch: View, target: View) -> None:
    first = part.control.first + part.start
    if first < 0 or first + part.size > target.shape[0]:
        raise IndexError("A batch reaches outside its target.")
    for unit in range(batch.shape[0]):
        for row in range(part.size):
            target[first + row, unit] = batch[unit, row]
