"""`downslope fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from downslope.cli import table_options as shared
from downslope.cli.frame import notice, progress, show, show_json
from downslope.errors import InputError, OutputError
from downslope.files import check_writable
from downslope.tables.settings import Effort, Settings, Task

if TYPE_CHECKING:
    from downslope.nn.optimizers import Optimizer
    from downslope.tables.dataset import Dataset
    from downslope.tables.fitting import Fit


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help, rich_help_panel="Columns (repeat an option for several)")


def _testing(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Testing and deciding")


def _network(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Networks (the first four ask for plain ones)")


def fit(
    data: shared.Data,
    target: Annotated[list[str], Option(metavar="COLUMN", help="What to predict. Repeat it for several numbers.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")] = Path("model.safetensors"),
    task: Annotated[Task | None, Option(help="By default, what the target suggests.")] = None,
    effort: Annotated[Effort, Option(help="More takes longer and is more accurate.")] = Settings.effort,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="For training.")] = None,
    weight: shared.Weight = None,
    report: shared.Report = None,
    json: shared.Json = False,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = Settings.seed,
    threads: Annotated[int | None, Option(metavar="N", help="By default, all cores.")] = None,
    drop: Annotated[list[str] | None, _column("Leave this column out.")] = None,
    numeric: Annotated[list[str] | None, _column("Read it as numbers.")] = None,
    categorical: Annotated[list[str] | None, _column("Read it as categories.")] = None,
    date: Annotated[list[str] | None, _column("Read it as dates.")] = None,
    holdout: Annotated[float, _testing("Of the rows, to test on. 0 skips the test.", "SHARE")] = Settings.holdout,
    group: Annotated[str | None, _testing("Keep the rows of each group on one side of a split.", "COLUMN")] = None,
    time: Annotated[str | None, _testing("Test on the latest rows by this column.", "COLUMN")] = None,
    positive: Annotated[str | None, _testing("Of two classes, the one to find. By default the rarer.", "CLASS")] = None,
    threshold: Annotated[str | None, _testing('Predict it from this probability on, or "f1".', "P")] = None,
    hidden: Annotated[str | None, _network("The widths of the hidden layers, such as 64,64.", "WIDTHS")] = None,
    activation: Annotated[str | None, _network("Such as relu, tanh or silu.", "NAME")] = None,
    optimizer: Annotated[str | None, _network("Such as sgd, rmsprop or adam.", "NAME")] = None,
    learning_rate: Annotated[float | None, _network("At the peak of the schedule.", "RATE")] = None,
    epochs: Annotated[int | None, _network("For each network.", "N")] = None,
    batch_size: Annotated[int | None, _network("Rows in each step.", "N")] = None,
    dropout: Annotated[float | None, _network("After each hidden layer.", "SHARE")] = None,
    separator: shared.Separator = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    missing: shared.Missing = None,
) -> None:
    """Learn to predict a column of a table, test on held-out rows, and save the model."""
    from downslope.tables.dataset import Roles, read_dataset
    from downslope.tables.fitting import fit_dataset
    from downslope.tables.reading.files import open_table
    from downslope.tables.screening import screen

    network = _widths(hidden), activation, _optimizer(optimizer, learning_rate), epochs, batch_size, dropout
    settings = Settings(effort, time_limit, holdout, _threshold(threshold), positive, *network, seed, threads)
    kinds = tuple(drop or ()), tuple(numeric or ()), tuple(categorical or ()), tuple(date or ())
    roles = Roles(tuple(target), task, *kinds, weight, group, time)
    _check_outputs(data, out, report, holdout)
    options = shared.read_options(separator, no_header, encoding, sheet, decimal, dates, missing)
    with open_table(data, target, options) as table:
        dataset = read_dataset(table, roles)
    dataset.notices += screen(dataset)
    if not json:
        _show_columns(dataset, table.name, was_asked=task is not None)
    for text in dataset.notices:
        notice(text)
    with progress("Training") as advance:
        result = fit_dataset(dataset, settings, advance)
        result.model.save(out)
        if report and result.evaluation:
            from downslope.tables.report import write_report

            write_report(report, result.evaluation, f"{_tested_on(result)} of {table.name}", dataset.notices)
    if json:
        show_json(_as_json(dataset, result, out))
    else:
        _show_result(dataset, result, out, report)


def _widths(text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(width) for width in text.replace(",", " ").split())
    except ValueError:
        raise InputError(f'--hidden takes widths such as 64,64, not "{text}".') from None


def _optimizer(name: str | None, learning_rate: float | None) -> "Optimizer | None":
    from dataclasses import replace

    from downslope.nn.optimizers import Optimizer

    if name is None and learning_rate is None:
        return None
    optimizer = Optimizer.resolve(name or "adam")
    return optimizer if learning_rate is None else replace(optimizer, learning_rate=learning_rate)


def _threshold(text: str | None) -> float | Literal["f1"] | None:
    try:
        return None if text is None else "f1" if text.lower() == "f1" else float(text)
    except ValueError:
        raise InputError(f'--threshold takes a probability or "f1", not "{text}".') from None


def _check_outputs(data: str, out: Path, report: Path | None, holdout: float) -> None:
    check_writable(out, [data])
    if report:
        check_writable(report, [data])
        if report.resolve() == out.resolve():
            raise OutputError(f"Cannot write both the model and the report to {out}.")
        if not holdout:
            raise InputError("A report needs held-out rows, so --holdout cannot be 0.")


def _show_columns(dataset: "Dataset", name: str, was_asked: bool) -> None:
    from downslope.tables.reading.table import counted
    from downslope.tables.summary import column_rows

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


def _show_result(dataset: "Dataset", result: "Fit", out: Path, report: Path | None) -> None:
    show()
    if result.evaluation:
        show(f"Tested on {_tested_on(result)}:")
        shared.show_evaluation(result.evaluation)
    show(f"Saved {out}, fitted on all {len(dataset.y):,} rows.{f' The report is {report}.' if report else ''}")


def _as_json(dataset: "Dataset", result: "Fit", out: Path) -> dict[str, Any]:
    from downslope.tables.summary import column_rows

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
