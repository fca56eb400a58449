"""The operations that only an optimizer's `matrix_rule` uses, on values of a fixed shape. Nothing flows back."""

from typing import Any

import numpy as np

from downslope.engine import shapes
from downslope.engine.tracing import Operation, Value, mistake

whole = Operation("whole", shape=shapes.given)  # what a rule is given: a parameter, its gradient, a memory, a number
matrix_product = Operation("matrix_product", shape=shapes.of_matrix_product)
column_maxima = Operation("column_maxima", shape=lambda x, setting: (1, x[1]))
power_iteration = Operation("power_iteration", shape=shapes.of_power_iteration)  # Its setting is how often.


def column_sums(x: Value) -> Value:
    return matrix_product(np.ones((1, x.shape[0])), x)


def reduced(of_columns: Any, x: Value, axis: int | None) -> Value:
    """Along an axis, or along both. The result keeps two axes."""
    if axis not in (None, 0, 1, -1, -2):
        raise mistake(f"A matrix has the axes 0 and 1, and not {axis!r}.")
    if axis not in (1, -1) and x.shape[0] > 1:
        x = of_columns(x)
    if axis not in (0, -2) and x.shape[1] > 1:
        x = of_columns(x.T).T
    return x
