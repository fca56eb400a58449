"""What a run reports: its episodes, its evaluations and how it ended, in memory and as CSV."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

from downslope.engine import Array
from downslope.file_kinds import EPISODE_LOG
from downslope.files import PathLike, open_in_place
from downslope.rl import turns
from downslope.rl.runs.evaluation import Score
from downslope.rl.runs.learner import Learner


@dataclass(frozen=True, eq=False)
class Episodes:
    """The training episodes that have ended, exploration included."""

    steps: Array  # how many the agent had taken by the end of each
    returns: Array
    lengths: Array
    losses: Array  # the mean over each one's updates; NaN where there were none
    epsilons: Array  # at the end of each; NaN but for DQN

    @classmethod
    def of(cls, learner: Learner) -> "Episodes":
        log = learner.exchange.ended_episodes()
        steps, lengths = log[:, turns.END_STEP].astype(int), log[:, turns.LENGTH].astype(int)
        returns, losses = log[:, turns.RETURN].copy(), log[:, turns.LOSS].copy()
        return cls(steps, returns, lengths, losses, learner.epsilons(steps))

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
    steps: int  # in all
    new_steps: int  # in this call, as are the seconds
    seconds: float
    policy_step: int  # when the policy that the agent now follows was learned
    score: Score | None  # of that policy, on episodes that had no part in choosing it; None without evaluation
    goal: float | None
    solved: bool  # whether that score reaches the goal

    def __str__(self) -> str:
        latest = f", the last {self.new_steps:,}" if self.new_steps < self.steps else ""
        run = f"{self.steps:,} steps{latest} in {self.seconds:.2f} s"
        if self.score is None:
            return f"Learned for {run}."
        verdict = "Learned for" if self.goal is None else "Solved after" if self.solved else "Not solved after"
        goal = "" if self.goal is None else f" (goal: {self.goal:g})"
        return f"{verdict} {run}. The best policy, of step {self.policy_step:,}, scores {self.score}{goal}."


class CsvLog:
    """A row for each training episode and each evaluation since an agent began, written as they come."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._writer = file, csv.writer(file)
        self._writer.writerow(["seed", "kind", "step", "episode", "return", "length", "loss", "epsilon"])
        self._written: dict[int, tuple[int, int]] = {}

    def catch_up(self, seed: int, episodes: Episodes, evaluations: Sequence[Evaluation]) -> None:
        first, first_evaluation = self._written.get(seed, (0, 0))
        columns = (column[first:].tolist() for column in vars(episodes).values())
        rows: list[tuple[Any, ...]] = [
            (seed, "training", step, number, total, length, _cell(loss), _cell(epsilon))
            for number, (step, total, length, loss, epsilon) in enumerate(zip(*columns, strict=True), first + 1)
        ]
        rows += [(seed, "evaluation", step, "", mean, "", "", 0) for step, mean, _ in evaluations[first_evaluation:]]
        self._writer.writerows(sorted(rows, key=lambda row: row[2]))
        self._file.flush()
        self._written[seed] = len(episodes), len(evaluations)


def _cell(number: float) -> str:
    return "" if math.isnan(number) else f"{number:.6g}"


@contextmanager
def csv_log(path: PathLike) -> Iterator[CsvLog]:
    with io.TextIOWrapper(open_in_place(path, EPISODE_LOG, "wb"), "utf-8", newline="") as file:
        yield CsvLog(file)
