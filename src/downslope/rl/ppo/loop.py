"""The learner's turn, compiled: remember the steps, learn when the rollout is full, and draw the next actions."""

from math import sqrt
from typing import Any, NamedTuple

from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Control, Part
from downslope.engine.runtime.executor import replay
from downslope.rl import turns
from downslope.rl.actors import scaling
from downslope.rl.actors.scaling import Scaler
from downslope.rl.ppo.equations import Losses, advantage
from downslope.rl.ppo.rollout import (
    ADVANTAGE,
    TERMINAL,
    VALUE,
    VALUE_TARGET,
    Rollout,
    cut_all,
    remember,
)
from downslope.rl.turns import Exchange

_SHUFFLE_STREAM = 4
_KL = 1 + Losses._fields.index("approx_kl")  # among the measures


class Progress(Block):
    updates: int


class Rules(NamedTuple):
    epochs: int
    n_batches: int
    gamma: float
    lam: float
    most_kl: float
    budget: int
    schedule: Any


class Networks(NamedTuple):
    outputs: Any  # a row for each seat
    rates: Any  # the updater's
    totals: Any
    alarms: Any
    scaler: Scaler


class Plans(NamedTuple):
    act: Any  # computes `Networks.outputs` for the present observations
    judge: Any  # fills in the values and the log-probabilities of some of the rollout's rows
    update: Any  # learns from some of them


def take_turn(
    part: Part, x: Exchange, at: Progress, rules: Rules, steps: Rollout, nets: Networks, plans: Plans
) -> None:
    if not turns.is_usable(x):
        return
    for i in range(x.seats.shape[0]):
        seat = turns.seat_at(x, i)
        if seat.event != turns.NOTHING:
            turns.count(x, seat)
            remember(steps, x, i)
            scaling.observe(nets.scaler, x, i)
            turns.settle(x, seat, turns.NO_LIMIT)
    if steps.filled.n_steps == steps.rewards.shape[0]:
        _learn(part, x, at, rules, steps, nets, plans)
    x.turn.idle_until = x.turn.steps + steps.rewards.shape[0] - steps.filled.n_steps
    if turns.must_choose(x):
        plans.act.step = x.turn.steps
        replay(part, plans.act)
        for i in range(x.seats.shape[0]):
            turns.choose_best(x, i, nets.outputs)


def _learn(part: Part, x: Exchange, at: Progress, rules: Rules, steps: Rollout, nets: Networks, plans: Plans) -> None:
    """The inputs' scales change after it, so that it starts from the very policy that has acted."""
    n_steps = steps.rewards.shape[0]
    cut_all(steps)
    if at.updates == 0:  # Before it, the actor has hardly looked at its inputs.
        scaling.rescale_inputs(nets.scaler)
    n_rows, judge = n_steps + steps.filled.n_ends, plans.judge
    for first in range(0, n_rows, judge.capacity):
        judge.first, judge.rows = first, min(judge.capacity, n_rows - first)
        replay(part, judge)
    _find_advantages(steps, rules, scaling.reward_factor(nets.scaler))
    nets.rates.schedule = turns.scheduled(rules.schedule, max(x.turn.steps - n_steps, 0) / rules.budget)
    _go_through(part, x, at, rules, steps, nets, plans.update)
    scaling.rescale_inputs(nets.scaler)
    steps.filled.n_steps = steps.filled.n_ends = 0


def _find_advantages(steps: Rollout, rules: Rules, reward_factor: float) -> None:
    n, numbers, total, squares = steps.rewards.shape[0], steps.numbers, 0.0, 0.0
    for t in range(n - 1, -1, -1):
        later = steps.later[t]
        next_value = 0.0 if later == TERMINAL else numbers[later, VALUE]
        next_advantage = numbers[later, ADVANTAGE] if 0 <= later < n else 0.0
        reward = reward_factor * steps.rewards[t]
        A = advantage(reward, numbers[t, VALUE], next_value, next_advantage, rules.gamma, rules.lam)
        numbers[t, ADVANTAGE], numbers[t, VALUE_TARGET] = A, A + numbers[t, VALUE]
        total += numbers[t, ADVANTAGE]
    mean = total / n
    for t in range(n):
        squares += (numbers[t, ADVANTAGE] - mean) ** 2
    factor = 1 / (sqrt(squares / n) + 1e-8)
    for t in range(n):
        numbers[t, ADVANTAGE] = (numbers[t, ADVANTAGE] - mean) * factor


def _go_through(
    part: Part, x: Exchange, at: Progress, rules: Rules, steps: Rollout, nets: Networks, update: Control
) -> None:
    """The batches of an epoch differ in size by one row at most."""
    n, order = steps.rewards.shape[0], steps.order
    for _ in range(rules.epochs):
        key = random_key(part.control.seed, _SHUFFLE_STREAM, at.updates)
        for t in range(n):
            other = below(key, t, t + 1)
            order[t] = order[other]
            order[other] = t
        for batch in range(rules.n_batches):
            at.updates += 1
            update.step, update.first = at.updates, batch * n // rules.n_batches
            update.rows, kl_before = (batch + 1) * n // rules.n_batches - update.first, x.measures[_KL]
            replay(part, update)
            turns.note_update(x, nets.totals, nets.alarms, 0)
            if x.limits.fault or x.measures[_KL] - kl_before > rules.most_kl:
                return
