"""The constructor arguments that both estimators take by keyword, and the values that each allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from sklearn.neural_network import MLPClassifier
from sklearn.utils._param_validation import Interval, StrOptions

from downslope.estimators.stochastic import OPTIMIZERS
from downslope.nn.activations import Activation
from downslope.nn.optimizers import Optimizer


@dataclass(kw_only=True, repr=False, eq=False)
class Settings:
    solver: Any = "adam"
    alpha: float = 0.0001
    batch_size: Any = "auto"
    learning_rate: Any = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 0.0001
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-08
    n_iter_no_change: float = 10
    max_fun: int = 15000
    # scikit-learn has none of the rest.
    dropout: float | Sequence[float] = 0.0
    scoring: str | Callable[..., float] | None = None
    callbacks: Sequence[Callable[[Any], bool | None]] | None = None
    max_time: float | None = None
    progress: bool = False
    threads: int | None = None


# What scikit-learn allows is allowed here, and what it refuses gets its error.
_THEIRS = MLPClassifier._parameter_constraints
CONSTRAINTS: dict[str, list[Any]] = {
    **_THEIRS,
    "activation": [StrOptions({"logistic", *Activation.built_in} - {"softmax"}), Activation, list, tuple],
    "solver": [StrOptions({"lbfgs", *OPTIMIZERS}), Optimizer],
    "learning_rate": [*_THEIRS["learning_rate"], callable],
    "dropout": [Interval(Real, 0, 1, closed="left"), list, tuple],
    "scoring": [str, callable, None],
    "callbacks": [list, tuple, None],
    "max_time": [Interval(Real, 0, None, closed="neither"), None],
    "progress": ["boolean"],
    "threads": [Interval(Integral, 1, None, closed="left"), None],
}
