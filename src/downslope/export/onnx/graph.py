"""An ONNX graph, written as expressions."""

from collections.abc import Mapping, Sequence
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
class Tensor:
    """In an operator on it, numbers and arrays become constants of its type."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    def apply(self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any) -> "Tensor":
        operands = [one if isinstance(one, Tensor) else self.graph.constant(one, self.dtype) for one in others]
        return self.graph.node(operator, [self, *operands], self.dtype if dtype is None else dtype, **attributes)

    def along(self, operator: str, *integers: Any, **attributes: Any) -> "Tensor":
        """Apply an operator whose other inputs are axes, shapes or indices."""
        return self.apply(operator, *(self.graph.constant(one, np.int64) for one in integers), **attributes)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))


class Graph:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._names: set[str] = set()

    def unused(self, name: str) -> str:
        """Inputs and outputs are named by users, so any name may be taken."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> Tensor:
        """Its name has come from `unused`, as an output's has."""
        tensor = Tensor(self, name, np.dtype(dtype))
        self._inputs.append(_declared(tensor, row_shape))
        return tensor

    def output(self, name: str, tensor: Tensor, row_shape: Sequence[int]) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(_declared(Tensor(self, name, tensor.dtype), row_shape))

    def constant(self, array: Any, dtype: DTypeLike) -> Tensor:
        tensor = Tensor(self, self.unused(f"constant{len(self._constants)}"), np.dtype(dtype))
        with np.errstate(over="ignore"):
            self._constants.append(numpy_helper.from_array(np.array(array, dtype, order="C"), tensor.name))
        return tensor

    def node(self, operator: str, inputs: list[Tensor], dtype: DTypeLike, **attributes: Any) -> Tensor:
        tensor = Tensor(self, self.unused(f"{operator}{len(self._nodes)}"), np.dtype(dtype))
        self._nodes.append(helper.make_node(operator, [one.name for one in inputs], [tensor.name], **attributes))
        return tensor

    def serialized(self, metadata: Mapping[str, str]) -> bytes:
        if sum(constant.ByteSize() for constant in self._constants) > _MOST_BYTES:
            raise InputError("The model is over 2 GB, which is the most that one ONNX file holds.")
        read = {name for node in self._nodes for name in node.input}
        constants = [constant for constant in self._constants if constant.name in read]  # Runtimes warn of others.
        graph = helper.make_graph(self._nodes, "downslope", self._inputs, self._outputs, constants)
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted({n.domain for n in self._nodes})]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="downslope", producer_version=__version__
        )
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(tensor: Tensor, row_shape: Sequence[int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, _element_type(tensor.dtype), ["rows", *row_shape])
