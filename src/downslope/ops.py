"""What models, losses and DQN's targets are written in, beside + - * / ** @, comparisons and slices.

Each takes traced values of shape (rows, units), numbers, or arrays with a number for each unit. Rows never mix: sums
and maxima go across the units of each row, and keep the shape (rows, 1). In an optimizer's `matrix_rule` they go over
the whole matrix, or along the `axis` given, and the result keeps two axes.
"""

from collections.abc import Sequence
from math import inf, prod
from numbers import Integral
from typing import Any

from downslope import checks
from downslope.engine.tracing import Value, as_value, mistake
from downslope.nn import matrices, notes, operations
from downslope.nn.operations import (
    absolute as abs,
)
from downslope.nn.operations import (
    cos,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    power,
    sigmoid,
    sin,
    softplus,
    sqrt,
    stop_gradient,
    tanh,
    where,
)

__all__ = [
    "Value", "abs", "argmax", "clip", "concat", "constant", "cos", "eigenvectors", "erf", "exp", "expm1", "log",
    "log1p", "log_softmax", "logsumexp", "max", "maximum", "mean", "min", "minimum", "norm", "one_hot", "pick", "power",
    "random", "relu", "sigmoid", "sin", "softmax", "softplus", "sqrt", "square", "stop_gradient", "sum", "tanh",
    "where",
]  # fmt: skip

constant = stop_gradient


def square(x: Any) -> Value:
    return as_value(x) ** 2


def relu(x: Any) -> Value:
    return maximum(x, 0)


def clip(x: Any, low: Any, high: Any) -> Value:
    """A bound of None is no bound."""
    return minimum(maximum(x, -inf if low is None else low), inf if high is None else high)


def random(like: Any) -> Value:
    """A new uniform number in [0, 1) for each number of `like`, at each step of training. It follows the seed."""
    return notes.random(like)


def sum(x: Any, axis: int | None = None, keepdims: bool = True) -> Value:
    if as_value(x).is_whole:
        return matrices.reduced(matrices.column_sums, x, axis)
    return operations.sum_units(_across_units(x, axis))


def mean(x: Any, axis: int | None = None, keepdims: bool = True) -> Value:
    x, total = as_value(x), sum(x, axis)
    return total / (prod(x.shape) // prod(total.shape) if x.is_whole else x.n_units)


def norm(x: Any, axis: int | None = None, keepdims: bool = True) -> Value:
    """The root of the sum of squares. At 0, as between two equal rows, its slope is 0."""
    squares = sum(square(x), axis)
    return where(squares == 0, 0, sqrt(squares))


def max(x: Any, axis: int | None = None, keepdims: bool = True) -> Value:
    """Units that tie share δ equally."""
    if as_value(x).is_whole:
        return matrices.reduced(matrices.column_maxima, x, axis)
    return operations.max_units(_across_units(x, axis))


def min(x: Any, axis: int | None = None, keepdims: bool = True) -> Value:
    return -max(-as_value(x), axis)


def argmax(x: Any, axis: int | None = None, keepdims: bool = True, *, where: Any = True) -> Value:
    """The position of the largest number among those where `where` holds: the first of equals, and -1 of none."""
    n_units = as_value(x).n_units
    x = operations.where(where, _across_units(x, axis), -inf)
    from_the_end = max(operations.where((x == max(x)) & where, n_units - _positions(n_units), 0))
    return stop_gradient(operations.where(from_the_end > 0, n_units - from_the_end, -1))


def one_hot(index: Any, n_units: int) -> Value:
    if as_value(index).n_units != 1:
        raise mistake(f"A position is one number for each row, and this value has {as_value(index).n_units}.")
    return operations.equal(_positions(n_units), index)


def pick(x: Value, index: Any) -> Value:
    """In each row, the unit at that row's `index`; 0 if there is none."""
    x = as_value(x)
    return x[:, index] if isinstance(index, Integral) else sum(where(one_hot(index, x.n_units), x, 0))


def logsumexp(x: Value, axis: int | None = None, keepdims: bool = True) -> Value:
    top = stop_gradient(max(x, axis))  # Taken out first, so that nothing overflows.
    return top + log(sum(exp(x - top), axis))


def log_softmax(z: Value, axis: int | None = None) -> Value:
    shifted = z - stop_gradient(max(z, axis))
    return shifted - log(sum(exp(shifted), axis))


def softmax(z: Value, axis: int | None = None) -> Value:
    e = exp(z - stop_gradient(max(z, axis)))
    return operations.softmax(e / sum(e, axis), z)


def concat(parts: Sequence[Any], axis: int = 1) -> Value:
    """Side by side."""
    if not isinstance(parts, list | tuple) or not parts:
        raise mistake("concat takes a list of values, as in ops.concat([a, b]).")
    return operations.concat(*[_across_units(part, axis) for part in parts])


def eigenvectors(A: Value, Q: Value, every: int = 1) -> Value:
    """In a `matrix_rule`: better eigenvectors of a symmetric A than the columns of Q, which may be 0 at first.

    They are the orthogonal factor of A Q: one step of power iteration, which brings the largest eigenvalues first.
    It is taken at each of the first `every` updates, and from then on that often. In between the result is Q.
    """
    if not as_value(A).is_whole:
        raise mistake("Only the matrices in an optimizer's matrix_rule have eigenvectors.")
    return matrices.power_iteration(A, Q, setting=checks.whole("every", every))


def _positions(n_units: int) -> Value:
    return notes.position(setting=n_units)


def _across_units(x: Any, axis: int | None) -> Value:
    if isinstance(axis, Value):
        raise mistake("The second argument is the axis. To combine two values, use +, ops.maximum or ops.minimum.")
    if axis not in (None, 1, -1):
        raise mistake(f"Rows never mix, so the axis is 1, the units of each row, and not {axis!r}.")
    value = as_value(x)
    return value if value.shape[0] is None else operations.broadcast(value, setting=(None, 1))
