"""One agent's training, with its curves and the best policy that it has had."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

import downslope as ds
from downslope.playground.reinforcement.settings import ReinforcementSettings
from downslope.playground.wire import Message

MAX_STEPS = 2_000_000  # The agent keeps each episode's return, so this bounds a tab's memory.
_MARKS = np.concatenate([np.arange(0, 10_000, 250), np.geomspace(10_000, MAX_STEPS, 200).round()]).astype(int)
"""The steps at which the curves have a point."""
_DOTTED = np.unique(np.geomspace(1, MAX_STEPS, 1200).astype(int)) - 1
"""The episodes that get a dot: all at first, and then ever fewer, as the axis is logarithmic."""
_MOST_RUNS = 4
_TEST_EPISODES, _BEST_EPISODES = 3, 20


class Best(NamedTuple):
    merit: tuple[float, float]
    """The mean return, and then the fewer steps the better: a detour in a maze earns as much as the shortest path."""
    step: int
    network: ds.Network


class Run:
    def __init__(self, settings: ReinforcementSettings) -> None:
        self.settings, self.agent = settings, settings.agent()
        self.tests: list[tuple[int, float]] = []
        """At each mark that it has passed: the step, and the mean return of the greedy policy."""
        self.best: Best | None = None
        self.has_diverged = False

    @property
    def steps(self) -> int:
        return self.agent.steps

    @property
    def is_over(self) -> bool:
        return self.has_diverged or self.steps == MAX_STEPS

    def covers(self, other: "Run") -> bool:
        """Runs under the same settings are the same, so the longer stands for both."""
        return self.steps >= other.steps and self.settings.can_follow(other.settings)

    def learn(self, most: int) -> None:
        agent, mark = self.agent, int(_MARKS[len(self.tests) + 1])
        try:
            # The callback ends the call after one burst, and tells `learn` that so short a run is meant.
            agent.learn(min(most, mark - agent.steps), evaluate_every=None, callback=lambda _: True)
        except ds.DivergedError:
            self.has_diverged = True
            return
        if agent.steps == mark:
            self._test()

    def _test(self) -> None:
        """A few episodes can be lucky, so a policy must also win on more of them to become the best."""
        merit = self._merit(_TEST_EPISODES, seed=0)
        self.tests.append((self.steps, merit[0]))
        if not self.best or merit > self.best.merit:
            merit = self._merit(_BEST_EPISODES, seed=1)
            if not self.best or merit > self.best.merit:
                self.best = Best(merit, self.steps, self.agent.network)

    def _merit(self, episodes: int, seed: int) -> tuple[float, float]:
        score = self.agent.evaluate(episodes, seed=seed)
        return score.mean, -float(np.mean(score.lengths))

    def curves(self) -> Message:
        """Rows of (step, mean return): of the training episodes that ended between every second mark, and the tests."""
        episodes = self.agent.episodes
        edges = np.searchsorted(episodes.steps, [*_MARKS[::2], np.inf])
        spans = [slice(first, last) for first, last in pairwise(edges) if last > first]
        training = [(episodes.steps[span].mean(), episodes.returns[span].mean()) for span in spans]
        return {"training": np.array(training), "tests": np.array(self.tests)}

    def dots(self) -> Message:
        episodes = self.agent.episodes
        chosen = _DOTTED[len(episodes) > _DOTTED]
        return {"episodes": len(episodes), "dots": np.column_stack([episodes.steps[chosen], episodes.returns[chosen]])}


def kept(runs: list[Run], present: Run) -> list[Run]:
    """Of the other runs, from the newest to the oldest, those worth comparing.

    Beyond `_MOST_RUNS` in one world the oldest goes, unless there is a stub: a run of under a tenth of the longest.
    """
    runs = [run for run in runs if run.tests and not any(other is not run and other.covers(run) for other in runs)]
    for world in {run.settings.world for run in runs}:
        rivals = [run for run in runs if run.settings.world == world]
        if len(rivals) + (world == present.settings.world) > _MOST_RUNS:
            shortest, *_, greatest = sorted(rivals, key=lambda run: run.steps)
            runs.remove(shortest if 10 * shortest.steps < greatest.steps else rivals[-1])
    return runs
