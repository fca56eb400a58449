"""`downslope export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from downslope.cli.frame import show
from downslope.files import check_writable


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The ONNX file to write.")],
) -> None:
    """Write a model as ONNX, to run it anywhere."""
    from downslope.export import export_onnx
    from downslope.loading import load

    check_writable(out, [model])
    export_onnx(load(model), out)
    show(f"Saved {out}.")
