"""How a message names an option: `--drop` in the command, `drop=` in Python, and not at all where there is none.

    raise InputError("It holds dates." + advice("Give {}.", option("task", "classification"), otherwise="Mend it."))

Each interface says how it spells its options with `spelling`, around the work that it starts.
"""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

Speller = Callable[[str, object], str]
"""From an option's name and a value, or None, to what a user types. It is "" for an option that is not there."""


def as_flag(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}"


def as_argument(name: str, value: object) -> str:
    if isinstance(value, str):
        return f"{name}={json.dumps(value, ensure_ascii=False)}"
    return f"{name}={'' if value is None else value}"


def only(names: Mapping[str, str], speller: Speller = as_argument) -> Speller:
    """For an interface that has just these options, under names of its own. `only({})` has none."""
    return lambda name, value: speller(names[name], value) if name in names else ""


_speller: ContextVar[Speller] = ContextVar("speller", default=as_argument)


@contextmanager
def spelling(speller: Speller) -> Iterator[None]:
    """Within the block, and in this thread alone, messages spell options in this way."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)


def option(name: str, value: object = None) -> str:
    """The option as the interface in use spells it, or "". `name` is that of Python's argument, as in `sweep`."""
    return _speller.get()(name, value)


def advice(template: str, *options: str, otherwise: str = "") -> str:
    """A space and a sentence that names these options, or `otherwise` if the interface lacks one of them."""
    sentence = template.format(*options) if all(options) else otherwise
    return f" {sentence}" if sentence else ""
