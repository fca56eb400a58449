"""Where batches come from: a matrix that is stored by rows, by columns, or sparse. None of them is copied."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import Array
from downslope.engine.kernels.transfer import Rows, gather
from downslope.engine.language.words import LANES, Block, Part, View, simd
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Plan
from downslope.errors import InputError


class _Count(Block):
    n_rows: int


class Source:
    """It starts empty. Binding another matrix of the same width records nothing.

    With `checks_finite`, each dense batch is checked while it is in the cache, and FloatingPointError is raised.
    """

    def __init__(self, dtype: DTypeLike, n_columns: int, checks_finite: bool = False) -> None:
        self.n_columns, self._checks_finite = n_columns, checks_finite
        self._count = _Count()
        self._slots = self._new_slots(dtype)

    @classmethod
    def of(cls, X: Any) -> Self:
        source = cls(X.dtype, X.shape[1])
        source.bind(X)
        return source

    def _new_slots(self, dtype: DTypeLike) -> tuple[Slot, ...]:
        raise NotImplementedError

    def bind(self, X: Any) -> None:
        raise NotImplementedError

    def release(self) -> None:
        self._count.n_rows = 0
        for slot in self._slots:
            slot.release()

    def take_over(self, other: "Source") -> None:
        """Stand in its place in every plan. Neither may be in another."""
        other._count.n_rows, self._count, other._count = len(self), other._count, self._count
        for slot, earlier in zip(self._slots, other._slots, strict=True):
            slot.take_over(earlier)

    def __len__(self) -> int:
        return self._count.n_rows

    def record(self, plan: Plan, order: Rows | None, column_block: int = 0) -> "Batch | SparseBatch":
        """Record the fetching of a batch, as `transfer.gather` does."""
        batch = self._fetch(plan, order, column_block)
        if self._checks_finite and isinstance(batch, Batch):
            plan.call(_require_finite, batch)
        return batch

    def _fetch(self, plan: Plan, order: Rows | None, column_block: int) -> "Batch | SparseBatch":
        raise NotImplementedError

    def _record_numbers(self, plan: Plan, order: Rows | None) -> Array:
        """Record the look-up of the batch's row numbers. Copies of the last one fill its vector."""
        numbers = np.zeros(plan.n_slabs * plan.width, np.int64)
        plan.call(_find_rows, order, self._count, numbers, cycles=2 * plan.capacity)
        return numbers


class Feed(NamedTuple):
    """The rows of a source, in this order or else in their own."""

    source: Source
    order: Rows | None = None


def _require_finite(part: Part, x: View) -> None:
    n_bad = 0
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            n_bad += 0.0 * x[unit, row] != 0.0  # 0 × ∞ is NaN.
    if n_bad:
        raise FloatingPointError("X contains NaN or infinity.")


def _find_rows(part: Part, order: View | None, count: _Count, numbers: View) -> None:
    for row in range((part.size + LANES - 1) & -LANES):
        number = part.control.first + part.start + min(row, part.size - 1)
        if order is not None:
            number = order[number] if 0 <= number < order.shape[0] else -1
        if not 0 <= number < count.n_rows:
            raise IndexError("A batch asks for a row that its source does not have.")
        numbers[part.start + row] = number


class ByRows(Source):
    """A C-contiguous array."""

    def _new_slots(self, dtype: DTypeLike) -> tuple[Slot, ...]:
        return (Slot(dtype, self.n_columns),)

    def bind(self, X: Array) -> None:
        self._slots[0].bind(X)
        self._count.n_rows = len(X)

    @property
    def array(self) -> Array:
        return self._slots[0].array

    def _fetch(self, plan: Plan, order: Rows | None, column_block: int) -> Batch:
        return gather(plan, self._slots[0], order, column_block)


class ByColumns(Source):
    """A Fortran-contiguous array, as data frames give."""

    def _new_slots(self, dtype: DTypeLike) -> tuple[Slot, ...]:
        return (Slot(dtype),)

    def bind(self, X: Array) -> None:
        if X.shape[1:] != (self.n_columns,) or not X.flags.f_contiguous:
            raise TypeError(f"Expected {self.n_columns} contiguous columns.")
        self._slots[0].bind(X.ravel("F"))
        self._count.n_rows = len(X)

    def _fetch(self, plan: Plan, order: Rows | None, column_block: int) -> Batch:
        numbers, out = self._record_numbers(plan, order), plan.batch(self.n_columns)
        plan.call(_gather_columns, self._slots[0], self._count, numbers, out, cycles=2 * plan.capacity * out.n_units)
        return out


def _gather_columns(part: Part, source: View, count: _Count, numbers: View, out: View) -> None:
    for column in range(out.shape[0]):
        first = column * count.n_rows
        for row in range((part.size + LANES - 1) & -LANES):
            out[column, row] = source[first + numbers[part.start + row]]


class SparseBatch(NamedTuple):
    """Row r of the batch is the entries from `starts[numbers[r]]` up to the next start, in the order of columns."""

    numbers: Any
    starts: Any
    columns: Any
    values: Any


class Sparse(Source):
    """A SciPy CSR matrix that has been through `checked_sparse`. Nothing but a product can read it."""

    def _new_slots(self, dtype: DTypeLike) -> tuple[Slot, ...]:
        return Slot(np.int64), Slot(np.int32), Slot(dtype)

    def bind(self, X: Any) -> None:
        if X.shape[1:] != (self.n_columns,):
            raise TypeError(f"Expected {self.n_columns} columns.")
        arrays = X.indptr.astype(np.int64, copy=False), X.indices.astype(np.int32, copy=False), X.data
        for slot, array in zip(self._slots, arrays, strict=True):
            slot.bind(np.ascontiguousarray(array))
        self._count.n_rows = X.shape[0]

    def _fetch(self, plan: Plan, order: Rows | None, column_block: int) -> SparseBatch:
        return SparseBatch(self._record_numbers(plan, order), *self._slots)


def checked_sparse(X: Any, dtype: DTypeLike) -> Any:
    """A CSR matrix whose indices are sorted and safe to follow. SciPy does not check them when it builds one."""
    starts, indices = X.indptr, X.indices
    n_lines, length = X.shape if X.format == "csr" else X.shape[::-1]
    is_sound = len(starts) == n_lines + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    is_sound = is_sound and starts[-1] <= len(indices) == len(X.data)
    if not is_sound or (len(indices) and not 0 <= indices.min() <= indices.max() < length):
        raise InputError(f"The sparse matrix is damaged: its indices or indptr do not fit its shape, {X.shape}.")
    X = X.tocsr().astype(dtype, copy=False)
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)  # The old one may remember that it once was sorted.
    return X if X.has_sorted_indices else X.sorted_indices()


def in_place(X: Any, dtype: np.dtype[Any]) -> tuple[type[Source], Any]:
    """The layout that can read a matrix (an array, CSR or CSC), and the matrix, converted only if none can."""
    if not isinstance(X, np.ndarray):
        return Sparse, checked_sparse(X, dtype)
    flags = X.flags
    if X.dtype == dtype and flags.aligned and flags.forc:
        return ByRows if flags.c_contiguous else ByColumns, X
    return ByRows, X.astype(dtype, order="C")
