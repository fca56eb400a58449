"""Functions of two variables on which optimizers show their habits. Each is a function for `minimize`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope import checks
from downslope.datasets import Array, grid
from downslope.nn.optimizers import Optimizer
from downslope.training.minimize import Path, minimize

Point = tuple[float, float]


@dataclass(frozen=True)
class Landscape:
    formula: str
    height: Callable[[Any, Any], Any]
    slope: Callable[[float, float], Point]
    bounds: tuple[float, float, float, float]
    """The part worth drawing: left, right, bottom and top."""
    start: Point
    minima: tuple[Point, ...]
    """The lowest points, where the height is 0."""

    def __call__(self, point: Array) -> float:
        return float(self.height(*point))

    def descend(self, optimizer: Optimizer | str, steps: int = 100, start: ArrayLike | None = None) -> Path:
        """`minimize`, with the exact gradient."""
        first = self.start if start is None else start
        return minimize(self, first, optimizer, steps, gradient=lambda point: self.slope(*point))

    def turned(self, degrees: float) -> "Landscape":
        """The same ground, turned anticlockwise about the origin, with its start.

        SGD takes the same path as before. An optimizer that scales each axis on its own does not.
        """
        angle = math.radians(checks.number("degrees", degrees))
        cos, sin = math.cos(angle), math.sin(angle)

        def turn(x: Any, y: Any) -> Point:
            return cos * x - sin * y, sin * x + cos * y

        def turn_back(x: Any, y: Any) -> Point:
            return cos * x + sin * y, cos * y - sin * x

        left, right, bottom, top = self.bounds
        x, y = turn((left + right) / 2, (bottom + top) / 2)
        across, up = (right - left) / 2, (top - bottom) / 2
        zoom = abs(cos) + abs(sin) * max(
            across / up, up / across
        )  # The bounds keep their shape, and hold the old ones.
        return Landscape(
            formula=f"{self.formula}, turned by {degrees:g}°" if degrees else self.formula,
            height=lambda x, y: self.height(*turn_back(x, y)),
            slope=lambda x, y: turn(*self.slope(*turn_back(x, y))),
            bounds=(x - zoom * across, x + zoom * across, y - zoom * up, y + zoom * up),
            start=turn(*self.start),
            minima=tuple(turn(*minimum) for minimum in self.minima),
        )

    def relief(self, side: int = 300) -> tuple[Array, Array]:
        """The heights on a grid over `bounds`, as an image, and contour levels that spread evenly over it."""
        left, right, bottom, top = self.bounds
        x, y = ((left, bottom) + (grid(side) + 1) / 2 * (right - left, top - bottom)).T
        heights = self.height(x, y).reshape(side, side)
        return heights, np.quantile(heights, np.linspace(0.04, 0.97, 16) ** 2)


canyon = Landscape(
    formula="x² / 20 + 5 y²",
    height=lambda x, y: x * x / 20 + 5 * y * y,
    slope=lambda x, y: (x / 10, 10 * y),
    bounds=(-4.5, 1.5, -2, 2),
    start=(-4, 1.2),
    minima=((0, 0),),
)
"""A hundred times as curved across as along."""

saddle = Landscape(
    formula="(x² − 4)² / 160 + 2 y²",
    height=lambda x, y: (x * x - 4) ** 2 / 160 + 2 * y * y,
    slope=lambda x, y: (x * (x * x - 4) / 40, 4 * y),
    bounds=(-3, 3, -2, 2),
    start=(0.02, 1.6),
    minima=((-2, 0), (2, 0)),
)
"""A pass at the origin, where the gradient is 0, between two shallow hollows."""

rosenbrock = Landscape(
    formula="(1 − x)² + 100 (y − x²)²",
    height=lambda x, y: (1 - x) ** 2 + 100 * (y - x * x) ** 2,
    slope=lambda x, y: (-2 * (1 - x) - 400 * x * (y - x * x), 200 * (y - x * x)),
    bounds=(-2.1, 2.1, -0.7, 2.1),
    start=(-1.2, 1),
    minima=((1, 1),),
)
"""Rosenbrock's valley: narrow, and bent."""
