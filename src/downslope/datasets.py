"""Small data sets in the plane. Each returns X of shape (n, 2) within [−1, 1], and y of shape (n,).

In `circles`, `regions`, `blobs` and `spirals`, y is a class from 0 to `n_classes` − 1, with equally many of each.
In `plane` and `bumps` it is a height from −1 to 1.

`noise` is the standard deviation of a normal error on each coordinate. Points that it moves outside are clipped.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from downslope import checks
from downslope.errors import InputError, suggestion

Array = NDArray[Any]

FEATURES: dict[str, Callable[[Array, Array], Array]] = {
    "x1": lambda x1, x2: x1,
    "x2": lambda x1, x2: x2,
    "x1_squared": lambda x1, x2: x1 * x1,
    "x2_squared": lambda x1, x2: x2 * x2,
    "product": lambda x1, x2: x1 * x2,
    "sin_x1": lambda x1, x2: np.sin(2 * np.pi * x1),
    "sin_x2": lambda x1, x2: np.sin(2 * np.pi * x2),
}


def circles(n: int = 500, noise: float = 0.0, seed: int = 0, *, n_classes: int = 2) -> tuple[Array, Array]:
    """A disc, which is the last class, inside rings. With two classes: radius 0.5, and a ring from 0.7 to 1."""

    def place(y: Array, u: Array, v: Array) -> Array:
        ring = n_classes - 1 - y
        inner, outer = np.where(ring == 0, 0, ring + 0.4) / n_classes, (ring + 1) / n_classes
        return _polar(np.sqrt(inner**2 + (outer**2 - inner**2) * u), 2 * np.pi * v)

    return _classes(place, n, noise, seed, n_classes)


def regions(n: int = 500, noise: float = 0.0, seed: int = 0, *, n_classes: int = 2) -> tuple[Array, Array]:
    """A board of squares with gaps between them, alike along each diagonal. With two classes, 1 has x₁ x₂ > 0."""

    def place(y: Array, u: Array, v: Array) -> Array:
        gap = 0.2 / n_classes
        pitch = (2 + gap) / n_classes
        column, across = np.divmod(n_classes * u, 1)
        row = (column + y - 1) % n_classes
        corner = pitch * np.stack([column, row], axis=1) - 1
        return np.asarray(corner + (pitch - gap) * np.stack([across, v], axis=1))

    return _classes(place, n, noise, seed, n_classes)


def blobs(n: int = 500, noise: float = 0.0, seed: int = 0, *, n_classes: int = 2) -> tuple[Array, Array]:
    """A normal cloud for each class, set around a circle. Straight lines can tell them apart."""

    def place(y: Array, u: Array, v: Array) -> Array:
        centre = _polar(np.full(len(y), 0.55), 2 * np.pi * (y / n_classes + 0.625))
        spread = 0.16 * np.sin(np.pi / n_classes)
        offset = _polar(spread * np.sqrt(-2 * np.log1p(-u)), 2 * np.pi * v)  # Box and Muller's method
        return np.asarray(centre + offset)

    return _classes(place, n, noise, seed, n_classes)


def spirals(n: int = 500, noise: float = 0.0, seed: int = 0, *, n_classes: int = 2) -> tuple[Array, Array]:
    """Arms that wind out from the centre: 1.75 turns each for two classes, and fewer for more."""

    def place(y: Array, u: Array, v: Array) -> Array:
        return _polar(u, 2 * np.pi * (3.5 * u + y) / n_classes)

    return _classes(place, n, noise, seed, n_classes)


def plane(n: int = 500, noise: float = 0.0, seed: int = 0) -> tuple[Array, Array]:
    """For regression: the slope (x₁ + x₂) / 2."""
    return _heights(lambda x1, x2: (x1 + x2) / 2, n, noise, seed)


def bumps(n: int = 500, noise: float = 0.0, seed: int = 0) -> tuple[Array, Array]:
    """For regression: three hills and three hollows, cos(3π x₁ / 2) sin(π x₂)."""
    return _heights(lambda x1, x2: np.cos(1.5 * np.pi * x1) * np.sin(np.pi * x2), n, noise, seed)


def features(X: ArrayLike, names: Sequence[str]) -> Array:
    """Inputs made from the two coordinates: a column for each of the `FEATURES` named."""
    x1, x2 = checks.rows("X", X, np.float64, 2, "coordinate").T
    if isinstance(names, str) or not len(names):
        raise InputError(f'names must list at least one feature, such as ["x1", "x2"], not {names!r}.')
    for name in names:
        if name not in FEATURES:
            raise InputError(f'There is no feature "{name}". {suggestion(str(name), FEATURES)}')
    return np.stack([FEATURES[name](x1, x2) for name in names], axis=1)


def split(X: ArrayLike, y: ArrayLike, test_share: float = 0.3, seed: int = 0) -> tuple[Array, Array, Array, Array]:
    """X_train, X_test, y_train and y_test, drawn at random. The test rows are rounded down."""
    X, y = np.asarray(X), np.asarray(y)
    if len(X) != len(y):
        raise InputError(f"X has {len(X)} rows and y has {len(y)}. They must be equal.")
    n_test = int(checks.number("test_share", test_share, least=0, below=1) * len(X) + 1e-9)
    # Unlike a permutation, this keeps nearly every row on its side when more rows are appended.
    order = np.random.default_rng([checks.whole("seed", seed, least=0), 1]).random(len(X)).argsort()
    test, train = order[:n_test], order[n_test:]
    return X[train], X[test], y[train], y[test]


def grid(side: int) -> Array:
    """The centres of side × side cells that cover the square, row by row from the top left, as in an image."""
    centres = (np.arange(checks.whole("side", side)) + 0.5) * 2 / side - 1
    return np.stack(np.meshgrid(centres, -centres), axis=-1).reshape(-1, 2)


def _polar(radius: Array, angle: Array) -> Array:
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def _classes(
    place: Callable[[Array, Array, Array], Array], n: int, noise: float, seed: int, n_classes: int
) -> tuple[Array, Array]:
    """`place` turns each point's class and two uniform numbers into its coordinates."""
    generator = np.random.default_rng(checks.whole("seed", seed, least=0))
    y = generator.permutation(checks.whole("n", n)) % checks.whole("n_classes", n_classes, least=2)
    return _jittered(place(y, generator.random(n), generator.random(n)), noise, generator), y


def _heights(height: Callable[[Array, Array], Array], n: int, noise: float, seed: int) -> tuple[Array, Array]:
    generator = np.random.default_rng(checks.whole("seed", seed, least=0))
    X = generator.uniform(-1, 1, (checks.whole("n", n), 2))
    return _jittered(X, noise, generator), height(*X.T)


def _jittered(X: Array, noise: float, generator: np.random.Generator) -> Array:
    return np.clip(X + generator.normal(0, checks.number("noise", noise, least=0), X.shape), -1, 1)
