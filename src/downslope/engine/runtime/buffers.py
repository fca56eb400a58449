"""The memory that kernels work on. It is aligned and padded with zeros, so that loops need no remainder."""

import copy
import ctypes
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import Array
from downslope.engine.cpu import CACHE_LINE
from downslope.memory import require_memory


def round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


def line_length(dtype: DTypeLike) -> int:
    """How many numbers fill a cache line. That is a whole number of vectors on every CPU."""
    return CACHE_LINE // np.dtype(dtype).itemsize


def start_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]  # 3x quicker
    except (TypeError, ValueError):  # read-only, strided or empty
        return array.ctypes.data


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line and share none with other arrays."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    require_memory(n_bytes, "An array of this size", "Use narrower layers or smaller batches.")
    raw = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -start_of(raw) % CACHE_LINE)


class Batch:
    """A (units, rows) matrix for one batch: a row of data is a column here, so a vector holds many rows.

    That keeps narrow layers at full speed. The rows are cut into slabs, each contiguous, which go through the plan
    one at a time and so stay in one core's cache. A kernel that works by rows sees one slab, as `view[unit, row]`.
    """

    def __init__(self, n_units: int, n_slabs: int, width: int, dtype: DTypeLike) -> None:
        self.n_units = n_units
        self.padded = aligned_zeros((n_slabs, round_up(n_units, line_length(dtype)), width), dtype)
        self.slabs = self.padded[:, :n_units]
        """All of it, as (slabs, units, width). Row r is `slabs[r // width, :, r % width]`."""

    def units(self, first: int, n_units: int) -> "Batch":
        """A view of some units. It lacks the padding after them, which a product needs."""
        view = copy.copy(self)
        view.n_units, view.padded, view.slabs = n_units, self.padded[:, first:], self.padded[:, first : first + n_units]
        return view

    def is_at(self, other: "Batch") -> bool:
        return start_of(self.padded) == start_of(other.padded)

    def to_rows(self, n_rows: int) -> Array:
        """A copy as an ordinary (rows, units) array."""
        return self.slabs.transpose(0, 2, 1).reshape(-1, self.n_units)[:n_rows].copy()


class Matrix(NamedTuple):
    """A matrix whose stored rows are padded to whole cache lines."""

    storage: Array
    shape: tuple[int, int]
    transposed: bool  # whether `storage` holds its columns

    @property
    def T(self) -> "Matrix":
        return Matrix(self.storage, (self.shape[1], self.shape[0]), not self.transposed)

    @property
    def array(self) -> Array:
        """The numbers without their padding, as a writable view."""
        return (self.storage.T if self.transposed else self.storage)[: self.shape[0], : self.shape[1]]

    def zeros(self) -> "Matrix":
        return self._replace(storage=aligned_zeros(self.storage.shape, self.storage.dtype))


def matrix_of(values: Array, dtype: DTypeLike, by_rows: bool = False) -> Matrix:
    shape, transposed = storage_for(values.shape, dtype, by_rows)
    matrix = Matrix(aligned_zeros(shape, dtype), values.shape, transposed)
    matrix.array[:] = values
    return matrix


def storage_for(shape: tuple[int, int], dtype: DTypeLike, by_rows: bool) -> tuple[tuple[int, int], bool]:
    """The shape in which to store a matrix, and whether that is transposed, which `by_rows` rules out."""
    n_rows, n_columns = shape
    line = line_length(dtype)
    transposed = not by_rows and n_columns < line and n_columns * round_up(n_rows, line) < n_rows * line
    if transposed:
        n_rows, n_columns = n_columns, n_rows
    stride = round_up(n_columns, line)
    if n_rows > 1 and stride % (8 * line) == 0:  # Such strides would put a whole column in a few cache sets.
        stride += line
    return (n_rows, stride), transposed
