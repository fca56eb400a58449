"""Data that is larger than memory: a memory-mapped array, read a window at a time.

Each epoch takes the array's blocks in a random order, and shuffles the rows within each window of many blocks. So the
disk sees only long reads, and memory holds one window. The sizes are fixed, so that results depend on no machine.
"""

import mmap
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import numpy as np

from downslope.engine import Array
from downslope.errors import InputError
from downslope.training.examples import Examples, checked_mean_weight, checked_weights

Check = Callable[[Array, list[Array], Array | None, str], Examples]
"""From some rows of X, of each output's y and of the weights, and where they begin, to checked examples."""

WINDOW_BYTES = 2**27
BLOCK_BYTES = 2**19
_BLOCKS_BETWEEN_RELEASES = 16


def is_large_map(X: Any) -> TypeGuard[Array]:
    return isinstance(X, np.memmap) and X.ndim > 0 and X.nbytes > WINDOW_BYTES


def release(array: Any) -> None:
    """Let the system drop the pages that reading a mapped array has brought into this process."""
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):  # "c" may hold edits.
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap):
            owner.madvise(mmap.MADV_DONTNEED)


def predict_in_windows(
    check: Callable[[Array, str], Array], predict: Callable[..., Array], X: Array, threads: int | None
) -> Array:
    n_rows, outputs = max(1, WINDOW_BYTES // 8 // X[:1].nbytes), []
    for start in range(0, len(X), n_rows):
        outputs.append(predict(check(X[start : start + n_rows], f"X[{start}:]"), threads))
        release(X)
    return np.concatenate(outputs)


class WindowedExamples(Examples):
    """Its sources hold one window. Rows are checked and converted as they are read, so a bad one is found late."""

    def __init__(
        self, check: Check, X: Array, ys: list[Any], weights: Any, role: str, blocks: Array | None = None
    ) -> None:
        self._check, self._role, self._X = check, role, X
        self._ys, self._weights = list(map(np.asanyarray, ys)), None if weights is None else np.asanyarray(weights)
        for name, array in (*(("y", y) for y in self._ys), ("sample_weight", self._weights)):
            if array is not None and array.shape[:1] != (len(X),):
                raise InputError(f"{role}X has {len(X)} rows, and {role}{name} has shape {array.shape}.")
        first = self._read(0, 1)
        for source in first.dense_sources:
            source.bind(source.array.copy())
        row_bytes = sum(source.array.nbytes for source in first.dense_sources[:2]) + 16  # with a weight and a place
        self._block_rows, self._window_rows = max(1, BLOCK_BYTES // row_bytes), max(1, WINDOW_BYTES // row_bytes)
        self._blocks = np.arange(0, len(X), self._block_rows) if blocks is None else blocks  # their first rows
        self._n_rows = int(self._sizes(self._blocks).sum())
        self._loaded: tuple[int, int | None] | None = None
        super().__init__(first.inputs, first.targets, first.weights, None, first.widths, first.targets.n_columns > 1)

    def __len__(self) -> int:
        return self._n_rows

    def split(self, share: float, seed: int) -> tuple["WindowedExamples", "WindowedExamples"]:
        """Rows to train on and to validate with. Whole blocks are held out, at random."""
        blocks = np.random.default_rng(seed).permutation(self._blocks)
        n_held_out = int(np.clip(round(share * len(blocks)), 1, len(blocks) - 1))
        arguments = self._check, self._X, self._ys, self._weights, self._role
        rest, held_out = np.sort(blocks[n_held_out:]), np.sort(blocks[:n_held_out])
        return WindowedExamples(*arguments, rest), WindowedExamples(*arguments, held_out)

    def mean_weight(self) -> float:
        if self._weights is None:
            return 1.0
        spans = self._spans(self._blocks, 0, len(self))
        sums = (self._read_weights(*span).mean(axis=1, dtype=np.float64).sum() for span in spans)
        return checked_mean_weight(float(sum(sums)) / len(self))

    def window(self, position: int, batch_size: int, shuffle: tuple[int, int] | None) -> tuple[int, int]:
        size = max(1, self._window_rows // batch_size) * batch_size
        start = position // size * size
        stop = min(start + size, len(self))
        if size >= len(self):  # The loop does not come back between the epochs of a single window.
            shuffle = None
        if self._loaded != (key := (start, shuffle and shuffle[1])):
            self._loaded = None
            self._load(
                self._blocks if shuffle is None else np.random.default_rng(shuffle).permutation(self._blocks),
                start,
                stop,
            )
            self._loaded = key
        return start, stop

    def _load(self, blocks: Array, start: int, stop: int) -> None:
        for source in self.dense_sources:
            if len(source) < stop - start:
                source.bind(np.empty((stop - start, source.n_columns), source.array.dtype))
        filled = 0
        for first, last in self._spans(blocks, start, stop):
            for source, rows in zip(self.dense_sources, self._read(first, last).dense_sources, strict=True):
                source.array[filled : filled + last - first] = rows.array
            filled += last - first

    def _sizes(self, blocks: Array) -> Array:
        return np.minimum(self._block_rows, len(self._X) - blocks)  # type: ignore[no-any-return]

    def _spans(self, blocks: Array, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The ranges of the array's rows that make up rows `start` to `stop` of these blocks, laid end to end."""
        ends = np.cumsum(self._sizes(blocks))
        begins = ends - self._sizes(blocks)
        for n_read, i in enumerate(np.flatnonzero((ends > start) & (begins < stop)), start=1):
            shift = int(blocks[i] - begins[i])
            yield max(start, int(begins[i])) + shift, min(stop, int(ends[i])) + shift
            if n_read % _BLOCKS_BETWEEN_RELEASES == 0 or ends[i] >= stop:
                for array in (self._X, *self._ys, self._weights):
                    release(array)

    def _read(self, first: int, last: int) -> Examples:
        weights = None if self._weights is None else self._weights[first:last]
        return self._check(self._X[first:last], [y[first:last] for y in self._ys], weights, f"[{first}:]")

    def _read_weights(self, first: int, last: int) -> Array:
        assert self._weights is not None
        rows = self._weights[first:last]
        return checked_weights(rows, np.dtype(float), len(rows), self.form.n_weights, may_be_zero=True)
