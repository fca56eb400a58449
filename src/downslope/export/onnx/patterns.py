"""Finds the runs of operations for which ONNX has one operator, since a runtime makes a pass over memory for each.

They are known by their equations and not by their layers' names, which users choose.
"""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import Any

from downslope import ops
from downslope.engine.tracing import Value, constant, retraced
from downslope.export.operations import ExportOperation, numbers_of
from downslope.export.simplify import simplified
from downslope.nn.activations import GELU, SELU

whole = ExportOperation("whole", shape=lambda x, *others, setting: x)
"""Its setting is an operator and its attributes."""

_hole = ExportOperation("hole", shape=lambda setting: (None, 2) if setting == "x" else (1, 1))
"""In a pattern, "x" stands for any value, and another name for a constant."""
_X, _A, _B, _N, _EPSILON = (_hole(setting=name) for name in ("x", "a", "b", "n", "epsilon"))


def _layer_norm() -> Value:
    centred = _X - ops.sum(_X) / _N
    return centred / ops.sqrt(ops.sum(centred**2) / _N + _EPSILON) * _A + _B


def _as_layer_norm(x: Value, a: Value, b: Value, n: Value, epsilon: Value) -> Value | None:
    if a.shape == b.shape == (1, x.n_units) and _number(n) == x.n_units and _number(epsilon) is not None:
        return whole(x, a, b, setting=("LayerNormalization", {"epsilon": _number(epsilon)}))
    return None


def _as_leaky_relu(x: Value, a: Value) -> Value | None:
    return None if _number(a) is None else whole(x, setting=("LeakyRelu", {"alpha": _number(a)}))


def _operator(name: str) -> Callable[[Value], Value]:
    return lambda x: whole(x, setting=(name, {}))


# Each with what takes its place, from what fills its holes.
_PATTERNS: list[tuple[Value, Callable[..., Value | None]]] = [
    (simplified([pattern])[0], replacement)
    for pattern, replacement in (
        (ops.relu(_X), _operator("Relu")),
        (ops.softmax(_X), _operator("Softmax")),
        (SELU().forward(_X), _operator("Selu")),
        (GELU().forward(_X), lambda x: x * (ops.erf(x / sqrt(2)) + 1) * 0.5),  # ONNX Runtime knows it in this order.
        (ops.where(_X > 0, _X, _A * _X), _as_leaky_relu),
        (_layer_norm(), _as_layer_norm),
    )
]


def with_whole_operators(outputs: Sequence[Value]) -> list[Value]:
    return retraced(outputs, {}, _replaced)


def _replaced(value: Value, operands: list[Value]) -> Value | None:
    for pattern, replacement in _PATTERNS:
        holes: dict[str, Value] = {}
        if pattern.op is value.op and all(map(_fits, pattern.operands, operands, [holes] * len(operands))):
            return replacement(**holes)
    return None


def _fits(pattern: Value, value: Value, holes: dict[str, Value]) -> bool:
    if pattern.op is _hole:
        earlier = holes.setdefault(pattern.setting, value)
        is_same = earlier is value or _number(earlier) == _number(value) is not None
        return is_same and (value.op is constant) == (pattern is not _X)
    if pattern.op is constant:
        return bool(_number(value) == pattern.setting)
    return pattern.op is value.op and all(map(_fits, pattern.operands, value.operands, [holes] * len(value.operands)))


def _number(value: Value) -> Any:
    return float(numbers_of(value).item()) if value.op is constant and value.shape == (1, 1) else None
