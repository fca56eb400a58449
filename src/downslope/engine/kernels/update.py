"""Applies an optimizer to every parameter: clipping, the L1 and L2 penalties, then the optimizer's rule."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import inf, sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np

from downslope.engine import Array
from downslope.engine.compiler.fingerprint import is_ours
from downslope.engine.language.words import Block, Part, Real, View, add_up, read, real, scaled, simd, write
from downslope.engine.runtime.arguments import Settings
from downslope.engine.runtime.buffers import aligned_zeros
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.tensors import Tensors

_SMALL = 2.0**-80
_MOST_JOINED = 32  # vectors
_START, _STRIDE, _RATE, _DECAY = range(4)  # The stride is the numbers in one unit of the job's range.


class Optimizer(Protocol):
    def chosen_rule(self) -> Callable[..., Any]: ...
    def memory_names(self) -> tuple[str, ...]: ...
    def numbers(self) -> dict[str, float]: ...


class Totals(NamedTuple):
    """What an update leaves for its driver, with a cache line for each block."""

    penalties: Any
    """For `take_total`: the penalty before the update, or NaN if a weight or the memory of one is not finite."""
    squares: Any
    """For `sum_of_squares`: those of the gradient, before clipping. Empty unless they are wanted or needed."""
    owners: Any
    """For each line of squares, its tensor's place among the jobs."""


class Rates(Block):
    """What an update reads each time, so that Python or a driver can change it."""

    schedule: float  # the factor on the learning rate
    l1: float
    l2: float
    penalty_scale: float  # on both penalties
    clip_norm: float
    shrink: float  # the factor on the gradient that clipping has found


class _State(NamedTuple):
    """Flat buffers of one layout."""

    weights: Any
    gradient: Any
    memory: tuple[Any, ...]
    is_weight: Any  # 0 in the padding, or None for a rule that leaves the padding as it is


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
        self.rule = optimizer.chosen_rule()
        self.settings = Settings(optimizer.numbers())
        self.parameters, self.gradients = parameters, parameters.zeros()
        self.memory = {name: parameters.zeros() for name in optimizer.memory_names()} if memory is None else memory
        if any(
            tensors.starts != parameters.starts or tensors.flat.shape != parameters.flat.shape
            for tensors in self.memory.values()
        ):
            raise TypeError("The optimizer's memory must be laid out like the parameters.")
        self.rates = Rates(schedule=1, l1=l1, l2=l2, penalty_scale=1, clip_norm=clip_norm or 0, shrink=1)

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
            plan.once(_find_shrink, squares, self.rates)
            jobs = {name: Job(job.size, job.block, is_spread=job.is_spread) for name, job in jobs.items()}
        state = self._state()
        small = [name for name in jobs if self._stored(name).size <= _MOST_JOINED * plan.lanes]
        rest = Job(1, 1)  # A call costs more than a small tensor does, so those share one, afterwards.
        updates = [(job, [name]) for name, job in jobs.items() if name not in small]
        if small:
            updates.append((rest, small))
        penalties, totals = _totals([job for job, _ in updates])
        for (job, names), total in zip(updates, totals, strict=True):
            # Each block is updated while its gradient is still in the cache.
            arguments = self.rule, self.settings, self.rates, state, self._table(names, job), total
            cycles = 10 * sum(self._stored(name).size for name in names) // plan.lanes
            job.call(_update, *arguments, cycles=cycles, mode=plan.padded_mode)
        plan.add(*jobs.values())
        plan.add(rest)
        return Totals(penalties, squares, owners)

    def _record_squares(self, plan: Plan, jobs: Mapping[str, Job]) -> tuple[Array, Array]:
        squares, totals = _totals(list(jobs.values()))
        for (name, job), total in zip(jobs.items(), totals, strict=True):
            gradient = self.gradients.matrix(name).storage
            job.call(_sum_squares, gradient.reshape(-1), gradient.size // job.size, total, mode=plan.padded_mode)
        return squares, np.repeat(np.arange(len(jobs), dtype=np.int64), [len(total) for total in totals])

    def _stored(self, name: str) -> Array:
        return self.parameters.matrix(name).storage

    def _state(self) -> _State:
        is_weight = None
        if not is_ours(self.rule):  # Ours leave the padding, where w and g are 0, as it is.
            mask = self.parameters.zeros()
            mask.assign(dict.fromkeys(mask, np.ones(1)))
            is_weight = mask.flat
        memory = tuple(tensors.flat for tensors in self.memory.values())
        return _State(self.parameters.flat, self.gradients.flat, memory, is_weight)

    def _table(self, names: Sequence[str], job: Job) -> Array:
        """What `_update` needs to know. In a job of size 1, neighbours with the same factors become one tensor."""
        starts = self.parameters.starts
        rows: list[list[float]] = []
        for name in sorted(names, key=starts.__getitem__):
            about, stride = self.parameters.parameters[name], self._stored(name).size // job.size
            row = [starts[name], stride, about.rate, about.decay]
            if rows and rows[-1][_START] + rows[-1][_STRIDE] == row[_START] and rows[-1][_RATE:] == row[_RATE:]:
                rows[-1][_STRIDE] += stride
            else:
                rows.append(row)
        return np.array(rows, np.float64)


def _totals(jobs: Sequence[Job]) -> tuple[Array, list[Array]]:
    """A cache line for each block to leave a sum in: all of them, and each job's."""
    ends = [0, *accumulate(job.n_blocks for job in jobs)]
    lines = aligned_zeros((ends[-1], 8), np.float64)
    return lines, [lines[start:stop] for start, stop in pairwise(ends)]


def _update(
    part: Part, rule: Callable[..., Any], given: Any, rates: Rates, state: _State, tensors: View, totals: View
) -> None:
    t, penalty = real(part.control.step), 0.0
    for n in range(tensors.shape[0]):
        stride, decay, shrink = int(tensors[n, _STRIDE]), real(tensors[n, _DECAY]), real(rates.shrink)
        first, length = int(tensors[n, _START]) + part.start * stride, part.size * stride
        settings = scaled(scaled(given, "learning_rate", tensors[n, _RATE] * rates.schedule), "weight_decay", decay)
        l1, l2 = decay * rates.penalty_scale * rates.l1, decay * rates.penalty_scale * rates.l2
        if l1 > 0:  # Few use it, so it gets a pass of its own.
            penalty += _add_l1(state, first, length, shrink, l1)
            shrink = 1.0
        if shrink == 1 and l2 == 0:  # With these as constants, a quarter of Adam's time is compiled away.
            penalty += _move(rule, settings, t, state, first, length, None)
        else:
            penalty += _move(rule, settings, t, state, first, length, (shrink, l2))
    totals[part.number, 0] = penalty


def _add_l1(state: _State, first: int, length: int, shrink: Real, l1: Real) -> Real:
    penalty = 0.0
    for offset in simd(length):
        i = first + offset
        w = state.weights[i]
        state.gradient[i] = shrink * state.gradient[i] + (l1 if w > 0 else -l1 if w < 0 else 0.0)
        penalty += l1 * abs(w)
    return penalty


def _move(
    rule: Callable[..., Any],
    settings: Any,
    t: Real,
    state: _State,
    first: int,
    length: int,
    factors: tuple[Real, Real] | None,
) -> Real:
    """Apply the rule. Returns the L2 penalty, or NaN if a result is not finite."""
    penalty = 0.0
    for offset in simd(length):
        i = first + offset
        w, g, term = state.weights[i], state.gradient[i], 0.0
        if factors is not None:
            shrink, l2 = factors
            g, term = shrink * g + l2 * w, w * w
        moved = rule(settings, w, g, t, *read(state.memory, i))
        write((state.weights, *state.memory), i, moved)
        penalty += 0.0 * _clear_padding(state.weights, i, add_up(moved, w), state.is_weight) + term  # 0 × ∞ is NaN.
    return penalty if factors is None else 0.5 * factors[1] * penalty


def _clear_padding(weights: View, i: int, size: Real, is_weight: View | None) -> Real:
    """Undo what a user's rule has done to the padding. Returns `size`, or 0 there."""
    if is_weight is not None:
        weights[i], size = (weights[i], size) if is_weight[i] > 0 else (0.0, 0.0)
    return size


def _sum_squares(part: Part, gradient: View, stride: int, totals: View) -> None:
    """The squares of the gradients that most need clipping overflow float32, so a scaled sum is kept as well."""
    total, scaled_total, first = 0.0, 0.0, part.start * stride
    for offset in simd(part.size * stride):
        total += gradient[first + offset] ** 2
        scaled_total += _scaled_square(gradient[first + offset])
    totals[part.number, 0], totals[part.number, 1] = total, scaled_total


def _scaled_square(g: Real) -> Real:
    """On its own, where the compiler may not reorder the products."""
    return (g * _SMALL) ** 2


def sum_of_squares(squares: View, block: int) -> float:
    return squares[block, 0] if squares[block, 0] < inf else squares[block, 1] / _SMALL**2  # type: ignore[no-any-return]


def _find_shrink(part: Part, squares: View, rates: Rates) -> None:
    total = 0.0
    for block in range(squares.shape[0]):
        total += sum_of_squares(squares, block)
    rates.shrink = min(rates.clip_norm / sqrt(total), 1.0)
