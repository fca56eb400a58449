"""The classic setting: a 2-8-8-1 ReLU network with a sigmoid output, squared error, 500 points and batches of 50."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes

import downslope as ds
from downslope.datasets import Array
from downslope.engine.cpu import default_threads
from downslope.experiments import figures
from downslope.experiments.findings import Row, rows_of
from downslope.workers.threads import Threads

T = TypeVar("T")
LOSS = "mean (a − y)²"
RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)

Problem = Callable[[int], tuple[ds.Network, Array, Array]]
"""From a seed to an untrained network and its data."""


def classic(name: str, initializer: ds.Initializer | str = "glorot") -> Problem:
    def problem(seed: int) -> tuple[ds.Network, Array, Array]:
        net = ds.Network([2, 8, 8, 1], "relu", "sigmoid", initializer=initializer, seed=seed)
        X, y = getattr(ds.datasets, name)(500, seed=seed)
        return net, X, y

    return problem


@dataclass(frozen=True, eq=False)
class Runs:
    """One problem and optimizer, over the seeds."""

    updates: Array
    loss: Array
    """(seeds, updates): mean (a − y)² over all the points, which is twice J. Infinite after diverging."""
    trained: list[tuple[ds.Network, Array, Array]]

    @cached_property
    def accuracy(self) -> Array:
        """(seeds,), at the end. 0 after diverging."""
        shares = [np.mean((net.predict(X)[:, 0] > 0.5) == y) for net, X, y in self.trained]
        return np.where(np.isfinite(self.loss[:, -1]), shares, 0)

    def loss_at(self, updates: int) -> Array:
        return self.loss[:, list(self.updates).index(updates)]

    def updates_to(self, loss: float | Array) -> Array:
        """For each seed, the first count of updates at which the loss was down to this. Infinite if it never was."""
        is_there = self.loss <= np.reshape(loss, (-1, 1))
        return np.where(is_there.any(axis=1), self.updates[is_there.argmax(axis=1)], np.inf)

    def rows(self, variant: str) -> Iterator[Row]:
        yield from rows_of(variant, {"loss": self.loss}, self.updates)
        yield from rows_of(variant, {"accuracy": self.accuracy[:, None]}, self.updates[-1:])

    def draw_loss(self, axes: Axes, label: str, style: int = 0) -> None:
        figures.spread(axes, self.updates, self.loss, label, style)
        axes.set(xlabel="updates", ylabel=LOSS, yscale="log")

    def draw_boundary(self, axes: Axes, label: str) -> None:
        """That of the seed whose last loss is the median."""
        seed = int(self.loss[:, -1].argsort()[len(self.loss) // 2])
        figures.boundary(axes, *self.trained[seed], f"{label}: {self.accuracy[seed]:.0%} right")


def for_each_seed(function: Callable[[int], T], n_seeds: int) -> list[T]:
    """On all cores."""
    results: dict[int, T] = {}
    tasks = [partial(lambda seed, *_: function(seed), seed) for seed in range(n_seeds)]
    Threads(None, default_threads()).run(tasks, results.__setitem__)
    return [results[seed] for seed in range(n_seeds)]


def run(problem: Problem, optimizer: ds.Optimizer, updates: Sequence[int] | Array, n_seeds: int) -> Runs:
    """Train on each seed, and measure the loss at each of these counts of updates."""
    trained = [problem(seed) for seed in range(n_seeds)]
    recipe: dict[str, Any] = {"loss": "squared_error", "optimizer": optimizer, "batch_size": 50}

    def losses(seed: int) -> Array:
        (net, X, y), loss = trained[seed], np.full(len(updates), np.inf)
        with suppress(ds.DivergedError):
            for point, more in enumerate(np.diff(updates, prepend=0)):
                if more:
                    ds.train(net, X, y, **recipe, updates=more, seed=seed, resume=net.run is not None)
                loss[point] = 2 * net.loss(X, y, "squared_error")
        return loss

    return Runs(np.asarray(updates), np.array(for_each_seed(losses, n_seeds)), trained)


def best_rate(problem: Problem, kind: Callable[[float], ds.Optimizer], updates: int, n_seeds: int) -> float:
    """The learning rate with the lowest median loss after so many updates."""
    return min(RATES, key=lambda rate: float(np.median(run(problem, kind(rate), [updates], n_seeds).loss)))


def log_spaced(last: int) -> Array:
    """About 50 counts of updates from 0 to `last`, for curves on a logarithmic axis."""
    return np.unique([0, *np.geomspace(1, last, 55).round().astype(int)])
