"""`downslope sweep`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from downslope.cli import fitting
from downslope.cli import table_options as shared
from downslope.cli.frame import notice, progress, show, show_json, show_rows, warnings_as_notices
from downslope.errors import InputError, require_extra
from downslope.files import beside
from downslope.search.settings import SweepSettings
from downslope.tables.settings import Settings

if TYPE_CHECKING:
    from downslope.search.results import Sweep

_N_SHOWN = 10


def _search(help: str, metavar: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="The search")


def sweep(
    data: shared.Data,
    target: fitting.Target,
    out: fitting.Out = Path("model.safetensors"),
    task: fitting.TaskName = None,
    weight: shared.Weight = None,
    report: shared.Report = None,
    json: shared.Json = False,
    seed: fitting.Seed = Settings.seed,
    threads: fitting.Threads = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")] = None,
    trials: Annotated[int, _search("Settings to try.", "N")] = SweepSettings.trials,
    space: Annotated[
        list[str] | None, _search("Such as width=32,64 or learning_rate=0.001..0.1. Repeat it.", "NAME=VALUES", "--try")
    ] = None,
    ensemble: Annotated[int, _search("Blend this many of the best trials.", "N")] = SweepSettings.ensemble,
    folds: Annotated[int, _search("Of the cross-validation.", "N")] = SweepSettings.folds,
    round_size: Annotated[int, _search("Trials that can run at once.", "N")] = SweepSettings.round_size,
    time_limit: Annotated[float | None, _search("Start no new round after this.", "SECONDS")] = None,
    journal: Annotated[Path | None, _search("Record trials here; by default beside the model.", "FILE")] = None,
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
    separator: shared.Separator = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    missing: shared.Missing = None,
) -> None:
    """Search for the networks and optimizers that suit a table, and save the best. Run it again to resume."""
    require_extra("A sweep", "optuna")
    from downslope.search.sweeping import sweep_dataset
    from downslope.tables.dataset import Roles

    search = SweepSettings(trials, folds, ensemble, round_size, time_limit, _space(space or []))
    cutoff = fitting.parsed_threshold(threshold)
    settings = Settings(holdout=holdout, threshold=cutoff, positive=positive, seed=seed, threads=threads)
    settings = replace(settings, loss=loss, quantile=quantile, power=power)
    single = {"weight": weight, "group": group, "time": time, "exposure": exposure}
    roles = Roles.of(target, task or settings.task, drop, numeric, categorical, date, text, **single)
    journal = journal or beside(out, ".trials.jsonl")
    fitting.check_outputs(data, out, report, holdout, journal)
    options = shared.read_options(separator, no_header, encoding, sheet, decimal, dates, missing)
    dataset, name = fitting.read(data, roles, options, quiet=json)
    try:
        with warnings_as_notices(), progress("Sweeping") as advance:
            result = sweep_dataset(dataset, settings, search, scheduler, journal, advance)
            fitting.save(dataset, name, result.fit, out, report)
    except KeyboardInterrupt:
        if journal and journal.is_file():
            notice(f"The finished trials are in {journal}. Run the same command again to go on.")
        raise
    if result.n_resumed:
        notice(f"Took {result.n_resumed:,} of the {len(result.trials):,} trials from {journal}.")
    if json:
        about = {"trials": len(result.trials), "resumed_trials": result.n_resumed, "folds": result.n_folds}
        show_json(fitting.as_json(dataset, result.fit, out) | about | {"leaderboard": result.leaderboard})
    else:
        _show_leaderboard(result, trials)
        fitting.show_result(dataset, result.fit, out, report)


def _space(texts: list[str]) -> dict[str, Any]:
    space: dict[str, Any] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        name, bounds = name.strip().replace("-", "_"), values.split("..")
        if not equals or len(bounds) > 2 or "..." in values:  # 1e-3...1e-1 would end at .1e-1
            raise InputError(f'--try takes a setting and its values, as in width=32,64 or layers=1..3, not "{text}".')
        if name in space:
            raise InputError(f"--try names {name} twice. Give all its values at once, with commas between them.")
        space[name] = tuple(map(_value, bounds)) if len(bounds) == 2 else [_value(one) for one in values.split(",")]
        if len(bounds) == 2 and any(isinstance(bound, str) for bound in space[name]):
            raise InputError(f'A range needs numbers, as in layers=1..3, not "{text}".')
    return space


def _value(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text.strip()


def _show_leaderboard(result: "Sweep", n_asked: int) -> None:
    from downslope.search.results import leaderboard_rows
    from downslope.tables.reading.table import counted

    n_trials, n_diverged = len(result.trials), sum(trial.outcome.loss is None for trial in result.trials)
    show()
    show(f"{counted(n_trials, 'trial')}, the best first, by cross-validation on {result.n_folds} folds:")
    show_rows(leaderboard_rows(result, _N_SHOWN), numeric=True)
    if n_trials > _N_SHOWN:
        show(f"  and {n_trials - _N_SHOWN:,} more, which --json lists")
    if n_diverged:
        show(f"{counted(n_diverged, 'trial')} diverged.")
    if n_trials < n_asked:
        show(f"The time or the untried settings ran out before trial {n_asked:,}.")
