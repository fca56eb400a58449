"""Inputs that need none of scikit-learn's validation, which takes 10 to 100 times as long as predicting one row.

Each function gives the array that validation would give. It gives None for anything that might get a warning, an
error or a conversion of its own, and the caller then asks scikit-learn.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope.engine import Array

NUMBERS = "biuf"  # as kinds of dtype


def columns_of(X: Any) -> dict[str, int]:
    """The fitted attributes that a first fit takes from a bare matrix, and none for anything else."""
    return {"n_features_in_": X.shape[1]} if type(X) is np.ndarray and X.ndim == 2 and X.size else {}


def plain_rows(X: Any, fitted: Mapping[str, Any]) -> Array | None:
    """Rows of numbers with the columns that these fitted attributes describe. They may still hold NaN."""
    names = fitted.get("feature_names_in_")
    if type(X) is np.ndarray or type(X) is list:
        rows = _array_of(X) if names is None else None
    elif _is(X, "pandas", "DataFrame"):
        rows = _numbers_in(X) if _are_named(X.columns.tolist(), names) else None
    else:
        rows = _array_of(X) if _is(X, "polars", "DataFrame") and _are_named(X.columns, names) else None
    if rows is None or rows.shape[1:] != (fitted.get("n_features_in_"),):
        return None
    return rows if len(rows) and rows.dtype.kind in NUMBERS else None


def plain_training_rows(X: Any, fitted: Mapping[str, Any]) -> Array | None:
    """Finite floats. scikit-learn keeps float32 only where NumPy or pandas holds it."""
    rows = plain_rows(X, fitted) if fitted else None
    if rows is None:
        return None
    if not (rows.dtype == np.float32 and (rows is X or _is(X, "pandas", "DataFrame"))):
        rows = rows.astype(np.float64, copy=False)
    return rows if np.isfinite(rows).all() else None


def plain_targets(y: Any, n_rows: int, allows_text: bool) -> Array | None:
    """One finite number, or one text, for each row."""
    is_pandas = _is(y, "pandas", "Series")
    targets = _array_of(y) if is_pandas or type(y) in (np.ndarray, list) or _is(y, "polars", "Series") else None
    if targets is None or targets.shape != (n_rows,):
        return None
    if targets.dtype.kind in NUMBERS:
        is_plain = (not is_pandas or isinstance(y.dtype, np.dtype)) and bool(np.isfinite(targets).all())
    else:
        is_plain = allows_text and (targets.dtype.kind == "U" or set(map(type, targets.tolist())) == {str})
    return targets if is_plain else None


def plain_classes(y: Any) -> Array | None:
    """The sorted labels among whole numbers or texts."""
    if y.ndim == 1 and y.dtype.kind == "i":
        return np.unique(y)
    labels = set(y.tolist()) if y.ndim == 1 and y.dtype.kind in "UO" and isinstance(y[0], str) else ()
    return np.array(sorted(labels)) if set(map(type, labels)) == {str} else None


def _is(data: Any, library: str, name: str) -> bool:
    """Whether it is of exactly this class, without importing the library."""
    return type(data) is getattr(sys.modules.get(library), name, None)


def _array_of(data: Any) -> Array | None:
    try:
        return np.asarray(data)
    except (TypeError, ValueError):
        return None


def _are_named(columns: list[Any], names: Array | None) -> bool:
    """Without names, pandas numbers its columns."""
    if names is None:
        return columns == list(range(len(columns)))
    return columns == list(names) and set(map(type, columns)) == {str}


def _numbers_in(frame: Any) -> Array | None:
    """pandas' own types, such as the sparse and the nullable ones, are left to scikit-learn."""
    dtypes = set(frame.dtypes.tolist())
    if not dtypes or not all(isinstance(dtype, np.dtype) and dtype.kind in NUMBERS for dtype in dtypes):
        return None
    return np.asarray(frame.to_numpy(np.result_type(*dtypes)))
