"""Checks on settings and arrays, with messages that name the thing, the rule and the value."""

import math
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from downslope.errors import InputError, TooLargeError
from downslope.memory import require_memory

_CHUNK = 1 << 18  # numbers checked at a time, so that checking a data set takes no memory of its size


def whole(name: str, value: Any, least: int = 1) -> int:
    if type(value) is int and least <= value < 2**63:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) >= 2**63:
        raise InputError(f"{name} must be below 2**63, not {value!r}.")
    return int(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """People write 1e6 for a million steps."""
    return whole(name, int(value) if isinstance(value, float) and value.is_integer() else value, least)


def number(
    name: str,
    value: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    most: float | None = None,
) -> float:
    is_finite = isinstance(value, (float, int, Real)) and not isinstance(value, bool) and math.isfinite(value)
    if (
        is_finite
        and (least is None or value >= least)
        and (above is None or value > above)
        and (below is None or value < below)
        and (most is None or value <= most)
    ):
        return float(value)
    bounds = {"at least": least, "above": above, "below": below, "at most": most}
    rule = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
    raise InputError(f"{name} must be a finite number{', ' if rule else ''}{rule}, not {value!r}.")


def precision(dtype: Any) -> np.dtype[Any]:
    for name, kind in (("float32", np.float32), ("float64", np.float64)):
        if dtype is not None and (dtype is kind or dtype == name):
            return np.dtype(name)
    raise InputError(f'dtype must be "float32" or "float64", not {dtype!r}.')


def product_precision(value: Any) -> str:
    if not (isinstance(value, str) and value in ("full", "mixed")):
        raise InputError(f'precision must be "full" or "mixed", not {value!r}.')
    return value


def numbers(name: str, values: ArrayLike, dtype: DTypeLike, may_be_missing: bool = False) -> NDArray[Any]:
    """A contiguous array of finite numbers, or missing ones. One that is so, and of this dtype, is not copied."""
    if may_be_missing and isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise InputError(f"{name} has masked values. Fill them in or drop those rows.")
    if hasattr(values, "tocsr"):
        raise InputError(f"{name} is sparse. Pass {name}.toarray(), or use MLPClassifier or MLPRegressor.")
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {'text' if given.dtype.kind in 'SUT' else given.dtype}")
        array = given
        if not (given.dtype == dtype and given.flags.c_contiguous and given.flags.aligned):
            require_memory(given.size * np.dtype(dtype).itemsize, f"Converting {name}", "Pass it as a memory map.")
            if given.dtype.kind in "biu":  # These are finite in any precision.
                return given.astype(dtype, order="C")
            with np.errstate(over="ignore"):
                array = given.astype(dtype, order="C")
    except TooLargeError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {_first_misfit(values) or error}.") from error
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        if not np.logical_and.reduce(is_usable := ~np.isinf(chunk) if may_be_missing else np.isfinite(chunk)):
            index = np.unravel_index(start + np.argmin(is_usable), array.shape)
            place, value = f"{name}[{', '.join(map(str, index))}]", given[index]
            if value is not None and math.isfinite(float(value)):
                raise InputError(f"{place} is {value}, which is too large for {array.dtype}. Scale it down.")
            raise InputError(f"{place} is {value}. Every value must be finite: fill it in or drop its row.")
    return array


def _first_misfit(values: Any) -> str | None:
    """Where text or a missing-value marker first stands, with the column's name if it has one."""
    try:
        cells = np.asarray(values, object)
    except ValueError:
        return None
    for index, value in np.ndenumerate(cells):
        if not (value is None or isinstance(value, Number | np.bool_) or np.ndim(value)) and index:
            columns = list(getattr(values, "columns", ()))
            place = f"row {index[0]}" + (
                f' of column "{columns[index[1]] if columns else index[1]}"' if index[1:] else ""
            )
            kind = "text, " if isinstance(value, str) else ""
            return (
                f"{place} holds {kind}{value!r:.40}. Encode it, or use TabularClassifier or TabularRegressor, which do"
            )
    return None


def rows(name: str, values: ArrayLike, dtype: DTypeLike, n_columns: int, of: str) -> NDArray[Any]:
    """A (rows, n_columns) array of finite numbers. `of` says what the columns are, for the message."""
    array = numbers(name, values, dtype)
    if array.ndim == 1 and n_columns == 1:
        return array.reshape(-1, 1)
    if array.ndim != 2 or array.shape[1] != n_columns:
        hint = f" For a single row, pass [{name}]." if array.shape == (n_columns,) else ""
        raise InputError(
            f"{name} must have shape (rows, {n_columns}), a column for each {of}, not {array.shape}.{hint}"
        )
    return array
