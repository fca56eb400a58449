"""Why a racer has stopped. Each suspect is taken out of the run in turn, and the run is tried again without it.

The first whose absence lets the racer through is the cause, and the run without it is the remedy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from downslope.playground.line_up import spelled_rates, usual_rates
from downslope.playground.links import Leg, Route
from downslope.playground.supervised.points import Task
from downslope.playground.supervised.race import Race
from downslope.playground.supervised.settings import NetworkSettings
from downslope.playground.views.view import Stop

Way = Route[NetworkSettings]

_TRIAL_UPDATES = 500  # beyond the present one
_TRIAL_WORK = 4 * 10**9  # in weights times rows, which is about a second. A longer run's first suspect is trusted.
_MOST_LEGS = 3  # How far back a change is suspected.
_WIDE_ENOUGH = 8

_LONG_STEPS = {
    "diverged": "each step jumps over the valley and lands higher up the other side, where the next is longer still",
    "stalled": "a long step has thrown a layer's units to where their activation is flat",
}
_BY_HAND = {
    "diverged": "made the gradient too steep for this learning rate",
    "stalled": "left a layer's units where their activation is flat",
}

_BORN_DEAD = "Its units began where their activation is flat, by the luck of the initial weights. No rate can help."
_DRIFTED = "Even at a usual rate, a unit can drift to where its activation is flat, and all of that layer's have."
_ALL_EQUAL = "Units that begin equal stay equal, so they all came at once to where their activation is flat."
_PULLED = "The penalty has pulled the weights toward 0 harder than the data pulled them away."


class _Suspect(NamedTuple):
    cause: str
    label: str
    route: Way


def explain(race: Race, route: Way) -> Stop[NetworkSettings]:
    """About those that were the last to stop."""
    stopped, settings = race.stopped(), route[-1].settings
    failure = max(stopped.values(), key=lambda failure: failure.update)
    racers = [racer for racer, other in stopped.items() if (other.update, other.verb) == (failure.update, failure.verb)]
    text = f"{settings.named(racers)} {failure.verb} by update {failure.update:,}. {failure.symptom}"
    others = "" if race.is_over else " Press Play to let the others go on."
    for suspect in _suspects(race, route, racers, failure.verb):
        if _gets_through(race, suspect.route, racers, min(race.steps, 2 * failure.update) + _TRIAL_UPDATES):
            return Stop(f"{text} {suspect.cause}{others}", (suspect.label, suspect.route))
    usual = NetworkSettings()
    changes = {name: vars(usual)[name] for name in ("layers", "activation", "initializer", "optimizers", "rates")}
    remedy = "Start again with the usual network", (Leg(replace(settings, **changes, l1=0, l2=0)),)
    return Stop(f"{text} No single change prevents that.{others}", remedy)


def _suspects(race: Race, route: Way, racers: Sequence[int], verb: str) -> Iterator[_Suspect]:
    """The latest changes first, then the network, and then the rate."""
    settings = route[-1].settings
    rates = spelled_rates({racer: settings.rates[racer] for racer in racers})
    too_high = f"A learning rate of {rates} is too high: {_LONG_STEPS[verb]}."
    failed_at = max(race.stopped()[racer].update for racer in racers)
    begun = [0, *(position + 1 for position, leg in enumerate(route[:-1]) if leg.end < failed_at)]
    for position in reversed(begun[-_MOST_LEGS:]):
        leg, before = route[position], route[position - 1] if position else None
        if leg.edits:
            without = (*route[:position], replace(leg, edits={}), *route[position + 1 :])
            cause = f"What was set by hand at update {before.end if before else 0:,} {_BY_HAND[verb]}."
            yield _Suspect(cause, "Take that edit back", without)
        if before and any(leg.settings.rates[racer] > before.settings.rates[racer] for racer in racers):
            earlier = {racer: before.settings.rates[racer] for racer in racers}
            yield _Suspect(too_high, f"Go back to a rate of {spelled_rates(earlier)}", _from(route, position, earlier))
    if verb == "stalled":
        yield from _in_the_network(race, route, racers)
    for lower in settings.slower(racers):
        yield _Suspect(too_high, f"Run again at a rate of {spelled_rates(lower)}", with_rates(route, lower))


def _in_the_network(race: Race, route: Way, racers: Sequence[int]) -> Iterator[_Suspect]:
    """For a stall. A lower rate would only put these off, and might pass its trial by doing so."""
    settings, usual = route[-1].settings, usual_rates("network")
    if layer := Race(race.task, 1).racers[0].dead_layer():
        yield from _livelier(route, layer, _BORN_DEAD)
    if settings.l1 or settings.l2:
        yield _Suspect(_PULLED, "Run again without the penalty", amended(route, {"l1": 0, "l2": 0}))
    if any(settings.rates[racer] > usual[settings.optimizers[racer]] for racer in racers):
        return
    if settings.initializer == "constant":
        yield _Suspect(_ALL_EQUAL, "Start from random weights", _changed(route, initializer="glorot"))
    if layer := race.racers[racers[0]].dead_layer():
        yield from _livelier(route, layer, _DRIFTED)


def _livelier(route: Way, layer: int, cause: str) -> Iterator[_Suspect]:
    widths = route[-1].settings.layers
    if layer <= len(widths) and widths[layer - 1] < _WIDE_ENOUGH:
        wider = (*widths[: layer - 1], _WIDE_ENOUGH, *widths[layer:])
        yield _Suspect(cause, f"Widen layer {layer} to {_WIDE_ENOUGH} units", _changed(route, layers=wider))
    yield _Suspect(cause, "Use Leaky ReLU, which is never flat", _changed(route, activation="leaky_relu"))


def _gets_through(race: Race, route: Way, racers: Sequence[int], until: int) -> bool:
    settings = route[0].settings
    if race.racers[0].net.n_parameters * route[-1].settings.batch_size * until * len(racers) > _TRIAL_WORK:
        return True
    trial = Race(Task(race.task.points, settings), len(settings.optimizers), only=racers)
    for leg in route:
        for key, value in leg.edits.items():
            trial.edit(key, value)
        end = until if leg is route[-1] else min(leg.end, until)
        while trial.steps < end and not trial.is_over:
            trial.advance(end - trial.steps, leg.settings)
    return not trial.stopped()


# Changing the past


def with_rates(route: Way, rates: dict[int, float]) -> Way:
    """As if these racers had been given these rates when they got their present ones."""
    for racer, rate in rates.items():
        route = _from(route, _last_change([leg.settings.rates[racer] for leg in route]), {racer: rate})
    return route


def amended(route: Way, values: dict[str, Any]) -> Way:
    """As if these settings had been given these values when they got their present ones."""
    for name, value in values.items():
        first = _last_change([getattr(leg.settings, name) for leg in route])
        route = (*route[:first], *_changed(route[first:], **{name: value}))
    return route


def _last_change(values: Sequence[object]) -> int:
    return max((position + 1 for position, value in enumerate(values) if value != values[-1]), default=0)


def _from(route: Way, first: int, rates: dict[int, float]) -> Way:
    return (*route[:first], *(replace(leg, settings=leg.settings.with_rates(rates)) for leg in route[first:]))


def _changed(route: Way, **changes: Any) -> Way:
    return tuple(replace(leg, settings=replace(leg.settings, **changes)) for leg in route)
