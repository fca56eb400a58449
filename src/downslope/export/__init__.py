"""Models as ONNX files."""

from pkgutil import resolve_name
from typing import Any

from downslope.errors import InputError, require_extra
from downslope.file_kinds import ONNX
from downslope.files import PathLike, replacing

# For each class of model, by name, the function that writes it into a `Graph`. Only the one that is needed is imported.
WRITERS = {
    "BaseMLP": "downslope.export.estimators:write_mlp",
    "DQN": "downslope.export.agents:write_policy",
    "Model": "downslope.export.networks:write_network",
    "TabularModel": "downslope.export.tables:write_table_model",
    "TabularEstimator": "downslope.export.tables:write_estimator",
}


def export_onnx(model: Any, path: PathLike) -> None:
    """Write a network, an estimator, an agent or a model of a table as one ONNX file."""
    require_extra("Export", "onnx")
    from downslope.export.graph import Graph

    writer = next((WRITERS[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in WRITERS), None)
    if writer is None:
        raise InputError(f"A {type(model).__name__} cannot be exported to ONNX.")
    graph = Graph()
    resolve_name(writer)(graph, model)
    with replacing(path, ONNX) as file:
        file.write(graph.serialized())
