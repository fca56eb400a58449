"""The learner's turn, compiled: remember the steps, teach the critics and then the actor, and draw the next actions."""

from typing import Any, NamedTuple

from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Block, Part
from downslope.engine.runtime.executor import replay
from downslope.rl import turns
from downslope.rl.actors import scaling
from downslope.rl.actors.scaling import Scaler
from downslope.rl.networks import move_target
from downslope.rl.replay import Memory, remember
from downslope.rl.turns import Exchange

_WARMUP_STREAM = 2


class Progress(Block):
    updates: int


class Rules(NamedTuple):
    n_step: int
    powers: Any  # of γ
    warmup: int
    train_every: int
    train_repeats: int
    tau: float
    budget: int
    schedule: Any


class Lesson(NamedTuple):
    """One optimizer's step."""

    plan: Any
    rates: Any
    totals: Any
    alarms: Any


class Networks(NamedTuple):
    act: Any  # the plan that computes the outputs for the present observations
    outputs: Any
    critics: Any  # all their parameters, flat
    targets: Any
    reward_factor: Any  # (1, 1)
    scaler: Scaler


def take_turn(
    part: Part, x: Exchange, at: Progress, rules: Rules, memory: Memory, nets: Networks, critics: Lesson, actor: Lesson
) -> None:
    if not turns.is_usable(x):
        return
    for i in range(x.seats.shape[0]):
        seat, turn = turns.seat_at(x, i), x.turn
        if seat.event != turns.NOTHING:
            turns.count(x, seat)
            remember(memory, x, i, rules.n_step, rules.powers)
            scaling.observe(nets.scaler, x, i)
            if seat.event == turns.STEP and turn.steps > rules.warmup and turn.steps % rules.train_every == 0:
                _learn(part, x, at, rules, nets, critics, actor)
            turns.settle(x, seat, turns.NO_LIMIT)
    if turns.must_choose(x):
        _choose(part, x, rules, nets)


def _learn(part: Part, x: Exchange, at: Progress, rules: Rules, nets: Networks, critics: Lesson, actor: Lesson) -> None:
    scaling.rescale_inputs(nets.scaler)
    nets.reward_factor[0, 0] = scaling.reward_factor(nets.scaler)
    critics.rates.schedule = actor.rates.schedule = turns.scheduled(rules.schedule, x.turn.steps / rules.budget)
    for _ in range(rules.train_repeats):
        at.updates += 1
        critics.plan.step = actor.plan.step = at.updates
        replay(part, critics.plan)  # It draws the batch for both.
        replay(part, actor.plan)
        move_target(nets.critics, nets.targets, rules.tau)
        turns.note_update(x, critics.totals, critics.alarms, 0)
        turns.note_update(x, actor.totals, actor.alarms, critics.totals.shape[1])
        if x.limits.fault:
            return


def _choose(part: Part, x: Exchange, rules: Rules, nets: Networks) -> None:
    """During the warm-up, any action is as likely as any other."""
    if x.turn.steps < rules.warmup:
        key, n_columns = random_key(part.control.seed, _WARMUP_STREAM, x.turn.steps), nets.outputs.shape[1]
        for i in range(x.seats.shape[0]):
            for column in range(n_columns):
                nets.outputs[i, column] = below(key, i * n_columns + column, 2**24) / 2**23 - 1
    else:
        nets.act.step = x.turn.steps
        replay(part, nets.act)
    for i in range(x.seats.shape[0]):
        turns.choose_best(x, i, nets.outputs)
