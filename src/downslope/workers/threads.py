"""Tasks on this machine's cores. Threads are enough, since compiled code does not hold the interpreter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import islice
from threading import Event
from typing import Generic, Protocol, TypeVar

S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)
T = TypeVar("T")
Task = Callable[[S, Event], T]
"""Gets what all tasks share, and an event that is set once its result is no longer wanted."""


class Workers(Protocol[S_co]):
    def run(self, tasks: Sequence[Task[S_co, T]], receive: Callable[[int, T], None]) -> None:
        """Start the tasks in their order. As each ends, call `receive` in this thread with its index and result."""


@dataclass(frozen=True)
class Threads(Generic[S]):
    shared: S
    n_threads: int

    def run(
        self, tasks: Sequence[Task[S, T]], receive: Callable[[int, T], None], watch: Callable[[], None] | None = None
    ) -> None:
        """`watch` is called in this thread ten times a second or more, and after the last result."""
        pool, is_off = ThreadPoolExecutor(self.n_threads), Event()
        try:
            pending = {pool.submit(copy_context().run, task, self.shared, is_off): i for i, task in enumerate(tasks)}
            while pending:  # On Windows, Ctrl-C does not end a wait that has no timeout.
                for future in wait(pending, timeout=0.1, return_when=FIRST_COMPLETED).done:
                    receive(pending.pop(future), future.result())
                if watch:
                    watch()
        finally:  # After an error or Ctrl-C the others stop at once.
            is_off.set()
            pool.shutdown(cancel_futures=True)


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items. Another thread makes each while the one before it is in use."""
    take = partial(copy_context().run, lambda rest: list(islice(rest, 1)), iter(items))
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(take)
        while found := coming.result():
            coming = pool.submit(take)
            yield found[0]
