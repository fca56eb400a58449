"""Optimizers. Each `rule` moves one weight w, given its gradient g and the number t of this update, counted from 1.

Further arguments are the optimizer's memory for that weight. They start at 0, and the rule returns them after w.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import sqrt
from typing import Any, ClassVar, Self

import numpy as np

from downslope import checks, ops
from downslope.engine.compiler.fingerprint import is_ours, mentions
from downslope.engine.tracing import Parameter, Value, walk
from downslope.errors import InputError
from downslope.nn.matrix_rules import MatrixRule, memory_in
from downslope.nn.rules import Rule, worked_out_once


@dataclass(frozen=True)
class Optimizer(Rule, MatrixRule):
    """Subclass this and write `rule(self, w, g, t, ...)` to define your own. It runs as fast as the ones below.

    In the rule, `self.learning_rate` follows the schedule, and `self.weight_decay`, if there is one, is 0 for biases.

    Or write `matrix_rule(self, W, G, t, ...)`, which gets a whole parameter as traced values, for `downslope.ops`.
    A vector is a matrix of one row there. With both rules, matrices follow this one and vectors the other.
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

    def at_rate(self, learning_rate: float) -> Self:
        return type(self)(**{**vars(self), "learning_rate": learning_rate})

    def chosen_rule(self) -> Callable[..., Any]:
        rule: Callable[..., Any] | None = getattr(type(self), "rule", None)
        if rule is None or rule.__code__.co_argcount < 4:
            raise InputError(f"The optimizer {self.name} needs a method {self.needs}.")
        return rule

    @worked_out_once
    def check_use(self, dtype: np.dtype[Any], has_schedule: bool) -> None:
        """Refuse settings that this precision would round out of their range, and a schedule that would do nothing."""
        if has_schedule and not self._reads_rate():
            raise InputError(f"A schedule scales self.learning_rate, which the rule of {self.name} never reads.")
        floats = {f.name: value for f in fields(self) if isinstance(value := getattr(self, f.name), float)}
        largest, tiny = float(np.finfo(dtype).max), float(np.finfo(dtype).tiny)
        try:
            replace(
                self, **{n: float(dtype.type(min(v, largest))) if abs(v) >= tiny else 0.0 for n, v in floats.items()}
            )
        except InputError as error:
            raise InputError(f'In {dtype}, {error} Use a less extreme value, or dtype="float64".') from None

    def rule_key(self) -> object:
        """Equal for optimizers that can share a recorded update. None for a user's matrix rule, which may be edited."""
        if not hasattr(self, "matrix_rule"):
            return type(self), self.chosen_rule(), tuple(self.numbers())
        return replace(self, learning_rate=0) if self.is_built_in else None

    def _reads_rate(self) -> bool:
        if self.has_matrix_rule_only():
            given, changes = self.traced(2, 2)
            return given["learning_rate"] in set(walk(changes.values()))
        return is_ours(rule := self.chosen_rule()) or mentions(rule, "learning_rate")

    def memory_names(self) -> tuple[str, ...]:
        return () if self.has_matrix_rule_only() else memory_in(self.chosen_rule())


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


# Adam straightens a canyon only along the axes. The next two turn with it, since they see a layer's whole matrix W, of
# shape (inputs, outputs), and its gradient G. The parameters that they leave follow Adam's rule.


@dataclass(frozen=True)
class SOAP(Adam):
    """Adam, run on the gradient as seen in the eigenvectors of GGᵀ and GᵀG (Vyas and others, 2024, algorithm 3).

    The eigenvectors are renewed at each of the first `renew_every` updates, and from then on that often. A side of
    more than `widest` units keeps its axes, since turning it would cost their number squared. Tables of
    categories and vectors follow Adam's rule.
    """

    name = "soap"
    learning_rate: float = 0.003
    beta1: float = 0.95
    beta2: float = 0.95
    epsilon: float = 1e-8
    renew_every: int = 20
    widest: int = 512

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("renew_every", checks.whole("renew_every", self.renew_every), most=2**31)
        checks.whole("widest", self.widest)

    def takes_whole(self, parameter: Parameter) -> bool:
        return len(parameter.shape) == 2 and not parameter.by_rows and any(map(self._turns, parameter.shape))

    def memory_shapes(self, n_rows: int, n_columns: int) -> dict[str, tuple[int, int] | None]:
        left, right = ((n, n) if self._turns(n) else None for n in (n_rows, n_columns))
        return {"L": left, "Q_L": left, "R": right, "Q_R": right}

    def _turns(self, side: int) -> bool:
        return 1 < side <= self.widest

    def matrix_rule(
        self, W: Value, G: Value, t: Value, m: Value, v: Value, L: Any, R: Any, Q_L: Any, Q_R: Any
    ) -> tuple[Value, ...]:
        """Q_L and Q_R start at 0, so the first update only finds them."""

        def turned(X: Value) -> Value:
            X = X if Q_L is None else Q_L.T @ X
            return X if Q_R is None else X @ Q_R

        def turned_back(X: Value) -> Value:
            X = X if Q_L is None else Q_L @ X
            return X if Q_R is None else X @ Q_R.T

        m = self.beta1 * m + (1 - self.beta1) * G
        v = self.beta2 * v + (1 - self.beta2) * turned(G) ** 2
        m_hat = turned(m) / (1 - self.beta1**t)
        v_hat = v / (1 - self.beta2**t)
        W = W - self.learning_rate * (turned_back(m_hat / (ops.sqrt(v_hat) + self.epsilon)) + self.weight_decay * W)
        if L is not None:
            L = self.beta2 * L + (1 - self.beta2) * (G @ G.T)
            Q_L = ops.eigenvectors(L, Q_L, self.renew_every)
        if R is not None:
            R = self.beta2 * R + (1 - self.beta2) * (G.T @ G)
            Q_R = ops.eigenvectors(R, Q_R, self.renew_every)
        return W, m, v, L, R, Q_L, Q_R


@dataclass(frozen=True)
class Muon(Adam):
    """Nesterov's momentum, made nearly orthogonal, for the weights of hidden layers (Jordan and others, 2024).

    The step is scaled to the usual size of Adam's, as in PyTorch's "match_rms_adamw", so one rate serves both.
    """

    name = "muon"
    learning_rate: float = 0.003
    momentum: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("momentum", self.momentum, least=0, below=1)

    def takes_whole(self, parameter: Parameter) -> bool:
        return parameter.is_hidden

    def matrix_rule(self, W: Value, G: Value, t: Value, m: Value) -> tuple[Value, ...]:
        m = self.momentum * m + (1 - self.momentum) * G
        ahead = self.momentum * m + (1 - self.momentum) * G
        step = 0.2 * sqrt(max(W.shape)) * _orthogonalized(ahead / (ops.norm(ahead) + self.epsilon))
        return W - self.learning_rate * (step + self.weight_decay * W), m


def _orthogonalized(X: Value) -> Value:
    """Five Newton–Schulz steps take singular values of at most 1 to about 1. They work on the shorter side."""
    if X.shape[0] > X.shape[1]:
        return _orthogonalized(X.T).T
    for _ in range(5):
        A = X @ X.T
        X = 3.4445 * X + (-4.7750 * A + 2.0315 * (A @ A)) @ X
    return X
