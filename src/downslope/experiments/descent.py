"""Experiments 1 to 5: SGD and Adam on circles, regions and spirals."""

import numpy as np

import downslope as ds
from downslope.experiments import figures
from downslope.experiments.findings import Check, Finding, Row, median_is, mostly
from downslope.experiments.runs import Runs, best_rate, classic, log_spaced, run

_BOUNDARY = "The boundary is that of the seed with the median loss."
_SOLVED = 0.99  # accuracy
_SETTLED = 0.05  # the loss of the third claim, at which the later ones take the time


def easy_sets(n_seeds: int) -> Finding:
    runs = {name: run(classic(name), ds.SGD(3), range(0, 151, 5), n_seeds) for name in ("circles", "regions")}
    figure, (curves, *planes) = figures.panels(1.5, 1, 1)
    for style, (name, found) in enumerate(runs.items()):
        found.draw_loss(curves, name, style)
        found.draw_boundary(planes[style], name)
    curves.legend()
    return Finding(
        title="SGD on circles and regions",
        setup="SGD with η 3, for 150 updates.",
        claim="Both sets are solved within 150 updates.",
        checks=[
            median_is(f"The {name} are solved", "accuracy", found.accuracy, "at least", _SOLVED)
            for name, found in runs.items()
        ],
        figure=figure,
        caption=_BOUNDARY,
        rows=[row for name, found in runs.items() for row in found.rows(name)],
    )


def _on_spirals(rate: float, n_seeds: int) -> Runs:
    return run(classic("spirals"), ds.SGD(rate), range(0, 10_001, 250), n_seeds)


def _spirals_finding(runs: dict[float, Runs], title: str, claim: str, checks: list[Check]) -> Finding:
    figure, (curves, *planes) = figures.panels(3.5 - len(runs), *[1] * len(runs))
    for style, (rate, found) in enumerate(runs.items()):
        found.draw_loss(curves, f"η {rate:g}", style)
        found.draw_boundary(planes[style], f"η {rate:g}")
    figures.claimed(curves, _SETTLED, f"a loss of {_SETTLED}")
    curves.set_ylim(0.001, 0.4)
    curves.legend(loc="lower left")
    setup = f"SGD with η {' and with η '.join(f'{rate:g}' for rate in runs)}, for 10,000 updates."
    rows = [row for rate, found in runs.items() for row in found.rows(f"rate {rate:g}")]
    return Finding(title, setup, claim, checks, figure, _BOUNDARY, rows)


def small_rate(n_seeds: int) -> Finding:
    runs = _on_spirals(0.1, n_seeds)
    checks = [median_is("It has not converged", "loss at 10,000", runs.loss_at(10_000), "above", 2 * _SETTLED)]
    claim = "Training has not converged after 10,000 updates."
    return _spirals_finding({0.1: runs}, "A small rate on the spirals", claim, checks)


def medium_rate(n_seeds: int) -> Finding:
    runs = _on_spirals(0.7, n_seeds)
    halfway, end = runs.loss_at(5000), runs.loss_at(10_000)
    checks = [
        median_is("The loss comes near 0.05", "loss at 5,000", halfway, "at most", 1.5 * _SETTLED),
        median_is(
            "It has settled by then", "ratio of the loss at 10,000 to that at 5,000", end / halfway, "at least", 0.5
        ),
    ]
    claim = "The loss settles near 0.05 within 5,000 updates."
    return _spirals_finding({0.7: runs}, "A medium rate on the spirals", claim, checks)


def large_rate(n_seeds: int) -> Finding:
    large, medium = _on_spirals(2, n_seeds), _on_spirals(0.7, n_seeds)
    times = large.updates_to(_SETTLED), medium.updates_to(_SETTLED)
    checks = [
        mostly("It gets down sooner", f"updates to a loss of {_SETTLED}", times[0], "below", times[1]),
        mostly("It ends farther away", "loss at 10,000", large.loss_at(10_000), "above", medium.loss_at(10_000)),
    ]
    claim = "With η 2 the loss settles sooner than with η 0.7, but farther from the minimum."
    return _spirals_finding({2: large, 0.7: medium}, "A large rate on the spirals", claim, checks)


def adam_against_sgd(n_seeds: int) -> Finding:
    names, last = ("circles", "regions", "spirals"), 5000
    figure, axes = figures.panels(1, 1, 1)
    checks, gains = [], {}
    rows: list[Row] = []
    for name, curves in zip(names, axes, strict=True):
        pair = []
        for style, kind in enumerate((ds.Adam, ds.SGD)):
            rate = best_rate(classic(name), kind, last, n_seeds)
            pair.append(found := run(classic(name), kind(rate), log_spaced(last), n_seeds))
            found.draw_loss(curves, f"{kind.__name__}, η {rate:g}", style)
            rows += found.rows(f"{name}, {kind.__name__}, rate {rate:g}")
        figures.log_updates(curves, name)
        adam, sgd = pair
        times = adam.updates_to(_SETTLED), sgd.updates_to(_SETTLED)
        checks += [
            mostly(f"Faster on the {name}", f"updates to a loss of {_SETTLED}", times[0], "below", times[1]),
            mostly(f"Ends lower on the {name}", "loss at 5,000", adam.loss_at(last), "below", sgd.loss_at(last)),
        ]
        gains[name] = sgd.loss_at(last) - adam.loss_at(last)
    elsewhere = np.maximum(gains["circles"], gains["regions"])
    checks.append(mostly("Most of all on the spirals", "SGD's loss less Adam's", gains["spirals"], "above", elsewhere))
    return Finding(
        title="Adam against SGD",
        setup="Each has the η, from 0.0001 to 100 by factors of 3, with the lowest median loss after 5,000 updates.",
        claim="Adam is faster and ends lower, most of all on the spirals.",
        checks=checks,
        figure=figure,
        caption="Both axes are logarithmic.",
        rows=rows,
    )
