"""Who is using each Python environment, since agents and threads may be given the same object."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from downslope.errors import InputError
from downslope.rl.envs.wrappers import Env

_LOCK = threading.RLock()


class Use:
    """Of one task, whatever wrappers it is reached through."""

    def __init__(self) -> None:
        self.is_ours: bool | None = None
        """Whether it was made for us, and so is ours to close. None until its first lease."""
        self.leases: set[int] = set()
        self.learners: weakref.WeakSet[object] = weakref.WeakSet()
        """Those that mean to go on with an episode in it."""
        self.last_stepped_by: object = None
        self._claims: list[tuple[int, int]] = []

    @contextmanager
    def claimed(self, holder: object) -> Iterator[None]:
        """Keep others out. It does not wait, as their work may be long. A holder keeps its own threads apart."""
        claim = id(holder), threading.get_ident()
        with _LOCK:
            if any(other != claim[0] and thread != claim[1] for other, thread in self._claims):
                raise InputError(
                    "Another thread is using this environment. Give each agent its own, or pass a function that "
                    "makes one."
                )
            self._claims.append(claim)
        try:
            yield
        finally:
            with _LOCK:
                self._claims.remove(claim)


_USES: dict[int, Use] = {}  # by id, as an environment need not be hashable


def use_of(env: Env) -> Use:
    task = env.unwrapped
    with _LOCK:
        if id(task) not in _USES:
            _USES[id(task)] = Use()
            weakref.finalize(task, _USES.pop, id(task))
        return _USES[id(task)]
