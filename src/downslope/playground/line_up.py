"""The optimizers that can race, on a network or on a landscape, and the settings that line them up."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, Self

import downslope as ds
from downslope.errors import InputError
from downslope.playground.controls import RATES, Choice, Role, Settings, Several, control, parsed, spelled

MAX_RACERS = 4


class Entrant:
    """`make` takes a learning rate. The keywords are rates that are safe and show its habits, on each course."""

    def __init__(self, label: str, make: Callable[[float], ds.Optimizer], **rates: float) -> None:
        self.label, self.make, self.rates = label, make, rates


_momentum, _nesterov = partial(ds.SGD, momentum=0.9), partial(ds.SGD, momentum=0.9, nesterov=True)
OPTIMIZERS = {
    "sgd": Entrant("SGD", ds.SGD, network=0.3, canyon=0.18, saddle=0.1, rosenbrock=0.001),
    "momentum": Entrant("Momentum", _momentum, network=0.03, canyon=0.03, saddle=0.03, rosenbrock=0.0003),
    "nesterov": Entrant("Nesterov", _nesterov, network=0.03, canyon=0.03, saddle=0.03, rosenbrock=0.0003),
    "adagrad": Entrant("AdaGrad", ds.AdaGrad, network=0.1, canyon=0.7, saddle=0.3, rosenbrock=0.7),
    "rmsprop": Entrant("RMSProp", ds.RMSProp, network=0.01, canyon=0.1, saddle=0.03, rosenbrock=0.003),
    "adam": Entrant("Adam", ds.Adam, network=0.01, canyon=0.1, saddle=0.03, rosenbrock=0.1),
    "adamw": Entrant("AdamW", ds.AdamW, network=0.01, canyon=0.1, saddle=0.03, rosenbrock=0.1),
    "soap": Entrant("SOAP", ds.SOAP, network=0.01, canyon=0.1, saddle=0.03, rosenbrock=0.1),
    "muon": Entrant("Muon", ds.Muon, network=0.01, canyon=0.3, saddle=0.1, rosenbrock=0.03),
}
"""An entry here joins the menus, the links and the tests. One with no rate for a course is not offered there."""


def usual_rates(course: str) -> dict[str, float]:
    return {name: entrant.rates[course] for name, entrant in OPTIMIZERS.items() if course in entrant.rates}


def optimizers_control(default: tuple[str, ...], course: str) -> Any:
    labels = {name: OPTIMIZERS[name].label for name in usual_rates(course)}
    return control(default, Several(Choice(labels), 1, MAX_RACERS, "optimizers"), "An optimizer")


def rates_control(optimizers: tuple[str, ...], course: str, role: Role) -> Any:
    default = tuple(OPTIMIZERS[name].rates[course] for name in optimizers)
    return control(default, Several(RATES, 1, MAX_RACERS, "learning rates"), "A learning rate", role)


class LineUp(Settings):
    """Settings with a learning rate for each optimizer. A link spells them together: optimizers=sgd:0.3,adam."""

    optimizers: tuple[str, ...]
    rates: tuple[float, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.rates) != len(self.optimizers):
            raise InputError(f"There must be as many learning rates as optimizers, not {len(self.rates)}.")

    def course(self, changes: dict[str, Any]) -> str:
        """Where the race takes place after these changes."""
        return "network"

    def completed(self, changes: dict[str, Any]) -> dict[str, Any]:
        """An optimizer that is given no rate gets its usual one. So do all, on another course."""
        names, rates = changes.get("optimizers", self.optimizers), changes.get("rates", ())
        is_new = "optimizers" in changes or self.course(changes) != self.course({})
        if not (is_new or rates) or not all(isinstance(given, list | tuple) for given in (names, rates)):
            return changes
        usual = usual_rates(self.course(changes))
        filled = [usual.get(str(name), RATES.least) if rate == "" else rate for name, rate in _paired(names, rates)]
        return changes | {"rates": filled}

    def spelled(self, name: str) -> tuple[str, str]:
        if name not in ("optimizers", "rates"):
            return super().spelled(name)
        return "optimizers", ",".join(f"{one}:{spelled(rate)}" for one, rate in _paired(self.optimizers, self.rates))

    def with_text(self, key: str, text: str) -> Self:
        if key != "optimizers":
            return super().with_text(key, text)
        pairs = [item.partition(":")[::2] for item in text.split(",") if item]
        return self.changed({"optimizers": [name for name, _ in pairs], "rates": [parsed(rate) for _, rate in pairs]})

    def label(self, racer: int) -> str:
        return OPTIMIZERS[self.optimizers[racer]].label

    def optimizer(self, racer: int) -> ds.Optimizer:
        return OPTIMIZERS[self.optimizers[racer]].make(self.rates[racer])

    def with_rates(self, rates: dict[int, float]) -> Self:
        return self.changed({"rates": [rates.get(racer, rate) for racer, rate in enumerate(self.rates)]})

    def slower(self, racers: Collection[int]) -> Iterator[dict[int, float]]:
        """Ever lower rates for these racers, from the usual ones down."""
        usual = usual_rates(self.course({}))
        rates = {racer: self.rates[racer] for racer in racers}
        while min(rates.values()) > RATES.least:
            rates = {racer: min(_stop_below(rate / 2), usual[self.optimizers[racer]]) for racer, rate in rates.items()}
            yield rates

    def named(self, racers: Sequence[int]) -> str:
        return " and ".join(self.label(racer) for racer in racers)


def _paired(names: Sequence[Any], rates: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    return zip_longest(names, rates, fillvalue="")


def _stop_below(rate: float) -> float:
    return max((stop for stop in RATES.stops if stop <= rate), default=RATES.least)


def spelled_rates(rates: dict[int, float]) -> str:
    return " and ".join(f"{rate:g}" for rate in dict.fromkeys(rates.values()))


def leader(scores: Sequence[float]) -> int | None:
    """The racer with the lowest score, if it has rivals and is alone there. NaN is out of the race."""
    lowest = min(filter(math.isfinite, scores), default=None)
    return scores.index(lowest) if len(scores) > 1 and scores.count(lowest) == 1 else None
