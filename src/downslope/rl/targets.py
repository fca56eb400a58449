"""One update of the Q-network, on the taken action alone, toward

    y = r + γ maxₐ Q⁻(s′, a)        or, in double DQN,        y = r + γ Q⁻(s′, argmaxₐ Q(s′, a))

With n steps, r is their discounted sum and γ becomes γⁿ. Where the episode has terminated, y = r.
"""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.language.words import Part, View, simd
from downslope.engine.runtime.buffers import aligned_zeros
from downslope.engine.runtime.plan import Plan
from downslope.nn.parameters import Tensors
from downslope.nn.tape import Tape
from downslope.nn.update import Updater
from downslope.rl.qnetwork import QNetwork
from downslope.rl.replay import Memory, Sample
from downslope.rl.target_table import record_look_up

_TOP, _LATER, _TAKEN, _SLOPE = range(4)  # the units of a scratch batch


def record_update(
    plan: Plan, network: QNetwork, updater: Updater, target: Tensors, memory: Memory, sample: Sample
) -> tuple[Array, Array]:
    """Returns the totals, for `take_total`, of the loss and of the updater's alarm."""
    settings, online, observations = network.settings, updater.parameters, memory.observations
    if len(memory.target_values):
        judge = chooser = record_look_up(plan, network, target, memory, sample)
    else:
        judge = chooser = network.record(Tape(plan, target), observations, sample.later_slots)
    if settings.double and target is not online:
        chooser = network.record(Tape(plan, online), observations, sample.later_slots)
    tape = Tape(plan, online, for_backward=True)
    q = network.record(tape, observations, sample.slots)
    scratch, delta, losses = plan.batch(4), plan.batch(q.n_units), aligned_zeros((plan.n_slabs, 8), np.float64)
    plan.call(_value_of_best_action, chooser, judge, sample.forbidden, scratch)
    plan.call(_score, type(settings.loss).rule, settings.loss.settings(), q, sample, scratch, delta, losses)
    return losses, updater.record(plan, tape.backward(delta, updater.gradients))


def _value_of_best_action(part: Part, chooser: View, judge: View, forbidden: View, scratch: View) -> None:
    """A state in which no action is allowed is worth 0."""
    for row in simd(part.size):
        scratch[_TOP, row], scratch[_LATER, row] = -inf, 0.0
    for action in range(chooser.shape[0]):
        for row in simd(part.size):
            top, later = scratch[_TOP, row], scratch[_LATER, row]
            choice, value = chooser[action, row], judge[action, row]
            is_better = (choice > top) & (forbidden[action, part.start + row] == 0)
            scratch[_TOP, row], scratch[_LATER, row] = choice if is_better else top, value if is_better else later


def _score(
    part: Part, rule: Callable[..., Any], settings: Any, q: View, sample: Sample, scratch: View, delta: View, out: View
) -> None:
    first, total = part.start, 0.0
    for action in range(q.shape[0]):
        for row in simd(part.size):
            value, so_far = q[action, row], scratch[_TAKEN, row]
            scratch[_TAKEN, row] = value if sample.actions[first + row] == action else so_far
    for row in simd(part.size):
        y = sample.returns[first + row] + sample.discounts[first + row] * scratch[_LATER, row]
        loss, slope = rule(settings, scratch[_TAKEN, row], y)
        total += sample.weights[first + row] * loss
        scratch[_SLOPE, row] = sample.weights[first + row] * slope
        sample.errors[first + row] = scratch[_TAKEN, row] - y
    for action in range(q.shape[0]):
        for row in simd(part.size):
            slope = scratch[_SLOPE, row]
            delta[action, row] = slope if sample.actions[first + row] == action else 0.0
    out[part.number, 0] = total
