"""From a fitted scikit-learn MLP to ours, and back. It has no public way to be given weights."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from downslope.errors import InputError
from downslope.estimators.mlp.job import CURVES
from downslope.estimators.mlp.settings import SKLEARN_CHOICES
from downslope.nn.activations import Activation

FITTED = (
    *("coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_"),
    *("n_features_in_", "feature_names_in_", "classes_", *CURVES),
)
_ACTIVATIONS = {"identity": "identity", "sigmoid": "logistic", "tanh": "tanh", "relu": "relu"}


def attributes_of(theirs: Any, kind: Any) -> dict[str, Any]:
    """Copies of the settings and the fitted attributes of an instance of scikit-learn's class."""
    if not isinstance(theirs, kind):
        name = f"{type(theirs).__module__}.{type(theirs).__name__}"
        raise InputError(f"Expected scikit-learn's {kind.__name__}, not a {name}.")
    check_is_fitted(theirs, "coefs_")
    found = deepcopy({name: value for name, value in vars(theirs).items() if name in (*kind().get_params(), *FITTED)})
    if hasattr(theirs, "classes_"):
        found["_has_sparse_labels"] = theirs._label_binarizer.sparse_input_
    return found


def to_sklearn(kind: Any, ours: Mapping[str, Any], activations: Sequence[Activation]) -> Any:
    """An instance of scikit-learn's class, from the attributes of one of ours."""
    theirs = kind(activation=_one_activation(activations, ours["activation"]))
    for name in (theirs.get_params().keys() & ours.keys()) - {"activation"}:
        if name not in SKLEARN_CHOICES or SKLEARN_CHOICES[name].holds_for(ours[name]):
            setattr(theirs, name, deepcopy(ours[name]))
    if ours["out_activation_"] == "exp":
        theirs.set_params(loss="poisson")
    vars(theirs).update(deepcopy({name: ours[name] for name in FITTED if name in ours}))
    # What it expects to find when it trains on.
    theirs._no_improvement_count = 0
    theirs._best_coefs, theirs._best_intercepts = deepcopy((theirs.coefs_, theirs.intercepts_))
    if (y := ours.get("classes_")) is not None:
        if theirs.out_activation_ == "logistic" and theirs.n_outputs_ > 1:
            y = sparse.eye_array(len(y), format="csr") if ours.get("_has_sparse_labels") else np.eye(len(y))
        theirs._label_binarizer = LabelBinarizer().fit(y)
    return theirs


def _one_activation(activations: Sequence[Activation], given: Any) -> str:
    names = {None if one.describe()["custom"] else _ACTIVATIONS.get(one.name) for one in activations} or {"relu"}
    if len(names) > 1 or (name := names.pop()) is None:
        raise InputError(
            f"scikit-learn needs one of {', '.join(_ACTIVATIONS.values())} for all hidden layers, "
            f"so it cannot take activation={given!r}."
        )
    return name
