"""`downslope.sweep`: the command of that name, for a file or a data frame."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any, Literal, get_args

import narwhals as nw
import numpy as np

from downslope.errors import DataWarning, InputError, require_extra, suggestion
from downslope.files import PathLike
from downslope.nn.training import live_bar
from downslope.search.journal import check_journal
from downslope.search.results import Sweep
from downslope.search.settings import SweepSettings
from downslope.tables.dataset import Dataset, Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.reading.frames import categorical_names, cells_of, columns_of, positional_names, table_of
from downslope.tables.reading.table import Cells, ReadOptions, as_strings, unused_name
from downslope.tables.report.screening import screen
from downslope.tables.settings import Settings, Task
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
    if task not in (None, *get_args(Task)):
        raise InputError(f'There is no task "{task}". {suggestion(str(task), get_args(Task))}')
    if journal:
        check_journal(journal)
    for role, name in (("weight", weight), ("group", group), ("time", time)):
        if not (name is None or (isinstance(name, str) and name)):
            raise InputError(f"{role} must be the name of a column of the data, not {_brief(name)}. {_UNNAMED}")
    roles = Roles(
        (), task, as_strings(drop), as_strings(numeric), as_strings(categorical), as_strings(date), weight, group, time
    )
    read = _read_file if isinstance(data, str | os.PathLike) else _read_frame
    dataset = read(data, target, roles, _read_options(reading))
    for notice in dataset.notices + screen(dataset):
        warnings.warn(notice, DataWarning, stacklevel=2)
    if not progress:
        return sweep_dataset(dataset, settings, search, scheduler, journal)
    with live_bar() as update:
        return sweep_dataset(dataset, settings, search, scheduler, journal, lambda share: update(completed=share))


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


def _read_file(path: PathLike, target: Any, roles: Roles, options: ReadOptions) -> Dataset:
    if not _are_names(target):
        raise InputError("With a file, target must be the name of a column, or a list of names.")
    with open_table(path, as_strings(target), options) as table:
        return read_dataset(table, replace(roles, targets=as_strings(target)))


def _read_frame(data: Any, target: Any, roles: Roles, options: ReadOptions) -> Dataset:
    names, columns = columns_of(data)
    names = names or positional_names(len(columns))
    roles = replace(roles, coded=categorical_names(data))
    if _are_names(target):
        dataset = read_dataset(table_of(names, columns, options), replace(roles, targets=as_strings(target)))
        position = names.index(dataset.schema.targets[0].name)
        return _labelled(dataset, _column_at(data, position))
    if np.ndim(target) != 1:
        raise InputError(
            f"target must be a column's name, a list of names, or one value for each row, not {_brief(target)}. "
            f"{_UNNAMED}"
        )
    cells = cells_of(target)
    name = unused_name(str(getattr(target, "name", None) or "y"), names)
    table = table_of([*names, name], [*columns, cells], options)
    _refuse_a_copy(cells, getattr(target, "name", None), dict(zip(names, columns, strict=True)), roles)
    return _labelled(read_dataset(table, replace(roles, targets=(name,))), target)


def _refuse_a_copy(target: Cells, name: Any, columns: dict[str, Cells], roles: Roles) -> None:
    """`sweep(frame, frame["y"])` would learn the target from itself."""
    twin = None if name in roles.drop else columns.get(name)
    if twin is not None and np.array_equal(twin, target, equal_nan=object not in (twin.dtype, target.dtype)):
        raise InputError(f'The data still holds the target, "{name}". Pass its name as the target, or drop the column.')


def _column_at(data: Any, position: int) -> Any:
    if isinstance(data, Mapping):
        return list(data.values())[position]
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame[:, position].to_numpy() if isinstance(frame, nw.DataFrame) else np.asarray(data)[:, position]


def _labelled(dataset: Dataset, column: Any) -> Dataset:
    """Classes that were given as numbers or booleans are predicted as such, and not as their text."""
    if dataset.schema.task == "regression":
        return dataset
    target, values = dataset.schema.targets[0], np.asarray(column)
    if values.dtype == object:  # as booleans with blanks are
        is_known = ~np.isnan(target.read(cells_of(column)).values)
        values = np.array(values[is_known].tolist())
    if values.dtype.kind not in "biuf":
        return dataset
    distinct = np.unique(values)
    by_code = dict(zip(target.read(cells_of(distinct)).values.tolist(), distinct.tolist(), strict=True))
    return replace(dataset, labels=tuple(by_code[code] for code in range(len(target.categories))))
