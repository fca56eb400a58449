"""The same experiment on many seeds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from downslope.engine import Array
from downslope.errors import DivergedError, InputError
from downslope.file_kinds import EPISODE_LOG
from downslope.files import PathLike, check_writable
from downslope.pickling import PubliclyNamed
from downslope.rl.envs.sources import EnvLike
from downslope.rl.runs.agent import Agent
from downslope.rl.runs.parallel import checked_seeds, run_all
from downslope.rl.runs.plots import draw_band, new_axes
from downslope.rl.runs.records import Result, csv_log
from downslope.workers import Scheduler

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_POINTS = 40  # of a training curve
A = TypeVar("A", bound=Agent)


@dataclass(frozen=True)
class Seeds(PubliclyNamed, Generic[A]):
    """Agents that have learned the same task."""

    agents: list[A]

    @property
    def results(self) -> list[Result]:
        return [agent.result for agent in self.agents if agent.result]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each seed. Without evaluation, the score is None."""
        return [
            {
                "seed": agent.seed,
                "solved": result.solved,
                "score": result.score and result.score.mean,
                "standard_error": result.score and result.score.error,
                "steps": result.steps,
                "seconds": result.seconds,
            }
            for agent, result in zip(self.agents, self.results, strict=True)
        ]

    @property
    def best(self) -> A:
        """The agent with the highest score, or without evaluation the first."""
        ranks = [(row["solved"], row["score"] or 0) for row in self.rows]
        return self.agents[ranks.index(max(ranks))]

    def __repr__(self) -> str:
        rows, goal = self.rows, self.results[0].goal
        medians = {name: np.median([row[name] or 0 for row in rows]) for name in ("score", "steps", "seconds")}
        effort = f"{medians['steps']:,.0f} steps in {medians['seconds']:.2f} s"
        if rows[0]["score"] is None:
            return f"{len(rows)} seeds. Median: {effort}."
        solved = "" if goal is None else f"Solved (goal: {goal:g}) on {sum(row['solved'] for row in rows)} of "
        return f"{solved}{len(rows)} seeds. Median: a score of {medians['score']:,.4g}, after {effort}."

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Returns against steps: the median of the seeds, and a band over their middle half.

        A seed that has stopped stays at its last value.
        """
        axes, agents = axes or new_axes(), self.agents
        grid = np.linspace(0, max(agent.steps for agent in agents), _N_POINTS + 1)
        _draw_quartiles(axes, "training, with exploration", grid[1:], [_training_curve(a, grid) for a in agents])
        if all(agent.evaluations for agent in agents):
            steps = np.unique([point.step for agent in agents for point in agent.evaluations])
            curves = [np.interp(steps, *np.array(agent.evaluations)[:, :2].T) for agent in agents]
            _draw_quartiles(axes, "greedy evaluation", steps, curves)
        if (goal := self.results[0].goal) is not None:
            axes.axhline(goal, color="0.4", linestyle="--", linewidth=1, label=f"goal: {goal:g}")
        spread = f"median and middle half of {len(agents)} seeds" if len(agents) > 1 else f"seed {agents[0].seed}"
        axes.set(title=f"{agents[0].env_name}: {spread}", xlim=(0, None))
        axes.legend(frameon=False)
        return axes


def run_seeds(
    algorithm: Callable[..., A],
    env: EnvLike,
    seeds: int | Iterable[int],
    settings: dict[str, Any],
    workers: int | None,
    scheduler: "Scheduler | None",
    progress: bool,
    log: PathLike | None,
    tensorboard: PathLike | None,
) -> Seeds[A]:
    if "seed" in settings:
        raise InputError("learn_seeds takes seeds, as a count or a list, and no single seed.")
    tasks = [partial(_learn, algorithm, seed, settings, tensorboard) for seed in checked_seeds(seeds)]
    if log:
        check_writable(log, EPISODE_LOG)
    agents = run_all(env, tasks, workers, progress, scheduler)
    if log:
        with csv_log(log) as table:
            for agent in agents:
                table.catch_up(agent.seed, agent.episodes, agent.evaluations)
    return Seeds(agents)


def _learn(
    algorithm: Callable[..., A],
    seed: int,
    settings: dict[str, Any],
    board: PathLike | None,
    env: EnvLike,
    callback: Any,
) -> A:
    try:
        with algorithm(env, seed=seed, **settings) as agent:
            return agent.learn(callback=callback, threads=1, tensorboard=board and Path(board, f"seed {seed}"))
    except DivergedError as error:
        raise DivergedError(f"Seed {seed}: {error}") from None


def _training_curve(agent: Agent, edges: Array) -> Array:
    """The mean return of the episodes that ended between each two edges."""
    episodes = agent.episodes
    counts, totals = (np.histogram(episodes.steps, edges, weights=w)[0] for w in (None, episodes.returns))
    if not counts.any():
        return np.full(len(counts), np.nan)
    return np.asarray(np.interp(edges[1:], edges[1:][counts > 0], totals[counts > 0] / counts[counts > 0]))


def _draw_quartiles(axes: "Axes", label: str, steps: Array, curves: list[Array]) -> None:
    if known := [curve for curve in curves if np.isfinite(curve).all()]:
        draw_band(axes, label, steps, *np.percentile(known, [50, 25, 75], axis=0))
