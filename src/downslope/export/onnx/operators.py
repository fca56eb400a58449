"""Each operation in ONNX. Truth values and positions keep their own types until arithmetic needs them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine.shapes import CENTRE, HIGH, LOW, PER_NUMBER, SLOPE
from downslope.engine.tracing import Value, constant
from downslope.errors import InputError
from downslope.export.onnx.graph import Graph, Tensor
from downslope.export.operations import numbers_of
from downslope.export.statement import DType

_OPERATORS = {
    **{name: name.capitalize() for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "softplus")},
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "absolute": "Abs"},
    **{"maximum": "Max", "minimum": "Min", "matmul": "MatMul"},
}
_COMPARISONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_LOGICAL = {"maximum": "Or", "minimum": "And"}
_REDUCTIONS = {"sum_units": "ReduceSum", "max_units": "ReduceMax"}
_TAKE_MATRICES = "matmul", "lookup"


class Operators:
    def __init__(self, graph: Graph, rows: Tensor) -> None:
        """`rows` is any input."""
        self.written: dict[Value, Tensor] = {}
        self._graph, self._rows = graph, rows
        self._converted: dict[tuple[Value, DType, bool], Tensor] = {}

    def write(self, value: Value, dtype: DType) -> None:
        self.written[value] = self._of_other_types(value, dtype) or self._of_numbers(value, dtype)

    def _as(self, value: Value, dtype: DTypeLike, is_matrix: bool = False) -> Tensor:
        key = value, np.dtype(dtype), is_matrix
        if key not in self._converted and value.op is constant:
            numbers = numbers_of(value)  # ONNX Runtime joins operators only over vectors and scalars.
            self._converted[key] = self._graph.constant(numbers if is_matrix else numbers.squeeze(), dtype)
        elif key not in self._converted:
            self._converted[key] = self.written[value].cast(dtype)
        return self._converted[key]

    def _of_other_types(self, value: Value, dtype: DType) -> Tensor | None:
        name, setting, (x, *others) = value.op.name, value.setting, value.operands
        match name:
            case "code_of":
                keys = {"keys_strings": [*setting.known], "values_floats": [*map(float, setting.known.values())]}
                options = {"domain": "ai.onnx.ml", "default_float": float(setting.unknown), **keys}
                return self.written[x].apply("LabelEncoder", dtype=dtype, **options)
            case "cast":
                return self._as(x, dtype)
            case "where":
                return self._as(x, bool).apply("Where", *(self._as(one, dtype) for one in others), dtype=dtype)
            case "lookup":
                codes, table = self._as(x, np.int64), self._as(others[0], dtype, is_matrix=True)
                if x.n_units == 1:
                    return table.apply("Gather", codes.along("Squeeze", [1]))
                return table.apply("Gather", codes).along("ReduceSum", [1], keepdims=0)
            case "columns":
                return self.written[x].along("Slice", [setting[0]], [setting[1]], [1])
            case "take":
                return self.written[x].along("Gather", setting, axis=1)
            case _ if name in _LOGICAL and all(self._is_truth(operand) for operand in value.operands):
                return self.written[x].apply(_LOGICAL[name], self.written[others[0]])
        return None

    def _is_truth(self, value: Value) -> bool:
        return value in self.written and self.written[value].dtype == bool

    def _of_numbers(self, value: Value, dtype: DType) -> Tensor:
        name, setting = value.op.name, value.setting
        x, *others = (self._as(operand, dtype, name in _TAKE_MATRICES) for operand in value.operands)
        match name:
            case "whole":
                return x.apply(setting[0], *(other.along("Reshape", [-1]) for other in others), **setting[1])
            case _ if name in _OPERATORS:
                return x.apply(_OPERATORS[name], *others)
            case _ if name in _COMPARISONS:
                return x.apply(_COMPARISONS[name], *others, dtype=bool)
            case _ if name in _REDUCTIONS:
                return x.along(_REDUCTIONS[name], [1])
            case "not_equal":
                return x.apply("Equal", *others, dtype=bool).apply("Not")
            case "expm1":  # This form keeps its digits near 0.
                return x.apply("Mul", 0.5).apply("Tanh").apply("Mul", x.apply("Exp").apply("Add", 1))
            case "log1p":
                return x.apply("Add", 1).apply("Log")
            case "floor":  # Older runtimes have no Floor in float64.
                cut = x.cast(np.int64).cast(dtype)
                return cut.apply("Sub", cut.apply("Greater", x, dtype=bool).cast(dtype))
            case "first_largest":
                return x.apply("ArgMax", dtype=np.int64, axis=1)
            case "concat":
                return x.apply("Concat", *others, axis=1)
            case "ramps":
                return _ramps(x, others[0], setting)
            case _ if value.op.formula == "x":
                shape = self._rows.apply("Shape", dtype=np.int64, end=1).apply("Concat", [value.n_units], axis=0)
                return x.apply("Expand", shape)
        raise InputError(f'ONNX has no form for "{name}".')


def _ramps(x: Tensor, weights: Tensor, shapes: Any) -> Tensor:
    """Each ramp's slope goes into its weights, which saves a pass."""
    shapes, slopes = shapes[:, None], shapes[..., SLOPE, None]  # (numbers, 1, ramps, 4) and (numbers, ramps, 1)
    low, high = (shapes[..., end] / np.where(shapes[..., SLOPE], shapes[..., SLOPE], 1) for end in (LOW, HIGH))
    numbers = x.apply("Transpose").along("Unsqueeze", [2])  # (numbers, rows, 1)
    ramps = numbers.apply("Sub", shapes[..., CENTRE]).apply("Max", low).apply("Min", high)
    weights = weights.along("Reshape", [len(shapes), -1, PER_NUMBER]).apply("Mul", slopes)
    sums = ramps.apply("MatMul", weights)  # (numbers, rows, 4)
    return sums.apply("Transpose", perm=[1, 0, 2]).apply("Flatten")
