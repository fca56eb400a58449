"""Ten smooth functions of 2 to 8 inputs, each in its own units, most of them usual tests for surrogate models.

The optimizers' constants were chosen on the first five. The others were first run when those were settled.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import qmc

N_ROWS, N_TEST_ROWS = 2048, 10_000


class Samples(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def error(self, predictions: np.ndarray) -> float:
        """The root mean square on the test rows, over the targets' standard deviation."""
        return float(np.sqrt(np.mean((predictions.ravel() - self.y_test) ** 2)) / self.y_test.std())


class Function(NamedTuple):
    formula: Callable[..., np.ndarray]
    bounds: list[tuple[float, float]]

    def samples(self) -> Samples:
        """Sobol points to train on and random ones to test on, with inputs in [−1, 1] and standardized targets."""
        n_inputs = len(self.bounds)
        shares = qmc.Sobol(n_inputs, rng=0).random(N_ROWS), np.random.default_rng(1).random((N_TEST_ROWS, n_inputs))
        y, y_test = (self.formula(*qmc.scale(share, *np.transpose(self.bounds)).T) for share in shares)
        return Samples(2 * shares[0] - 1, (y - y.mean()) / y.std(), 2 * shares[1] - 1, (y_test - y.mean()) / y.std())


def friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def otl_circuit(rb1, rb2, rf, rc1, rc2, beta):
    gain = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def borehole(rw, r, tu, hu, tl, hl, length, kw):
    return 2 * pi * tu * (hu - hl) / (log(r / rw) * (1 + 2 * length * tu / (log(r / rw) * rw**2 * kw) + tu / tl))


def franke(x, y):
    x, y = 9 * x, 9 * y
    hills = 0.75 * exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4) + 0.5 * exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
    return hills + 0.75 * exp(-((x + 1) ** 2) / 49 - (y + 1) / 10) - 0.2 * exp(-((x - 4) ** 2) - (y - 7) ** 2)


def piston(m, s, v0, k, p0, ta, t0):
    a = p0 * s + 19.62 * m - k * v0 / s
    v = s / (2 * k) * (sqrt(a**2 + 4 * k * p0 * v0 * ta / t0) - a)
    return 2 * pi * sqrt(m / (k + s**2 * p0 * v0 * ta / (t0 * v**2)))


def cantilever(load_x, load_y, modulus, width, height):
    return 4e6 / (modulus * width * height) * np.hypot(load_y / height**2, load_x / width**2)


# fmt: off
FUNCTIONS = {
    "waves": Function(lambda x, y: sin(3 * x) * cos(2 * y) + x * y, [(-1, 1)] * 2),
    "Ishigami": Function(lambda x, y, z: sin(x) * (1 + 0.1 * z**4) + 7 * sin(y) ** 2, [(-pi, pi)] * 3),
    "Friedman": Function(friedman, [(0, 1)] * 5),
    "OTL circuit": Function(otl_circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]),
    "borehole": Function(borehole, [
        (0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110), (63.1, 116),
        (700, 820), (1120, 1680), (9855, 12_045),
    ]),
    "Franke": Function(franke, [(0, 1)] * 2),
    "van der Waals": Function(lambda t, v, a: 8 * t / (3 * v - 1) - a / v**2, [(1, 2), (0.7, 4), (2.5, 3.5)]),
    "Park": Function(lambda a, b, c, d: 2 / 3 * exp(a + b) - d * sin(c) + c, [(0, 1)] * 4),
    "cantilever": Function(cantilever, [(300, 700), (800, 1200), (2.6e7, 3.2e7), (2, 4), (2, 4)]),
    "piston": Function(piston, [
        (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000), (290, 296), (340, 360),
    ]),
}
# fmt: on
