"""A link tells a whole run, from left to right: settings, then `at=N` to run up to step N, then the changes made there.

    network?data=circles&at=1500&optimizers=adam:0.1&w1.2.0=-3&at=2000

Runs are seeded, so following a link gives the same numbers again. Undo, Back, a reload, a restart of the server and
the remedy for a stop all work by following one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar
from urllib.parse import parse_qsl

from downslope.errors import InputError
from downslope.playground.controls import Number, Settings, parsed, spelled

S = TypeVar("S", bound=Settings)

MAX_CHANGES = 500
STEPS = Number(0, 10**10, whole=True)
EDITS = Number(-1000, 1000)


@dataclass(frozen=True)
class Leg(Generic[S]):
    """Adopt the settings, make the edits, and run up to step `end`."""

    settings: S
    edits: Mapping[str, float] = field(default_factory=dict)
    end: int = 0


Route = tuple[Leg[S], ...]


def write(route: Route[S], shown: S) -> str:
    """The query, with only what differs from the defaults or from the leg before. `shown` says what is on show."""
    usual = type(shown)()
    parts, last = [*_differences(usual, shown, is_show=True)], Leg(usual)
    for leg in route:
        changes = [*_differences(last.settings, leg.settings, is_show=False)]
        changes += [f"{key}={spelled(value)}" for key, value in leg.edits.items()]
        if last.end and (changes or leg.end < last.end):
            parts.append(f"at={last.end}")
        parts += changes
        last = leg
    if any(leg.end for leg in route):
        parts.append(f"at={last.end}")
    return "&".join(parts)


@lru_cache(maxsize=2 * MAX_CHANGES)  # Every frame has its link.
def _differences(earlier: S, settings: S, is_show: bool) -> tuple[str, ...]:
    parts = []
    for name, value in (settings.of("show") if is_show else settings.of("start", "live")).items():
        if getattr(earlier, name) != value:
            key, text = settings.spelled(name)
            earlier = earlier.with_text(key, text)  # One setting can bring others with it.
            parts.append(f"{key}={text}")
    return tuple(parts)


def read(query: str, usual: S) -> tuple[Route[S], list[str]]:
    """All of the route that can be used, and what is wrong with the rest."""
    legs, complaints = [Leg(usual)], []
    order = {name: position for position, name in enumerate(vars(usual))}
    for pairs in _by_leg(query):
        settings, edits, end = legs[-1].settings, {}, None
        for key, text in sorted(pairs, key=lambda pair: order.get(pair[0], len(order))):
            try:
                if key == "at":
                    end = int(STEPS.checked("The step", parsed(text.replace(",", ""))))
                elif usual.is_edit(key):
                    edits[key] = EDITS.checked("A weight", parsed(text))
                else:
                    settings = settings.with_text(key, text)
            except InputError as error:
                complaints.append(f'The link\'s "{f"{key}={text}"[:40]}" was left out. {error}')
        beginning = legs[-1].end if settings.can_follow(legs[-1].settings) else 0
        legs.append(Leg(settings, edits, beginning if end is None else end))
    return tuple(legs[1:] or legs), complaints[:3]


def _by_leg(query: str) -> Iterator[list[tuple[str, str]]]:
    """Letter case, spaces and the punctuation of a sentence around the link do not count."""
    pairs = []
    for key, text in parse_qsl(query.lower().rstrip(".,;)> "), keep_blank_values=True)[: 4 * MAX_CHANGES]:
        pairs.append((key.strip(), text.replace(" ", "")))
        if pairs[-1][0] == "at":
            yield pairs
            pairs = []
    if pairs:
        yield pairs
