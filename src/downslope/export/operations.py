"""The operations that only exports need, beside those of `nn/operations.py`.

Each has a case in `onnx/operators.py`. One without a formula also has a case in `c/body.py` and a part of `library.c`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.engine import shapes
from downslope.engine.tracing import Operation, Value, constant


class ExportOperation(Operation):
    def __post_init__(self) -> None:
        """It stays out of the list of operations that a model may hold."""


@dataclass(frozen=True)
class Codes:
    """The setting of `code_of`."""

    known: Mapping[str, float]
    unknown: float


cast = ExportOperation("cast", "+x")  # to the precision in its setting
floor = ExportOperation("floor", "floor(x)")
code_of = ExportOperation("code_of")  # a text
scores_of = ExportOperation("scores_of", shape=lambda x, setting: (None, setting.table.shape[1]))  # a text, in C alone
first_largest = ExportOperation("first_largest", shape=shapes.per_row)  # its position in each row
take = ExportOperation("take", shape=lambda x, setting: (None, len(setting)))  # the units at these positions


def units_of(x: Value, positions: ArrayLike) -> Value:
    """`x[:, positions]` in one operation."""
    picks = np.asarray(positions, np.intp)
    return x[:, int(picks[0]) : int(picks[-1]) + 1] if (np.diff(picks) == 1).all() else take(x, setting=picks)


def numbers_of(value: Value) -> Any:
    """A constant's, as a matrix."""
    assert value.op is constant
    return np.reshape(value.setting, value.shape)
