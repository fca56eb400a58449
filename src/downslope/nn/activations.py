"""Activation functions. Each `rule` returns a = σ(z) and, beside it, the slope σ'(z) that backpropagation needs."""

from dataclasses import dataclass
from math import cos, erf, exp, expm1, log1p, sin, tanh
from typing import Any, ClassVar

from downslope import checks
from downslope.engine.language.words import Real
from downslope.nn.rules import Rule


class Activation(Rule):
    """Subclass this and write `rule` to define your own. It runs as fast as the ones below."""

    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "rule(self, z) that returns a and its slope"

    def rule(self, z: Real) -> tuple[Real, Real]:
        raise NotImplementedError


def sigmoid(z: Real) -> Real:
    return 1 / (1 + exp(-z))


def softplus_and_sigmoid(z: Real) -> tuple[Real, Real]:
    """log(1 + eᶻ) and its slope, from one exponential that cannot overflow."""
    e = exp(-abs(z))
    return (z if z > 0 else 0.0) + log1p(e), (1.0 if z > 0 else e) / (1 + e)


class Identity(Activation):
    name = "identity"

    def rule(self, z: Real) -> tuple[Real, Real]:
        return z, 1.0


class ReLU(Activation):
    """max(0, z). NaN comes through, so that it reaches the loss."""

    name = "relu"

    def rule(self, z: Real) -> tuple[Real, Real]:
        return (0.0, 0.0) if z <= 0 else (z, 1.0)


@dataclass(frozen=True)
class LeakyReLU(Activation):
    name = "leaky_relu"
    slope: float = 0.01

    def __post_init__(self) -> None:
        checks.number("slope", self.slope)

    def rule(self, z: Real) -> tuple[Real, Real]:
        slope = 1.0 if z > 0 else self.slope
        return slope * z, slope


class Sigmoid(Activation):
    name = "sigmoid"

    def rule(self, z: Real) -> tuple[Real, Real]:
        a = sigmoid(z)
        return a, a * (1 - a)


class Tanh(Activation):
    name = "tanh"

    def rule(self, z: Real) -> tuple[Real, Real]:
        a = tanh(z)
        return a, 1 - a * a


SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class SELU(Activation):
    """λ z above 0 and λ α (eᶻ − 1) below, with the constants that keep mean 0 and variance 1 from layer to layer."""

    name = "selu"

    def rule(self, z: Real) -> tuple[Real, Real]:
        below = SELU_SCALE * SELU_ALPHA * expm1(z)
        return (SELU_SCALE * z, SELU_SCALE) if z > 0 else (below, below + SELU_SCALE * SELU_ALPHA)


class GELU(Activation):
    """z Φ(z), with the exact normal distribution Φ and not its tanh approximation."""

    name = "gelu"

    def rule(self, z: Real) -> tuple[Real, Real]:
        distribution = 0.5 + 0.5 * erf(z * 0.7071067811865476)  # 1 / √2
        density = 0.3989422804014327 * exp(-0.5 * z * z)  # 1 / √(2π)
        return z * distribution, distribution + z * density


class SiLU(Activation):
    name = "silu"

    def rule(self, z: Real) -> tuple[Real, Real]:
        s = sigmoid(z)
        return z * s, s + z * s * (1 - s)


class Softplus(Activation):
    name = "softplus"

    def rule(self, z: Real) -> tuple[Real, Real]:
        return softplus_and_sigmoid(z)


@dataclass(frozen=True)
class Sine(Activation):
    name = "sine"
    frequency: float = 1.0

    def __post_init__(self) -> None:
        checks.number("frequency", self.frequency)

    def rule(self, z: Real) -> tuple[Real, Real]:
        return sin(self.frequency * z), self.frequency * cos(self.frequency * z)


class Exp(Activation):
    """An output for counts and rates, with the Poisson loss."""

    name = "exp"

    def rule(self, z: Real) -> tuple[Real, Real]:
        a = exp(z)
        return a, a


class Softmax(Activation):
    """eᶻ over its sum across the units. It couples them, so it has no scalar rule: see `layers.SoftmaxLayer`."""

    name = "softmax"
