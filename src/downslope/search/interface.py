"""`downslope.sweep`: the command of that name, for a file or a data frame."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any, Literal, get_args

import numpy as np

from downslope.errors import InputError, require_extra, suggestion
from downslope.file_kinds import JOURNAL
from downslope.files import PathLike, check_writable
from downslope.search.results import Sweep
from downslope.search.settings import SweepSettings
from downslope.tables.dataset import Dataset, Roles
from downslope.tables.reading.table import ReadOptions, as_strings
from downslope.tables.settings import LossName, Settings, Task
from downslope.tables.sources import file_dataset, frame_dataset, warn_of
from downslope.training.progress import live_bar
from downslope.workers import Scheduler

Names = str | Sequence[str]
_UNNAMED = 'The columns of an array are "x0", "x1" and so on.'


def sweep(
    data: Any,
    target: Any,
    *,
    trials: int = SweepSettings.trials,
    space: Mapping[str, Any] | None = None,
    ensemble: int = SweepSettings.ensemble,
    folds: int = SweepSettings.folds,
    round_size: int = SweepSettings.round_size,
    time_limit: float | None = None,
    seed: int = Settings.seed,
    threads: int | None = None,
    scheduler: "Scheduler | None" = None,
    journal: PathLike | None = None,
    progress: bool = False,
    task: Task | None = None,
    loss: LossName = Settings.loss,
    quantile: float | None = None,
    power: float | None = None,
    exposure: str | None = None,
    holdout: float = Settings.holdout,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    positive: Any = None,
    threshold: float | Literal["f1"] | None = None,
    drop: Names = (),
    numeric: Names = (),
    categorical: Names = (),
    date: Names = (),
    text: Names = (),
    **reading: Any,
) -> Sweep:
    """Search networks and optimizers by cross-validation, and fit a blend of the best.

    Args:
        data: The path of a table, a data frame, a dict of columns or a 2-D array.
        target: The name of the column to predict, a list of names, or for data in memory an array or a series.
        space: For any setting, what to try in place of the default: one value, a list, or a range as (low, high).
        ensemble: How many of the best trials to blend. With 1 the model is the best trial alone.
        round_size: Trials that are proposed together, and so can run at once.
        time_limit: Seconds after which no new round starts.
        scheduler: The address of a Dask scheduler, or a Dask `Client`. Without it, trials run on `threads` cores.
        journal: A file that records each trial, so that the same call goes on where it was interrupted.
        progress: Show a bar.
        holdout: The share of the rows that the search never sees, for `metrics`.
        reading: `separator`, `header`, `encoding`, `sheet`, `decimal`, `dates` and `missing`.

    The others are the options of `downslope fit`.
    """
    require_extra("A sweep", "optuna")
    from downslope.search.sweeping import sweep_dataset

    search = SweepSettings(trials, folds, ensemble, round_size, time_limit, {} if space is None else space)
    positive = None if positive is None else str(positive)
    settings = Settings(holdout=holdout, threshold=threshold, positive=positive, seed=seed, threads=threads)
    settings = replace(settings, loss=loss, quantile=quantile, power=power)
    if task not in (None, *get_args(Task)):
        raise InputError(f'There is no task "{task}". {suggestion(str(task), get_args(Task))}')
    if journal:
        check_writable(journal, JOURNAL)
    single = {"weight": weight, "group": group, "time": time, "exposure": exposure}
    for role, name in single.items():
        if not (name is None or (isinstance(name, str) and name)):
            raise InputError(f"{role} must be the name of a column of the data, not {_brief(name)}. {_UNNAMED}")
    roles = Roles.of((), task or settings.task, drop, numeric, categorical, date, text, **single)
    dataset = _read(data, target, roles, _read_options(reading))
    warn_of(dataset.notices)
    with live_bar() if progress else nullcontext(_no_bar) as update:
        found = sweep_dataset(dataset, settings, search, scheduler, journal, lambda share: update(completed=share))
    warn_of(found.fit.notices)
    return found


def _no_bar(completed: float) -> None:
    pass


def _brief(value: Any) -> str:
    return repr(value) if np.ndim(value) == 0 else f"values of shape {np.shape(value)}"


def _read_options(given: dict[str, Any]) -> ReadOptions:
    known = vars(ReadOptions()).keys() - {"labels"}  # which only a fitted model has
    for name in given.keys() - known:
        close = get_close_matches(name, [*known, *signature(sweep).parameters], n=1, cutoff=0.8)
        advice = f'Did you mean "{close[0]}"?' if close else "To vary a setting, name it in space."
        raise InputError(f'sweep has no argument "{name}". {advice}')
    if not isinstance(header := given.get("header", True), bool):
        raise InputError(f"header must be True or False, not {header!r}. The row with the names is found by itself.")
    sheet = given.get("sheet")
    spelled: dict[str, Any] = {
        "sheet": None if sheet is None else str(sheet),
        "missing": as_strings(given.get("missing")),
    }
    return ReadOptions(**given | spelled)


def _are_names(target: Any) -> bool:
    names = target if isinstance(target, list | tuple) else [target]
    return bool(names) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)


def _read(data: Any, target: Any, roles: Roles, options: ReadOptions) -> Dataset:
    is_file = isinstance(data, str | os.PathLike)
    if _are_names(target):
        roles = replace(roles, targets=as_strings(target))
        return (file_dataset if is_file else frame_dataset)(data, roles, options)[0]
    if is_file:
        raise InputError("With a file, target must be the name of a column, or a list of names.")
    if target is None or np.isscalar(target):
        raise InputError(
            f"target must be a column's name, a list of names, or one value for each row, not {target!r}. {_UNNAMED}"
        )
    return frame_dataset(data, roles, options, target)[0]
