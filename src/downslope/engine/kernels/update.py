"""The kernels of an update: clipping, the L1 and L2 penalties, then the optimizer's rule."""

from collections.abc import Callable
from math import inf, nan, sqrt
from typing import Any, NamedTuple

from downslope.engine.language.words import Block, Part, Real, View, add_up, read, real, scaled, simd, write

_SMALL = 2.0**-80
START, STRIDE, RATE, DECAY = range(4)  # The stride is the numbers in one unit of the job's range.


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


class State(NamedTuple):
    """Flat buffers of one layout."""

    weights: Any
    gradient: Any
    memory: tuple[Any, ...]
    is_weight: Any  # 0 in the padding, or None for a rule that leaves the padding as it is


def update(
    part: Part, rule: Callable[..., Any], given: Any, rates: Rates, state: State, tensors: View, totals: View
) -> None:
    t, penalty = real(part.control.step), 0.0
    for n in range(tensors.shape[0]):
        stride, decay, shrink = int(tensors[n, STRIDE]), real(tensors[n, DECAY]), real(rates.shrink)
        first, length = int(tensors[n, START]) + part.start * stride, part.size * stride
        settings = scaled(scaled(given, "learning_rate", tensors[n, RATE] * rates.schedule), "weight_decay", decay)
        l1, l2 = decay * rates.penalty_scale * rates.l1, decay * rates.penalty_scale * rates.l2
        if l1 > 0:  # Few use it, so it gets a pass of its own.
            penalty += _add_l1(state, first, length, shrink, l1)
            shrink = 1.0
        if shrink == 1 and l2 == 0:  # With these as constants, a quarter of Adam's time is compiled away.
            penalty += _move(rule, settings, t, state, first, length, None)
        else:
            penalty += _move(rule, settings, t, state, first, length, (shrink, l2))
    totals[part.number, 0] = penalty


def prepare(
    part: Part, rate: View, weight_decay: View, rates: Rates, state: State, tensor: View, numbers: View, totals: View
) -> None:
    """For a rule on a whole matrix: finish the gradient in place, and set t, the learning rate and the weight decay."""
    stride, decay = int(tensor[0, STRIDE]), real(tensor[0, DECAY])
    first, length = int(tensor[0, START]) + part.start * stride, part.size * stride
    l1, l2 = decay * rates.penalty_scale * rates.l1, decay * rates.penalty_scale * rates.l2
    penalty = _add_l1(state, first, length, real(rates.shrink), l1) if l1 > 0 or rates.shrink != 1 else 0.0
    for offset in simd(length if l2 > 0 else 0):
        w = state.weights[first + offset]
        state.gradient[first + offset] += l2 * w
        penalty += 0.5 * l2 * w * w
    totals[part.number, 0] = penalty
    if part.start == 0:
        numbers[0, 0] = part.control.step
        numbers[1, 0] = rate[0] * tensor[0, RATE] * rates.schedule
        numbers[2, 0] = weight_decay[0] * decay


def require_finite(part: Part, numbers: View, totals: View) -> None:
    is_finite = True
    for i in simd(numbers.shape[0]):
        is_finite &= abs(numbers[i]) < inf
    if not is_finite:
        totals[0, 0] = nan


def _add_l1(state: State, first: int, length: int, shrink: Real, l1: Real) -> Real:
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
    state: State,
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


def sum_squares(part: Part, gradient: View, stride: int, totals: View) -> None:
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


def find_shrink(part: Part, squares: View, rates: Rates) -> None:
    total = 0.0
    for block in range(squares.shape[0]):
        total += sum_of_squares(squares, block)
    rates.shrink = min(rates.clip_norm / sqrt(total), 1.0)
