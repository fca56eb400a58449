"""What `fit` and `sweep` share: their options, and the steps before and after training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from typer import Option

from downslope.cli import table_options as shared
from downslope.cli.frame import claim, given, notice, show
from downslope.errors import InputError
from downslope.file_kinds import JOURNAL, REPORT, TABLE_MODEL
from downslope.tables.settings import LossName, Task

if TYPE_CHECKING:
    from downslope.tables.dataset import Dataset, Roles
    from downslope.tables.fit.fitting import Fit
    from downslope.tables.reading.table import ReadOptions


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help, rich_help_panel="Columns (repeat an option for several)")


def _testing(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Testing and deciding")


def _loss(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="The loss, for numbers")


Loss = Annotated[LossName, _loss(f"One of {', '.join(get_args(LossName))}.", "NAME")]
Quantile = Annotated[float | None, _loss("For the quantile loss: the share of rows below the prediction.", "SHARE")]
Power = Annotated[float | None, _loss("For the Tweedie loss: from 1 to 2, by default 1.5.", "P")]
Exposure = Annotated[str | None, _loss("For poisson and tweedie: predictions are proportional to it.", "COLUMN")]
Target = Annotated[list[str], Option(metavar="COLUMN", help="What to predict. Repeat it for several numbers.")]
Out = Annotated[Path, Option(metavar="FILE", help="Where to save the model.")]
TaskName = Annotated[Task | None, Option(help="By default, what the target suggests.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same model.")]
Threads = Annotated[int | None, Option(metavar="N", help="By default, all cores.")]
Drop = Annotated[list[str] | None, _column("Leave this column out.")]
Numeric = Annotated[list[str] | None, _column("Read it as numbers.")]
Categorical = Annotated[list[str] | None, _column("Read it as categories.")]
Date = Annotated[list[str] | None, _column("Read it as dates.")]
Text = Annotated[list[str] | None, _column("Read it as free text.")]
Holdout = Annotated[float, _testing("Of the rows, to test on. 0 skips the test.", "SHARE")]
Group = Annotated[str | None, _testing("Keep the rows of each group on one side of a split.", "COLUMN")]
Time = Annotated[str | None, _testing("Test on the latest rows by this column.", "COLUMN")]
Positive = Annotated[str | None, _testing("Of two classes, the one to find. By default the rarer.", "CLASS")]
Threshold = Annotated[str | None, _testing('Predict it from this probability on, or "f1".', "P")]


def parsed_threshold(text: str | None) -> float | Literal["f1"] | None:
    try:
        return None if text is None else "f1" if text.lower() == "f1" else float(text)
    except ValueError:
        raise InputError(f'--threshold takes a probability or "f1", not "{text}".') from None


def check_outputs(data: str, out: Path, report: Path | None, holdout: float, journal: Path | None = None) -> None:
    outputs = {"out": (out, TABLE_MODEL), "report": (report, REPORT), "journal": (journal, JOURNAL)}
    claim(given(outputs), [data])
    if report and not holdout:
        raise InputError("A report needs held-out rows, so --holdout cannot be 0.")


def read(data: str, roles: "Roles", options: "ReadOptions", quiet: bool) -> tuple["Dataset", str]:
    """The rows and the table's name. Notices are given, and unless `quiet` the columns are shown."""
    from downslope.tables.sources import file_dataset

    dataset, name = file_dataset(data, roles, options)
    if not quiet:
        _show_columns(dataset, name, was_asked=roles.task is not None)
    for text in dataset.notices:
        notice(text)
    return dataset, name


def save(dataset: "Dataset", name: str, result: "Fit", out: Path, report: Path | None) -> None:
    result.model.save(out)
    for text in result.notices:
        notice(text)
    dataset.notices += result.notices
    if report and result.evaluation:
        from downslope.tables.report.page import write_report

        write_report(report, result.evaluation, f"{_tested_on(result)} of {name}", dataset.notices)


def _show_columns(dataset: "Dataset", name: str, was_asked: bool) -> None:
    from downslope.tables.reading.table import counted
    from downslope.tables.report.summary import column_rows

    show(f"Read {counted(len(dataset.y), 'row')} from {name}.")
    shared.show_some(column_rows(dataset.schema))
    other = "regression" if dataset.schema.task == "classification" else "classification"
    is_open = not was_asked and len(dataset.schema.targets) == 1 and _could_be_either(dataset)
    show(f"Task: {dataset.schema.task} ({dataset.task_reason}).{f' Or give --task {other}.' if is_open else ''}")


def _could_be_either(dataset: "Dataset") -> bool:
    from downslope.tables.reading.numbers import parse_number

    labels = dataset.schema.targets[0].categories
    return all(map(parse_number, labels)) if labels else bool((dataset.y % 1 == 0).all())


def _tested_on(result: "Fit") -> str:
    from downslope.tables.reading.table import counted

    assert result.evaluation
    return f"{counted(len(result.evaluation.y), 'held-out row')} ({result.split})"


def show_result(dataset: "Dataset", result: "Fit", out: Path, report: Path | None) -> None:
    show()
    if result.evaluation:
        show(f"Tested on {_tested_on(result)}:")
        shared.show_evaluation(result.evaluation)
    show(f"Saved {out}, fitted on all {len(dataset.y):,} rows.{f' The report is {report}.' if report else ''}")


def as_json(dataset: "Dataset", result: "Fit", out: Path) -> dict[str, Any]:
    from downslope.tables.report.summary import column_rows

    evaluation = result.evaluation
    return {
        "task": dataset.schema.task,
        "task_reason": dataset.task_reason,
        "rows": len(dataset.y),
        "held_out_rows": len(evaluation.y) if evaluation else 0,
        "split": result.split,
        "metrics": evaluation and evaluation.metrics,
        "baseline": evaluation and evaluation.baseline,
        "threshold": getattr(result.model.head, "threshold", None),
        "columns": {row[0]: row[1] for row in column_rows(dataset.schema)},
        "notices": dataset.notices,
        "model": str(out),
    }
