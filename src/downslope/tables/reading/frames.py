"""Data in memory as a table: pandas, Polars, Arrow, NumPy and records.

Numbers stay numbers. Everything else becomes the text that a CSV file would hold, so that one reading serves all.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.table import Cell, Cells, Chunk, ReadOptions, Table, check_width, rows_per_chunk

_FEW_ROWS = 8
_TRUTHS = np.array(["False", "True"], dtype=object)
_EXACT = 2**53
"""Below this, float64 holds each whole number. A longer ID is kept as text."""


def columns_of(data: Any) -> tuple[list[str] | None, list[Cells]]:
    """The names, if there are any, and the cells of a data frame, records, a dict of columns or a 2-D array."""
    names, columns = _split(data, is_bare=True)
    check_width(len(columns), "The data")
    return None if names is None else list(map(str, names)), list(map(cells_of, columns))


def categorical_names(data: Any) -> tuple[str, ...]:
    """The columns whose type says that they are categories, though they may look like numbers."""
    names, columns = _split(data, is_bare=True)
    pairs = zip(names or positional_names(len(columns)), columns, strict=True)
    return tuple(str(name) for name, column in pairs if _is_categorical(column))


def _is_categorical(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return False
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series.dtype in (nw.Categorical, nw.Enum)
    return hasattr(column, "categories") or hasattr(column, "dictionary")


def column_at(data: Any, position: int) -> Any:
    """One column, as the container holds it."""
    return _split(data)[1][position]


def collected(data: Any) -> Any:
    """A lazy frame's result. Each run of its query may give the rows in another order, so there must be only one."""
    frame = nw.from_native(data, pass_through=True) if not nw.dependencies.is_pandas_dataframe(data) else data
    return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else data


def _split(data: Any, is_bare: bool = False) -> tuple[list[Any] | None, list[Any]]:
    """The names and the columns of any container, each column still of the container's own kind."""
    if hasattr(data, "toarray"):
        raise InputError("Sparse data is not supported here. Convert it with .toarray().")
    if isinstance(data, Mapping) and not any(map(_is_column, data.values())):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(key for row in data for key in row)
        data = {name: np.fromiter((row.get(name) for row in data), object) for name in names}
    if isinstance(data, Mapping):
        return list(data), list(data.values())
    if nw.dependencies.is_pandas_dataframe(data):  # narwhals takes longer to wrap it than a few rows take to read
        labels = list(data.columns)
        is_named = any(name != position for position, name in enumerate(labels))
        return labels if is_named else None, _bare_columns(data) if is_bare else [column for _, column in data.items()]
    if hasattr(data, "column_names") and hasattr(data, "columns"):  # Arrow's tables and batches
        return list(data.column_names), list(data.columns)
    frame = nw.from_native(collected(data), pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.columns, [column.to_native() for column in frame.iter_columns()]
    array = _array(data)
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim != 2:
        raise InputError(
            f"Expected a data frame or a 2-D array, not {type(data).__name__} of shape {array.shape}. "
            "Reshape your data to one row per example."
        )
    return None, list(array.T)


def _bare_columns(frame: Any) -> list[Any]:
    """Those of a pandas frame, as arrays where `cells_of` needs no more. A series takes as long as a prediction."""
    # pandas has no public way to a column's array but through a series.
    arrays = getattr(frame, "_iter_column_arrays", lambda: (column.array for _, column in frame.items()))()
    return [one if isinstance(one, np.ndarray) or _is_labels(one) else frame.iloc[:, i] for i, one in enumerate(arrays)]


def _is_labels(column: Any) -> bool:
    """Whether pandas holds it as strings or as categories of strings."""
    dtype = getattr(column, "dtype", None)
    return getattr(getattr(getattr(dtype, "categories", column), "dtype", None), "type", None) is str


def _label_cells(column: Any) -> Cells:
    """Each distinct one becomes a Python string once."""
    is_coded = hasattr(column, "categories")
    if len(column) <= _FEW_ROWS and not is_coded:
        return _object_cells([column[row] for row in range(len(column))])
    codes, labels = (column.codes, column.categories.array) if is_coded else column.factorize()
    if len(codes) <= _FEW_ROWS:
        return _object_cells(["" if code < 0 else labels[code] for code in codes.tolist()])
    return packed(np.array([*labels.tolist(), ""], dtype=object).take(codes))


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _array(data: Any) -> Cells:
    if np.ma.isMaskedArray(data):
        return np.ma.asarray(data)
    return np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)


def cells_of(column: Any) -> Cells:
    """One column as numbers if it holds numbers, and otherwise as `Cell` objects."""
    if type(column) is np.ndarray:
        return _array_cells(column)
    if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind in "fiu":
        return _array_cells(_array(column))
    if getattr(getattr(dtype, "categories", None), "dtype", None) == np.float32:
        return np.asarray(column)  # As Python's floats, 0.1 would be the category 0.10000000149.
    if _is_labels(column):
        return _label_cells(getattr(column, "array", column))
    if getattr(getattr(column, "type", None), "extension_name", "").startswith("pandas."):
        column = column.to_pandas()  # Arrow holds a period such as 2024-01 as its count since 1970.
    if hasattr(column, "__arrow_c_array__"):
        import pyarrow

        column = pyarrow.chunked_array([pyarrow.array(column)])
    series = nw.from_native(column, series_only=True, pass_through=True)
    return _series_cells(series) if isinstance(series, nw.Series) else _array_cells(_array(column))


def _series_cells(series: nw.Series[Any]) -> Cells:
    kind = series.dtype
    if isinstance(kind, nw.Datetime):
        return _zoned_moments(series) if kind.time_zone else _array_cells(series.to_numpy())
    if kind.is_numeric() and not isinstance(kind, nw.Int128 | nw.UInt128 | nw.Decimal):
        numbers = series.to_numpy()  # Blanks turn whole numbers into floats.
        if kind.is_float() or numbers.dtype.kind != "f" or not np.any(np.abs(numbers) >= _EXACT):
            return _array_cells(numbers)
    values = series.to_list()
    if isinstance(kind, nw.Boolean | nw.Date):  # These repeat, so each is spelled once.
        values = list(map({value: cell_of(value) for value in set(values)}.__getitem__, values))
    return _object_cells(values)


def _array_cells(array: Cells) -> Cells:
    if array.ndim != 1:
        raise InputError(f"Expected one value for each row, not an array of shape {array.shape}.")
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if isinstance(array, np.ma.MaskedArray):
        cells = _array_cells(array.data)
        if cells.dtype.kind == "f":
            return np.where(np.ma.getmaskarray(array), np.nan, cells)
        return _object_cells(np.where(np.ma.getmaskarray(array), "", cells.astype(object)).tolist())
    if array.dtype.kind in "fiu":
        return array
    if array.dtype.kind == "b":
        return _TRUTHS[array.astype(np.intp)]
    if array.dtype.kind == "M":
        return _moments(array)
    return _object_cells((array.astype("timedelta64[us]") if array.dtype.kind == "m" else array).tolist())


def _object_cells(values: list[Any]) -> Cells:
    cells = np.array([value if type(value) is str else cell_of(value) for value in values], dtype=object)
    return cells if values and type(cells[0]) is str and cells[0] else packed(cells)


def packed(cells: Cells) -> Cells:
    """`Cell` objects as an array of numbers, if none of them is text."""
    if any(type(cell) is str and cell for cell in cells):
        return cells
    return np.where(cells == "", np.nan, cells).astype(np.float64)


def cell_of(value: Any) -> Cell:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating | Decimal | int | np.integer) and not isinstance(
        value, bool | np.timedelta64
    ):
        if value != value:
            return ""
        is_long = not isinstance(value, float | np.floating) and not -_EXACT < value < _EXACT
        return str(value) if is_long else float(value)
    if isinstance(value, timedelta):
        return f"{value.days} days {timedelta(0, value.seconds, value.microseconds)}"
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return "" if value is np.ma.masked or text in ("None", "NaT", "<NA>") else text


def _moments(moments: Cells) -> Cells:
    """Each as `str` writes a datetime, without making one."""
    texts = np.datetime_as_string(moments).tolist()
    spelled = [text.replace("T", " ").removesuffix(".000000000").removesuffix(".000000") for text in texts]
    return np.where(np.isnat(moments), "", np.array(spelled, dtype=object))


def _zoned_moments(series: nw.Series[Any]) -> Cells:
    """The local clock, and how far it is ahead of UTC."""
    local, utc = (one.dt.replace_time_zone(None).to_numpy() for one in (series, series.dt.convert_time_zone("UTC")))
    minutes = np.nan_to_num((local - utc) / np.timedelta64(1, "m")).astype(int).tolist()
    zones = {ahead: f"{'-' if ahead < 0 else '+'}{abs(ahead) // 60:02}:{abs(ahead) % 60:02}" for ahead in set(minutes)}
    pairs = zip(_moments(local), minutes, strict=True)
    return np.array([text and text + zones[ahead] for text, ahead in pairs], dtype=object)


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

    return Table("the data", names, chunks, options or ReadOptions(), has_nulls=True)
