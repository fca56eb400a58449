"""Training jobs drawn at random, from a fresh seed, against the fastest peer that can do each."""

import argparse
import secrets
from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.peers import PEERS, best, lead, measure
from bench.timing import machine, print_mean, print_table
from bench.workload import OPTIMIZERS, Workload

ACTIVATIONS = ("identity", "relu", "leaky_relu", "sigmoid", "tanh", "selu", "gelu", "silu", "softplus", "sine")


def draw(seed: int, n_jobs: int) -> Iterator[Workload]:
    """1 to 6 layers, with log-uniform widths up to 1,024 and batches up to 4,096. The other settings take turns."""
    generator = np.random.default_rng(seed)

    def log_uniform(most: int) -> int:
        return int((most + 1) ** generator.random())

    def in_turn(choices: tuple[str, ...]) -> list[str]:
        return generator.permutation(np.resize(choices, n_jobs)).tolist()

    for settings in zip(*map(in_turn, (ACTIVATIONS, tuple(OPTIMIZERS), ("float32", "float64"))), strict=True):
        sizes = tuple(log_uniform(1024) for _ in range(generator.integers(2, 8)))
        yield Workload(sizes, log_uniform(4096), *settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--jobs", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{machine()}. Seed {arguments.seed}. Times are µs a step.\n")
    ratios = []

    def rows() -> Iterator[list[str]]:
        for job in draw(arguments.seed, arguments.jobs):
            times = measure(job, arguments.rounds, turn=0.06)
            ratios.append(lead(times))
            fastest = min(PEERS, key=partial(best, times))
            about = ["-".join(map(str, job.sizes)), str(job.batch_size), job.activation, job.optimizer, job.dtype]
            figures = [f"{1e6 * best(times, who):,.2f}" for who in (fastest, "Downslope")]
            yield [*about, fastest, *figures, f"{ratios[-1]:.2f}x"]

    about = ["layers".ljust(28), "batch", "activation", "optimizer", "precision"]
    print_table([*about, "fastest peer", "its time", "Downslope", "vs fastest"], rows())
    print_mean("Against the fastest peer", ratios)


if __name__ == "__main__":
    main()
