"""An ONNX graph, written as expressions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from downslope import __version__
from downslope.errors import InputError

OPSETS = {"": 18, "ai.onnx.ml": 2}
IR_VERSION = 8
_MOST_BYTES = 2**31 - 2**24


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. In arithmetic with it, numbers and arrays become constants of its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    def apply(self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any) -> "Value":
        operands = [one if isinstance(one, Value) else self.graph.constant(one, self.dtype) for one in others]
        return self.graph.node(operator, [self, *operands], self.dtype if dtype is None else dtype, **attributes)

    def along(self, operator: str, *integers: Any, **attributes: Any) -> "Value":
        """Apply an operator whose other inputs are axes, shapes or indices."""
        return self.apply(operator, *(self.graph.constant(one, np.int64) for one in integers), **attributes)

    def cast(self, dtype: DTypeLike) -> "Value":
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def where(self, chosen: Any, otherwise: "Value") -> "Value":
        """For a condition: `chosen` where it holds."""
        first = chosen if isinstance(chosen, Value) else self.graph.constant(chosen, otherwise.dtype)
        return self.apply("Where", first, otherwise, dtype=otherwise.dtype)

    def columns(self, start: int, stop: int) -> "Value":
        return self.along("Slice", [start], [stop], [1])

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)


class Graph:
    def __init__(self) -> None:
        self.metadata: dict[str, str] = {}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, *row_shape: int) -> Value:
        value = Value(self, self._unused(name), np.dtype(dtype))
        self._inputs.append(_declared(value, row_shape))
        return value

    def output(self, name: str, value: Value, *row_shape: int) -> None:
        named = Value(self, self._unused(name), value.dtype)
        self._nodes.append(helper.make_node("Identity", [value.name], [named.name]))
        self._outputs.append(_declared(named, row_shape))

    def constant(self, array: Any, dtype: DTypeLike) -> Value:
        value = Value(self, self._unused(f"constant{len(self._constants)}"), np.dtype(dtype))
        self._constants.append(numpy_helper.from_array(np.array(array, dtype, order="C"), value.name))
        return value

    def node(self, operator: str, inputs: list[Value], dtype: DTypeLike, **attributes: Any) -> Value:
        value = Value(self, self._unused(f"{operator}{len(self._nodes)}"), np.dtype(dtype))
        self._nodes.append(helper.make_node(operator, [one.name for one in inputs], [value.name], **attributes))
        return value

    def concatenate(self, parts: list[Value]) -> Value:
        return self.node("Concat", parts, parts[0].dtype, axis=1)

    def serialized(self) -> bytes:
        if sum(constant.ByteSize() for constant in self._constants) > _MOST_BYTES:
            raise InputError("The model is over 2 GB, which is the most that one ONNX file holds.")
        graph = helper.make_graph(self._nodes, "downslope", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted({n.domain for n in self._nodes})]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="downslope", producer_version=__version__
        )
        helper.set_model_props(model, self.metadata)
        return bytes(model.SerializeToString())

    def _unused(self, name: str) -> str:
        """Inputs are named after users' columns, so any name may be taken."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(value: Value, row_shape: tuple[int, ...]) -> ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element_type(value.dtype), ["rows", *row_shape])
