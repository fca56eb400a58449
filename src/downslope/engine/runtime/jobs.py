"""A plan's calls while it is being recorded, and the tasks that they become."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from downslope.engine.language.words import Mode
from downslope.engine.runtime.executor import WHOLE

Kernel = Callable[..., None]

SHARED_CYCLES = 8000  # A stage that costs less is not worth a word between cores.


@dataclass
class Call:
    kernel: Kernel
    arguments: list[Any]
    mode: Mode | None = None  # the plan's, by default


@dataclass
class Job:
    """Calls over one range of work, cut into blocks. Each block goes through all the calls while it is in the cache."""

    size: int
    block: int
    cycles: int = 0  # a rough cost of all of it, by which threads are given their shares
    is_spread: bool = False  # whether every thread gets a piece of it, in order, whatever else is in its stage
    calls: list[Call] = field(default_factory=list)
    # For the jobs over rows, which `Plan.call` makes, and whose blocks are slabs:
    by_rows: bool = False
    group_bounds: list[int] | None = None
    group_calls: list[Call] = field(default_factory=list)  # These run when all the slabs of a group are through.

    @property
    def n_blocks(self) -> int:
        return -(-self.size // self.block)

    @property
    def bounds(self) -> list[int]:
        """Those of its tasks."""
        return self.group_bounds or [*range(0, self.size, self.block), self.size]

    def call(self, kernel: Kernel, *arguments: Any, cycles: int = 0, mode: Mode | None = None) -> None:
        self.calls.append(Call(kernel, list(arguments), mode))
        self.cycles += cycles + 30 * self.n_blocks


def n_tasks(stage: Sequence[Job]) -> int:
    return sum(len(job.bounds) - 1 for job in stage)


def is_shared(stage: Sequence[Job]) -> bool:
    return sum(job.cycles for job in stage) >= SHARED_CYCLES and n_tasks(stage) > 1


def tasks_of(stage: Sequence[Job], spans: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The fields of each `executor.Task` of a stage. A span is where a job's calls, group calls and end are."""
    placed: list[tuple[float, float, tuple[int, ...]]] = []  # its place from 0 to 1, its cost, and its fields
    in_line, before = max(1, sum(job.cycles for job in stage if not job.is_spread)), 0.0
    for job, (calls, group_calls, end) in zip(stage, spans, strict=True):
        middle, width = (group_calls, job.block) if job.by_rows else (calls, 0)
        ranges = list(enumerate(pairwise(job.bounds)))
        if job.by_rows:  # The leader starts first and has the weights in its cache, so it gets the longest.
            ranges.sort(key=lambda item: item[1][0] - item[1][1])
        for number, (start, stop) in ranges:
            cycles = job.cycles * (stop - start) / job.size
            place = (start + stop) / 2 / job.size if job.is_spread else (before + cycles / 2) / in_line
            placed.append((place, cycles, (calls, middle, end, number, start, stop - start, start // job.block, width)))
            before += 0 if job.is_spread else cycles
    tasks, total, before = [], max(1, sum(job.cycles for job in stage)), 0.0
    for _, cycles, fields in sorted(placed):
        tasks.append((*fields, int((before + cycles / 2) / total * WHOLE)))
        before += cycles
    return tasks
