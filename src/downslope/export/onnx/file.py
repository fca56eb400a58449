"""The whole of an ONNX file: its inputs, its operators and its outputs."""

import json

import numpy as np

from downslope.export.onnx.graph import Graph, Tensor
from downslope.export.onnx.operators import Operators
from downslope.export.onnx.patterns import with_whole_operators
from downslope.export.statement import TEXT, Export, Port


def onnx_file(export: Export) -> bytes:
    graph = Graph()
    names = {port: graph.unused(port.name) for port in (*export.inputs, *export.outputs)}
    inputs = [graph.input(names[port], port.dtype, _row_shape(port)) for port in export.inputs]
    outputs, dtypes = export.listed(with_whole_operators)

    operators = Operators(graph, inputs[0])
    for port, tensor in zip(export.inputs, inputs, strict=True):
        if port.value in dtypes:
            operators.written[port.value] = tensor.along("Unsqueeze", [1]) if port.is_flat else tensor
    for value, dtype in dtypes.items():
        if value.operands:
            operators.write(value, dtype)

    for port, value in zip(export.outputs, outputs, strict=True):
        graph.output(names[port], _finished(port, operators.written[value]), _row_shape(port))
    return graph.serialized({name: json.dumps(entry) for name, entry in export.metadata.items()})


def _row_shape(port: Port) -> list[int]:
    return [] if port.is_flat else [port.value.n_units]


def _finished(port: Port, tensor: Tensor) -> Tensor:
    tensor = tensor.cast(port.dtype)
    if port.is_flat:
        tensor = tensor.along("Squeeze", [1])
    if not port.labels:
        return tensor
    dtype = np.array(port.labels).dtype
    return tensor.graph.constant(port.labels, TEXT if dtype.kind == "U" else dtype).apply("Gather", tensor)
