"""What an estimator hands to a solver."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from downslope.estimators.mlp.data import Data
from downslope.estimators.mlp.perceptron import Perceptron
from downslope.estimators.mlp.settings import Settings
from downslope.nn.losses import Loss

NOT_FINITE = (
    "Solver produced non-finite parameter weights. The input data may contain large values and need to be preprocessed."
)

Judge = Callable[[float], float]
"""From the validation loss to the validation score, of which more is better."""


class Curves:
    """The fitted attributes that tell how training went. As in scikit-learn, each exists only once a solver sets it."""

    n_iter_: int
    t_: int
    loss_: float
    loss_curve_: list[float]
    # Which of the rest are None depends on early stopping and validation.
    best_loss_: Any
    best_validation_score_: Any
    validation_scores_: Any
    validation_loss_curve_: Any


CURVES = tuple(Curves.__annotations__)


def curves_after(fitted: Mapping[str, Any]) -> Curves:
    """For a further call of a solver. The lists are the same ones, and go on."""
    curves = Curves()
    vars(curves).update({name: fitted[name] for name in CURVES if name in fitted})
    curves.n_iter_, curves.t_ = 0, fitted.get("t_", 0)
    return curves


def open_for_epochs(curves: Curves, early_stopping: bool, has_validation: bool, is_fresh: bool) -> None:
    """The best values so far do not outlast a warm start, since the data may be new."""
    known = vars(curves)
    known.setdefault("loss_curve_", [])
    for name, is_kept in ("validation_loss_curve_", has_validation), ("validation_scores_", early_stopping):
        known[name] = (known.get(name) or []) if is_kept else known.get(name)
    if early_stopping:
        curves.best_loss_, curves.best_validation_score_ = None, -math.inf
    elif is_fresh or known.get("best_loss_") is None:
        curves.best_loss_, curves.best_validation_score_ = math.inf, None


@dataclass
class Job:
    settings: Settings
    model: Perceptron
    data: Data
    loss: Loss
    curves: Curves
    asks_to_stop: Callable[[Curves], bool]
    """Calls the user's callbacks, which may change the weights and `settings.learning_rate_init`."""
    notices: list[Warning] = field(default_factory=list)
    """They are given when the fit is complete, so a filter that makes errors of them does not undo it."""
