"""Which values a setting takes. What scikit-learn allows is allowed here, and what it refuses gets a like error."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from downslope.errors import InputError


class SettingError(InputError, TypeError):
    """Like scikit-learn's, it is both a ValueError and a TypeError."""


class Allowed(NamedTuple):
    words: str
    holds_for: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words} or {other.words}", lambda value: self.holds_for(value) or other.holds_for(value))


def number(interval: str, is_whole: bool = False) -> Allowed:
    """The interval is written as in "[0, 1)"."""
    low, high = map(float, interval[1:-1].split(","))

    def holds_for(value: Any) -> bool:
        is_number: bool = isinstance(value, Integral if is_whole else Real)
        return is_number and (
            low < value < high or (value, interval[0]) == (low, "[") or (value, interval[-1]) == (high, "]")
        )

    words = (
        f"an int in the range {interval}"
        if is_whole
        else f"a float in the range {interval[0]}{low}, {high}{interval[-1]}"
    )
    return Allowed(words, holds_for)


def one_of(names: Iterable[str]) -> Allowed:
    known = sorted(names)
    return Allowed(f"a str among {known}", lambda value: isinstance(value, str) and value in known)


def instance(words: str, *kinds: Any) -> Allowed:
    return Allowed(words, lambda value: isinstance(value, kinds))


NONE = instance("None", type(None))
FLAG = instance("True or False", bool, np.bool_)
LIST = instance("a list", list, tuple)
FUNCTION = Allowed("a function", callable)
COUNT = number("[1, inf)", is_whole=True)
ARRAY = Allowed("an array-like", lambda value: hasattr(value, "__len__") and not np.isscalar(value))


def check(owner: object, allowed: Mapping[str, Allowed]) -> None:
    for name, values in allowed.items():
        if not values.holds_for(value := getattr(owner, name)):
            kind = type(owner).__name__
            raise SettingError(f"The {name!r} parameter of {kind} must be {values.words}. Got {value!r} instead.")
