"""What a run reports: its episodes, its evaluations and how it ended, in memory and as CSV."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TextIO

from downslope.engine.buffers import Array
from downslope.rl import loop, turns
from downslope.rl.evaluation import Score
from downslope.rl.learner import Learner


@dataclass(frozen=True, eq=False)
class Episodes:
    """The training episodes that have ended, exploration included."""

    steps: Array  # how many the agent had taken by the end of each
    returns: Array
    lengths: Array
    losses: Array  # the mean over each one's updates; NaN where there were none

    @classmethod
    def of(cls, log: Array) -> "Episodes":
        steps, lengths = log[:, turns.END_STEP].astype(int), log[:, turns.LENGTH].astype(int)
        return cls(steps, log[:, turns.RETURN].copy(), lengths, log[:, turns.LOSS].copy())

    def __len__(self) -> int:
        return len(self.steps)


class Evaluation(NamedTuple):
    step: int
    mean: float
    n_episodes: int


@dataclass(frozen=True)
class Result:
    """How the last call of `learn` ended."""

    stopped_by: str  # "goal", "steps", "episodes" or "callback"
    steps: int
    seconds: float
    policy_step: int  # when the policy that the agent now follows was learned
    score: Score | None  # of that policy, on episodes that had no part in choosing it; None without evaluation
    goal: float | None
    solved: bool  # whether that score reaches the goal

    def __str__(self) -> str:
        run = f"{self.steps:,} steps in {self.seconds:.2f} s"
        if self.score is None:
            return f"Learned for {run}."
        verdict = "Learned for" if self.goal is None else "Solved after" if self.solved else "Not solved after"
        goal = "" if self.goal is None else f" (goal: {self.goal:g})"
        return f"{verdict} {run}. The best policy, of step {self.policy_step:,}, scores {self.score}{goal}."


class CsvLog:
    """A row for each training episode and each evaluation since the agent began, written as they come."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._writer = file, csv.writer(file)
        self._writer.writerow(["kind", "step", "episode", "return", "length", "loss", "epsilon"])
        self._n_episodes = self._n_evaluations = 0

    def catch_up(self, learner: Learner, evaluations: Sequence[Evaluation]) -> None:
        rows: list[tuple[str, int, object, float, object, object, float]] = []
        new = learner.log[self._n_episodes :].tolist()
        for number, (step, total, length, loss, _) in enumerate(new, self._n_episodes + 1):
            epsilon = round(loop.epsilon_at(step, learner.rules), 6)
            rows.append(("training", int(step), number, total, int(length), "" if math.isnan(loss) else loss, epsilon))
        rows += [("evaluation", step, "", mean, "", "", 0) for step, mean, _ in evaluations[self._n_evaluations :]]
        self._writer.writerows(sorted(rows, key=lambda row: row[1]))
        self._file.flush()
        self._n_episodes, self._n_evaluations = len(learner.log), len(evaluations)
