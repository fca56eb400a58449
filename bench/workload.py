"""A training job that every library can do, and Downslope's way of doing it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import downslope as ds
from bench.timing import seconds

Fit = Callable[[int], float]
"""Trains for that many epochs, and returns the seconds that it took."""


@dataclass(frozen=True)
class Workload:
    """Classification with cross-entropy, shuffled each epoch: a sigmoid for one output, and else a softmax."""

    sizes: tuple[int, ...]
    batch_size: int
    activation: str = "relu"
    optimizer: str = "adam"
    dtype: str = "float32"

    @property
    def flops(self) -> int:
        """In a step: three products for each layer, but no δ for the inputs."""
        products = [2 * self.batch_size * n * m for n, m in pairwise(self.sizes)]
        return 3 * sum(products) - products[0]

    @property
    def n_steps(self) -> int:
        """In an epoch. Enough for the peers' costs per epoch to vanish, where a step is cheap."""
        n_weights = sum(n * m for n, m in pairwise(self.sizes))
        return int(np.clip(2e10 / (self.flops + 200 * n_weights), 8, 100))

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Labels from a noisy linear rule, so that there is something to learn and gradients never die out."""
        generator = np.random.default_rng(0)
        X = generator.standard_normal((self.n_steps * self.batch_size, self.sizes[0])).astype(self.dtype)
        scores = X @ generator.standard_normal((self.sizes[0], max(2, self.sizes[-1]))) / np.sqrt(self.sizes[0])
        return X, (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)


OPTIMIZERS = {
    "sgd": ds.SGD(0.001),
    "momentum": ds.SGD(0.001, momentum=0.9),
    "nesterov": ds.SGD(0.001, momentum=0.9, nesterov=True),
    "adagrad": ds.AdaGrad(),
    "rmsprop": ds.RMSProp(),
    "adam": ds.Adam(),
    "adamw": ds.AdamW(),
}


def downslope_fit(job: Workload, threads: int | None = None) -> Fit:
    """The whole call of `train` is timed, with its checks and its recording."""
    X, y = job.data()
    net = ds.Network(job.sizes, job.activation, "sigmoid" if job.sizes[-1] == 1 else "softmax", dtype=job.dtype)
    options = {"optimizer": OPTIMIZERS[job.optimizer], "batch_size": job.batch_size, "threads": threads}

    def fit(epochs: int) -> float:
        net.reset()
        return seconds(lambda: ds.train(net, X, y, epochs=epochs, **options))

    return fit


def per_step(job: Workload, fit: Fit, turn: float = 0.25) -> Callable[[], float]:
    """A contestant that reports seconds a step, from fits that last about `turn` seconds."""
    epochs = 1
    for share in (0.1, 1):  # The better of two, since the first fit of a length may compile something.
        epochs = max(1, round(epochs * share * turn / min(fit(epochs), fit(epochs))))
    return lambda: fit(epochs) / (epochs * job.n_steps)
