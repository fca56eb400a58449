"""Levenberg–Marquardt as a Python user can have it elsewhere. Each calls `note` with the weights after each step.

The weights are one vector: each layer's matrix of (inputs, outputs), and then its biases. All run until `note` raises.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
import torch_levenberg_marquardt as tlm
from scipy import linalg, optimize

Note = Callable[[np.ndarray], None]


class TanhNetwork:
    """The residuals of a network with one output, and their Jacobian."""

    def __init__(self, sizes: list[int], X: np.ndarray, y: np.ndarray) -> None:
        self.shapes, self.X, self.y = [(n + 1, m) for n, m in pairwise(sizes)], X, y
        self._ends = np.cumsum([n * m for n, m in self.shapes])
        self._J, self._columns = (
            np.empty((self._ends[-1], len(X))),
            np.ascontiguousarray(X.T),
        )  # Long rows are quickest.

    def layers(self, w: np.ndarray) -> list[np.ndarray]:
        """Views, with the biases as a last row."""
        parts = zip(np.split(w, self._ends[:-1]), self.shapes, strict=True)
        return [part.reshape(*shape, *w.shape[1:]) for part, shape in parts]

    def _forward(self, w: np.ndarray) -> list[np.ndarray]:
        values = [self._columns]
        for count, layer in enumerate(self.layers(w), start=1):
            z = layer[:-1].T @ values[-1]
            z += layer[-1][:, None]
            values.append(np.tanh(z, out=z) if count < len(self.shapes) else z)
        return values

    def residuals(self, w: np.ndarray) -> np.ndarray:
        return self._forward(w)[-1][0] - self.y

    def jacobian(self, w: np.ndarray) -> np.ndarray:
        delta = np.ones((1, len(self.y)))
        for a, layer, J in reversed([*zip(self._forward(w)[:-1], self.layers(w), self.layers(self._J), strict=True)]):
            np.multiply(a[:, None], delta, out=J[:-1])
            J[-1] = delta
            delta = layer[:-1] @ delta * (1 - a * a)
        return self._J.T


def with_numpy(net: TanhNetwork, w: np.ndarray, note: Note, is_geodesic: bool = False) -> None:
    r, mu = net.residuals(w), 1.0
    while True:
        J = net.jacobian(w)
        JtJ, g = J.T @ J, J.T @ r
        while True:
            try:
                factor = linalg.cho_factor(JtJ + mu * np.eye(len(w)), overwrite_a=True, check_finite=False)
            except linalg.LinAlgError:
                mu *= 2
                continue
            step = -linalg.cho_solve(factor, g, check_finite=False)
            if is_geodesic:
                r_second = 2 / 0.1 * ((net.residuals(w + 0.1 * step) - r) / 0.1 - J @ step)
                step -= linalg.cho_solve(factor, J.T @ r_second, check_finite=False) / 2
            if (r_new := net.residuals(w + step)) @ r_new < r @ r:
                break
            if (mu := 2 * mu) > 1e20:
                return
        w, r, mu = w + step, r_new, mu / 3
        note(w)


def with_scipy(net: TanhNetwork, w: np.ndarray, note: Note, method: str) -> None:
    def jacobian(w: np.ndarray) -> np.ndarray:
        note(w)
        return net.jacobian(w)

    optimize.least_squares(net.residuals, w, jacobian, method=method, x_scale=1.0, ftol=1e-15, xtol=1e-15, gtol=1e-15)


def with_torch(net: TanhNetwork, w: np.ndarray, note: Note) -> None:
    """With its quickest solver, and the gentler damping that takes it farthest."""
    layers = [torch.nn.Linear(n - 1, m, dtype=torch.float64) for n, m in net.shapes]
    for layer, given in zip(layers, net.layers(w), strict=True):
        layer.load_state_dict({"weight": torch.tensor(given[:-1].T), "bias": torch.tensor(given[-1])})
    model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.Tanh())))[:-1]
    damping = tlm.damping.StandardDampingStrategy(dec_factor=1 / 3, inc_factor=2, min_value=1e-14)
    module = tlm.training.LevenbergMarquardtModule(model, damping_strategy=damping, solve_method="cholesky")
    X, y = torch.tensor(net.X), torch.tensor(net.y[:, None])
    while not module.training_step(X, y)[2]:
        note(torch.cat([part.detach().flatten() for layer in layers for part in (layer.weight.T, layer.bias)]).numpy())
