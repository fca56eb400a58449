"""Data that is larger than memory: a memory-mapped array, read a window at a time.

Each epoch takes the array's blocks in a random order, and shuffles the rows within each window of many blocks. So the
disk sees only long reads, and memory holds one window. The sizes are fixed, so that results depend on no machine.
"""

import mmap
from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np

from downslope.engine import Array
from downslope.errors import InputError
from downslope.nn.losses import Loss
from downslope.nn.objective import mean_loss
from downslope.nn.sources import DenseRows, Examples, checked_weights
from downslope.nn.stack import Stack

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


def predict_in_windows(model: Stack, X: Array, threads: int | None) -> Array:
    n_rows, outputs = max(1, WINDOW_BYTES // 8 // X[:1].nbytes), []
    for start in range(0, len(X), n_rows):
        rows = model.checked_inputs(X[start : start + n_rows], f"X[{start}:]")
        outputs.append(model.predict_checked(rows, threads))
        release(X)
    return np.concatenate(outputs)


def loss_in_windows(model: Stack, loss: Loss, data: "WindowedExamples") -> float:
    total, stop = 0.0, 0
    while stop < len(data):
        start, stop = data.window(stop, 1, None)
        piece = Examples(data.inputs, data.targets, data.weights, np.arange(stop - start))
        if data.weights is None or data.weights.slot.array[: stop - start].any():
            total += mean_loss(model, loss, piece) * piece.mean_weight() * len(piece)
    return total / (data.mean_weight() * len(data))


class WindowedExamples(Examples):
    """Its sources hold one window. Rows are checked and converted as they are read, so a bad one is found late."""

    def __init__(
        self, model: Stack, loss: Loss, X: Array, y: Any, weights: Any, role: str = "", blocks: Array | None = None
    ) -> None:
        self._model, self._loss, self._role = model, loss, role
        self._X, self._y, self._weights = X, np.asanyarray(y), None if weights is None else np.asanyarray(weights)
        for name, array in (("y", self._y), ("sample_weight", self._weights)):
            if array is not None and array.shape[:1] != (len(X),):
                raise InputError(f"{role}X has {len(X)} rows, and {role}{name} has shape {array.shape}.")
        inputs, targets = self._read(0, 1)
        row_bytes = inputs.nbytes + targets.nbytes + 16  # with a weight and a place in the row order
        self._block_rows, self._window_rows = max(1, BLOCK_BYTES // row_bytes), max(1, WINDOW_BYTES // row_bytes)
        self._blocks = np.arange(0, len(X), self._block_rows) if blocks is None else blocks  # their first rows
        self._n_rows = int(self._sizes(self._blocks).sum())
        self._loaded: tuple[int, int | None] | None = None
        super().__init__(
            DenseRows(inputs), DenseRows(targets), None if weights is None else DenseRows(inputs[:, :1].copy())
        )

    def __len__(self) -> int:
        return self._n_rows

    def split(self, share: float, seed: int) -> tuple["WindowedExamples", "WindowedExamples"]:
        """Rows to train on and to validate with. Whole blocks are held out, at random."""
        blocks = np.random.default_rng(seed).permutation(self._blocks)
        n_held_out = int(np.clip(round(share * len(blocks)), 1, len(blocks) - 1))
        arguments = self._model, self._loss, self._X, self._y, self._weights, self._role
        rest, held_out = np.sort(blocks[n_held_out:]), np.sort(blocks[:n_held_out])
        return WindowedExamples(*arguments, rest), WindowedExamples(*arguments, held_out)

    def mean_weight(self) -> float:
        if self._weights is None:
            return 1.0
        spans = self._spans(self._blocks, 0, len(self))
        total = sum(float(self._read_weights(*span).sum(dtype=np.float64)) for span in spans)
        if total == 0:
            raise InputError("All the rows for training, or all those for validation, have a weight of 0.")
        return total / len(self)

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
        slots = [source.slot for source in (self.inputs, self.targets, self.weights) if isinstance(source, DenseRows)]
        for slot in slots:
            if len(slot.array) < stop - start:
                slot.bind(np.empty((stop - start, slot.array.shape[1]), slot.array.dtype))
        filled = 0
        for first, last in self._spans(blocks, start, stop):
            weights = () if self._weights is None else (self._read_weights(first, last),)
            for slot, rows in zip(slots, (*self._read(first, last), *weights), strict=True):
                slot.array[filled : filled + last - first] = rows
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
                for array in (self._X, self._y, self._weights):
                    release(array)

    def _read(self, first: int, last: int) -> tuple[Array, Array]:
        model, place = self._model, f"[{first}:]" if first else ""
        inputs = model.checked_inputs(self._X[first:last], f"{self._role}X{place}")
        return inputs, model.checked_targets(self._y[first:last], self._loss, f"{self._role}y{place}")

    def _read_weights(self, first: int, last: int) -> Array:
        assert self._weights is not None
        return checked_weights(self._weights[first:last], self._model.dtype, last - first, may_be_zero=True)
