"""Keeps the BLAS of NumPy and SciPy to one thread for a while.

Their threads spin between calls, on the cores that ours need, and their number changes the last bits of a result.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

_lock, _limit, _holders = threading.Lock(), ExitStack(), set[object]()


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # Only a library that is loaded can be found.
    return import_module("threadpoolctl").ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit holds for the whole process, until the last thread that has asked for it is done."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _limit.enter_context(_libraries().limit(limits=1))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _limit.close()
