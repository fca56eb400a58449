"""A graph's operations in ONNX. Models are written in float32, since runtimes lack many operators in float64."""

from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import tracing
from downslope.engine.shapes import CENTRE, HIGH, LOW, PER_NUMBER, SLOPE
from downslope.errors import InputError
from downslope.export.graph import Graph, Value
from downslope.models.model import Model
from downslope.nn import notes

_OPERATORS = {
    **{name: name.capitalize() for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "softplus")},
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "absolute": "Abs"},
    **{"maximum": "Max", "minimum": "Min", "matmul": "MatMul"},
}
_COMPARISONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}


def write_network(graph: Graph, model: Model) -> None:
    """Several inputs or outputs are named by their keys, or else numbered."""
    signature, traced = model.signature, model.graph
    names = [
        x.setting[1] or name for x, name in zip(traced.inputs, _names(signature.inputs.keys, "input"), strict=True)
    ]
    inputs = [graph.input(name, np.float32, x.n_units) for name, x in zip(names, traced.inputs, strict=True)]
    outputs = _written(model, graph.concatenate(inputs) if len(inputs) > 1 else inputs[0], is_joined=False)
    for name, output, value in zip(_names(signature.outputs.keys, "output"), outputs, traced.outputs, strict=True):
        graph.output(name, output, value.n_units)


def _names(keys: tuple[Any, ...] | None, stem: str) -> list[str]:
    return [stem] if keys is None else [key if isinstance(key, str) else f"{stem}{key}" for key in keys]


def through(model: Model, x: Value) -> Value:
    """What `model.predict` gives for x."""
    return _written(model, x, is_joined=True)[0]


def _written(model: Model, x: Value, is_joined: bool) -> list[Value]:
    traced_x = notes.input_rows(setting=(model.n_inputs, None))
    outputs = model.graph.on(traced_x)
    outputs = tracing.retraced([ops.concat(outputs)] if is_joined else outputs, {}, _without_notes)
    numbers = {leaf: model.parameters[name] for name, leaf in model.graph.leaves.items()}
    written = {traced_x: x}
    for value in tracing.walk(outputs):
        if value.op is notes.parameter:
            written[value] = x.graph.constant(numbers[value], np.float32)
        elif value is not traced_x:
            written[value] = _operation(value, [written[operand] for operand in value.operands], x)
    return [written[output] for output in outputs]


def _without_notes(value: tracing.Value, operands: list[tracing.Value]) -> tracing.Value | None:
    if value.op.name == "softmax":  # ONNX has it whole, so it needs only z.
        return value.op(operands[1], operands[1])
    passes_on = value.op.formula == "x" or (value.op.name in ("columns", "concat") and len(operands) == 1)
    return operands[0] if passes_on and operands[0].shape == value.shape else None


def _operation(value: tracing.Value, operands: list[Value], rows: Value) -> Value:
    graph, name, setting = rows.graph, value.op.name, value.setting
    if not operands:
        return graph.constant(np.arange(setting) if name == "position" else setting, np.float32)
    x, *others = operands
    match name:
        case "maximum" if isinstance(value.operands[1].setting, float) and value.operands[1].setting == 0:
            return x.apply("Relu")
        case "matmul" if value.operands[1].shape == (1, 1):
            return x * others[0]
        case _ if name in _OPERATORS:
            return x.apply(_OPERATORS[name], *others)
        case _ if name in _COMPARISONS:
            return x.apply(_COMPARISONS[name], *others, dtype=bool).cast(np.float32)
        case "not_equal":
            return x.apply("Equal", *others, dtype=bool).apply("Not").cast(np.float32)
        case "where":
            return x.cast(bool).where(*others)
        case "expm1":  # This form keeps its digits near 0.
            return (x * 0.5).apply("Tanh") * (x.apply("Exp") + 1)
        case "log1p":
            return (x + 1).apply("Log")
        case "softmax":
            return x.apply("Softmax")
        case "sum_units" | "max_units":
            return x.along("ReduceSum" if name == "sum_units" else "ReduceMax", [1])
        case "columns":
            return x.columns(*setting)
        case "concat":
            return graph.concatenate(operands)
        case "lookup":
            return others[0].apply("Gather", x.cast(np.int64)).along("ReduceSum", [1], keepdims=0)
        case "ramps":
            return _ramps(x, others[0], setting)
        case _ if value.op.formula == "x":
            shape = rows.apply("Shape", dtype=np.int64, end=1).apply("Concat", [value.n_units], axis=0)
            return x.apply("Expand", shape)
    raise InputError(f'ONNX has no form for "{getattr(setting, "name", name)}", which is not built in.')


def _ramps(x: Value, weights: Value, shapes: Any) -> Value:
    shapes = shapes[:, None]  # (numbers, 1, ramps, 4)
    numbers = x.apply("Transpose").along("Unsqueeze", [2])  # (numbers, rows, 1)
    lines = (numbers - shapes[..., CENTRE]) * shapes[..., SLOPE]
    ramps = lines.apply("Max", shapes[..., LOW]).apply("Min", shapes[..., HIGH])
    sums: Value = ramps @ weights.along("Reshape", [len(shapes), -1, PER_NUMBER])  # (numbers, rows, 4)
    return sums.apply("Transpose", perm=[1, 0, 2]).apply("Flatten")
