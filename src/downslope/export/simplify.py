"""Leaves only the arithmetic that a row needs: no notes, no needless copies, and nothing that is known beforehand."""

from collections.abc import Sequence

import numpy as np
from scipy.special import erf

from downslope.engine.tracing import Value, constant, retraced
from downslope.errors import InputError
from downslope.export.operations import cast, numbers_of
from downslope.nn import notes, operations

_FUNCTIONS = {**vars(np), "erf": erf, "pow": np.power, "abs": np.abs}


def simplified(outputs: Sequence[Value]) -> list[Value]:
    return retraced(outputs, {}, _simpler)


def _simpler(value: Value, operands: list[Value]) -> Value | None:
    op = value.op
    if op is notes.rule:
        raise InputError(
            f'The activation "{value.setting.name}" cannot be exported, since its rule is Python code. '
            "Write it as a function of downslope.ops, as in lambda z: z * ops.tanh(z)."
        )
    if op is notes.position:
        return constant(setting=np.arange(float(value.setting))[None])
    if op is operations.columns:
        return _columns(operands[0], *value.setting)
    passes_on = op.formula == "x" or (op is operations.concat and len(operands) == 1)
    if passes_on and operands[0].shape == value.shape:
        return operands[0]
    if value.shape[0] is not None and operands and op is not cast:
        return _folded(value, operands)
    return None


def _columns(x: Value, start: int, stop: int) -> Value:
    if stop - start == x.n_units:
        return x
    first = 0
    for part in x.operands if x.op is operations.concat else ():
        if first <= start and stop <= first + part.n_units:
            return _columns(part, start - first, stop - first)
        first += part.n_units
    return x[:, start:stop]


def _folded(value: Value, operands: list[Value]) -> Value | None:
    """Such as the root of a BatchNorm's variances."""
    if not value.op.formula or any(operand.op is not constant for operand in operands):
        return None
    numbers = {name: numbers_of(operand).astype(float) for name, operand in zip("xyz", operands, strict=False)}
    with np.errstate(all="ignore"):
        result = eval(value.op.formula, _FUNCTIONS, numbers)  # The formula is ours, and never comes from a file.
    return constant(setting=np.broadcast_to(result, value.shape).astype(float))
