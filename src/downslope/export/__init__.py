"""Models as ONNX or C files. Each kind is stated once, as an `Export`, and each format is written from that."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from downslope.errors import InputError, OutputError, require_extra
from downslope.file_kinds import C_SOURCE, ONNX, Kind
from downslope.files import PathLike, replacing
from downslope.sharing import Shared, reads

# For each class of model, by name, the function that states it. Only the one that is needed is imported.
STATEMENTS = {
    "ActorAgent": "downslope.export.agents:state_actor",
    "BaseMLP": "downslope.export.estimators:state_mlp",
    "DQN": "downslope.export.agents:state_dqn",
    "Model": "downslope.export.networks:state_model",
    "PlaygroundModel": "downslope.export.playground:state_playground_model",
    "TabularModel": "downslope.export.tables:state_table_model",
    "TabularEstimator": "downslope.export.tables:state_estimator",
}


def export_model(model: Any, path: PathLike) -> None:
    """Write a network, a model, an estimator or an agent as one file: C if its name ends in .c, and ONNX for .onnx."""
    _write(model, path, kind_for(path))


def export_onnx(model: Any, path: PathLike) -> None:
    """`export_model`, for ONNX alone."""
    _write(model, path, ONNX)


def kind_for(path: PathLike) -> Kind:
    """A name without an ending, such as /dev/stdout, gets ONNX."""
    for kind in ONNX, C_SOURCE:
        if kind.allows(Path(path).suffix.lower()):
            return kind
    raise OutputError(f"Cannot write {path}: the ending chooses the format, so end the name in .onnx or .c.")


def _write(model: Any, path: PathLike, kind: Kind) -> None:
    content = reads(_content)(model, path, kind) if isinstance(model, Shared) else _content(model, path, kind)
    with replacing(path, kind) as file:
        file.write(content)


def _content(model: Any, path: PathLike, kind: Kind) -> bytes:
    from downslope.export.statement import Export

    name = next((STATEMENTS[one.__name__] for one in type(model).__mro__ if one.__name__ in STATEMENTS), None)
    if name is None:
        raise InputError(f"A {type(model).__name__} cannot be exported.")
    export = Export(has_float64_networks=kind is C_SOURCE, reads_free_text=kind is C_SOURCE)
    resolve_name(name)(export, model)
    if kind is C_SOURCE:
        from downslope.export.c.file import c_file

        return c_file(export, Path(path).stem)
    require_extra("Export to ONNX", "onnx")
    from downslope.export.onnx.file import onnx_file

    return onnx_file(export)
