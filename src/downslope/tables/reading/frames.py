"""pandas, Polars, Arrow and NumPy data as a table."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from downslope.errors import InputError
from downslope.tables.reading.table import Cells, Chunk, ReadOptions, Stored, Table, check_width, rows_per_chunk


def columns_of(data: Any) -> tuple[list[str] | None, list[Cells]]:
    """The names, if there are any, and the cells of a data frame, a dict of columns or a 2-D array."""
    if hasattr(data, "toarray"):
        raise InputError("Sparse data is not supported here. Convert it with .toarray().")
    if isinstance(data, Mapping):
        return [str(name) for name in data], [cells_of(column) for column in data.values()]
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except DuplicateError as error:
        raise InputError(f"The data has two columns of one name. {error}") from error
    if isinstance(frame, nw.DataFrame):
        check_width(len(frame.columns), "The data")
        named = any(name != position for position, name in enumerate(list[Any](frame.columns)))
        return [str(name) for name in frame.columns] if named else None, _frame_cells(frame)
    array = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if array.ndim != 2:
        raise InputError(
            f"Expected a data frame or a 2-D array, not {type(data).__name__} of shape {array.shape}. "
            "Reshape your data to one row per example."
        )
    check_width(array.shape[1], "The data")
    return None, [cells_of(column) for column in array.T]


def cells_of(column: Any) -> Cells:
    """One column as numbers if it holds numbers, and otherwise as the text that a CSV file would hold."""
    if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind in "fiu":
        return _array_cells(np.asarray(column))
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _series_cells(series)
    return _array_cells(np.asarray(column, dtype=object if isinstance(column, list | tuple) else None))


def _frame_cells(frame: nw.DataFrame[Any]) -> list[Cells]:
    if frame.implementation.is_pandas():  # Its numbers need no wrapping, which takes longer than a few rows do.
        return [cells_of(column) for _, column in frame.to_native().items()]
    return list(map(_series_cells, frame.iter_columns()))


def _series_cells(series: nw.Series[Any]) -> Cells:
    kind = series.dtype
    if kind.is_numeric():
        return _array_cells(series.to_numpy())
    if isinstance(kind, nw.Datetime) and kind.time_zone is None and (cells := _moments(series.to_numpy())) is not None:
        return cells
    values = series.to_list()
    if isinstance(kind, nw.Boolean | nw.Categorical | nw.Enum | nw.Date):  # These repeat, so each is spelled once.
        spellings = {value: _text(value) for value in set(values)}
        return np.array([spellings[value] for value in values], dtype=object)
    return np.array([value if type(value) is str else _text(value) for value in values], dtype=object)


def _moments(array: Cells) -> Cells | None:
    """Each as `str` writes a datetime, without making one. None if they are not all whole microseconds."""
    if array.dtype.kind != "M":
        return None
    is_blank, moments = np.isnat(array), array.astype("datetime64[us]")
    if not (is_blank | (moments == array)).all():
        return None
    texts = np.datetime_as_string(moments).tolist()
    cells = np.array([text.replace("T", " ").removesuffix(".000000") for text in texts], dtype=object)
    cells[is_blank] = ""
    return cells


def _array_cells(array: Cells) -> Cells:
    if array.ndim != 1:
        raise InputError(f"Expected one value for each row, not an array of shape {array.shape}.")
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind in "fiu":
        return array
    if array.dtype == object and all(value is None or _is_plain_number(value) for value in array):
        return array.astype(np.float64)
    return np.array([_text(value) for value in array], dtype=object)


def _is_plain_number(value: object) -> bool:
    """One that float64 holds exactly, which a long ID is not."""
    return isinstance(value, float) or (type(value) is int and abs(value) < 2**53)


def _text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, timedelta):
        return Stored(value.total_seconds())
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if text in ("None", "nan", "NaT", "<NA>") or (isinstance(value, Decimal) and value.is_nan()):
        return ""
    return Stored(text) if isinstance(value, float | np.floating | Decimal) else text


def categorical_names(data: Any) -> tuple[str, ...]:
    """The columns whose type says that they are categories, though they may look like numbers."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    schema = frame.schema if isinstance(frame, nw.DataFrame) else {}
    return tuple(name for name, kind in schema.items() if isinstance(name, str) and kind in (nw.Categorical, nw.Enum))


def positional_names(n_columns: int) -> list[str]:
    return [f"x{i}" for i in range(n_columns)]


def _numbers(n_columns: int) -> list[str]:
    """What pandas calls columns that have no names. In another order, these numbers are names."""
    return [str(i) for i in range(n_columns)]


def table_for(data: Any, expected: Sequence[str]) -> Table:
    """Data for a model that was fitted on the `expected` columns. Where either lacks names, order counts instead."""
    names, columns = columns_of(data)
    was_unnamed = list(expected) == positional_names(len(expected))
    numbers = _numbers(len(columns))
    if names is None and hasattr(data, "columns") and set(expected) == set(numbers):
        names = numbers
    elif was_unnamed and len(columns) == len(expected) and set(names or ()) == set(numbers):
        names = [f"x{name}" for name in names or ()]
    if names is None or (was_unnamed and not set(expected) <= set(names)):
        if len(columns) != len(expected):
            raise InputError(
                f"X has {len(columns)} features, but Downslope is expecting {len(expected)} features as input."
            )
        names = list(expected)
    return table_of(names, columns)


def table_of(names: list[str], columns: list[Cells], options: ReadOptions | None = None) -> Table:
    lengths = sorted({len(column) for column in columns})
    if len(lengths) > 1:
        raise InputError(f"The inputs have inconsistent numbers of rows: {', '.join(map(str, lengths))}.")

    def chunks() -> Iterator[Chunk]:
        step = rows_per_chunk(len(columns))
        for start in range(0, lengths[0] if lengths else 0, step):
            yield [column[start : start + step] for column in columns]

    return Table("the data", names, chunks, options or ReadOptions())
