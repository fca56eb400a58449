"""Rows to learn from, and the checks that they have passed."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.engine import Array
from downslope.engine.kernels.sources import ByRows, Source
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.nn import notes
from downslope.nn.losses import Loss, RowLoss


class Form(NamedTuple):
    """All that a traced objective needs to know about examples."""

    widths: tuple[int, ...]  # the columns of targets, for each output
    n_weights: int  # columns; 0 if there are none
    has_missing: bool


@dataclass
class Examples:
    """Inputs with their targets. One column of targets for a softmax output holds class indices."""

    inputs: Source
    targets: ByRows
    weights: ByRows | None = None  # one column, or one for each output
    rows: Array | None = None  # int64: use only these rows, so that a split copies nothing
    widths: tuple[int, ...] = ()  # of each output's targets, if there are several outputs
    has_missing: bool = False  # whether a target may be NaN

    def __len__(self) -> int:
        return len(self.inputs) if self.rows is None else len(self.rows)

    @property
    def form(self) -> Form:
        n_weights = 0 if self.weights is None else self.weights.n_columns
        return Form(self.widths or (self.targets.n_columns,), n_weights, self.has_missing)

    @property
    def sources(self) -> list[Source]:
        return [source for source in (self.inputs, self.targets, self.weights) if source is not None]

    @property
    def dense_sources(self) -> list[ByRows]:
        return [source for source in self.sources if isinstance(source, ByRows)]

    def window(self, position: int, batch_size: int, shuffle: tuple[int, int] | None) -> tuple[int, int]:
        """Bring the rows around this position in an epoch into the sources, and return their range: here, all.

        `shuffle` is the seed and the epoch, or None to keep the order.
        """
        return 0, len(self)

    def windows(self) -> Iterator[int]:
        """Bring all the rows into the sources, a window at a time, and yield how many there are in each."""
        stop = 0
        while stop < len(self):
            start, stop = self.window(stop, 1, None)
            yield stop - start

    def digest(self) -> int:
        """A checksum of a few hundred of the rows in memory: enough to notice other data, in no time."""
        picks = slice(None, None, -(-len(self) // 256))
        rows = picks if self.rows is None else self.rows[picks]
        return zlib.crc32(b"".join(source.array[rows].tobytes() for source in self.dense_sources), len(self))

    def mean_weight(self) -> float:
        if self.weights is None:
            return 1.0
        weights = self.weights.array
        return checked_mean_weight(float((weights if self.rows is None else weights[self.rows]).mean(dtype=np.float64)))


def checked_mean_weight(mean: float) -> float:
    if mean == 0:
        raise InputError("All the rows for training, or all those for validation, have a weight of 0.")
    return mean


def checked_targets(y: ArrayLike, a: Value, loss: Loss, dtype: np.dtype[Any], name: str, is_alone: bool) -> Array:
    """Those of the output a. NaN is a missing target, unless that would leave its row without a use."""
    try:
        targets = checks.numbers(name, y, dtype)
    except InputError:
        targets = checks.numbers(name, y, dtype, may_be_missing=True)
        if is_alone and targets.shape[1:] in ((), (1,)):
            raise
    if targets.ndim == 1:
        targets = targets.reshape(-1, 1)
    function, _ = notes.last_function(a)
    if targets.shape[1:] == (1,) and function == "softmax":
        labels = targets[:, 0]
        if (is_bad := (labels < 0) | (labels >= a.n_units) | (labels > np.floor(labels))).any():
            row = int(is_bad.argmax())
            raise InputError(
                f"{name}[{row}] is {labels[row]:g}, but with {a.n_units} softmax outputs a class is a whole number "
                f"from 0 to {a.n_units - 1}."
            )
    elif targets.ndim != 2 or not (targets.shape[1] == a.n_units or (isinstance(loss, RowLoss) and targets.shape[1])):
        raise InputError(f"{name} must have shape (rows, {a.n_units}), a column for each output, not {np.shape(y)}.")
    if len(targets) == 0:
        raise InputError(f"{name} has no rows.")
    loss.check(function, targets)
    return targets


def checked_weights(
    sample_weight: ArrayLike, dtype: np.dtype[Any], n_rows: int, n_outputs: int = 1, may_be_zero: bool = False
) -> Array:
    weights = checks.numbers("sample_weight", sample_weight, dtype)
    if weights.shape not in ((n_rows,), (n_rows, 1), (n_rows, n_outputs)):
        each = f", or {n_outputs} for each" if n_outputs > 1 else ""
        raise InputError(
            f"sample_weight must have one number for each of the {n_rows} rows{each}, not {weights.shape}."
        )
    if weights.min() < 0 or (weights.max() == 0 and not may_be_zero):
        raise InputError(f"sample_weight must be at least 0 and not all 0, and it holds {weights.min():g}.")
    return weights.reshape(n_rows, -1)
