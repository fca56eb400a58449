"""From a fitted scikit-learn MLP to ours, and back."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from downslope.errors import InputError
from downslope.estimators.model import sizes_of
from downslope.nn.activations import Identity, ReLU, Sigmoid, Tanh

if TYPE_CHECKING:
    from downslope.estimators.base import BaseMLP

M = TypeVar("M", bound="BaseMLP")

FITTED = (
    *("coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_"),
    *("n_features_in_", "feature_names_in_", "classes_"),
    *("n_iter_", "t_", "loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
)
_ACTIVATIONS: dict[type, str] = {Identity: "identity", Sigmoid: "logistic", Tanh: "tanh", ReLU: "relu"}


def from_sklearn(kind: type[M], theirs: Any) -> M:
    if not isinstance(theirs, kind._sklearn_class):
        name = f"{type(theirs).__module__}.{type(theirs).__name__}"
        raise InputError(f"Expected scikit-learn's {kind._sklearn_class.__name__}, not a {name}.")
    check_is_fitted(theirs, "coefs_")
    ours = kind(**deepcopy({name: getattr(theirs, name) for name in kind._sklearn_class._parameter_constraints}))
    _copy_fitted(theirs, ours)
    if hasattr(theirs, "classes_"):
        ours.__dict__["_has_sparse_labels"] = theirs._label_binarizer.sparse_input_
    ours._own_model()
    return ours


def to_sklearn(ours: "BaseMLP") -> Any:
    check_is_fitted(ours, "coefs_")
    constraints = ours._sklearn_class._parameter_constraints
    settings = {name: value for name in constraints if _allows(constraints, name, value := getattr(ours, name))}
    theirs = ours._sklearn_class(**deepcopy(settings)).set_params(activation=_one_activation(ours))
    if ours.out_activation_ == "exp":
        theirs.set_params(loss="poisson")
    _copy_fitted(ours, theirs)
    # What it expects to find when it trains on.
    theirs._no_improvement_count = 0
    theirs._best_coefs, theirs._best_intercepts = deepcopy((theirs.coefs_, theirs.intercepts_))
    if hasattr(ours, "classes_"):
        y = ours.classes_
        if ours.out_activation_ == "logistic" and ours.n_outputs_ > 1:
            y = sparse.eye_array(len(y), format="csr") if ours._has_sparse_labels else np.eye(len(y))
        theirs._label_binarizer = LabelBinarizer().fit(y)
    return theirs


def _copy_fitted(source: Any, target: Any) -> None:
    vars(target).update({name: deepcopy(value) for name, value in vars(source).items() if name in FITTED})


def _allows(constraints: dict[str, Any], name: str, value: Any) -> bool:
    try:
        validate_parameter_constraints(constraints, {name: value}, "")
    except InvalidParameterError:
        return False
    return True


def _one_activation(ours: "BaseMLP") -> str:
    activations = ours._form().architecture(sizes_of(ours.coefs_, ours.intercepts_)).activations
    kinds = set(map(type, activations)) or {ReLU}
    if len(kinds) > 1 or not kinds <= _ACTIVATIONS.keys():
        raise InputError(
            f"scikit-learn needs one of {', '.join(_ACTIVATIONS.values())} for all hidden layers, "
            f"so it cannot take activation={ours.activation!r}."
        )
    return _ACTIVATIONS[kinds.pop()]
