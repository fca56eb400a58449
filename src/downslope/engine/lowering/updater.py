"""Applies an optimizer to every parameter: clipping, the L1 and L2 penalties, then the optimizer's rule."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import Any, Protocol

import numpy as np

from downslope.engine import Array
from downslope.engine.compiler.fingerprint import is_ours
from downslope.engine.kernels.update import (
    RATE,
    START,
    STRIDE,
    Rates,
    State,
    Totals,
    find_shrink,
    prepare,
    require_finite,
    sum_squares,
    update,
)
from downslope.engine.lowering.matrices import chain_of
from downslope.engine.runtime.arguments import Settings
from downslope.engine.runtime.buffers import Matrix, aligned_zeros
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Parameter, Value

_MOST_JOINED = 32  # vectors


class Optimizer(Protocol):
    def chosen_rule(self) -> Callable[..., Any]: ...
    def memory_names(self) -> tuple[str, ...]: ...
    def numbers(self) -> dict[str, float]: ...
    def memory_layout(self, parameters: Iterable[Parameter]) -> dict[str, list[Parameter] | None]: ...
    def takes_whole(self, parameter: Parameter) -> bool: ...
    def traced(self, *shape: int) -> tuple[dict[str, Value], dict[Value, Value]]: ...


def new_memory(optimizer: Optimizer, parameters: Tensors) -> dict[str, Tensors]:
    layout = optimizer.memory_layout(parameters.parameters.values())
    return {name: Tensors(own or parameters, parameters.dtype) for name, own in layout.items()}


def memory_fits(memory: Mapping[str, Tensors], optimizer: Optimizer, parameters: Tensors) -> bool:
    """Kernels trust that it does."""
    layout = optimizer.memory_layout(like := [*parameters.parameters.values()])
    return memory.keys() == layout.keys() and all(
        tensors.dtype == parameters.dtype and [*tensors.parameters.values()] == (layout[name] or like)
        for name, tensors in memory.items()
    )


class Updater:
    """An optimizer at work on one set of parameters. Its t is `step` in the plan's control block.

    The penalty l1 Σ|w| + ½ l2 Σw² covers weights and not biases. Its gradient is added after clipping.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        parameters: Tensors,
        memory: Mapping[str, Tensors] | None = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        self.optimizer = optimizer
        self.settings = Settings(optimizer.numbers())
        self.parameters, self.gradients = parameters, parameters.zeros()
        self.memory = new_memory(optimizer, parameters) if memory is None else memory
        if not memory_fits(self.memory, optimizer, parameters):
            raise TypeError("This memory was made for another optimizer, or for other parameters.")
        self.rates = Rates(schedule=1, l1=l1, l2=l2, penalty_scale=1, clip_norm=clip_norm or 0, shrink=1)

    @property
    def n_bytes(self) -> int:
        return sum(tensors.flat.nbytes for tensors in (self.parameters, self.gradients, *self.memory.values()))

    def take(self, optimizer: Optimizer, parameters: Tensors, memory: Mapping[str, Tensors]) -> None:
        """Go on with another optimizer of the same kind, and with the tensors that the plan is being moved to."""
        self.parameters, self.memory = parameters, memory
        self.settings.values[:] = [*optimizer.numbers().values()]

    def record(self, plan: Plan, jobs: Mapping[str, Job], wants_squares: bool = False) -> Totals:
        """Record the jobs that compute `self.gradients`, and the update of those tensors."""
        for name, job in jobs.items():
            if job.size != len(self._stored(name)):
                raise TypeError(f"The job for {name} must range over its {len(self._stored(name))} stored rows.")
        squares, owners = self._record_squares(plan, jobs if wants_squares or self.rates.clip_norm else {})
        if self.rates.clip_norm:  # The norm needs every gradient, so the update has to wait for a stage of its own.
            plan.add(*jobs.values())
            plan.once(find_shrink, squares, self.rates)
            jobs = {name: Job(job.size, job.block, is_spread=job.is_spread) for name, job in jobs.items()}
        return Totals(self._record_rules(plan, jobs), squares, owners)

    def _record_rules(self, plan: Plan, jobs: Mapping[str, Job]) -> Array:
        """Returns the penalties."""
        whole = [name for name in jobs if self.optimizer.takes_whole(self.parameters.parameters[name])]
        small = [name for name in jobs if name not in whole and self._stored(name).size <= _MOST_JOINED * plan.lanes]
        rest = Job(1, 1)  # A call costs more than a small tensor does, so those share one, afterwards.
        updates = [(job, [name]) for name, job in jobs.items() if name not in small]
        if small:
            updates.append((rest, small))
        penalties, totals = _totals([job for job, _ in updates])
        rule = self.optimizer.chosen_rule() if len(whole) < len(jobs) else None
        state, chains = self._state(rule), []
        for (job, names), total in zip(updates, totals, strict=True):
            if names[0] in whole:
                chains.append(self._matrix_rule(plan, names[0], job, total))
                continue
            # Each block is updated while its gradient is still in the cache.
            arguments = rule, self.settings, self.rates, state, self._table(names, job), total
            cycles = 10 * sum(self._stored(name).size for name in names) // plan.lanes
            job.call(update, *arguments, cycles=cycles, mode=plan.padded_mode)
        plan.add(*jobs.values())
        for stage in zip_longest([rest], *chains):
            plan.add(*filter(None, stage))
        return penalties

    def _matrix_rule(self, plan: Plan, name: str, job: Job, totals: Array) -> list[Job]:
        """The jobs that follow the gradient's."""
        W, numbers = self.parameters.matrix(name), aligned_zeros((3, plan.lanes), plan.dtype)
        settings = self.settings.view("learning_rate"), self.settings.view("weight_decay")
        arguments = *settings, self.rates, self._state(None), self._table([name], job), numbers, totals
        job.call(prepare, *arguments, mode=plan.padded_mode)
        places = {"W": W, "G": self.gradients.matrix(name)}
        places |= {f"memory.{role}": tensors.matrix(name) for role, tensors in self.memory.items() if name in tensors}
        for row, role in enumerate(("t", "learning_rate", "weight_decay")):
            places[role] = Matrix(numbers[row : row + 1], (1, 1), False)
        given, changes = self.optimizer.traced(*W.shape)
        feeds, check = {value: places[role] for role, value in given.items()}, Job(1, 1)
        for changed in (feeds[value].storage.reshape(-1) for value in changes):
            check.call(require_finite, changed, totals, cycles=len(changed) // plan.lanes, mode=plan.padded_mode)
        return [*chain_of(plan, feeds, changes), check]

    def _record_squares(self, plan: Plan, jobs: Mapping[str, Job]) -> tuple[Array, Array]:
        squares, totals = _totals(list(jobs.values()))
        for (name, job), total in zip(jobs.items(), totals, strict=True):
            gradient = self.gradients.matrix(name).storage
            job.call(sum_squares, gradient.reshape(-1), gradient.size // job.size, total, mode=plan.padded_mode)
        return squares, np.repeat(np.arange(len(jobs), dtype=np.int64), [len(total) for total in totals])

    def _stored(self, name: str) -> Array:
        return self.parameters.matrix(name).storage

    def _state(self, rule: Callable[..., Any] | None) -> State:
        is_weight = None
        if rule and not is_ours(rule):  # Ours leave the padding, where w and g are 0, as it is.
            mask = self.parameters.zeros()
            mask.assign(dict.fromkeys(mask, np.ones(1)))
            is_weight = mask.flat
        memory = tuple(self.memory[name].flat for name in self.optimizer.memory_names()) if rule else ()
        return State(self.parameters.flat, self.gradients.flat, memory, is_weight)

    def _table(self, names: Sequence[str], job: Job) -> Array:
        """What `update` needs to know. In a job of size 1, neighbours with the same factors become one tensor."""
        starts = self.parameters.starts
        rows: list[list[float]] = []
        for name in sorted(names, key=starts.__getitem__):
            about, stride = self.parameters.parameters[name], self._stored(name).size // job.size
            row = [starts[name], stride, about.rate, about.decay]
            if rows and rows[-1][START] + rows[-1][STRIDE] == row[START] and rows[-1][RATE:] == row[RATE:]:
                rows[-1][STRIDE] += stride
            else:
                rows.append(row)
        return np.array(rows, np.float64)


def _totals(jobs: Sequence[Job]) -> tuple[Array, list[Array]]:
    """A cache line for each block to leave a sum in: all of them, and each job's."""
    ends = [0, *accumulate(job.n_blocks for job in jobs)]
    lines = aligned_zeros((ends[-1], 8), np.float64)
    return lines, [lines[start:stop] for start, stop in pairwise(ends)]
