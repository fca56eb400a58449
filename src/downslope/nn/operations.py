"""Every operation that a network is made of, each beside its derivative, and backpropagation through them.

A value is a (rows, units) array. A derivative gets δ = ∂J/∂out, the result `out` and the operands, and returns
∂J/∂operand for each operand: the chain rule. It is written in the same operations, so it runs as they do.
"""

from collections.abc import Sequence
from math import pi
from typing import Any

from downslope.engine import shapes
from downslope.engine.tracing import Operation, Value, walk

# On each number: a name, a formula, and the derivative.

add = Operation("add", "x + y", lambda delta, out, x, y: (delta, delta))
subtract = Operation("subtract", "x - y", lambda delta, out, x, y: (delta, -delta))
multiply = Operation("multiply", "x * y", lambda delta, out, x, y: (delta * y, delta * x))
divide = Operation("divide", "x / y", lambda delta, out, x, y: (delta / y, -delta * out / y))
power = Operation(  # x⁰ is 1 for every x, and 0ʸ is 0 for every y > 0.
    "power",
    "pow(x, y)",
    lambda delta, out, x, y: (where(y == 0, 0, delta * y * x ** (y - 1)), where(x == 0, 0, delta * out * log(x))),
)
sqrt = Operation("sqrt", "sqrt(x)", lambda delta, out, x: [0.5 * delta / out])
exp = Operation("exp", "exp(x)", lambda delta, out, x: [delta * out])
expm1 = Operation("expm1", "expm1(x)", lambda delta, out, x: [delta * (out + 1)])
log: Operation = Operation("log", "log(x)", lambda delta, out, x: [delta / x])
log1p = Operation("log1p", "log1p(x)", lambda delta, out, x: [delta / (1 + x)])
sin = Operation("sin", "sin(x)", lambda delta, out, x: [delta * cos(x)])
cos: Operation = Operation("cos", "cos(x)", lambda delta, out, x: [-delta * sin(x)])
tanh = Operation("tanh", "tanh(x)", lambda delta, out, x: [delta * (1 - out**2)])
erf = Operation("erf", "erf(x)", lambda delta, out, x: [delta * 2 / pi**0.5 * exp(-(x**2))])
absolute = Operation("absolute", "abs(x)", lambda delta, out, x: [delta * ((x > 0) - (x < 0))])
# 1 / (1 + e⁻ˣ) and log(1 + eˣ), from one exponential that cannot overflow.
sigmoid = Operation(
    "sigmoid", "where(x > 0, 1, exp(-abs(x))) / (1 + exp(-abs(x)))", lambda delta, out, x: [delta * out * (1 - out)]
)
softplus = Operation("softplus", "where(x > 0, x, 0) + log1p(exp(-abs(x)))", lambda delta, out, x: [delta * sigmoid(x)])

# Choices. δ goes to the operand that was chosen, and in a tie to the second. NaN comes through.

where: Operation = Operation("where", "where(x != 0, y, z)", lambda delta, out, x, y, z: (None, *_split(delta, x)))
maximum = Operation("maximum", "where((x < y) | (y != y), y, x)", lambda delta, out, x, y: _split(delta, out > y))
minimum = Operation("minimum", "where((x > y) | (y != y), y, x)", lambda delta, out, x, y: _split(delta, out < y))


def _split(delta: Value, condition: Value) -> tuple[Value, Value]:
    return where(condition, delta, 0), where(condition, 0, delta)


# Nothing flows back through these.

stop_gradient = Operation("stop_gradient", "x")
greater = Operation("greater", "where(x > y, 1, 0)")
greater_equal = Operation("greater_equal", "where(x >= y, 1, 0)")
equal = Operation("equal", "where(x == y, 1, 0)")
not_equal = Operation("not_equal", "where(x != y, 1, 0)")

# Across units and rows. What is added up on the way forward is copied on the way back, and the other way round.

broadcast = Operation("broadcast", "x", lambda delta, out, x: [delta], shapes.widened)
sum_units = Operation("sum_units", None, lambda delta, out, x: [broadcast(delta, setting=x.shape)], shapes.per_row)
max_units = Operation(
    "max_units", None, lambda delta, out, x: [where(x == out, delta / sum_units(x == out), 0)], shapes.per_row
)
sum_rows = Operation("sum_rows", None, lambda delta, out, x: [to_each_row(delta, setting=x.shape)], shapes.per_unit)
to_each_row: Operation = Operation("to_each_row", None, lambda delta, out, x: [delta], shapes.widened)
transpose: Operation = Operation(
    "transpose", None, lambda delta, out, x: [transpose(delta)], lambda x, setting: x[::-1]
)
matmul = Operation(
    "matmul", None, lambda delta, out, x, W: (delta @ transpose(W), transpose(x) @ delta), shapes.of_product
)
columns = Operation("columns", None, lambda delta, out, x: [_padded(delta, out.setting, x.n_units)], shapes.of_columns)
concat = Operation("concat", None, lambda delta, out, *parts: _cut_like(delta, parts), shapes.of_concatenation)
# The sum of the rows of a table that a row's codes pick. Each of those rows gets that row's δ.
lookup = Operation(
    "lookup", None, lambda delta, out, codes, T: (None, table_gradient(codes, delta, setting=T.shape)), shapes.of_lookup
)
table_gradient: Operation = Operation("table_gradient", shape=shapes.given)


def _padded(delta: Value, span: tuple[int, int], n_units: int) -> Value:
    before, after = ([broadcast(0, setting=(None, n))] if n else [] for n in (span[0], n_units - span[1]))
    return concat(*before, delta, *after)


def _cut_like(delta: Value, parts: Sequence[Value]) -> list[Value]:
    pieces, start = [], 0
    for part in parts:
        pieces.append(delta[:, start : start + part.n_units])
        start += part.n_units
    return pieces


# Backpropagation


def gradients(J: Value, wanted: Sequence[Value], delta: Any = 1, until: Sequence[Value] = ()) -> dict[Value, Value]:
    """∂J/∂value for each of the wanted values that J depends on. J's own δ is 1 unless it is given."""
    order, leads_to_wanted = walk([J], until), set(wanted)
    for value in order:
        if not leads_to_wanted.isdisjoint(value.operands):
            leads_to_wanted.add(value)

    deltas = {J: broadcast(delta, setting=J.shape)}
    for value in reversed(order):  # All that read a value come after it, so its δ is complete when we get to it.
        if value in deltas and value.op.derivative and not leads_to_wanted.isdisjoint(value.operands):
            shares = value.op.derivative(deltas[value], value, *value.operands)
            for operand, share in zip(value.operands, shares, strict=True):
                if share is not None and operand in leads_to_wanted:
                    # Shares add up where a value is used twice: at a fork, or as shared weights.
                    deltas[operand] = deltas.get(operand, 0) + _summed_to(operand, share)
    return {value: deltas[value] for value in wanted if value in deltas}


def _summed_to(operand: Value, delta: Value) -> Value:
    """A number that was used for every unit, or for every row as a bias is, gets the sum of their δ."""
    if operand.shape[1] == 1 != delta.shape[1]:
        delta = sum_units(delta)
    if operand.shape[0] == 1 != delta.shape[0]:
        delta = sum_rows(delta)
    return delta


# An activation a = σ(z) goes back in one step, δ σ′(z). That way its slope is ready from the way forward.

activation = Operation("activation", "x", lambda delta, out, a, z: (None, delta * slope_of(a, z)))
softmax = Operation("softmax", "x", lambda delta, out, a, z: (None, out * (delta - sum_units(delta * out))))


def slope_of(a: Value, z: Value) -> Any:
    return gradients(a, [z], until=[z]).get(z, 0)
