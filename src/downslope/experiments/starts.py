"""Experiment 10: equal initial weights, unscaled inputs and the baseline output bias."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

import downslope as ds
from downslope.datasets import Array
from downslope.experiments import figures
from downslope.experiments.findings import Check, Finding, Row, median_is, mostly, rows_of
from downslope.experiments.runs import Problem, Runs, best_rate, classic, log_spaced, run

_LAST = 2000


def starting_well(n_seeds: int) -> Finding:
    figure, axes = figures.panels(1, 1, 1)
    parts = [part(curves, n_seeds) for part, curves in zip((_equal_weights, _scaling, _bias), axes, strict=True)]
    return Finding(
        title="Initial weights, scaling and the output bias",
        setup="SGD on the circles for 2,000 updates, each variant at the η with the lowest median loss at 200. Equal "
        "weights are all 0.3. Unscaled inputs are 50 + 50 x₁ and x₂. For the bias, one point in ten is of class 1.",
        claim="Units with equal weights never come to differ. Scaling the inputs, and starting the output at the best "
        "constant, speed learning up.",
        checks=[check for checks, _ in parts for check in checks],
        figure=figure,
        caption="The baseline start sets the output bias to the logit of class 1's share, and its weights to 0.",
        rows=[row for _, rows in parts for row in rows],
    )


def _compared(axes: Axes, title: str, problems: Mapping[str, Problem], n_seeds: int) -> tuple[list[Runs], list[Row]]:
    runs: list[Runs] = []
    rows: list[Row] = []
    for style, (label, problem) in enumerate(problems.items()):
        rate = best_rate(problem, ds.SGD, 200, n_seeds)
        runs.append(found := run(problem, ds.SGD(rate), log_spaced(_LAST), n_seeds))
        found.draw_loss(axes, f"{label}, η {rate:g}", style)
        rows += found.rows(f"{label}, rate {rate:g}")
    figures.log_updates(axes, title)
    return runs, rows


def _equal_weights(axes: Axes, n_seeds: int) -> tuple[list[Check], list[Row]]:
    problems = {"Glorot": classic("circles"), "all equal": classic("circles", ds.Constant(0.3))}
    (_, equal), rows = _compared(axes, "initial weights", problems, n_seeds)
    gaps = np.array(
        [max(np.ptp(layer.z, axis=1).max() for layer in net.inspect(X).layers) for net, X, _ in equal.trained]
    )
    check = median_is("Equal units never differ", "largest gap in z between a layer's units", gaps, "at most", 1e-6)
    return [check], [*rows, *rows_of("all equal", {"largest gap": gaps})]


def _scaling(axes: Axes, n_seeds: int) -> tuple[list[Check], list[Row]]:
    def unscaled(seed: int) -> tuple[ds.Network, Array, Array]:
        net, X, y = classic("circles")(seed)
        return net, X * (50, 1) + (50, 0), y

    def standardized(seed: int) -> tuple[ds.Network, Array, Array]:
        net, X, y = unscaled(seed)
        return net, (X - X.mean(axis=0)) / X.std(axis=0), y

    (scaled, raw), rows = _compared(axes, "inputs", {"standardized": standardized, "unscaled": unscaled}, n_seeds)
    times = scaled.updates_to(0.05), raw.updates_to(0.05)
    return [mostly("Scaling speeds it up", "updates to a loss of 0.05", times[0], "below", times[1])], rows


def _bias(axes: Axes, n_seeds: int) -> tuple[list[Check], list[Row]]:
    def lopsided(seed: int) -> tuple[ds.Network, Array, Array]:
        X, y = ds.datasets.circles(900, seed=seed)
        kept = (y == 0) | (np.cumsum(y) <= 50)
        return classic("circles")(seed)[0], X[kept], y[kept]

    def at_baseline(seed: int) -> tuple[ds.Network, Array, Array]:
        net, X, y = lopsided(seed)
        net.start_at_baseline(y, "squared_error")
        return net, X, y

    def bias_alone(seed: int) -> tuple[ds.Network, Array, Array]:
        net, X, y = lopsided(seed)
        net.biases[-1] = at_baseline(seed)[0].biases[-1]
        return net, X, y

    problems = {"bias 0": lopsided, "baseline start": at_baseline, "its bias alone": bias_alone}
    runs, rows = _compared(axes, "output bias", problems, n_seeds)
    usual, *others = (found.updates_to(0.045) for found in runs)  # The best constant has a loss of 0.1 × 0.9.
    claims = "The baseline start speeds it up", "Its bias alone speeds it up"
    measure = "updates to half the constant's loss"
    return [mostly(claim, measure, times, "below", usual) for claim, times in zip(claims, others, strict=True)], rows
