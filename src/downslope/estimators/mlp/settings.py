"""The constructor arguments that both estimators take by keyword, and the values that each allows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.estimators.mlp.allowed import ARRAY, COUNT, FLAG, FUNCTION, LIST, NONE, Allowed, instance, number, one_of
from downslope.estimators.mlp.conventions import EarlyEpsilonAdam
from downslope.nn.activations import Activation
from downslope.nn.curvature import LBFGS, FullBatchOptimizer, LevenbergMarquardt
from downslope.nn.optimizers import SGD, SOAP, AdaGrad, AdamW, Muon, Optimizer, RMSProp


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
    precision: str = "full"


def takes_all_rows(settings: Settings) -> bool:
    return settings.solver in ("lbfgs", "lm") or isinstance(settings.solver, FullBatchOptimizer)


def optimizer_for(settings: Settings) -> Optimizer:
    return _OPTIMIZERS[settings.solver](settings) if isinstance(settings.solver, str) else settings.solver


_OPTIMIZERS: dict[str, Callable[[Settings], Optimizer]] = {
    "sgd": lambda given: SGD(given.learning_rate_init, given.momentum, given.nesterovs_momentum),
    "adam": lambda given: EarlyEpsilonAdam(given.learning_rate_init, given.beta_1, given.beta_2, given.epsilon),
    "adamw": lambda given: AdamW(given.learning_rate_init, given.beta_1, given.beta_2, given.epsilon),
    "lbfgs": lambda given: LBFGS(rescale=False),
    "lm": lambda given: LevenbergMarquardt(),
    "adagrad": lambda given: AdaGrad(given.learning_rate_init, given.epsilon),
    "rmsprop": lambda given: RMSProp(given.learning_rate_init, epsilon=given.epsilon),
    "soap": lambda given: SOAP(given.learning_rate_init, epsilon=given.epsilon),
    "muon": lambda given: Muon(given.learning_rate_init, given.beta_1, given.beta_2, given.epsilon),
}

SKLEARN_CHOICES = {
    "solver": one_of(["adam", "lbfgs", "sgd"]),
    "learning_rate": one_of(["adaptive", "constant", "invscaling"]),
    "loss": one_of(["poisson", "squared_error"]),
}
"""Where we take more than scikit-learn does, what it takes."""

_ACTIVATIONS = one_of({"logistic", *Activation.built_in} - {"softmax"})
ALLOWED = {
    "hidden_layer_sizes": ARRAY | COUNT,
    "activation": _ACTIVATIONS | instance("an Activation", Activation) | FUNCTION | LIST,
    "solver": one_of(_OPTIMIZERS) | instance("an Optimizer", Optimizer),
    "batch_size": one_of(["auto"]) | COUNT,
    "learning_rate": SKLEARN_CHOICES["learning_rate"] | FUNCTION,
    "random_state": number(f"[0, {2**32 - 1}]", is_whole=True)
    | instance("a RandomState", np.random.RandomState)
    | NONE,
    "verbose": number("[0, inf)", is_whole=True) | FLAG,
    "momentum": number("[0, 1]"),
    "n_iter_no_change": COUNT | Allowed("inf", lambda value: isinstance(value, float) and value == math.inf),
    **dict.fromkeys(("alpha", "power_t", "tol"), number("[0, inf)")),
    **dict.fromkeys(("learning_rate_init", "epsilon"), number("(0, inf)")),
    **dict.fromkeys(("validation_fraction", "beta_1", "beta_2"), number("[0, 1)")),
    **dict.fromkeys(("max_iter", "max_fun"), COUNT),
    **dict.fromkeys(("shuffle", "warm_start", "nesterovs_momentum", "early_stopping", "progress"), FLAG),
    "dropout": number("[0, 1)") | LIST,
    "scoring": instance("a str", str) | FUNCTION | NONE,
    "callbacks": Allowed("a list of functions", lambda value: LIST.holds_for(value) and all(map(callable, value)))
    | NONE,
    "max_time": number("(0, inf)") | NONE,
    "threads": COUNT | NONE,
    "precision": one_of(["full", "mixed"]),
}
