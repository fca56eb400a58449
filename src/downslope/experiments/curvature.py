"""Experiment 11: optimizers that see curvature, on a canyon that lies across the axes and on a smooth function."""

from time import perf_counter

import numpy as np
from matplotlib.axes import Axes

import downslope as ds
from downslope.datasets import Array
from downslope.experiments import figures, terrain
from downslope.experiments.findings import Check, Finding, Row, median_is, mostly, rows_of
from downslope.landscapes import Landscape

_CANYON = Landscape(
    formula="x² / 20 + 50 y²",
    height=lambda x, y: x * x / 20 + 50 * y * y,
    slope=lambda x, y: (x / 10, 100 * y),
    bounds=(-4.5, 1.5, -2, 2),
    start=(-4, 1.2),
    minima=((0, 0),),
)
_TURN = 30

# Each has the epochs of its longest run, which take about the same time.
_FITTERS: dict[str, tuple[ds.Optimizer, int]] = {
    "Adam": (ds.Adam(0.01, beta2=0.99), 8192),
    "SOAP": (ds.SOAP(0.003), 3072),
    "L-BFGS": (ds.LBFGS(), 448),
    "Muon": (ds.Muon(0.01), 3072),
    "Levenberg–Marquardt": (ds.LevenbergMarquardt(), 64),
}
_SHARES = np.array([1 / 64, 1 / 16, 1 / 4, 1])
_MOST_TIMED_SEEDS = 3


def seeing_curvature(n_seeds: int) -> Finding:
    figure, axes = figures.panels(1, 1, rows=(1, 1, 1.5), height=8.6)
    parts = [_canyon(axes[:5], n_seeds), _smooth_function(axes[5], min(n_seeds, _MOST_TIMED_SEEDS))]
    return Finding(
        title="Optimizers that see curvature",
        setup=f"The canyon is {_CANYON.formula}, along an axis or turned by {_TURN}°. Arriving is as in experiment 9, "
        "and η is the best power of 2 from 1/32 to 8. The function is sin 3x cos 2y + xy at 512 points, for a "
        "2-12-12-1 tanh network on one thread. Adam, SOAP and Muon have batches of 64, float32, and a tuned η that "
        f"falls along a cosine. The others have float64. That part uses at most {_MOST_TIMED_SEEDS} seeds, and its "
        "times are this machine's, so they differ from run to run.",
        claim="Adam straightens a canyon only along the axes, while SOAP and L-BFGS turn with it. On a smooth "
        "function, Levenberg–Marquardt gets digits that Adam does not.",
        checks=[check for checks, _ in parts for check in checks],
        figure=figure,
        caption="The maps show the first 60 steps. Each dot at the lower right is the end of a whole run, and its "
        "error is the root mean square on new points, over the function's standard deviation.",
        rows=[row for _, rows in parts for row in rows],
    )


def _canyon(axes: list[Axes], n_seeds: int) -> tuple[list[Check], list[Row]]:
    """`axes` are a map for each walk, and then the curves of them all."""
    turned, rates = _CANYON.turned(_TURN), [2.0**power for power in range(-5, 4)]
    walks = {
        "Adam, along an axis": (_CANYON, terrain.best(ds.Adam, _CANYON, rates), 5),
        "Adam, across the axes": (turned, terrain.best(ds.Adam, turned, rates), 0),
        "SOAP, across the axes": (turned, terrain.best(ds.SOAP, turned, rates), 1),
        "L-BFGS, across the axes": (turned, ds.LBFGS(), 2),
    }
    arrivals = []
    rows: list[Row] = []
    for place, (label, (landscape, optimizer, style)) in zip(axes, walks.items(), strict=False):
        walk = terrain.Walk.over_seeds(landscape, optimizer, n_seeds)
        walk.draw(place, axes[-1], label, style)
        arrivals.append(walk.arrivals)
        rows += walk.rows(label)
    axes[-1].set_title("the canyon", loc="left", fontsize="medium")
    axes[-1].set_ylim(top=100)
    axes[-1].legend(loc="upper right", ncols=2, fontsize="small")
    along, across, soap, lbfgs = arrivals
    return [
        mostly("Turning the canyon slows Adam", "steps to arrive", across, "above", along),
        mostly("Across the axes, SOAP outruns Adam", "steps to arrive", soap, "below", across),
        mostly("Across the axes, L-BFGS outruns Adam", "steps to arrive", lbfgs, "below", across),
    ], rows


def _smooth_function(axes: Axes, n_seeds: int) -> tuple[list[Check], list[Row]]:
    runs = {}
    rows: list[Row] = []
    for style, (label, (optimizer, most_epochs)) in enumerate(_FITTERS.items()):
        epochs = (most_epochs * _SHARES).astype(int)
        _fit(optimizer, epochs[1], seed=0)  # Compiling is not counted.
        found = np.array([[_fit(optimizer, count, seed) for count in epochs] for seed in range(n_seeds)])
        runs[label] = seconds, errors = found[..., 0], found[..., 1]
        rows += rows_of(label, {"seconds": seconds, "test error": errors}, epochs)
        figures.spread(axes, np.median(seconds, axis=0), errors, label, style)
        axes.lines[-1].set_marker(".")
    axes.set(xlabel="seconds", ylabel="test error", xscale="log", yscale="log")
    axes.set_title("the smooth function", loc="left", fontsize="medium")
    axes.legend(loc="lower left", fontsize="small")
    adams_time = float(np.median(runs["Adam"][0][:, -1]))
    adam, soap, lm = (_error_at(adams_time, *runs[label]) for label in ("Adam", "SOAP", "Levenberg–Marquardt"))
    return [
        mostly("In Adam's time, SOAP gets closer", "test error", soap, "below", adam),
        median_is("Levenberg–Marquardt gets a digit more", "ratio of Adam's error to its own", adam / lm, "above", 10),
    ], rows


def _fit(optimizer: ds.Optimizer, epochs: int, seed: int) -> tuple[float, float]:
    """The seconds that a whole run takes, and its test error."""
    points = np.random.default_rng(seed).uniform(-1, 1, (2, 512, 2))
    x, y = points[..., :1], points[..., 1:]
    (X, X_test), (f, f_test) = points, np.sin(3 * x) * np.cos(2 * y) + x * y
    has_rate = optimizer.learning_rate > 0
    net = ds.Network([2, 12, 12, 1], "tanh", dtype="float32" if has_rate else "float64", seed=seed)
    batch_size, schedule = (64, ds.CosineDecay(epochs)) if has_rate else (None, None)
    began = perf_counter()
    ds.train(net, X, f, optimizer=optimizer, epochs=epochs, batch_size=batch_size, schedule=schedule, threads=1)
    return perf_counter() - began, float(np.sqrt(np.mean((net.predict(X_test) - f_test) ** 2)) / f_test.std())


def _error_at(time: float, seconds: Array, errors: Array) -> Array:
    """For each seed, read off the logarithmic chart. Past the longest run, the error is that run's."""
    times = np.maximum.accumulate(np.median(seconds, axis=0))
    return np.exp([np.interp(np.log(time), np.log(times), np.log(curve)) for curve in errors])
