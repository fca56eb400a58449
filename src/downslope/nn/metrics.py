"""Measures for the history. Each gives a number for each row, or for each of its outputs, and is averaged over all."""

from collections.abc import Callable
from typing import Any

from downslope import ops
from downslope.engine.tracing import Value
from downslope.errors import InputError, suggestion
from downslope.nn import notes

Metric = Callable[[Value, Value], Value]


def accuracy(a: Value, y: Value) -> Value:
    """Whether the largest output is the class's. Without classes, whether each output is on its target's side of ½."""
    if y.n_units == 1 < a.n_units:  # class indices, for logits
        return ops.argmax(a) == y
    if notes.last_function(a)[0] == "softmax":
        return ops.argmax(a) == ops.argmax(_one_each(a, y))
    return (a > 0.5) == (_one_each(a, y) > 0.5)


def mean_absolute_error(a: Value, y: Value) -> Value:
    return abs(a - _one_each(a, y))


def mean_squared_error(a: Value, y: Value) -> Value:
    return (a - _one_each(a, y)) ** 2


def _one_each(a: Value, y: Value) -> Value:
    if y.n_units != a.n_units:
        raise InputError(
            f"This metric needs a target for each output, and there are {y.n_units} for {a.n_units}. "
            "Write it as a function that picks its outputs, such as lambda out, y: abs(out[:, :1] - y)."
        )
    return y


BUILT_IN: dict[str, Metric] = {
    metric.__name__: metric for metric in (accuracy, mean_absolute_error, mean_squared_error)
}


def metric_for(given: Any) -> Metric:
    if callable(given):
        return given  # type: ignore[no-any-return]
    if not isinstance(given, str) or given not in BUILT_IN:
        raise InputError(f'There is no metric "{given}". {suggestion(str(given), BUILT_IN)}')
    return BUILT_IN[given]
