"""Variants of an algorithm side by side, on equal terms."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.engine import Array
from downslope.errors import DivergedError, InputError
from downslope.pickling import PubliclyNamed
from downslope.rl.envs.sources import EnvLike
from downslope.rl.runs.agent import Agent
from downslope.rl.runs.plots import draw_band, new_axes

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

    @classmethod
    def of(
        cls, variants: Sequence[str], seeds: list[int], points: list[int], curves: list[list[float]], confidence: float
    ) -> "Comparison":
        """From a curve for each variant and seed, with the seeds changing fastest."""
        runs = [
            {"variant": name, "seed": seed, "step": step, "return": value}
            for (name, seed), curve in zip(product(variants, seeds), curves, strict=True)
            for step, value in zip(points, curve, strict=True)
        ]
        returns = np.reshape(curves, (len(variants), len(seeds), len(points)))
        if n := int(np.isnan(returns[..., -1]).sum()):
            warnings.warn(f"{n} runs diverged. From then on the means leave them out: see n_seeds.", stacklevel=3)
        rows = [
            {"variant": name, "step": step, **_summary(returns[v, :, p], confidence)}
            for (v, name), (p, step) in product(enumerate(variants), enumerate(points))
        ]
        return cls(rows, runs, confidence)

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


def checked_variants(
    algorithm: Callable[..., Agent], env: EnvLike, variants: Any, settings: dict[str, Any]
) -> dict[str, dict[str, Any]]:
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
            algorithm(env, **own).close()  # A slip in the last variant should not wait for all the others to finish.
        except InputError as error:
            raise InputError(f'Variant "{name}": {error}') from None
    return chosen


def learning_curve(
    algorithm: Callable[..., Agent], seed: int, points: list[int], episodes: int, env: EnvLike, callback: Any
) -> list[float]:
    agent, curve = algorithm(env, seed=seed, budget=points[-1]), [np.nan] * len(points)
    first_update = min(agent.settings.first_update, points[-1])
    with agent, suppress(DivergedError):
        for number, step in enumerate(points):
            # Before the first update the policy is untrained anyway, and `learn` would warn of that.
            if step >= first_update and step > agent.steps:
                agent.learn(step - agent.steps, evaluate_every=None, callback=callback, threads=1)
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
