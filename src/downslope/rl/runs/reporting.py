"""What goes on beside a call of `learn`: the callback, the progress bar, the logs and the checkpoints."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from downslope.errors import DivergedError, InputError
from downslope.file_kinds import AGENT
from downslope.files import PathLike, check_writable
from downslope.rl.envs.worlds import World
from downslope.rl.runs.board import Board
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.records import Episodes, Evaluation, csv_log
from downslope.rl.turns import NO_LIMIT
from downslope.training.progress import live_bar

Callback = Callable[[Any], bool | None]
CHECKPOINT_SECONDS = 30
_BOARD_POINTS = 200  # the fewest in a run, however quick it is


class Watched(Protocol):
    """What the reports read of an agent."""

    seed: int

    @property
    def steps(self) -> int: ...

    @property
    def episodes(self) -> Episodes: ...

    @property
    def evaluations(self) -> list[Evaluation]: ...

    def save(self, path: PathLike) -> None: ...


class Reporter(ExitStack):
    """Leaving its block brings the log and the checkpoint up to date, also after an error or Ctrl-C."""

    def __init__(self, agent: Watched, callback: Callback | None) -> None:
        super().__init__()
        if not (callback is None or callable(callback)):
            raise InputError(f"callback must be one function, which gets the agent, not {callback!r}.")
        self._agent, self._callback, self._first_step = agent, callback, agent.steps
        self._reports: list[Callable[[], None]] = []
        self.stride = NO_LIMIT
        """The most steps between two calls of `watch`."""

    def watch(self) -> bool:
        """Returns whether the callback asks to stop."""
        for report in self._reports:
            report()
        answer: object = None if self._callback is None else self._callback(self._agent)
        return answer is True or answer is np.True_  # A lambda that plots or writes returns something too.

    def keep_checkpoint(self, path: PathLike) -> None:
        check_writable(path, AGENT)
        saved_at = perf_counter()

        def save(after: float = CHECKPOINT_SECONDS) -> None:
            nonlocal saved_at
            if perf_counter() - saved_at >= after and self._agent.steps > self._first_step:
                with suppress(DivergedError):  # The last sound checkpoint stays.
                    self._agent.save(path)
                saved_at = perf_counter()

        self._reports.append(save)
        self.callback(save, 0)

    def keep_log(self, path: PathLike) -> None:
        table, agent = self.enter_context(csv_log(path)), self._agent
        self._reports.append(lambda: table.catch_up(agent.seed, agent.episodes, agent.evaluations))
        self.callback(self._reports[-1])

    def keep_board(self, folder: PathLike, learner: Learner, world: World, n_steps: int) -> None:
        board, agent = Board(folder, learner, world, len(self._agent.evaluations)), self._agent
        self.stride = max(1, n_steps // _BOARD_POINTS)
        self.callback(board.close)
        self._reports.append(lambda: board.catch_up(agent.evaluations))
        self.callback(self._reports[-1])

    def show_progress(self, n_steps: int) -> None:
        update, agent = self.enter_context(live_bar()), self._agent

        def show() -> None:
            text, returns = f"Step {agent.steps:,}", agent.episodes.returns[-20:]
            text += f", return {returns.mean():,.1f}" if len(returns) else ""
            text += f", greedy {agent.evaluations[-1].mean:,.1f}" if agent.evaluations else ""
            update(completed=(agent.steps - self._first_step) / n_steps, description=text)

        self._reports.append(show)
        self.push(lambda kind, *_: update(completed=1) if kind is None else None)
