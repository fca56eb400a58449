"""Initial weights, for a matrix of shape (inputs, outputs). Biases start at 0."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from downslope import checks
from downslope.engine import Array
from downslope.nn.rules import Rule


class Initializer(Rule):
    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "draw(self, generator, shape) that returns an array"

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError


class Glorot(Initializer):
    """Uniform within ±√(6 / (inputs + outputs)), which keeps both a and δ about the same size in every layer."""

    name = "glorot"

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        limit = sqrt(6 / sum(shape))
        return generator.uniform(-limit, limit, shape)


class He(Initializer):
    """Normal with variance 2 / inputs, which makes up for the half that ReLU drops."""

    name = "he"

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        return generator.normal(0, sqrt(2 / shape[0]), shape)


class LeCun(Initializer):
    """Normal with variance 1 / inputs, which SELU expects."""

    name = "lecun"

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        return generator.normal(0, sqrt(1 / shape[0]), shape)


@dataclass(frozen=True)
class SmallRandom(Initializer):
    """Normal with standard deviation `scale`, whatever the size of the layer."""

    name = "small_random"
    scale: float = 0.01

    def __post_init__(self) -> None:
        checks.number("scale", self.scale, above=0)

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        return generator.normal(0, self.scale, shape)


@dataclass(frozen=True)
class Constant(Initializer):
    """Every weight the same. The units of a layer then get the same gradients, and never come to differ."""

    name = "constant"
    value: float = 0.0

    def __post_init__(self) -> None:
        checks.number("value", self.value)

    def draw(self, generator: Generator, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.value)
