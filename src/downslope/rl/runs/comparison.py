"""Variants of DQN side by side, on equal terms."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.errors import DivergedError, InputError
from downslope.pickling import PubliclyNamed
from downslope.rl.agent import DQN
from downslope.rl.envs.sources import EnvLike
from downslope.rl.runs.parallel import checked_seeds, run_all
from downslope.rl.runs.plots import draw_band, new_axes
from downslope.rl.settings import count
from downslope.workers import Scheduler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_RESAMPLES = 10_000
_SHARED = "seed", "budget", "evaluate_every", "evaluation_episodes", "score_episodes", "stop_at"


@dataclass(frozen=True)
class Comparison(PubliclyNamed):
    """Both tables are lists of dictionaries, as `pandas.DataFrame` and `csv.DictWriter` take them."""

    rows: list[dict[str, Any]]
    """variant, step, mean, low, high, n_seeds: the mean return over the seeds, and its bootstrap interval."""
    runs: list[dict[str, Any]]
    """variant, seed, step, return: each evaluation. The return is NaN once a run has diverged."""
    confidence: float

    def __repr__(self) -> str:
        last = [row for row in self.rows if row["step"] == self.rows[-1]["step"]]
        width = max(len(str(row["variant"])) for row in last)
        lines = [
            f"{row['variant']!s:{width}}  {row['mean']:9,.4g}  ({row['low']:,.4g} to {row['high']:,.4g}; "
            f"{row['n_seeds']} seeds)"
            for row in last
        ]
        return "\n".join([f"Mean return at step {last[0]['step']:,}, with {self.confidence:.0%} intervals:", *lines])

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        axes = axes or new_axes()
        for variant in dict.fromkeys(row["variant"] for row in self.rows):
            own = [
                [row[key] for key in ("step", "mean", "low", "high")] for row in self.rows if row["variant"] == variant
            ]
            draw_band(axes, str(variant), *np.array(own).T)
        axes.set(title=f"Greedy return: mean over seeds and {self.confidence:.0%} bootstrap interval", xlim=(0, None))
        axes.legend(frameon=False)
        return axes


def compare(
    env: EnvLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    steps: int,
    seeds: int | Iterable[int] = 20,
    evaluate_every: int | None = None,
    episodes: int = 10,
    confidence: float = 0.95,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Run each variant on each seed for `steps`, and score its latest policy at the same steps on the same episodes.

    No run stops early and no best policy is picked. `variants` maps a name to the settings in which it differs from
    `settings`. Evaluations are `evaluate_every` steps apart, by default a tenth of the run, and at its end.
    """
    steps, episodes = count("steps", steps), checks.whole("episodes", episodes)
    every = -(-steps // 10) if evaluate_every is None else count("evaluate_every", evaluate_every)
    confidence, points = checks.number("confidence", confidence, above=0, below=1), [*range(every, steps, every), steps]
    chosen, all_seeds = _checked_variants(env, variants, settings), checked_seeds(seeds)
    pairs = list(product(chosen, all_seeds))
    tasks = [partial(_curve, seed, chosen[name], points, episodes) for name, seed in pairs]
    curves = run_all(env, tasks, workers, progress, scheduler)
    runs = [
        {"variant": name, "seed": seed, "step": step, "return": value}
        for (name, seed), curve in zip(pairs, curves, strict=True)
        for step, value in zip(points, curve, strict=True)
    ]
    returns = np.reshape(curves, (len(chosen), len(all_seeds), len(points)))
    if n_diverged := int(np.isnan(returns[..., -1]).sum()):
        warnings.warn(f"{n_diverged} runs diverged. From then on the means leave them out: see n_seeds.", stacklevel=2)
    rows = [
        {"variant": name, "step": step, **_summary(returns[v, :, p], confidence)}
        for (v, name), (p, step) in product(enumerate(chosen), enumerate(points))
    ]
    return Comparison(rows, runs, confidence)


def _checked_variants(env: EnvLike, variants: Any, settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if not (isinstance(variants, Mapping) and variants and all(isinstance(v, Mapping) for v in variants.values())):
        raise InputError(
            f'variants must map names to settings, as in {{"plain": {{"double": False}}}}, not {variants!r}.'
        )
    chosen = {name: {**settings, **changes} for name, changes in variants.items()}
    for name, own in chosen.items():
        if shared := [key for key in _SHARED if key in own]:
            raise InputError(
                f'Variant "{name}" sets {shared[0]}, which compare keeps equal for all by its own arguments.'
            )
        try:
            DQN(env, **own)  # A slip in the last variant should not wait for all the others to finish.
        except InputError as error:
            raise InputError(f'Variant "{name}": {error}') from None
    return chosen


def _curve(
    seed: int, settings: dict[str, Any], points: list[int], episodes: int, env: EnvLike, callback: Any
) -> list[float]:
    agent, curve = DQN(env, seed=seed, budget=points[-1], **settings), [np.nan] * len(points)
    warmup, every = agent.settings.warmup, agent.settings.train_every
    first_update = min((warmup // every + 1) * every, points[-1])
    with suppress(DivergedError):
        for number, step in enumerate(points):
            if step >= first_update:  # Before it the policy is untrained anyway, and `learn` would warn of that.
                agent.learn(step - agent.steps, evaluate_every=None, callback=callback)
                if agent.steps < step:
                    break  # It has been called off.
            curve[number] = agent.evaluate(episodes, seed=seed * len(points) + number).mean
    return curve


def _summary(returns: Array, confidence: float) -> dict[str, Any]:
    """The percentile bootstrap over seeds. One seed says nothing of the spread, so its interval is NaN."""
    known = returns[np.isfinite(returns)]
    mean, low, high = known.mean() if len(known) else np.nan, np.nan, np.nan
    if len(known) > 1:
        means = np.random.default_rng(0).choice(known, (_N_RESAMPLES, len(known))).mean(axis=1)
        low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return {"mean": float(mean), "low": float(low), "high": float(high), "n_seeds": len(known)}
