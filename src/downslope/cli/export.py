"""`downslope export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from downslope.cli.frame import claim, show
from downslope.files import Output


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write: NAME.onnx or NAME.c.")],
) -> None:
    """Write a model as ONNX or as plain C, to run it anywhere."""
    from downslope.export import export_model, kind_for
    from downslope.loading import load

    claim([Output(out, kind_for(out))], [model])
    export_model(load(model), out)
    show(f"Saved {out}.")
