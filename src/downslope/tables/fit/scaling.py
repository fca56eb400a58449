"""The bulk of the encoding, compiled: numbers are scaled and clipped, and categories become indicators."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.engine.language.words import Block, Part, View
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.plan import Plan

CLIP = 3.0
BLANK = np.nan
"""In place of a category's code. Any number could be the value of a column of numbers."""


class Scales(NamedTuple):
    """For the numbers and then the indicators."""

    positions: Any
    centres: Any
    """Of an indicator, its code."""
    scales: Any
    """Of the numbers only."""


def clipped(z: Any) -> Any:
    return z / np.sqrt(1 + z * z / CLIP**2)


class _Sizes(Block):
    n_rows: int
    n_values: int
    n_inputs: int


def _scale(part: Part, sizes: _Sizes, values: View, by: Scales, out: View) -> None:
    n_numbers = by.scales.shape[0]
    for row in range(sizes.n_rows):
        source, target = row * sizes.n_values, row * sizes.n_inputs
        for i in range(n_numbers):
            z = (values[source + by.positions[i]] - by.centres[i]) / by.scales[i]
            out[target + i] = clipped(z if z == z else 0.0)
        for i in range(n_numbers, by.positions.shape[0]):
            code, wanted = values[source + by.positions[i]], by.centres[i]
            out[target + i] = 1.0 if code == wanted or (code != code and wanted != wanted) else 0.0


class _Recorded(threading.local):
    """One plan for each thread serves every table."""

    def __init__(self) -> None:
        self.plan, self.sizes = Plan(), _Sizes()
        self.slots = [Slot(kind) for kind in (np.float32, np.int64, np.float64, np.float64, np.float32)]
        self.plan.once(_scale, self.sizes, self.slots[0], Scales(*self.slots[1:4]), self.slots[4])


_recorded = _Recorded()


def scale(values: NDArray[np.float32], by: Scales, out: NDArray[np.float32]) -> None:
    """Fill the first columns of `out`, which is contiguous."""
    if len(values) != len(out) or by.positions.max(initial=-1) >= values.shape[1]:
        raise TypeError(f"Values of shape {values.shape} do not fit this encoding.")
    sizes, slots = _recorded.sizes, _recorded.slots
    (sizes.n_rows, sizes.n_values), sizes.n_inputs = values.shape, out.shape[1]
    for slot, array in zip(slots, (np.asarray(values, np.float32).ravel(), *by, out.reshape(-1)), strict=True):
        slot.bind(array)
    _recorded.plan.run()
    for slot in slots:
        slot.release()
