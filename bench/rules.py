"""A user's own SiLU, Huber and Adam against the built-in ones, on networks where that rule is much of the work."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import downslope as ds
from bench.timing import interleaved, machine, print_table


class MySiLU(ds.Activation):
    def rule(self, z):
        s = 1 / (1 + math.exp(-z))
        return z * s, s * (1 + z * (1 - s))


@dataclass(frozen=True)
class MyHuber(ds.Loss):
    delta: float = 1.0

    def rule(self, a, y):
        error = a - y
        if abs(error) <= self.delta:
            return 0.5 * error**2, error
        return self.delta * (abs(error) - 0.5 * self.delta), self.delta if error > 0 else -self.delta


@dataclass(frozen=True)
class MyAdam(ds.Optimizer):
    learning_rate: float = 0.001

    def rule(self, w, g, t, m, v):
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g**2
        return w - self.learning_rate * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-7), m, v


def contestant(
    sizes: list[int], batch_size: int, dtype: str, activation: object = "relu", **options: object
) -> Callable:
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(2048, sizes[0])), generator.normal(size=(2048, sizes[-1]))

    def run() -> float:
        net = ds.Network(sizes, activation, dtype=dtype)
        history = ds.train(net, X, y, batch_size=batch_size, seconds=0.1, threads=1, **options)
        return history.seconds / history.n_updates

    return run


CASES = {
    "SiLU": ([4, 128, 1], 64, "activation", "silu", MySiLU()),
    "Huber": ([2, 128], 64, "loss", "huber", MyHuber()),
    "Adam": ([64, 64, 1], 4, "optimizer", "adam", MyAdam()),
}


def row(name: str, dtype: str) -> list[str]:
    sizes, batch_size, option, *rules = CASES[name]
    ours, theirs = interleaved(
        {rule: contestant(sizes, batch_size, dtype, **{option: rule}) for rule in rules}
    ).values()
    return [name, dtype, f"{1e6 * ours:.2f}", f"{1e6 * theirs:.2f}", f"{theirs / ours:.2f}x"]


if __name__ == "__main__":
    print(f"{machine()}. Times are µs a step.\n")
    rows = (row(name, dtype) for name in CASES for dtype in ("float32", "float64"))
    print_table(["rule", "precision", "built in", "user's", "user's time"], rows)
