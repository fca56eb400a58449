"""The learner's turn, compiled: remember the step, learn from the memory, move the target, choose an action."""

from typing import Any, NamedTuple

import numpy as np

from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Control, Part, View
from downslope.engine.runtime.executor import replay
from downslope.rl import turns
from downslope.rl.networks import move_target
from downslope.rl.replay import Memory, remember
from downslope.rl.turns import Exchange

NEVER, EACH_EPISODE = 0, -1  # for `target_every`
_EXPLORE_STREAM = 2
_SMALL = 0.05  # If every input stays below this, all are magnified alike.


class Progress(Block):
    updates: int
    scale_at: int  # the step at which the inputs' ranges become their scale; 0 for never


class Exponents(Block):
    """Of prioritized replay."""

    alpha: float
    beta: float


class Rules(NamedTuple):
    epsilon_start: float
    epsilon_end: float
    epsilon_steps: int  # 0 if ε follows the user's schedule
    n_step: int
    powers: Any  # of γ
    warmup: int
    train_every: int
    train_repeats: int
    target_every: int
    tau: float
    first_beta: float
    budget: int
    schedule: Any
    scale_above: float  # An input that grows larger than this is rescaled.


class Networks(NamedTuple):
    q: Any  # a row for each seat
    step: Any  # (1, 1), for the user's rules
    epsilon: Any  # what the user's schedule has given, in its first place
    exponents: Exponents
    rates: Any  # the updater's
    totals: Any
    alarms: Any
    online: Any  # all the parameters, flat
    target: Any
    ranges: Any  # the lowest and the highest that each input has been
    scales: Any  # the centres and gains, of the online network and of the target


class Plans(NamedTuple):
    act: Any  # computes `Networks.q` for the present observations
    schedule: Any  # computes `Networks.epsilon`
    update: Any  # draws a batch and learns from it


def take_turn(
    part: Part, x: Exchange, at: Progress, rules: Rules, memory: Memory, nets: Networks, plans: Plans
) -> None:
    if not turns.is_usable(x):
        return
    for i in range(x.seats.shape[0]):
        seat, turn = turns.seat_at(x, i), x.turn
        if seat.event == turns.NOTHING:
            continue
        turns.count(x, seat)
        remember(memory, x, i, rules.n_step, rules.powers)
        if at.scale_at > 0 and turn.steps <= at.scale_at:
            _watch_inputs(x.observations, i, nets.ranges)
        if seat.event == turns.STEP:
            if turn.steps == at.scale_at:
                _fix_scales(nets, rules.scale_above)
            if turn.steps > rules.warmup and turn.steps % rules.train_every == 0:
                _learn(part, x, at, plans.update, rules, nets)
            every = rules.target_every
            if (every == EACH_EPISODE and turns.is_over(seat)) or (every > 0 and turn.steps % every == 0):
                move_target(nets.online, nets.target, rules.tau)
        turns.settle(x, seat, turns.NO_LIMIT)
    if turns.must_choose(x):
        _choose(part, x, rules, plans, nets)


def epsilon_at(step: Any, rules: Rules) -> Any:
    """For a step, or an array of them."""
    share_left = np.maximum(0.0, 1 - step / rules.epsilon_steps)
    return rules.epsilon_end + (rules.epsilon_start - rules.epsilon_end) * share_left


def _choose(part: Part, x: Exchange, rules: Rules, plans: Plans, nets: Networks) -> None:
    """ε-greedy, among the allowed actions."""
    key = random_key(part.control.seed, _EXPLORE_STREAM, x.turn.steps)
    nets.step[0, 0] = plans.act.step = x.turn.steps
    if rules.epsilon_steps == 0:
        replay(part, plans.schedule)
    epsilon = nets.epsilon[0, 0] if rules.epsilon_steps == 0 else epsilon_at(x.turn.steps, rules)
    has_q = False
    for i in range(x.seats.shape[0]):
        if below(key, 2 * i, 2**52) >= epsilon * 2**52 or not turns.seat_at(x, i).is_playing:
            if not has_q:
                replay(part, plans.act)
            has_q = True
            turns.choose_best(x, i, nets.q)
        else:
            action, n_to_pass = -1, below(key, 2 * i + 1, turns.n_allowed(x, i, 0, x.allowed.shape[1]))
            while n_to_pass >= 0:
                action += 1
                n_to_pass -= x.allowed[i, action] != 0
            turns.choose(x, i, 0, float(action))


def _learn(part: Part, x: Exchange, at: Progress, update: Control, rules: Rules, nets: Networks) -> None:
    nets.exponents.beta = rules.first_beta + (1 - rules.first_beta) * min(1.0, x.turn.steps / rules.budget)
    nets.rates.schedule = turns.scheduled(rules.schedule, x.turn.steps / rules.budget)
    for _ in range(rules.train_repeats):
        at.updates += 1
        update.step = at.updates
        replay(part, update)
        turns.note_update(x, nets.totals, nets.alarms, 0)
        if x.limits.fault:
            return


def _watch_inputs(observations: View, seat: int, ranges: View) -> None:
    for i in range(ranges.shape[1]):
        ranges[0, i], ranges[1, i] = min(ranges[0, i], observations[seat, i]), max(ranges[1, i], observations[seat, i])


def _fix_scales(nets: Networks, scale_above: float) -> None:
    """Map the range that an input has covered to [−1, 1], for good."""
    ranges, largest = nets.ranges, 0.0
    for i in range(ranges.shape[1]):
        largest = max(largest, -ranges[0, i], ranges[1, i])
    for centre, gain in nets.scales:
        for i in range(ranges.shape[1]):
            low, high = ranges[0, i], ranges[1, i]
            if max(-low, high) > scale_above:
                centre[i], gain[i] = (low + high) / 2, 1 / max((high - low) / 2, max(-low, high) / 100)
            elif 1e-30 < largest < _SMALL:
                gain[i] = 1 / largest
