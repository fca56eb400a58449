"""Checked rows on their way to the trainer."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from downslope.engine import Array
from downslope.nn.layouts import ByColumns, ByRows, Layout, in_place
from downslope.nn.sources import DenseRows, Examples

_COPY_BYTES = 8 * 2**20  # Shuffled rows are quicker to fetch by rows, which up to this size is worth a copy.


class Data(NamedTuple):
    X: Any  # an array, or a CSR or CSC matrix
    y: Any  # as the user spells it
    targets: Array  # (rows, columns), for the loss
    weights: Array | None
    frame: Any = None  # X as it was given, if it has names that a scorer's `predict` should see

    def take(self, rows: Array) -> "Data":
        return Data._make(None if part is None else _safe_indexing(part, rows) for part in self)

    def for_training(self, dtype: np.dtype[Any]) -> tuple[type[Layout], "Data"]:
        """The layout of X, and the data in a form that the engine reads."""
        layout, X = in_place(self.X, dtype)
        if layout is ByColumns and X.nbytes <= _COPY_BYTES:
            layout, X = ByRows, np.ascontiguousarray(X)
        weights = None if self.weights is None else np.require(self.weights, dtype, ["C", "A"]).reshape(-1, 1)
        return layout, Data(X, self.y, np.array(self.targets, dtype, order="C"), weights)


class Feed:
    """`examples` from data that has been through `for_training`. `bind` swaps it without recording."""

    def __init__(self, layout: type[Layout], data: Data, rows: Array | None = None) -> None:
        self._inputs = layout(data.X.dtype, data.X.shape[1])
        self._inputs.bind(data.X)
        weights = None if data.weights is None else DenseRows(data.weights)
        self.examples = Examples(self._inputs, DenseRows(data.targets), weights, rows)

    def bind(self, data: Data) -> None:
        self._inputs.bind(data.X)
        self.examples.targets.slot.bind(data.targets)
        if self.examples.weights is not None and data.weights is not None:
            self.examples.weights.slot.bind(data.weights)

    def release(self) -> None:
        self._inputs.release()
        self.examples.targets.slot.release()
        if self.examples.weights is not None:
            self.examples.weights.slot.release()
