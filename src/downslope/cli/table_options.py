"""What the commands for tables share: the options for reading a file, and how results are shown."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from downslope.cli.frame import show, show_rows
from downslope.errors import InputError

if TYPE_CHECKING:
    from downslope.tables.fit.evaluation import Evaluation
    from downslope.tables.fit.model import TabularModel
    from downslope.tables.reading.table import ReadOptions, Table

MOST_ROWS_SHOWN = 40


def reading_option(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the file")


Data = Annotated[str, Argument(metavar="DATA", help='A CSV, Excel or Parquet file, a folder of parts, or "-".')]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model that fit has saved.")]
Json = Annotated[bool, Option("--json", help="Print the results as one JSON object.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write a report with charts, as one HTML page.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="A column of row weights.")]

Separator = Annotated[str | None, reading_option(metavar="CHAR", help='Between cells: a character, "tab" or "space".')]
NoHeader = Annotated[bool, reading_option("--no-header", help="Name the columns column1, column2 and so on.")]
Encoding = Annotated[str | None, reading_option(metavar="NAME", help="Of the text, such as cp1252.")]
Sheet = Annotated[str | None, reading_option(metavar="NAME", help="Of a workbook, by name or number.")]
DecimalMark = Annotated[Literal[".", ","] | None, reading_option(help="The decimal mark.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, reading_option(help="How to read 01/02/2024.")]
Missing = Annotated[list[str] | None, reading_option(metavar="CELL", help="Stands for a missing value. Repeatable.")]


def read_options(
    separator: Separator,
    no_header: NoHeader,
    encoding: Encoding,
    sheet: Sheet,
    decimal: DecimalMark,
    dates: Dates,
    missing: Missing,
) -> "ReadOptions":
    from downslope.tables.reading.table import ReadOptions

    return ReadOptions(separator, not no_header, encoding, sheet, decimal, dates, tuple(missing or ()))


def knowing_labels(options: "ReadOptions", model: "TabularModel") -> "ReadOptions":
    from downslope.tables.reading.table import fold

    columns = (*model.schema.features, *model.schema.targets)
    return replace(options, labels=frozenset(fold(label) for column in columns for label in column.categories))


def load_table_model(path: Path) -> "TabularModel":
    from downslope.loading import load
    from downslope.tables.fit.model import TabularModel

    model = load(path)
    if not isinstance(model, TabularModel):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model of a table. Make one with downslope fit.")
    return model


def show_some(rows: list[list[str]], numeric: bool = False) -> None:
    show_rows(rows[:MOST_ROWS_SHOWN], numeric)
    if len(rows) > MOST_ROWS_SHOWN:
        show(f"  and {len(rows) - MOST_ROWS_SHOWN:,} more, which --json lists")


def show_evaluation(evaluation: "Evaluation") -> None:
    from downslope.tables.report.summary import detail_rows, score_rows, score_words

    show_rows(score_rows(evaluation), numeric=True)
    if details := detail_rows(evaluation):
        show()
        show_some(details, numeric=True)
    show()
    show(score_words(evaluation))


def lined_up(table: "Table", model: "TabularModel") -> "Table":
    """A file without a header that lacks just the targets has the model's other columns, in their order."""
    if table.options.header or len(table.columns) != len(model.schema.inputs):
        return table
    return replace(table, columns=list(model.schema.inputs))
