"""`downslope export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from downslope.cli.frame import claim, show
from downslope.file_kinds import ONNX
from downslope.files import Output


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The ONNX file to write.")],
) -> None:
    """Write a model as ONNX, to run it anywhere."""
    from downslope.export import export_onnx
    from downslope.loading import load

    claim([Output(out, ONNX)], [model])
    export_onnx(load(model), out)
    show(f"Saved {out}.")
