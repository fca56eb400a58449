"""The helper threads of one fit or prediction, and the pace at which it returns to Python."""

import ctypes
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from time import perf_counter
from types import TracebackType
from typing import Self

import numpy as np

from downslope.engine.runtime import executor
from downslope.engine.runtime.buffers import aligned_zeros, start_of
from downslope.engine.runtime.calling import callable_kernel

BURST_SECONDS = 0.05
_TRIAL_SECONDS = 0.002
_LONGEST_WAIT = 0.5  # between trials
_SURELY_SHARED_CYCLES = 300_000


@cache
def _yield_function() -> int:
    function = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Team:
    """Threads that help the calling one to replay plans. They start when needed and leave when idle.

    No pool outlives a fit, so there is nothing to repair after a fork.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers: dict[int, threading.Thread] = {}
        if size > 1:
            self._memory = aligned_zeros(((executor.SEATS + size * executor.SEAT_BYTES) // 8,), np.int64)
            self._memory[[executor.SIZE // 8, executor.YIELD // 8]] = size, _yield_function()

    @property
    def n_tasks_helped(self) -> int:
        return int(self._memory[executor.DONE // 8]) if self.size > 1 else 0

    def muster(self) -> int:
        """Start any helper that is missing, and return the team's address for a plan's control block."""
        if self.size == 1:
            return 0
        assist, address = callable_kernel(executor.assist), start_of(self._memory)
        self._memory[executor.DISMISSED // 8] = self._memory[executor.STATUS // 8] = 0
        for seat in range(1, self.size):
            if seat not in self._helpers or not self._helpers[seat].is_alive():
                # The closure keeps the team's memory alive for as long as the thread reads it.
                helper = threading.Thread(target=lambda s=seat: assist(s, start_of(self._memory), 0), daemon=True)
                with suppress(RuntimeError):  # Out of threads: the others do this one's share.
                    helper.start()
                    self._helpers[seat] = helper
        return address

    def dismiss(self) -> None:
        if self.size > 1:
            self._memory[executor.DISMISSED // 8] = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.dismiss()
        for helper in self._helpers.values():
            helper.join()
        self._helpers.clear()


class Burst:
    def __init__(self, team: Team | None) -> None:
        self.team = team
        self.n_steps: float = 0


class Pacer:
    """Cuts a long job into bursts of up to 50 ms, and uses the team only while it is measured to help.

    Whether helpers pay depends on what else is running and on how far apart the cores are, which in a virtual machine
    changes from second to second. So the way of working that is not in use gets a short trial: twice a second,
    and sooner at first unless the team clearly wins. Neither the bursts nor the threads change any result.
    """

    def __init__(self, team: Team, cycles_per_step: int, start_together: bool = False) -> None:
        self.team = team
        self._together = team.size > 1 and (start_together or cycles_per_step > _SURELY_SHARED_CYCLES)
        self._guess = cycles_per_step * 1e-8  # 30 times too slow, in case a user's rule is
        self._pace: dict[bool, float] = {}  # seconds a step, by `together`
        self._between_trials = self._until_trial = 2 * _TRIAL_SECONDS if team.size > 1 else math.inf
        self._on_trial = False
        self._is_warming = False  # A helper's core takes a while to wake and to fill its cache, which is not counted.
        self._seconds = self._n_steps = 0.0  # since the last reckoning

    def n_steps(self, seconds: float = BURST_SECONDS) -> int:
        """How many steps the next burst should have, to take no longer than `seconds`."""
        seconds = min(seconds, BURST_SECONDS, _TRIAL_SECONDS if self._on_trial else self._until_trial)
        return max(1, int(seconds / max(self._pace.get(self._together, self._guess), 1e-8)))

    @contextmanager
    def burst(self) -> Iterator[Burst]:
        """Time one burst. Run it with `burst.team` and set `burst.n_steps` to the steps that it took."""
        burst = Burst(self.team if self._together else None)
        began = perf_counter()
        yield burst
        self._seconds += perf_counter() - began
        self._n_steps += burst.n_steps
        if self._n_steps:
            self._guess = self._seconds / self._n_steps
            if self._seconds > _TRIAL_SECONDS / 2:
                self._reckon()

    def _reckon(self) -> None:
        pace = self._pace
        if self._is_warming:
            self._is_warming, self._seconds, self._n_steps = False, 0.0, 0
            return
        pace[self._together] = self._guess
        self._until_trial -= self._seconds
        self._seconds, self._n_steps = 0.0, 0
        if self._on_trial:
            wait = _LONGEST_WAIT if pace[True] < 0.75 * pace[False] else 4 * self._between_trials
            self._between_trials = max(min(wait, _LONGEST_WAIT), 50 * max(pace.values()))
            self._on_trial, self._until_trial = False, self._between_trials
        if self._until_trial < _TRIAL_SECONDS / 2 and self._guess < _TRIAL_SECONDS:
            self._on_trial, self._together = True, not self._together
            self._is_warming = self._together
        elif self._until_trial < _TRIAL_SECONDS / 2:  # Steps this long outlast any wait for another thread.
            self._until_trial = BURST_SECONDS
        elif len(pace) == 2:
            self._together = pace[True] < 0.95 * pace[False]
        if not self._together:
            self.team.dismiss()
