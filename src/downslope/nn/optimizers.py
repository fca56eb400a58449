"""Optimizers. Each `rule` moves one weight w, given its gradient g and the number t of this update, counted from 1.

Further arguments are the optimizer's memory for that weight. They start at 0, and the rule returns them after w.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import sqrt
from typing import Any, ClassVar

import numpy as np

from downslope import checks
from downslope.engine.compiler.fingerprint import is_ours, mentions
from downslope.errors import InputError
from downslope.nn.rules import Rule, worked_out_once


@dataclass(frozen=True)
class Optimizer(Rule):
    """Subclass this and write `rule(self, w, g, t, ...)` to define your own. It runs as fast as the ones below.

    In the rule, `self.learning_rate` follows the schedule, and `self.weight_decay`, if there is one, is 0 for biases.
    """

    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "rule(self, w, g, t, ...) that returns the new w and its memory"
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        if callable(self.learning_rate):
            raise InputError(
                "learning_rate must be a number, not a schedule. Give the schedule to train, where it scales that "
                "number: train(..., optimizer=Adam(0.01), schedule=CosineDecay(epochs=100))."
            )
        checks.number("learning_rate", self.learning_rate, least=0)

    def chosen_rule(self) -> Callable[..., Any]:
        rule: Callable[..., Any] | None = getattr(type(self), "rule", None)
        if rule is None or rule.__code__.co_argcount < 4:
            raise InputError(f"The optimizer {self.name} needs a method {self.needs}.")
        return rule

    @worked_out_once
    def check_use(self, dtype: np.dtype[Any], has_schedule: bool) -> None:
        """Refuse settings that this precision would round out of their range, and a schedule that would do nothing."""
        if has_schedule and not is_ours(rule := self.chosen_rule()) and not mentions(rule, "learning_rate"):
            raise InputError(f"A schedule scales self.learning_rate, which the rule of {self.name} never reads.")
        floats = {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), float)}
        largest, tiny = float(np.finfo(dtype).max), float(np.finfo(dtype).tiny)
        try:
            replace(
                self, **{n: float(dtype.type(min(v, largest))) if abs(v) >= tiny else 0.0 for n, v in floats.items()}
            )
        except InputError as error:
            raise InputError(f'In {dtype}, {error} Use a less extreme value, or dtype="float64".') from None

    def memory_names(self) -> tuple[str, ...]:
        code = self.chosen_rule().__code__
        return code.co_varnames[4 : code.co_argcount]


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent: plain, with momentum, or with Nesterov's momentum."""

    name = "sgd"
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("momentum", self.momentum, least=0, most=1)

    def rule(self, w: float, g: float, t: float) -> float:
        return w - self.learning_rate * g

    def with_momentum(self, w: float, g: float, t: float, v: float) -> tuple[float, float]:
        v = self.momentum * v - self.learning_rate * g
        return w + v, v

    def with_nesterov(self, w: float, g: float, t: float, v: float) -> tuple[float, float]:
        v = self.momentum * v - self.learning_rate * g
        return w + self.momentum * v - self.learning_rate * g, v

    def chosen_rule(self) -> Callable[..., Any]:
        if self.momentum == 0 or type(self).rule is not SGD.rule:
            return super().chosen_rule()
        return SGD.with_nesterov if self.nesterov else SGD.with_momentum


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """Scale the step by the size of all gradients so far."""

    name = "adagrad"
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("epsilon", self.epsilon, above=0)

    def rule(self, w: float, g: float, t: float, r: float) -> tuple[float, float]:
        r = r + g * g
        return w - self.learning_rate * g / (sqrt(r) + self.epsilon), r


@dataclass(frozen=True)
class RMSProp(Optimizer):
    """Scale the step by the running size of the gradient. Epsilon is inside the root, as in Keras."""

    name = "rmsprop"
    learning_rate: float = 0.001
    rho: float = 0.9
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("rho", self.rho, least=0, below=1)
        checks.number("epsilon", self.epsilon, above=0)

    def rule(self, w: float, g: float, t: float, r: float) -> tuple[float, float]:
        r = self.rho * r + (1 - self.rho) * g * g
        return w - self.learning_rate * g / sqrt(r + self.epsilon), r


@dataclass(frozen=True)
class Adam(Optimizer):
    """Momentum and RMSProp together, each corrected for its start at 0. Epsilon is outside the root, as in PyTorch.

    With `weight_decay` this is AdamW: weights, but not biases, also shrink by that share of the learning rate.
    """

    name = "adam"
    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("beta1", self.beta1, least=0, below=1)
        checks.number("beta2", self.beta2, least=0, below=1)
        checks.number("epsilon", self.epsilon, above=0)
        checks.number("weight_decay", self.weight_decay, least=0)

    def rule(self, w: float, g: float, t: float, m: float, v: float) -> tuple[float, float, float]:
        w = w - self.learning_rate * self.weight_decay * w
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * g * g
        m_hat = m / (1 - self.beta1**t)
        v_hat = v / (1 - self.beta2**t)
        return w - self.learning_rate * m_hat / (sqrt(v_hat) + self.epsilon), m, v


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam, with PyTorch's default weight decay."""

    name = "adamw"
    weight_decay: float = 0.01
