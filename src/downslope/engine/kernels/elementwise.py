"""Steps on each number of a batch, in place. Right after a product they cost next to nothing, as they join its tile."""

from downslope.engine import Array
from downslope.engine.language.tile_shapes import ADD_BIAS, GATE, MULTIPLY, RECTIFY
from downslope.engine.language.words import Part, View, simd
from downslope.engine.products.loops import product, small_product
from downslope.engine.runtime.buffers import Batch, Matrix
from downslope.engine.runtime.plan import Plan


def add_bias(plan: Plan, x: Batch, bias: Matrix) -> None:
    """Add one number to each unit."""
    if bias.shape != (1, x.n_units) or bias.transposed:
        raise TypeError(f"Cannot add a {bias.shape} bias to {x.n_units} units.")
    if plan.mode.is_row_wise or not _join_product(plan, x, ADD_BIAS, bias=bias.storage[0]):
        plan.call(_add_bias, x, bias.storage[0])


def rectify(plan: Plan, x: Batch) -> None:
    """Replace negative numbers by 0. NaN stays, so that it reaches the loss."""
    if not _join_product(plan, x, RECTIFY):
        plan.call(_rectify, x)


def multiply(plan: Plan, x: Batch, factors: Batch) -> None:
    if not _join_product(plan, x, MULTIPLY, factors=_alike(plan, x, factors)):
        plan.call(_multiply, x, factors)


def gate(plan: Plan, x: Batch, gates: Batch) -> None:
    """Keep x where the gate is positive, and zero it elsewhere."""
    if not _join_product(plan, x, GATE, factors=_alike(plan, x, gates)):
        plan.call(_gate, x, gates)


def add(plan: Plan, x: Batch, terms: Batch) -> None:
    _alike(plan, x, terms)
    plan.call(_add, x, terms)


def copy(plan: Plan, x: Batch) -> Batch:
    out = plan.batch(x.n_units)
    plan.call(_copy, x, out)
    return out


def _alike(plan: Plan, x: Batch, other: Batch) -> Array:
    plan.check(x, other)
    if x.n_units != other.n_units:
        raise TypeError(f"Cannot combine {x.n_units} units with {other.n_units}.")
    return other.padded.reshape(-1)


def _join_product(plan: Plan, x: Batch, step: int, **operands: Array) -> bool:
    """Add a step to the product that has just made x, if there is one and its tile does the steps in this order."""
    call = plan.last_call
    if call is None or call.kernel not in (product, small_product):
        return False
    result, finish = call.arguments[-2:]
    if result.data.base is not x.padded.reshape(-1).base or finish.steps >= min(step, MULTIPLY):
        return False
    call.arguments[-1] = finish._replace(steps=finish.steps | step, **operands)
    return True


def _add_bias(part: Part, x: View, bias: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            x[unit, row] += bias[unit]


def _rectify(part: Part, x: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            x[unit, row] = 0.0 if x[unit, row] < 0 else x[unit, row]


def _add(part: Part, x: View, terms: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            x[unit, row] += terms[unit, row]


def _multiply(part: Part, x: View, factors: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            x[unit, row] *= factors[unit, row]


def _gate(part: Part, x: View, gates: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            value = x[unit, row]
            x[unit, row] = value if gates[unit, row] > 0 else 0.0


def _copy(part: Part, x: View, out: View) -> None:
    for unit in range(x.shape[0]):
        for row in simd(part.size):
            out[unit, row] = x[unit, row]
