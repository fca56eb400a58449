"""The one way from a user's file or frame to a data set, for the command, the estimators and the sweep."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataWarning, InputError
from downslope.files import PathLike
from downslope.options import advice, option
from downslope.tables.dataset import Dataset, Roles, read_dataset
from downslope.tables.reading.frames import (
    categorical_names,
    cells_of,
    collected,
    column_at,
    columns_of,
    positional_names,
    table_of,
)
from downslope.tables.reading.table import Cells, ReadOptions, Table, fold, unused_name
from downslope.tables.screening import left_out_notices, screen


def file_dataset(path: PathLike, roles: Roles, options: ReadOptions) -> tuple[Dataset, str]:
    """The data set, and what messages call the file."""
    from downslope.tables.reading.files import open_table

    with open_table(path, roles.targets, options) as table:
        return _screened(table, roles), table.name


def frame_dataset(
    data: Any, roles: Roles, options: ReadOptions, y: Any = None, **beside: Any
) -> tuple[Dataset, list[str] | None]:
    """The data set, and the names of the data's columns if it has any.

    The targets are `y` or else the columns that `roles` names. `beside` holds a `weight`, `group` or `time` for each
    row. All are joined into one table, which is read as a file is.
    """
    data, y = collected(data), collected(y)
    given_names, columns = columns_of(data)
    if not columns:
        raise InputError(f"Found 0 feature(s) (shape={np.shape(data)}) while a minimum of 1 is required.")
    names = list(given_names or positional_names(len(columns)))

    def join(name: str, cells: Cells) -> str:
        names.append(unused_name(name, names))
        columns.append(cells)
        return names[-1]

    n_given, targets = len(names), {} if y is None else _target_columns(y)
    if given_names:
        _refuse_a_copy(dict(zip(names, columns, strict=True)), targets, roles, is_named=_is_named(y))
    joined: dict[str, Any] = {"targets": tuple(join(*target) for target in targets.items()) or roles.targets}
    joined |= {role: join(role, cells_of(column)) for role, column in beside.items() if column is not None}
    roles = replace(roles, **joined, beside=tuple(names[n_given:]), coded=categorical_names(data))
    dataset = _screened(table_of(names, columns, options), roles)
    if dataset.schema.task == "classification":
        position = names.index(dataset.schema.targets[0].name)
        given = column_at(data, position) if y is None else y if is_one_column(y) else column_at(y, 0)
        _keep_labels(dataset, columns[position], given)
    return dataset, given_names


def is_one_column(y: Any) -> bool:
    return not isinstance(y, Mapping) and len(y.shape if hasattr(y, "shape") else np.asarray(y, object).shape) == 1


def warn_of(notices: Iterable[str], stacklevel: int = 3) -> None:
    """Python's way to give notices. By default they point at the line that called the caller."""
    for notice in notices:
        warnings.warn(notice, DataWarning, stacklevel=stacklevel)


def _screened(table: Table, roles: Roles) -> Dataset:
    dataset = read_dataset(table, roles)
    dataset.notices += left_out_notices(dataset, roles.spelled_as_in(table)) + screen(dataset)
    return dataset


def _is_named(y: Any) -> bool:
    name = getattr(y, "name", None)
    return (isinstance(name, str) and name != "") or isinstance(y, Mapping) or hasattr(y, "columns")


def _target_columns(y: Any) -> dict[str, Cells]:
    if is_one_column(y):
        return {y.name if _is_named(y) else "y": cells_of(y)}
    names, columns = columns_of(y)
    if not columns:
        raise InputError("The target has no columns.")
    return dict(zip(names or [f"y{i}" for i in range(len(columns))], columns, strict=True))


def _refuse_a_copy(columns: dict[str, Cells], targets: dict[str, Cells], roles: Roles, is_named: bool) -> None:
    """`fit(frame, frame["y"])` would learn the target from itself, and so would `frame["y"].to_numpy()`."""
    dropped = set(map(fold, roles.drop))
    for target, values in targets.items():
        for name, cells in columns.items():
            is_candidate = name == target if is_named else True
            has_nan = object not in (cells.dtype, values.dtype)
            if is_candidate and fold(name) not in dropped and np.array_equal(cells, values, equal_nan=has_nan):
                remedy = advice("Remove that column, or give {}.", option("drop", name))
                raise InputError(f'The data still holds the target, "{name}".{remedy}')


def _keep_labels(dataset: Dataset, cells: Cells, column: Any) -> None:
    """Classes are predicted as they were given, and not as their text, and sorted as scikit-learn expects."""
    target = dataset.schema.targets[0]
    codes, first_rows = np.unique(target.read(cells).values, return_index=True)
    labels = _values_at(column, first_rows[~np.isnan(codes)])
    order = np.argsort(labels, kind="stable")
    target = replace(target, categories=tuple(target.categories[code] for code in order))
    dataset.schema = replace(dataset.schema, targets=(target,))
    dataset.y = np.argsort(order)[dataset.y.astype(np.intp)].astype(np.float64)
    dataset.labels = labels[order]


def _values_at(column: Any, rows: NDArray[np.intp]) -> NDArray[Any]:
    """In the type that they would have without the column's blanks, which turn whole numbers into floats."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        values = series[rows].to_numpy()
    else:
        values = np.asarray(column, object if isinstance(column, list | tuple) else None)[rows]
    if values.dtype != object:
        return values
    plain = np.array(values.tolist())
    return plain.astype(object) if plain.dtype.kind == "U" and not isinstance(column, list | tuple) else plain
