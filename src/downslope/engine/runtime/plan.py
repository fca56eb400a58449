"""Plans: kernel calls on preallocated buffers, recorded once in Python and replayed in compiled code."""

import ctypes
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine.compiler.fingerprint import fingerprint, users_functions
from downslope.engine.compiler.linker import address_of
from downslope.engine.cpu import HAS_QUICK_BFLOAT16, VECTOR_BYTES, default_threads
from downslope.engine.language.words import Control, Mode
from downslope.engine.runtime import executor
from downslope.engine.runtime.arguments import Table
from downslope.engine.runtime.buffers import Batch, start_of
from downslope.engine.runtime.calling import callable_kernel
from downslope.engine.runtime.jobs import SHARED_CYCLES, Call, Kernel, is_shared, n_tasks, tasks_of
from downslope.engine.runtime.jobs import Job as Job
from downslope.engine.runtime.slabs import cut
from downslope.engine.runtime.team import Team
from downslope.memory import require_memory

T = TypeVar("T")
_WORTH_A_THREAD = 1_500_000  # cycles


class Plan:
    """A recording of kernel calls for batches of up to `capacity` rows. It belongs to one thread at a time.

    It keeps every array that it mentions alive, and is never pickled: its owner records it again. A `row_wise` plan
    has slabs of one row, with the units in the lanes, which suits a few rows. Kernels are the same for both.
    """

    def __init__(
        self,
        dtype: DTypeLike = "float64",
        capacity: int = 1,
        threads: int | None = 1,
        *,
        row_wise: bool = False,
        moves_weights: bool = False,
        is_mixed: bool = False,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.capacity = capacity
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        self.mode = Mode(self.dtype.name, row_wise)
        self.padded_mode = Mode(self.dtype.name)  # for calls that run over whole vectors in either layout
        self.paired_mode = Mode(self.dtype.name, is_paired=True)
        self.width, self.group_bounds = (1, [0, capacity]) if row_wise else cut(capacity, self.dtype)
        self.n_slabs = -(-capacity // self.width)
        self.matrices: list[tuple[int, int]] = []  # the shapes of those that it multiplies by
        self.moves_weights = moves_weights  # whether it will update those matrices
        self.is_mixed = is_mixed and HAS_QUICK_BFLOAT16 and self.dtype == np.float32 and not row_wise
        """Whether products may be taken in bfloat16, where that pays."""
        self.control = Control(rows=capacity, capacity=capacity)
        self.control.address = ctypes.addressof(self.control)
        self._threads = threads
        self._stages: list[list[Job]] = []
        self._memory: Any = None  # the tables, once sealed
        self._cycles = 0
        self.n_bytes = 0
        self._rows: Job | None = None  # the stage that calls by rows are joining
        self._readings: dict[Callable[[], object], object] = {}  # how to look at a user's code, and what that showed

    # Recording

    def batch(self, n_units: int) -> Batch:
        """A new buffer of zeros, with `n_units` numbers for each row."""
        self.n_bytes += n_units * self.n_slabs * self.width * self.dtype.itemsize
        require_memory(self.n_bytes, f"A batch of {self.capacity:,} rows", "Use smaller batches or narrower layers.")
        return Batch(n_units, self.n_slabs, self.width, self.dtype)

    def ones(self) -> Batch:
        batch = self.batch(1)
        batch.slabs[:] = 1
        return batch

    def n_vectors(self, n_units: int) -> int:
        """How many vectors a pass over a batch of this width touches, as a unit for costs."""
        if self.mode.is_row_wise:
            return self.capacity * -(-n_units // self.lanes)
        return n_units * -(-self.capacity // self.lanes)

    def call(self, kernel: Kernel, *arguments: Any, cycles: int | None = None, mode: Mode | None = None) -> None:
        """Record a kernel that works by rows. It runs once for each slab, with no wait for the other slabs."""
        batches = [argument for argument in arguments if isinstance(argument, Batch)]
        self.check(*batches)
        if cycles is None:
            cycles = sum(self.n_vectors(batch.n_units) for batch in batches)
        self._row_job().call(kernel, *arguments, cycles=cycles, mode=mode)

    def call_by_groups(self, kernel: Kernel, *arguments: Any, cycles: int, mode: Mode | None = None) -> None:
        """Record a kernel that runs once for each group of slabs, after the stage's other calls."""
        job = self._row_job()
        job.group_calls.append(Call(kernel, list(arguments), mode))
        job.group_bounds, job.cycles = self.group_bounds, job.cycles + cycles

    def _row_job(self) -> Job:
        if self._memory is not None or self._rows is None:
            bounds = self.group_bounds if self.mode.is_row_wise else None
            self.add(rows := Job(self.capacity, self.width, by_rows=True, group_bounds=bounds))
            self._rows = rows
        return self._rows

    def add(self, *jobs: Job) -> None:
        """Record jobs that do not depend on one another. They start when all that came before is done.

        A job without calls is left out.
        """
        if self._memory is not None:
            raise RuntimeError("This plan has been replayed, so it can record no more.")
        self._rows = None
        if stage := [job for job in jobs if job.calls or job.by_rows]:
            self._stages.append(stage)

    def once(self, kernel: Kernel, *arguments: Any) -> None:
        """Record a single call on the leading thread, with float64 arithmetic. It may replay other plans."""
        job = Job(1, 1)
        job.call(kernel, *arguments, mode=Mode())
        self.add(job)

    def check(self, *batches: Batch) -> None:
        for batch in batches:
            if batch.padded.shape[::2] != (self.n_slabs, self.width) or batch.padded.dtype != self.dtype:
                raise TypeError("This batch was made for a plan of another capacity or precision.")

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
        return Team(self.team_size(n_replays))

    def team_size(self, n_replays: float) -> int:
        """As many threads as pay for this many replays. Starting one costs about 100 µs."""
        if self.cycles < SHARED_CYCLES or self.cycles * n_replays < _WORTH_A_THREAD:
            return 1
        shared = [stage for stage in self._stages if is_shared(stage)]
        cycles = sum(job.cycles for stage in shared for job in stage)
        if 2 * cycles < self.cycles or cycles * n_replays < _WORTH_A_THREAD:
            return 1
        return min(self.threads, max(map(n_tasks, shared)), max(2, cycles // (2 * SHARED_CYCLES * len(shared))))

    @property
    def is_stale(self) -> bool:
        """Whether a user's function in this plan, or something that it reads, has been redefined."""
        return bool(self._readings) and any(read() != then for read, then in self._readings.items())

    def watch(self, read: Callable[[], T]) -> T:
        """What `read` gives now. The plan is stale when it gives something else."""
        now = self._readings[read] = read()
        return now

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
            spans = [[self._write_job(job, table) for job in stage] for stage in self._stages]
            calls = table.finish()
            tasks = [np.array(tasks_of(*pair), np.int64) for pair in zip(self._stages, spans, strict=True)]
            for stage in tasks:
                stage[:, :3] += ctypes.addressof(calls)
            shared = map(is_shared, self._stages)
            stages = np.array([(t.ctypes.data, len(t), s) for t, s in zip(tasks, shared, strict=True)], np.int64)
            self.control.stages, self.control.n_stages = stages.ctypes.data, len(stages)
            self.control.replay = address_of(executor.replay_stages, Mode(), ())
            callable_kernel(executor.launch)
            self._cycles, self._memory = self.cycles, (calls, tasks, stages)
            self.words, self.address_places = np.ctypeslib.as_array(calls), np.array(table.address_places, np.intp)
        return self.control

    def _write_job(self, job: Job, table: Table) -> list[int]:
        """Returns where its calls and its group calls begin, and where they end, in bytes."""
        return [
            8 * len(table.words),
            *(self._write_calls(calls, table) for calls in (job.calls, job.group_calls)),
        ]

    def _write_calls(self, calls: Sequence[Call], table: Table) -> int:
        for call in calls:
            head = len(table.words)
            table.words += 0, 0
            kinds = tuple(table.add(self._adopt(argument)) for argument in call.arguments)
            address = address_of(call.kernel, call.mode or self.mode, kinds)
            table.words[head : head + 2] = address, 8 * (len(table.words) - head)
            for function in users_functions(tuple(a for a in call.arguments if isinstance(a, FunctionType))):
                self.watch(MethodType(fingerprint, function))  # Unlike two partials, two of these are equal.
        return 8 * len(table.words)

    def _adopt(self, argument: Any) -> Any:
        if isinstance(argument, tuple) and any(isinstance(item, Plan) for item in argument):
            return getattr(type(argument), "_make", tuple)(map(self._adopt, argument))
        if not isinstance(argument, Plan):
            return argument
        control = argument.seal()
        self._readings.update(argument._readings)
        return control

    def __reduce__(self) -> Any:
        raise TypeError("A plan holds addresses, so it cannot be copied or pickled.")


class Anchor:
    """Where plans point into one array or block, so that another of its size can take its place without recording."""

    def __init__(self, plans: Sequence[Plan], memory: Any) -> None:
        self._memory, start, self._n_bytes = memory, start_of(memory), memoryview(memory).nbytes
        self._uses = []
        for plan in plans:
            plan.seal()
            offsets = plan.words[plan.address_places] - start
            if (is_inside := (offsets >= 0) & (offsets < self._n_bytes)).any():
                self._uses.append((plan.words, plan.address_places[is_inside], offsets[is_inside]))

    def move_to(self, memory: Any) -> None:
        if memory is not self._memory:
            if memoryview(memory).nbytes != self._n_bytes:
                raise TypeError("A plan can only be moved to memory of the same size.")
            self._memory, start = memory, start_of(memory)
            for words, places, offsets in self._uses:
                words[places] = offsets + start
