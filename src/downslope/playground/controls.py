"""Settings that describe themselves. The page builds its controls from them, and the server checks what comes back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from downslope.errors import InputError, suggestion
from downslope.nn.optimizers import SGD, AdaGrad, Adam, AdamW, Optimizer, RMSProp


@dataclass(frozen=True)
class Choice:
    labels: Mapping[str, str]

    def checked(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.labels:
            given = str(value)[:40]
            raise InputError(f'{name} cannot be "{given}". {suggestion(given, self.labels)}')
        return value


@dataclass(frozen=True)
class Number:
    least: float
    most: float
    whole: bool = False
    stops: tuple[float, ...] = ()
    """The values that the page offers. A link may hold others."""

    def checked(self, name: str, value: Any) -> float:
        is_number = isinstance(value, int if self.whole else int | float) and not isinstance(value, bool)
        if not (is_number and self.least <= value <= self.most):
            rule = f"{'a whole' if self.whole else 'a'} number from {self.least:g} to {self.most:,.10g}"
            raise InputError(f"{name} must be {rule}, not {repr(value)[:40]}.")
        return int(value) if self.whole else float(value)


@dataclass(frozen=True)
class Switch:
    def checked(self, name: str, value: Any) -> bool:
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {repr(value)[:40]}.")
        return value


@dataclass(frozen=True)
class Several:
    item: Choice | Number
    least: int
    most: int

    def checked(self, name: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or not self.least <= len(value) <= self.most:
            count = self.most if self.least == self.most else f"from {self.least} to {self.most:,}"
            raise InputError(f"{name} must be a list of {count} values.")
        return tuple(self.item.checked(f"Each of {name}", item) for item in value)


Kind = Choice | Number | Switch | Several


def control(default: Any, kind: Kind, *, live: bool = False) -> Any:
    """A field of `Settings`. Changing one that is not `live` starts the run again."""
    return field(default=default, metadata={"kind": kind, "live": live})


def among(*stops: float) -> Number:
    return Number(min(stops), max(stops), all(isinstance(stop, int) for stop in stops), stops)


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for about in fields(self):
            object.__setattr__(self, about.name, about.metadata["kind"].checked(about.name, getattr(self, about.name)))

    def changed(self, changes: Any) -> Self:
        if not isinstance(changes, dict):
            raise InputError("Settings must be a JSON object.")
        for name in changes.keys() - vars(self).keys():
            raise InputError(f'There is no setting "{name[:40]}". {suggestion(name[:40], vars(self))}')
        return replace(self, **changes)

    def can_follow(self, earlier: Self) -> bool:
        """Whether a run under the earlier settings can go on under these."""
        fixed = (about.name for about in fields(self) if not about.metadata["live"])
        return all(getattr(self, name) == getattr(earlier, name) for name in fixed)

    @classmethod
    def describe(cls) -> dict[str, Any]:
        return {about.name: {"default": about.default, **asdict(about.metadata["kind"])} for about in fields(cls)}

    def to_link(self) -> str:
        """A query string with the settings that are not the defaults."""
        usual = vars(type(self)())
        short = _query({name: value for name, value in vars(self).items() if value != usual[name]})
        return (
            short if self.from_link(short) == self else _query(vars(self))
        )  # One setting can change others' defaults.

    @classmethod
    def from_link(cls, query: str) -> Self:
        usual = cls()
        changes = {
            name: [_parsed(item) for item in text.split(",") if item]
            if isinstance(vars(usual).get(name), tuple)
            else _parsed(text)
            for name, text in parse_qsl(query, keep_blank_values=True)
        }
        return usual.changed(changes)


def _query(values: Mapping[str, Any]) -> str:
    lists = {name: value if isinstance(value, tuple) else (value,) for name, value in values.items()}
    return urlencode({name: ",".join(str(item).lower() for item in items) for name, items in lists.items()}, safe=",")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text[:40])
    except ValueError:
        return text


FULL_SPEED = 10**9
SPEEDS = among(1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, FULL_SPEED)
"""Steps a second."""
SEEDS = Number(0, 999_999, whole=True)
RATES = among(0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.18, 0.3, 0.7, 1, 2, 3, 10, 100)
MAX_RACERS = 4

OPTIMIZERS: dict[str, tuple[str, Callable[[float], Optimizer]]] = {
    "sgd": ("SGD", SGD),
    "momentum": ("Momentum", partial(SGD, momentum=0.9)),
    "nesterov": ("Nesterov", partial(SGD, momentum=0.9, nesterov=True)),
    "adagrad": ("AdaGrad", AdaGrad),
    "rmsprop": ("RMSProp", RMSProp),
    "adam": ("Adam", Adam),
    "adamw": ("AdamW", AdamW),
}
LINE_UP = Several(Choice({name: label for name, (label, _) in OPTIMIZERS.items()}), 1, MAX_RACERS)
LINE_UP_RATES = Several(RATES, 1, MAX_RACERS)


def line_up(names: tuple[str, ...], rates: tuple[float, ...]) -> list[tuple[str, Optimizer]]:
    """The label and the optimizer of each racer."""
    if len(names) != len(rates):
        raise InputError(f"rates must hold one learning rate for each of the {len(names)} optimizers.")
    return [(OPTIMIZERS[name][0], OPTIMIZERS[name][1](rate)) for name, rate in zip(names, rates, strict=True)]
