"""Two-class sets in the plane. Each returns X of shape (n, 2) within [−1, 1], and y in {0, 1}, half of each.

`noise` is the standard deviation of a normal error on each coordinate. Points that it moves outside are clipped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope import checks

Array = NDArray[Any]


def circles(n: int = 500, noise: float = 0.0, seed: int = 0) -> tuple[Array, Array]:
    """A disc of radius 0.5 (class 1) inside a ring from 0.7 to 1."""

    def place(y: Array, u: Array, v: Array) -> Array:
        return _polar(np.sqrt(np.where(y == 1, 0.25 * u, 0.49 + 0.51 * u)), 2 * np.pi * v)

    return _draw(place, n, noise, seed)


def regions(n: int = 500, noise: float = 0.0, seed: int = 0) -> tuple[Array, Array]:
    """Four squares with a gap of 0.1 between them. Opposite ones are alike, and class 1 has x₁ x₂ > 0."""

    def place(y: Array, u: Array, v: Array) -> Array:
        side = np.where(u < 0.5, -1, 1)
        return np.stack([side * (0.05 + 0.95 * (2 * u % 1)), side * (2 * y - 1) * (0.05 + 0.95 * v)], axis=1)

    return _draw(place, n, noise, seed)


def spirals(n: int = 500, noise: float = 0.0, seed: int = 0) -> tuple[Array, Array]:
    """Two arms that wind out from the centre, 1.75 turns each."""

    def place(y: Array, u: Array, v: Array) -> Array:
        return _polar(u, 2 * np.pi * 1.75 * u + np.pi * y)

    return _draw(place, n, noise, seed)


def _polar(radius: Array, angle: Array) -> Array:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def _draw(place: Callable[[Array, Array, Array], Array], n: int, noise: float, seed: int) -> tuple[Array, Array]:
    """`place` turns each point's class and two uniform numbers into its coordinates."""
    generator = np.random.default_rng(checks.whole("seed", seed, least=0))
    y = generator.permutation(checks.whole("n", n)) % 2
    X = place(y, generator.random(n), generator.random(n))
    return np.clip(X + generator.normal(0, checks.number("noise", noise, least=0), X.shape), -1, 1), y
