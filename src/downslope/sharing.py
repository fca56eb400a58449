"""Objects that threads can share: calls that read one overlap, and a call that changes it has it alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import RLock, get_ident
from time import monotonic, sleep
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from downslope.errors import BusyError

PATIENCE = 5.0
"""Seconds to wait for a turn. An error follows, since the other thread may in turn be waiting for this one."""


class _Turns:
    """Readers take no lock, which would cost as much as predicting a row. They sign in, then look for a changer."""

    def __init__(self) -> None:
        self.lock = RLock()
        self.changer: int | None = None
        self.readers: set[int] = set()


class Shared:
    """Mark its methods with `reads` and `changes`. The thread that is changing it may call any of them."""

    __slots__ = ("_turns",)  # so that it is not among the attributes that are copied, compared or pickled
    _turns: _Turns

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        self = super().__new__(cls)
        object.__setattr__(self, "_turns", _Turns())
        return self


S = TypeVar("S", bound=Shared)
P = ParamSpec("P")
R = TypeVar("R")


def reads(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    @wraps(method)
    def in_turn(self: S, /, *arguments: P.args, **named: P.kwargs) -> R:
        turns, thread = self._turns, get_ident()
        if thread in turns.readers or thread == turns.changer:
            return method(self, *arguments, **named)
        try:
            turns.readers.add(thread)
            if turns.changer is not None:
                turns.readers.discard(thread)
                with _locked(self):
                    turns.readers.add(thread)
            return method(self, *arguments, **named)
        finally:
            turns.readers.discard(thread)

    return in_turn


def changes(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    @wraps(method)
    def in_turn(self: S, /, *arguments: P.args, **named: P.kwargs) -> R:
        with changing(self):
            return method(self, *arguments, **named)

    return in_turn


@contextmanager
def changing(shared: Shared) -> Iterator[None]:
    """`changes`, for a block."""
    turns, thread = shared._turns, get_ident()
    with _locked(shared):
        outer, deadline = turns.changer, monotonic() + PATIENCE
        try:
            turns.changer = thread
            while outer is None and turns.readers - {thread}:
                if monotonic() > deadline:
                    raise _busy(shared)
                sleep(0.0001)
            yield
        finally:
            turns.changer = outer


@contextmanager
def undone_on_failure(owner: object) -> Iterator[None]:
    """If the block fails or is interrupted, put the attributes back. What it changed inside them is not undone."""
    attributes = vars(owner)
    before = attributes.copy()
    try:
        yield
    except BaseException:
        attributes.clear()
        attributes.update(before)
        raise


@contextmanager
def _locked(shared: Shared) -> Iterator[None]:
    if not shared._turns.lock.acquire(timeout=PATIENCE):
        raise _busy(shared)
    try:
        yield
    finally:
        shared._turns.lock.release()


def _busy(shared: Shared) -> BusyError:
    return BusyError(
        f"This {type(shared).__name__} is in use in another thread, and one of the two calls would change it. "
        "Wait for that call to end, or give each thread its own copy."
    )
