"""A training job that every library can do, and Downslope's way of doing it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import downslope as ds
from bench.timing import seconds

Fit = Callable[[int], float]
"""Makes a new network, trains it for that many epochs in one call, and returns the seconds that all this took."""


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


def downslope_fit(job: Workload, threads: int | None = None, precision: str = "full") -> Fit:
    X, y = job.data()
    output = "sigmoid" if job.sizes[-1] == 1 else "softmax"
    options = {"optimizer": OPTIMIZERS[job.optimizer], "batch_size": job.batch_size, "threads": threads}

    def run(epochs: int) -> None:
        net = ds.Network(job.sizes, job.activation, output, dtype=job.dtype)
        ds.train(net, X, y, epochs=epochs, precision=precision, **options)

    return lambda epochs: seconds(lambda: run(epochs))


def per_step(n_steps: int, fit: Fit, turn: float) -> Callable[[], float]:
    """A contestant that reports seconds a step, from fits that last about `turn` seconds, or else one epoch."""
    epochs = 1
    for share in (0.2, 1):  # The better of two, since the first fit of a length may compile something.
        took = min(fit(epochs), fit(epochs))
        epochs = max(1, int(epochs * share * turn / took))
        if took > turn / 2:
            break
    return lambda: fit(epochs) / (epochs * n_steps)
