"""From a classifier's labels to the network's targets and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target, unique_labels

from downslope.engine import Array
from downslope.errors import InputError, suggestion
from downslope.estimators.mlp.plain import plain_classes


def classes_in(y: Any) -> Array:
    """The sorted labels or, for a matrix with a column for each label, the columns' numbers."""
    if (classes := plain_classes(y)) is not None:
        return classes
    if y.ndim == 2 and "multioutput" in type_of_target(y, input_name="y"):
        raise InputError("Multioutput target data is not supported with label binarization")
    return np.asarray(unique_labels(y))


def encode(y: Any, classes: Array, name: str = "y") -> Array:
    """One column of class indices, or a column of 0 and 1 for each label."""
    if y.ndim == 2:
        return _indicators(y, classes, name)
    try:
        indices: Array = classes.searchsorted(y)
        if (classes.take(indices, mode="clip") == y).all():
            return indices.reshape(-1, 1)
    except TypeError:  # Text and numbers have no order between them.
        pass
    raise InputError(
        f"`{name}` has classes not in `self.classes_`. `self.classes_` has {classes}. '{name}' has {unique_labels(y)}."
    )


def _indicators(y: Any, classes: Array, name: str) -> Array:
    if not np.array_equal(classes_in(y), np.arange(len(classes))):
        raise InputError(f"{name} has {y.shape[1]} columns of labels, and the classes are {classes}.")
    y = y.toarray() if sparse.issparse(y) else y
    is_on = y != 0
    if is_on.all() and y.min() != y.max():
        raise InputError(f"Multilabel {name} must mark absent labels with 0, and it holds {y.min()} and {y.max()}.")
    return np.asarray(is_on)


def class_weights(given: Mapping[Any, float] | str, classes: Array, indices: Array, weights: Array | None) -> Array:
    """One weight for each class. `indices` and `weights` are the training rows'."""
    if isinstance(given, str):
        numbers = np.arange(len(classes))
        with np.errstate(divide="ignore"):  # A class whose rows all weigh 0 stays at 0.
            found = compute_class_weight(given, classes=numbers, y=indices, sample_weight=weights)
        return np.where(np.isfinite(found), found, 0)
    labels = classes.tolist()
    unknown = [key for key in given if key not in labels]
    if unknown and any(label not in given for label in labels):  # Otherwise a class may just be absent from a fold.
        hint = suggestion(repr(unknown[0]), map(repr, labels))
        raise InputError(f"class_weight has a weight for {unknown[0]!r}, which is not a class. {hint}")
    found = np.array([given.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(found) & (found >= 0)).all():
        raise InputError(f"Each class_weight must be a finite number of at least 0, not {given!r}.")
    return found
