"""Measures for the history. Each gives a number for each row, or for each of its outputs, and is averaged over all."""

from collections.abc import Callable
from typing import Any

from downslope import ops
from downslope.engine.tracing import Value
from downslope.errors import InputError, suggestion
from downslope.nn import notes

Metric = Callable[[Value, Value], Value]


def accuracy(a: Value, y: Value) -> Value:
    """Of a softmax, whether the likeliest class is right. Else, whether each output is on its target's side of ½."""
    return ops.argmax(a) == ops.argmax(y) if notes.last_function(a)[0] == "softmax" else (a > 0.5) == (y > 0.5)


def mean_absolute_error(a: Value, y: Value) -> Value:
    return abs(a - y)


def mean_squared_error(a: Value, y: Value) -> Value:
    return (a - y) ** 2


BUILT_IN: dict[str, Metric] = {
    metric.__name__: metric for metric in (accuracy, mean_absolute_error, mean_squared_error)
}


def metric_for(given: Any) -> Metric:
    if callable(given):
        return given  # type: ignore[no-any-return]
    if not isinstance(given, str) or given not in BUILT_IN:
        raise InputError(f'There is no metric "{given}". {suggestion(str(given), BUILT_IN)}')
    return BUILT_IN[given]
