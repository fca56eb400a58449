"""Where batches come from. Subclass `Source` for rows that are not a dense array."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.engine import Array
from downslope.engine.kernels.transfer import Rows, gather
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.plan import Plan
from downslope.errors import InputError


class Source:
    def __len__(self) -> int:
        raise NotImplementedError

    def record(self, plan: Plan, order: Rows | None) -> Any:
        """Record the fetching of a batch, as `transfer.gather` does, and return what the first layer takes."""
        raise NotImplementedError


class DenseRows(Source):
    """A contiguous (rows, columns) array, read in place. `slot.bind` swaps it without recording anything."""

    def __init__(self, array: Array) -> None:
        self.slot = Slot(array.dtype, array.shape[1])
        self.slot.bind(array)

    def __len__(self) -> int:
        return len(self.slot.array)

    def record(self, plan: Plan, order: Rows | None) -> Any:
        return gather(plan, self.slot, order)


@dataclass
class Examples:
    """Inputs with their targets. One column of targets for several softmax outputs holds class indices."""

    inputs: Source
    targets: DenseRows
    weights: DenseRows | None = None  # one column
    rows: Array | None = None  # int64: use only these rows, so that a split copies nothing

    def __len__(self) -> int:
        return len(self.inputs) if self.rows is None else len(self.rows)

    def window(self, position: int, batch_size: int, shuffle: tuple[int, int] | None) -> tuple[int, int]:
        """Bring the rows around this position in an epoch into the sources, and return their range: here, all.

        `shuffle` is the seed and the epoch, or None to keep the order.
        """
        return 0, len(self)

    def digest(self) -> int:
        """A checksum of a few hundred of the rows in memory: enough to notice other data, in no time."""
        arrays = [rows.slot.array for rows in (self.inputs, self.targets, self.weights) if isinstance(rows, DenseRows)]
        picks = slice(None, None, -(-len(self) // 256))
        return zlib.crc32(
            b"".join(a[picks if self.rows is None else self.rows[picks]].tobytes() for a in arrays), len(self)
        )

    def mean_weight(self) -> float:
        if self.weights is None:
            return 1.0
        weights = self.weights.slot.array
        mean = float((weights if self.rows is None else weights[self.rows]).mean(dtype=np.float64))
        if mean == 0:
            raise InputError("All the rows for training, or all those for validation, have a weight of 0.")
        return mean


def checked_targets(y: ArrayLike, dtype: np.dtype[Any], n_outputs: int, is_softmax: bool, name: str = "y") -> Array:
    targets = checks.numbers(name, y, dtype)
    if not (is_softmax and targets.shape[1:] in ((), (1,)) and targets.ndim > 0):
        return checks.rows(name, targets, dtype, n_outputs, "output")
    labels = targets.reshape(-1)
    if (is_bad := (labels < 0) | (labels >= n_outputs) | (labels != np.floor(labels))).any():
        row = int(is_bad.argmax())
        raise InputError(
            f"{name}[{row}] is {labels[row]:g}, but with {n_outputs} softmax outputs a class is a whole number "
            f"from 0 to {n_outputs - 1}."
        )
    return labels.reshape(-1, 1)


def checked_weights(sample_weight: ArrayLike, dtype: np.dtype[Any], n_rows: int, may_be_zero: bool = False) -> Array:
    weights = checks.numbers("sample_weight", sample_weight, dtype)
    if weights.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"sample_weight must have one number for each of the {n_rows} rows, not {weights.shape}.")
    if weights.min() < 0 or (weights.max() == 0 and not may_be_zero):
        raise InputError(f"sample_weight must be at least 0 and not all 0, and it holds {weights.min():g}.")
    return weights.reshape(-1, 1)
