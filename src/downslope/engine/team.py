"""The helper threads of one fit or prediction, and the pace at which it returns to Python."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from time import perf_counter
from types import TracebackType
from typing import Self

import numpy as np

from downslope.engine import executor
from downslope.engine.buffers import aligned_zeros, start_of
from downslope.engine.calling import callable_kernel

BURST_SECONDS = 0.05
_TRIAL_SECONDS = 0.004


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


class Pacer:
    """Cuts a long job into bursts of about 50 ms, and uses the team only while it is measured to help.

    Helpers can slow a fit down when other work competes for the cores. So now and then the other way of working
    gets a short trial. Neither the bursts nor the threads change any result.
    """

    def __init__(self, team: Team, cycles_per_step: int) -> None:
        self._team = team
        # By `together`. The first guess is 30 times too slow, in case a user's rule is.
        self._seconds_per_step = dict.fromkeys((True, False), cycles_per_step * 1e-8)
        self._together = team.size > 1
        self._until_trial = 2 * BURST_SECONDS
        self._trial_left = 0.0
        self._spent = [0.0, 0]  # seconds and steps since the last reckoning

    def n_steps(self, seconds: float = BURST_SECONDS) -> int:
        """How many steps the next burst should have, to take no longer than `seconds`."""
        seconds = min(seconds, _TRIAL_SECONDS if self._trial_left > 0 else BURST_SECONDS)
        return max(1, int(seconds / max(self._seconds_per_step[self._together], 1e-7)))

    @contextmanager
    def burst(self) -> Iterator["Burst"]:
        """Time one burst. Run it with `burst.team` and set `burst.n_steps` to the steps that it took."""
        burst = Burst(self._team if self._together else None)
        began = perf_counter()
        yield burst
        self._record(perf_counter() - began, burst.n_steps)

    def _record(self, seconds: float, n_steps: int) -> None:
        self._spent[0] += seconds
        self._spent[1] += n_steps
        seconds, n_spent = self._spent
        if seconds < _TRIAL_SECONDS / 2 or n_spent == 0:
            return
        self._spent = [0.0, 0]
        pace = self._seconds_per_step
        pace[self._together] = seconds / n_spent
        if self._team.size == 1:
            return
        if self._trial_left > 0:
            self._trial_left -= seconds
            if self._trial_left <= 0:
                self._together = pace[True] < 0.95 * pace[False]
                self._until_trial = max(10 * BURST_SECONDS, 100 * max(pace.values()))
        else:
            self._until_trial -= seconds
            if self._until_trial <= 0 and pace[self._together] < BURST_SECONDS:
                pace[not self._together] = pace[self._together]
                self._together, self._trial_left = not self._together, _TRIAL_SECONDS / 2
        if not self._together:
            self._team.dismiss()


class Burst:
    def __init__(self, team: Team | None) -> None:
        self.team = team
        self.n_steps = 0
