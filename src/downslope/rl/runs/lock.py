"""A lock for work that goes on in bursts, between which other threads should get their turn."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class FairLock:
    """Re-entrant. A plain lock tends to go straight back to the thread that has just released it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: set[int] = set()

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._waiting:
            time.sleep(0.001)
        try:
            self._waiting.add(threading.get_ident())
            with self._lock:
                self._waiting.discard(threading.get_ident())
                yield
        finally:
            self._waiting.discard(threading.get_ident())
