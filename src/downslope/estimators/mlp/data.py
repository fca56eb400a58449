"""Checked rows on their way to a solver."""

from numbers import Number
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from downslope.engine import Array
from downslope.errors import InputError


class Data(NamedTuple):
    X: Any  # an array, or a CSR or CSC matrix
    y: Any  # as the user spells it
    targets: Array  # (rows, columns), for the loss
    weights: Array | None
    frame: Any = None  # X as it was given, if it has names that a scorer's `predict` should see

    def take(self, rows: Array) -> "Data":
        arrays = (None if part is None else part[rows] for part in self[:-1])
        return Data._make([*arrays, None if self.frame is None else nw.from_native(self.frame)[rows].to_native()])


def checked_weights(given: Any, n_rows: int) -> Array:
    """As scikit-learn takes them: one number, or one for each row."""
    if isinstance(given, Number):
        given = np.full(n_rows, given, np.float64)
    weights: Array = check_array(given, ensure_2d=False, dtype=[np.float64, np.float32], input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}! It takes a number for each row."
        )
    if not weights.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weights
