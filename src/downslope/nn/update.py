"""Applies an optimizer to every parameter: clipping, the L1 and L2 penalties, then the optimizer's rule."""

from collections.abc import Callable, Mapping
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from downslope.engine.buffers import Array, aligned_zeros
from downslope.engine.fingerprint import is_ours
from downslope.engine.language import Block, Part, Real, View, add_up, read, real, scaled, simd, write
from downslope.engine.plan import Job, Plan
from downslope.nn.optimizers import Optimizer
from downslope.nn.parameters import Tensors

_SMALL = 2.0**-80


class Rates(Block):
    """What an update reads each time, so that Python or a driver can change it."""

    schedule: float  # the factor on the learning rate
    l1: float
    l2: float
    penalty_scale: float  # on both penalties
    clip_norm: float
    shrink: float  # the factor on the gradient that clipping has found


class _Tensor(NamedTuple):
    weights: Any
    gradient: Any
    memory: tuple[Any, ...]
    stride: int  # numbers in a stored row
    rate: Real
    decay: Real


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
        self.settings = optimizer.settings()
        self.parameters, self.gradients = parameters, parameters.zeros()
        self.memory = {name: parameters.zeros() for name in optimizer.memory_names()} if memory is None else memory
        self.rates = Rates(schedule=1, l1=l1, l2=l2, penalty_scale=1, clip_norm=clip_norm or 0, shrink=1)

    def record(self, plan: Plan, jobs: Mapping[str, Job]) -> Array:
        """Record the jobs that compute `self.gradients`, and the update.

        Returns the totals, for `take_total`, of the penalty before the update. That is NaN if a weight, or the
        optimizer's memory of it, is not finite.
        """
        if self.rates.clip_norm:
            jobs = self._record_clipping(plan, jobs)
        penalties, is_weight = _totals(jobs), None
        if not is_ours(self.rule):  # Ours leave the padding, where w and g are 0, as it is.
            is_weight = self.parameters.zeros()
            is_weight.assign(dict.fromkeys(is_weight, np.ones(1)))
        for name, job in jobs.items():  # Each block is updated while its gradient is still in the cache.
            tensor = self._tensor(name, job)
            cycles = 10 * tensor.weights.size // plan.lanes
            mask = None if is_weight is None else is_weight.matrix(name).storage.reshape(-1)
            job.call(_update, self.rule, self.settings, self.rates, tensor, mask, penalties[name], cycles=cycles)
        plan.add(*jobs.values())
        return penalties[None]

    def _record_clipping(self, plan: Plan, jobs: Mapping[str, Job]) -> dict[str, Job]:
        """The norm needs every gradient, so the update has to wait for a stage of its own."""
        squares = _totals(jobs)
        for name, job in jobs.items():
            tensor = self._tensor(name, job)
            job.call(_sum_squares, tensor.gradient, tensor.stride, squares[name])
        plan.add(*jobs.values())
        plan.once(_find_shrink, squares[None], self.rates)
        return {name: Job(job.size, job.block) for name, job in jobs.items()}

    def _tensor(self, name: str, job: Job) -> _Tensor:
        stored = [tensors.matrix(name).storage for tensors in (self.parameters, self.gradients, *self.memory.values())]
        if any(array.shape != (job.size, stored[0].shape[1]) for array in stored):
            raise TypeError(f"The job for {name} must range over its {len(stored[0])} stored rows.")
        weights, gradient, *memory = (array.reshape(-1) for array in stored)
        about = self.parameters.parameters[name]
        return _Tensor(weights, gradient, tuple(memory), stored[0].shape[1], float(about.rate), float(about.decay))


def _totals(jobs: Mapping[str, Job]) -> dict[str | None, Array]:
    """A cache line for each block to leave a sum in: all of them under None, and each job's under its name."""
    counts = [job.n_blocks for job in jobs.values()]
    lines = aligned_zeros((sum(counts), 8), np.float64)
    return {None: lines, **dict(zip(jobs, np.split(lines, np.cumsum(counts)[:-1]), strict=True))}


def _update(
    part: Part,
    rule: Callable[..., Any],
    settings: Any,
    rates: Rates,
    tensor: _Tensor,
    is_weight: View | None,
    totals: View,
) -> None:
    settings = scaled(settings, "learning_rate", tensor.rate * rates.schedule)
    settings = scaled(settings, "weight_decay", tensor.decay)
    l1, l2 = tensor.decay * rates.penalty_scale * rates.l1, tensor.decay * rates.penalty_scale * rates.l2
    t, shrink, first, penalty = real(part.control.step), real(rates.shrink), part.start * tensor.stride, 0.0
    if l1 > 0:  # Few use it, so it gets a pass of its own.
        for offset in simd(part.size * tensor.stride):
            i = first + offset
            w = tensor.weights[i]
            tensor.gradient[i] = shrink * tensor.gradient[i] + (l1 if w > 0 else -l1 if w < 0 else 0.0)
            penalty += l1 * abs(w)
        shrink = 1.0
    state, squares, alarm = (tensor.weights, *tensor.memory), 0.0, 0.0
    for offset in simd(part.size * tensor.stride):
        i = first + offset
        w = tensor.weights[i]
        g = shrink * tensor.gradient[i] + l2 * w
        write(state, i, rule(settings, w, g, t, *read(tensor.memory, i)))
        moved, size = tensor.weights[i], add_up(read(state, i))
        if is_weight is not None:
            moved, size = (moved, size) if is_weight[i] > 0 else (0.0, 0.0)
            tensor.weights[i] = moved
        squares += w * w
        alarm += 0.0 * size  # 0 × ∞ is NaN.
    totals[part.number, 0] = penalty + 0.5 * l2 * squares + alarm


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


def _find_shrink(part: Part, squares: View, rates: Rates) -> None:
    total = 0.0
    for block in range(squares.shape[0]):
        total += squares[block, 0] if squares[block, 0] < inf else squares[block, 1] / _SMALL**2
    rates.shrink = min(rates.clip_norm / sqrt(total), 1.0)
