"""Each optimizer's test error on ten smooth functions, in Adam's time on one core. SOAP and Muon get half of it."""

import time
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import downslope as ds
from bench.functions import FUNCTIONS, Samples
from bench.timing import machine, print_mean, print_table

SECONDS = 2.0


class Setting(NamedTuple):
    optimizer: ds.Optimizer
    hidden: tuple[int, ...]
    batch_size: int | None = None
    activation: str = "silu"


# For each, its share of the time, and the best settings on the first five functions. The best on each function counts.
ENTRANTS = {
    "Adam": (
        1,
        [
            Setting(ds.Adam(0.01, beta1=0.99), (32, 32), 128),
            Setting(ds.Adam(0.01, beta2=0.99), (32, 32), 64, "gelu"),
            Setting(ds.Adam(0.01, beta2=0.99), (16, 16), 64),
        ],
    ),
    "SOAP": (0.5, [Setting(ds.SOAP(0.01, beta1=0.99, beta2=0.99), (32, 32), 256)]),
    "Muon": (0.5, [Setting(ds.Muon(0.01, momentum=0.99), (32, 32), 128, "gelu")]),
    "L-BFGS": (1, [Setting(ds.LBFGS(), (16, 16))]),
    "Levenberg–Marquardt": (1, [Setting(ds.LevenbergMarquardt(), (16, 16))]),
}


def fit(samples: Samples, setting: Setting, epochs: int, seconds: float | None = None) -> tuple[float, float]:
    """The test error, and the seconds of one core that it took."""
    optimizer, hidden, batch_size, activation = setting
    net = ds.Network([samples.X.shape[1], *hidden, 1], activation, dtype="float32" if batch_size else "float64")
    options = {"batch_size": batch_size, "schedule": ds.CosineDecay(epochs)} if batch_size else {}
    began = time.process_time()
    callbacks = [lambda _: time.process_time() - began > seconds] if seconds else []
    ds.train(net, samples.X, samples.y, optimizer=optimizer, epochs=epochs, callbacks=callbacks, threads=1, **options)
    taken = time.process_time() - began
    return samples.error(net.predict(samples.X_test)), taken


def fit_in(seconds: float, samples: Samples, setting: Setting) -> tuple[float, float]:
    fit(samples, setting, 2)  # Compiling is not counted.
    if not setting.batch_size:
        return fit(samples, setting, 10**9, seconds)
    # A schedule must know its end, so short runs find out how many epochs there is time for.
    pace = min(fit(samples, setting, 100)[1] for _ in range(3)) / 100
    return fit(samples, setting, round(seconds / pace))


def step_cost(sizes: list[int], optimizer: str) -> float:
    rng, net = np.random.default_rng(0), ds.Network(sizes)
    X, y = rng.normal(size=(1024, sizes[0])), rng.normal(size=1024)
    ds.train(net, X, y, optimizer=optimizer, batch_size=128, updates=20, threads=1)
    began = time.process_time()
    history = ds.train(net, X, y, resume=True, seconds=0.5, threads=1)
    return (time.process_time() - began) / (history.n_updates - 20)


def main() -> None:
    print(machine(), end="\n\n")
    results = {
        name: [min(fit_in(share * SECONDS, samples, one) for one in settings) for share, settings in ENTRANTS.values()]
        for name, samples in ((name, function.samples()) for name, function in FUNCTIONS.items())
    }
    columns = np.swapaxes([*results.values()], 0, 1)
    results["geometric mean"] = [tuple(map(geometric_mean, column.T)) for column in columns]
    rows = ([name, *(f"{error:.1e} in {seconds:.1f} s" for error, seconds in row)] for name, row in results.items())
    print_table(["test error", *ENTRANTS], rows)
    for name, column in list(zip(ENTRANTS, columns, strict=True))[1:]:
        print_mean(f"Adam's error over that of {name}", columns[0][:, 0] / column[:, 0])
    print()
    networks, names = ([6, 32, 32, 1], [64, 128, 128, 1], [100, 256, 256, 1]), ("adam", "soap", "muon")
    rows = ([str(sizes), *(f"{step_cost(sizes, name) * 1e6:.0f}" for name in names)] for sizes in networks)
    print_table(["µs a step", *names], rows)


if __name__ == "__main__":
    main()
