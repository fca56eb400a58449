"""Levenberg–Marquardt against its peers: the time to a given test error, from the same weights of the same network.

The error to reach is the lowest that any peer has after its seconds. Every library has the same number of threads.
"""

import argparse
import contextlib
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import downslope as ds
from bench.curvature_peers import Note, TanhNetwork, with_numpy, with_scipy, with_torch
from bench.functions import FUNCTIONS, Samples
from bench.timing import machine, print_mean, print_table, settle

Contestant = Callable[[TanhNetwork, np.ndarray, Note], None]
HIDDEN = 16, 16
PEERS: dict[str, Contestant] = {
    "torch-levenberg-marquardt": with_torch,
    "SciPy, lm": partial(with_scipy, method="lm"),
    "SciPy, trf": partial(with_scipy, method="trf"),
    "NumPy": with_numpy,
}
RIVAL = "NumPy, geodesic"  # No longer plain, so it is judged apart.


def weights_of(net: ds.Network) -> np.ndarray:
    return np.concatenate([part.ravel() for layer in zip(net.weights, net.biases, strict=True) for part in layer])


def with_downslope(given: TanhNetwork, w: np.ndarray, note: Note, threads: int) -> None:
    layers = given.layers(w)
    net = ds.Network([*(len(layer) - 1 for layer in layers), 1], "tanh", dtype="float64")
    for i, layer in enumerate(layers):
        net.weights[i], net.biases[i] = layer[:-1], layer[-1]
    callbacks = [lambda _: note(weights_of(net))]
    ds.train(net, given.X, given.y, optimizer="lm", epochs=10**9, callbacks=callbacks, threads=threads)


def curve(contestant: Contestant, samples: Samples, seconds: float, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The time at each step, and the lowest test error so far, which is worked out afterwards."""
    sizes = [samples.X.shape[1], *HIDDEN, 1]
    clock, steps = time.process_time if threads == 1 else time.perf_counter, []

    def note(w: np.ndarray) -> None:
        steps.append((clock() - began, w.copy()))
        if steps[-1][0] > seconds:
            raise TimeoutError

    net, first = TanhNetwork(sizes, samples.X, samples.y), weights_of(ds.Network(sizes, "tanh", dtype="float64"))
    settle()
    began = clock()
    with contextlib.suppress(TimeoutError):
        contestant(net, first, note)
    test = TanhNetwork(sizes, samples.X_test, samples.y_test)
    errors = [samples.error(test.residuals(w) + test.y) for _, w in steps]
    return np.array([at for at, _ in steps]), np.minimum.accumulate(errors)


def time_to(error: float, times: np.ndarray, errors: np.ndarray) -> float:
    return float(times[errors <= error].min(initial=np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--functions", type=int, default=len(FUNCTIONS), help="how many, from the first")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    threadpool_limits(options.threads)
    ours = partial(with_downslope, threads=options.threads)
    contestants = {**PEERS, RIVAL: partial(with_numpy, is_geodesic=True), "Downslope": ours}
    leads: dict[str, list[float]] = {"the fastest peer": [], RIVAL: []}

    def row(name: str) -> list[str]:
        samples = FUNCTIONS[name].samples()
        for contestant in with_torch, ours:  # Compiling and warming up are not counted.
            curve(contestant, samples, 0, options.threads)
        curves = {label: curve(one, samples, options.seconds, options.threads) for label, one in contestants.items()}
        for found, labels in zip(leads.values(), (PEERS, [RIVAL]), strict=True):
            goal = min(curves[label][1][-1] for label in labels)
            goal = max(goal, curves["Downslope"][1][-1])  # If a peer gets farther, the race is to our last error.
            found.append(min(time_to(goal, *curves[label]) for label in labels) / time_to(goal, *curves["Downslope"]))
        ends = (f"{errors[-1]:.1e} ({len(errors)})" for _, errors in curves.values())
        return [name, *ends, *(f"{found[-1]:.1f}x" for found in leads.values())]

    print(f"{machine()}, {options.threads} thread(s). Test error (steps) after {options.seconds:g} s.\n")
    header = ["function", *contestants, *(f"sooner than {label}" for label in leads)]
    print_table(header, map(row, list(FUNCTIONS)[: options.functions]))
    for label, found in leads.items():
        print_mean(f"Sooner than {label}", found)


if __name__ == "__main__":
    main()
