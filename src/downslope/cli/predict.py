"""`downslope predict`"""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Option

from downslope.cli import table_options as shared
from downslope.cli.frame import claim, compile_notice, notice, printable
from downslope.file_kinds import PREDICTIONS
from downslope.files import Output, replacing


def predict(
    model: shared.Model,
    data: shared.Data,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the CSV here and not to standard output.")] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[float | None, Option(metavar="SHARE", help="Add bounds with this coverage, say 0.9.")] = None,
    explain: Annotated[int, Option(metavar="N", help="Add the N columns that most moved each prediction.")] = 0,
    copy: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy this column. Repeatable.")] = None,
    copy_all: Annotated[bool, Option("--copy-all", help="Copy every column.")] = False,
    separator: shared.Separator = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    missing: shared.Missing = None,
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    from downslope.tables.reading.files import open_table
    from downslope.tables.report.predictions import Extras, write_predictions

    claim([Output(out, PREDICTIONS)] if out else [], [model, data])
    fitted = shared.load_table_model(model)
    extras = Extras(probabilities, interval, tuple(copy or ()), copy_all, explain)
    options = shared.read_options(separator, no_header, encoding, sheet, decimal, dates, missing)
    options = shared.knowing_labels(options, fitted)
    with open_table(data, fitted.features, options) as table, compile_notice(), _destination(out) as file:
        notices = write_predictions(fitted, shared.lined_up(table, fitted), extras, file)
    for text in notices:
        notice(text)


class _Terminal(io.BytesIO):
    """Shows cells without obeying the control characters in them."""

    def write(self, content: bytes) -> int:  # type: ignore[override]
        sys.stdout.write("\n".join(map(printable, content.decode().split("\n"))))
        return len(content)


@contextmanager
def _destination(out: Path | None) -> Iterator[BinaryIO]:
    if out:
        with replacing(out, PREDICTIONS) as file:
            yield file
    else:
        yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
