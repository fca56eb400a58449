"""Experiments 6 to 8: deep Q-learning on the classic cart-pole."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import downslope as ds
from downslope.datasets import Array
from downslope.experiments import figures
from downslope.experiments.findings import Check, Finding, Row, median_is, mostly, rows_of, shown
from downslope.experiments.runs import for_each_seed
from downslope.rl.runs.records import Episodes

CLASSIC: dict[str, Any] = {
    "hidden": (16, 16),
    "optimizer": ds.Adam(0.003),
    "gamma": 0.95,
    "epsilon": 0.05,
    "memory": 2000,
    "batch_size": 128,
    "target_every": 3000,
    "warmup": 128,
    # Plain DQN, without the library's later improvements.
    "train_every": 1,
    "n_step": 1,
    "double": False,
    "dueling": False,
    "scale_inputs": False,
    "preset": False,
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "naive": {"epsilon": 0, "memory": None, "target_every": None},
    "+ ε-greedy": {"memory": None, "target_every": None},
    "+ replay": {"target_every": None},
    "+ target": {},
}
_ALL = "+ target"
_STEPS, _LATE, _WINDOW, _CAP = 60_000, 20_000, 10, 10_000
_MARKS = np.arange(500, _STEPS + 1, 500)
_FALL = "largest fall from a high"
_FALL_MEANS = (
    f"A fall is the share by which the mean of {_WINDOW} episodes drops below its highest so far, after step "
    f"{_STEPS // 2:,}."
)


def _agent(seed: int, **changes: Any) -> ds.DQN:
    return ds.DQN(ds.CartPole(), seed=seed, **CLASSIC | changes)


@lru_cache(maxsize=1024)  # The three experiments share their runs.
def _episodes(seed: int, variant: str) -> Episodes:
    return _agent(seed, **_VARIANTS[variant]).learn(_STEPS, evaluate_every=None).episodes


def recent_lengths(episodes: Episodes, marks: Array = _MARKS) -> Array:
    """At each mark, the mean length of the last ten episodes. One under way counts once it is longer than that."""
    ends = np.concatenate([[0], episodes.steps])
    n_ended = np.searchsorted(episodes.steps, marks, side="right")
    n_recent = np.minimum(n_ended, _WINDOW)
    total, under_way = ends[n_ended] - ends[n_ended - n_recent], marks - ends[n_ended]
    return np.asarray(np.maximum(total / np.maximum(n_recent, 1), (total + under_way) / (n_recent + 1)))


def largest_fall(curves: Array) -> Array:
    """For each curve, the largest share by which its second half lies below its highest point so far."""
    falls = 1 - curves / np.maximum.accumulate(curves, axis=1)
    return np.asarray(falls[:, curves.shape[1] // 2 :].max(axis=1))


def _measured(variant: str, n_seeds: int) -> tuple[Array, dict[str, Array], list[Row]]:
    runs = for_each_seed(lambda seed: _episodes(seed, variant), n_seeds)
    curves = np.array([recent_lengths(run) for run in runs])
    measures = {
        "early length": np.array([run.lengths[:20].mean() for run in runs]),
        "late length": np.array([_LATE / max(1, int(np.sum(run.steps > _STEPS - _LATE))) for run in runs]),
        "longest": np.array([run.lengths.max() for run in runs]),
        "fall": largest_fall(curves),
    }
    label = variant.replace("+", "with")  # A spreadsheet would take the plus sign for a formula.
    return curves, measures, [*rows_of(label, {"recent length": curves}, _MARKS), *rows_of(label, measures)]


def _draw_lengths(axes: Axes, curves: Array, label: str, style: int = 0) -> None:
    figures.spread(axes, _MARKS, curves, label, style)
    axes.set(xlabel="steps", ylabel=f"mean length of the last {_WINDOW} episodes", yscale="log")


def classic_dqn(n_seeds: int) -> Finding:
    curves, found, rows = _measured(_ALL, n_seeds)
    figure, (together, alone) = figures.panels(1, 1)
    _draw_lengths(together, curves, "median and middle half")
    figures.claimed(together, 100, "100 steps")
    together.set_title("all seeds")
    together.legend(loc="lower right")
    seed = int(found["late length"].argsort()[n_seeds // 2])
    run = _episodes(seed, _ALL)
    alone.plot(run.steps, run.lengths, ".", markersize=3, color=figures.BLUE)
    figures.claimed(alone, 300, "300 steps")
    alone.set(title=f"seed {seed}", xlabel="steps", ylabel="length of each episode", yscale="log")
    alone.legend(loc="lower right")
    return Finding(
        title="DQN on the cart-pole",
        setup="Two hidden layers of 16, Adam with η 0.003, ε 0.05, γ 0.95, a memory of 2,000, batches of 128, and the "
        f"target copied every 3,000 steps, for {_STEPS:,} steps. {_FALL_MEANS}",
        claim="Episodes grow from about 15 steps to over 100 on average, with peaks over 300, and stay unstable.",
        checks=[
            median_is("They start short", "length of the first 20 episodes", found["early length"], "at most", 25),
            median_is("They grow past 100", f"length in the last {_LATE:,} steps", found["late length"], "above", 100),
            median_is("Peaks pass 300", "longest episode", found["longest"], "above", 300),
            median_is("They stay unstable", _FALL, found["fall"], "at least", 0.5),
        ],
        figure=figure,
        caption="The single seed is the one whose late episodes have the median length.",
        rows=rows,
    )


def _frozen(seed: int) -> list[float]:
    """The mean greedy episode of the policy midway through the peak, after it, at the end, and by trigger."""
    run = _episodes(seed, _ALL)
    peak_end = int(run.steps[run.lengths.argmax()])
    agent, means = _agent(seed, episode_cap=_CAP), []
    triggered = _agent(seed, episode_cap=_CAP, evaluation_episodes=5, score_episodes=20)
    for step in (peak_end - int(run.lengths.max()) // 2, peak_end, _STEPS):
        if step > agent.steps:
            agent.learn(step - agent.steps, evaluate_every=None)
        means.append(agent.evaluate(20).lengths.mean())
    return [*means, triggered.learn(_STEPS, evaluate_every=500, stop_at=2000).evaluate(20).lengths.mean()]


def stopping_early(n_seeds: int) -> Finding:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*episode_cap")  # The setup says that episodes are cut off.
        midway, after, at_end, at_trigger = np.array(for_each_seed(_frozen, n_seeds)).T
    peak = np.array([_episodes(seed, _ALL).lengths.max() for seed in range(n_seeds)])
    found = {"longest training episode": peak, "frozen midway through it": midway, "frozen after it": after}
    found |= {"frozen at the end": at_end, "frozen by the trigger": at_trigger}
    figure, (axes,) = figures.panels(1)
    figures.strips(axes, found.items())
    figures.claimed(axes, 2000, "2,000 steps")
    axes.set(ylabel="episode length", yscale="log")
    axes.legend(loc="lower right")
    n_lasting = int(np.sum(at_trigger > 2000))
    measured = f"on {n_lasting} of {n_seeds}; median {shown(np.median(at_trigger))}"
    return Finding(
        title="Stopping at the peak",
        setup="As in experiment 6. The peak is the longest training episode. A frozen policy plays 20 new greedy "
        f"episodes, which are cut off at {_CAP:,} steps. The trigger tests the policy every 500 steps, and stops at a "
        "mean of 2,000 or else keeps the best.",
        claim="The frozen policy repeats its peak, and a trigger can give policies that last over 2,000 steps.",
        checks=[
            median_is("Frozen midway, it repeats its peak", "share of the peak", midway / peak, "at least", 0.75),
            median_is("Frozen after, it repeats its peak", "share of the peak", after / peak, "at least", 0.75),
            Check("A trigger can give 2,000 steps", "a mean episode above 2,000 on any seed", measured, n_lasting > 0),
        ],
        figure=figure,
        caption="A dot for each seed, and a bar at the median.",
        rows=list(rows_of("classic", found)),
    )


def stabilizers(n_seeds: int) -> Finding:
    figure, (lengths, falls) = figures.panels(1.5, 1)
    results = {variant: _measured(variant, n_seeds) for variant in _VARIANTS}
    for style, (variant, (curves, _, _)) in enumerate(results.items()):
        _draw_lengths(lengths, curves, variant, style)
    lengths.legend(loc="lower right", ncols=2)
    fall = {variant: found["fall"] for variant, (_, found, _) in results.items()}
    figures.strips(falls, fall.items())
    falls.set(ylabel=_FALL, ylim=(0, 1.02))
    return Finding(
        title="Naive DQN and its stabilizers",
        setup="As in experiment 6. Naive DQN always acts greedily, learns from the latest step alone and has no target "
        f"network. The three stabilizers are then added one after another. {_FALL_MEANS}",
        claim="Naive DQN is highly unstable.",
        checks=[
            median_is("It is unstable", _FALL, fall["naive"], "at least", 0.5),
            mostly("More so than with all three", _FALL, fall["naive"], "above", fall[_ALL]),
        ],
        figure=figure,
        caption="On the right is a dot for each seed, and a bar at the median. A run that never learns has no fall.",
        rows=[row for _, _, rows in results.values() for row in rows],
    )
