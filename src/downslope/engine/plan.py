"""Plans: kernel calls on preallocated buffers, recorded once in Python and replayed in compiled code."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import executor
from downslope.engine.arguments import Table
from downslope.engine.buffers import Batch, line_length, round_up
from downslope.engine.calling import callable_kernel
from downslope.engine.cpu import VECTOR_BYTES, default_threads, require_memory
from downslope.engine.fingerprint import fingerprint
from downslope.engine.language import Control
from downslope.engine.linker import address_of, users_functions
from downslope.engine.team import Team

Kernel = Callable[..., None]

SLAB_BYTES = 256  # the most that one unit takes in a slab
SHARED_CYCLES = 8000  # A stage that costs less is not worth a word between cores.


@dataclass
class Call:
    kernel: Kernel
    arguments: list[Any]


@dataclass
class Job:
    """Calls over one range of work, cut into blocks. Each block goes through all the calls while it is in the cache."""

    size: int
    block: int
    cycles: int = 0  # a rough cost of all of it, by which threads are given their shares
    by_rows: bool = False
    precision: str | None = None  # the plan's, by default
    calls: list[Call] = field(default_factory=list)

    @property
    def n_blocks(self) -> int:
        return -(-self.size // self.block)

    def call(self, kernel: Kernel, *arguments: Any, cycles: int = 0) -> None:
        self.calls.append(Call(kernel, list(arguments)))
        self.cycles += cycles + 30 * self.n_blocks


class Plan:
    """A recording of kernel calls for batches of up to `capacity` rows. It belongs to one thread at a time.

    It keeps every array that it mentions alive, and is never pickled: its owner records it again.
    """

    def __init__(self, dtype: DTypeLike = "float64", capacity: int = 1, threads: int | None = 1) -> None:
        self.dtype = np.dtype(dtype)
        self.capacity = capacity
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        self.n_slabs = -(-capacity * self.dtype.itemsize // SLAB_BYTES)
        self.width = round_up(-(-capacity // self.n_slabs), line_length(self.dtype))
        self.control = Control(rows=capacity, capacity=capacity)
        self.control.address = ctypes.addressof(self.control)
        self._threads = threads
        self._stages: list[list[Job]] = []
        self._memory: Any = None  # the tables, once sealed
        self._cycles = 0
        self._n_bytes = 0
        self._n_streams = 0
        self._users_functions: dict[FunctionType, str] = {}

    # Recording

    def batch(self, n_units: int) -> Batch:
        """A new buffer of zeros, with `n_units` numbers for each row."""
        self._n_bytes += n_units * self.n_slabs * self.width * self.dtype.itemsize
        require_memory(self._n_bytes, f"A batch of {self.capacity:,} rows", "Use smaller batches or narrower layers.")
        return Batch(n_units, self.n_slabs, self.width, self.dtype)

    def n_vectors(self, batch: Batch) -> int:
        """How many vectors a pass over this buffer touches, as a unit for costs."""
        return batch.n_units * -(-self.capacity // self.lanes)

    def new_stream(self) -> int:
        """A stream of random numbers that no other call in this plan has. Streams below 100 are the drivers'."""
        self._n_streams += 1
        return 99 + self._n_streams

    def call(self, kernel: Kernel, *arguments: Any, cycles: int | None = None) -> None:
        """Record a kernel that works by rows. It runs once for each slab, with no wait for the other slabs."""
        batches = [argument for argument in arguments if isinstance(argument, Batch)]
        self.check(*batches)
        if cycles is None:
            cycles = sum(map(self.n_vectors, batches))
        if not (self._stages and self._stages[-1][0].by_rows):
            self.add(Job(self.capacity, self.width, by_rows=True))
        self._stages[-1][0].call(kernel, *arguments, cycles=cycles)

    def add(self, *jobs: Job) -> None:
        """Record jobs that do not depend on one another. They start when all that came before is done."""
        if self._memory is not None:
            raise RuntimeError("This plan has been replayed, so it can record no more.")
        if jobs:
            self._stages.append(list(jobs))

    def once(self, kernel: Kernel, *arguments: Any) -> None:
        """Record a single call on the leading thread, with float64 arithmetic. It may replay other plans."""
        job = Job(1, 1, precision="float64")
        job.call(kernel, *arguments)
        self.add(job)

    def check(self, *batches: Batch) -> None:
        for batch in batches:
            if batch.padded.shape[::2] != (self.n_slabs, self.width) or batch.padded.dtype != self.dtype:
                raise TypeError("This batch was made for a plan of another capacity or precision.")

    @property
    def last_call(self) -> Call | None:
        return self._stages[-1][0].calls[-1] if self._stages and len(self._stages[-1]) == 1 else None

    # Replaying

    @property
    def threads(self) -> int:
        """The most threads that this plan may use."""
        if self._threads is None:
            self._threads = default_threads()
        return self._threads

    @property
    def cycles(self) -> int:
        """A rough cost of one replay, without the plans that it drives."""
        return self._cycles if self._memory else sum(job.cycles for stage in self._stages for job in stage)

    def team(self, n_replays: float = float("inf")) -> Team:
        """As many threads as pay for this many replays. Starting one costs about 100 µs."""
        shared = [stage for stage in self._stages if _is_shared(stage)]
        cycles = sum(job.cycles for stage in shared for job in stage)
        if 2 * cycles < self.cycles or cycles * n_replays < 1_500_000:
            return Team(1)
        n_tasks = max(sum(job.n_blocks for job in stage) for stage in shared)
        return Team(min(self.threads, n_tasks, max(2, cycles // (2 * SHARED_CYCLES * len(shared)))))

    @property
    def is_stale(self) -> bool:
        """Whether a user's function in this plan, or something that it reads, has been redefined."""
        return any(fingerprint(function) != digest for function, digest in self._users_functions.items())

    def run(self, team: Team | None = None) -> None:
        """Replay the plan. An exception in a kernel ends the replay and is raised here."""
        if self._memory is None:
            self.seal()
        self.control.team = team.muster() if team is not None else 0
        callable_kernel(executor.launch)(0, 0, self.control.address)

    def seal(self) -> Control:
        """End the recording and find or compile each kernel. `run` does this if need be."""
        if self._memory is None:
            table = Table()
            spans = [[self._write_calls(job, table) for job in stage] for stage in self._stages]
            calls = table.finish()
            rows = [_tasks(*pair, ctypes.addressof(calls)) for pair in zip(self._stages, spans, strict=True)]
            tasks = [np.array(stage, np.int64) for stage in rows]
            shared = map(_is_shared, self._stages)
            stages = np.array([(t.ctypes.data, len(t), s) for t, s in zip(tasks, shared, strict=True)], np.int64)
            self.control.stages, self.control.n_stages = stages.ctypes.data, len(stages)
            self.control.replay = address_of(executor.replay_stages, "float64", ())
            callable_kernel(executor.launch)
            self._cycles, self._memory = self.cycles, (calls, tasks, stages)
        return self.control

    def _write_calls(self, job: Job, table: Table) -> tuple[int, int]:
        """Append a job's calls to the table. Returns where they begin and end, in bytes."""
        begin = len(table.words)
        for call in job.calls:
            head = len(table.words)
            table.words += 0, 0
            kinds = tuple(table.add(self._adopt(argument)) for argument in call.arguments)
            address = address_of(call.kernel, job.precision or self.dtype.name, kinds)
            table.words[head : head + 2] = address, 8 * (len(table.words) - head)
            for function in users_functions(tuple(a for a in call.arguments if isinstance(a, FunctionType))):
                self._users_functions[function] = fingerprint(function)
        return 8 * begin, 8 * len(table.words)

    def _adopt(self, argument: Any) -> Any:
        if not isinstance(argument, Plan):
            return argument
        control = argument.seal()
        self._users_functions.update(argument._users_functions)
        return control

    def __reduce__(self) -> Any:
        raise TypeError("A plan holds addresses, so it cannot be copied or pickled.")


def _is_shared(stage: list[Job]) -> bool:
    return sum(job.n_blocks for job in stage) > 1 and sum(job.cycles for job in stage) >= SHARED_CYCLES


def _tasks(stage: list[Job], spans: list[tuple[int, int]], calls: int) -> list[tuple[int, ...]]:
    """The fields of each `executor.Task` of a stage."""
    tasks: list[tuple[int, ...]] = []
    total, before = sum(job.cycles for job in stage), 0.0
    for job, (begin, end) in zip(stage, spans, strict=True):
        for number, start in enumerate(range(0, job.size, job.block)):
            size = min(job.block, job.size - start)
            cycles = job.cycles * size / job.size
            midpoint = int((before + cycles / 2) / total * executor.WHOLE)
            tasks.append((calls + begin, calls + end, number, start, size, job.by_rows, midpoint))
            before += cycles
    return tasks
