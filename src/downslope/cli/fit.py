"""`downslope fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from downslope.cli import fitting
from downslope.cli import table_options as shared
from downslope.cli.frame import progress, show_json
from downslope.errors import InputError
from downslope.tables.settings import Effort, Precision, Settings

if TYPE_CHECKING:
    from downslope.nn.optimizers import Optimizer


def _network(help: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Networks (the first four ask for plain ones)")


def fit(
    data: shared.Data,
    target: fitting.Target,
    out: fitting.Out = Path("model.safetensors"),
    task: fitting.TaskName = None,
    effort: Annotated[Effort, Option(help="More takes longer and is more accurate.")] = Settings.effort,
    compact: Annotated[bool, Option("--compact", help="Save one small network, taught by the ensemble.")] = False,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="For training.")] = None,
    weight: shared.Weight = None,
    report: shared.Report = None,
    json: shared.Json = False,
    seed: fitting.Seed = Settings.seed,
    threads: fitting.Threads = None,
    loss: fitting.Loss = Settings.loss,
    quantile: fitting.Quantile = None,
    power: fitting.Power = None,
    exposure: fitting.Exposure = None,
    drop: fitting.Drop = None,
    numeric: fitting.Numeric = None,
    categorical: fitting.Categorical = None,
    date: fitting.Date = None,
    text: fitting.Text = None,
    holdout: fitting.Holdout = Settings.holdout,
    group: fitting.Group = None,
    time: fitting.Time = None,
    positive: fitting.Positive = None,
    threshold: fitting.Threshold = None,
    hidden: Annotated[str | None, _network("The widths of the hidden layers, such as 64,64.", "WIDTHS")] = None,
    activation: Annotated[str | None, _network("Such as relu, tanh or silu.", "NAME")] = None,
    optimizer: Annotated[str | None, _network("Such as sgd, rmsprop, adam or soap.", "NAME")] = None,
    learning_rate: Annotated[float | None, _network("At the peak of the schedule.", "RATE")] = None,
    epochs: Annotated[int | None, _network("For each network.", "N")] = None,
    batch_size: Annotated[int | None, _network("Rows in each step.", "N")] = None,
    dropout: Annotated[float | None, _network("After each hidden layer.", "SHARE")] = None,
    precision: Annotated[Precision | None, _network("Of training: mixed, or full as for plain ones.", "NAME")] = None,
    separator: shared.Separator = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    missing: shared.Missing = None,
) -> None:
    """Learn to predict a column of a table, test on held-out rows, and save the model."""
    from downslope.tables.dataset import Roles
    from downslope.tables.fit.fitting import fit_dataset

    network = _widths(hidden), activation, _optimizer(optimizer, learning_rate), epochs, batch_size, dropout
    cutoff = fitting.parsed_threshold(threshold)
    further = loss, quantile, power, compact, precision
    settings = Settings(effort, time_limit, holdout, cutoff, positive, *network, seed, threads, *further)
    single = {"weight": weight, "group": group, "time": time, "exposure": exposure}
    roles = Roles.of(target, task or settings.task, drop, numeric, categorical, date, text, **single)
    fitting.check_outputs(data, out, report, holdout)
    options = shared.read_options(separator, no_header, encoding, sheet, decimal, dates, missing)
    dataset, name = fitting.read(data, roles, options, quiet=json)
    with progress("Training") as advance:
        result = fit_dataset(dataset, settings, advance)
        fitting.save(dataset, name, result, out, report)
    if json:
        show_json(fitting.as_json(dataset, result, out))
    else:
        fitting.show_result(dataset, result, out, report)


def _widths(text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(width) for width in text.replace(",", " ").split())
    except ValueError:
        raise InputError(f'--hidden takes widths such as 64,64, not "{text}".') from None


def _optimizer(name: str | None, learning_rate: float | None) -> "Optimizer | None":
    from downslope.nn.optimizers import Optimizer

    if name is None and learning_rate is None:
        return None
    optimizer = Optimizer.resolve(name or "adam")
    return optimizer if learning_rate is None else optimizer.at_rate(learning_rate)
