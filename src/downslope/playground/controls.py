"""Settings that describe themselves. The page builds its controls from them, and the server checks what comes back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self

from downslope.errors import InputError, suggestion


@dataclass(frozen=True)
class Choice:
    labels: Mapping[str, str]

    def checked(self, title: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.labels:
            given = str(value)[:40]
            raise InputError(f'{title} cannot be "{given}". {suggestion(given, self.labels)}')
        return value


@dataclass(frozen=True)
class Number:
    least: float
    most: float
    whole: bool = False
    stops: tuple[float, ...] = ()
    """The values that the page offers. A link may hold others."""

    def allows(self, value: Any) -> bool:
        is_number = isinstance(value, int if self.whole else int | float) and not isinstance(value, bool)
        return is_number and bool(self.least <= value <= self.most)

    def checked(self, title: str, value: Any) -> float:
        if not self.allows(value):
            least, most = (f"{end:,f}".rstrip("0").rstrip(".") for end in (self.least, self.most))
            rule = f"{'a whole' if self.whole else 'a'} number from {least} to {most}"
            raise InputError(f"{title} must be {rule}, not {str(value)[:40] or 'empty'}.")
        return int(value) if self.whole else float(value)


@dataclass(frozen=True)
class Switch:
    def checked(self, title: str, value: Any) -> bool:
        if not isinstance(value, bool):
            raise InputError(f"{title} must be true or false, not {str(value)[:40] or 'empty'}.")
        return value


@dataclass(frozen=True)
class Several:
    item: Choice | Number
    least: int
    most: int
    plural: str
    """What the items are. The setting's title is that of one item."""

    def checked(self, title: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or not self.least <= len(value) <= self.most:
            count = self.most if self.least == self.most else f"from {self.least} to {self.most:,}"
            raise InputError(f"There must be {count} {self.plural}.")
        return tuple(self.item.checked(title, item) for item in value)


Kind = Choice | Number | Switch | Several
Role = Literal["start", "live", "show"]
"""A change of a "start" setting begins another run. A "live" one steers the run, and a "show" one leaves it alone."""


def control(default: Any, kind: Kind, title: str, role: Role = "start") -> Any:
    """A field of `Settings`. The title is the subject of a message about it."""
    return field(default=default, metadata={"kind": kind, "title": title, "role": role})


def among(*stops: float) -> Number:
    return Number(min(stops), max(stops), all(isinstance(stop, int) for stop in stops), stops)


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for about in fields(self):
            value = about.metadata["kind"].checked(about.metadata["title"], getattr(self, about.name))
            object.__setattr__(self, about.name, value)

    def changed(self, changes: Any) -> Self:
        if not isinstance(changes, dict):
            raise InputError("Settings must be a JSON object.")
        for name in changes.keys() - vars(self).keys():
            raise InputError(f'There is no setting "{name[:40]}". {suggestion(name[:40], vars(self))}')
        return replace(self, **self.completed(changes))

    def completed(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The changes, and any others that they bring with them. One may only bring settings that come after it."""
        return changes

    def of(self, *roles: Role) -> dict[str, Any]:
        return {about.name: getattr(self, about.name) for about in fields(self) if about.metadata["role"] in roles}

    def can_follow(self, earlier: Self) -> bool:
        """Whether a run under the earlier settings can go on under these."""
        return self.of("start") == earlier.of("start")

    def shown_as(self, other: Self) -> Self:
        return replace(self, **other.of("show"))

    @classmethod
    def describe(cls) -> dict[str, Any]:
        return {about.name: {"default": about.default, **asdict(about.metadata["kind"])} for about in fields(cls)}

    # In a link

    def spelled(self, name: str) -> tuple[str, str]:
        """The key and the text that give one setting its present value."""
        value = getattr(self, name)
        return name, ",".join(map(spelled, value if isinstance(value, tuple) else (value,)))

    def with_text(self, key: str, text: str) -> Self:
        is_list = isinstance(vars(self).get(key), tuple)
        return self.changed({key: [parsed(item) for item in text.split(",") if item] if is_list else parsed(text)})

    @classmethod
    def is_edit(cls, key: str) -> bool:
        """Whether a key names a number inside the run that can be set by hand."""
        return False


def spelled(value: object) -> str:
    return str(value).lower().removesuffix(".0")


def parsed(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text[:40])
    return {"true": True, "false": False}.get(text, text)


FULL_SPEED = 10**9
SEEDS = Number(0, 999_999, whole=True)
RATES = among(0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.18, 0.3, 0.7, 1, 2, 3, 10, 100)


def speed_control(default: int) -> Any:
    """Steps a second."""
    return control(default, among(1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, FULL_SPEED), "The speed", "show")
