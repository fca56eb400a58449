"""Plans that outlive a call, and serve the next call of the same shape, on any model's memory and any data."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, Self

from downslope.engine.kernels.sources import Source
from downslope.engine.runtime.plan import Anchor, Plan

_MOST_IDLE, _MOST_IDLE_BYTES = 32, 2**26
_idle: list[tuple[object, Any]] = []  # each with its key, the latest last
_lock = Lock()


class Reusable:
    """An owner of plans. It belongs to one call at a time. A key is all that shapes the plans."""

    n_bytes: int

    def _attach(self, plans: Sequence[Plan], memories: Sequence[object], sources: Sequence[Source]) -> None:
        """Once the plans are recorded: say which arrays, blocks and sources the next call will replace."""
        self._plans, self._sources = list(dict.fromkeys(plans)), sources
        self._anchors = [Anchor(self._plans, memory) for memory in memories]
        self.n_bytes = sum(plan.n_bytes for plan in self._plans)

    @classmethod
    def take(cls, key: object, memories: Sequence[object], sources: Sequence[Source]) -> Self | None:
        """An idle one with this key, moved onto these in place of its own."""
        key = cls, key
        with _lock:
            place = next((i for i in range(-1, -len(_idle) - 1, -1) if _idle[i][0] == key), None)
            found: Self | None = None if place is None else _idle.pop(place)[1]
        if found is None or any(plan.is_stale for plan in found._plans):
            return None
        for anchor, memory in zip(found._anchors, memories, strict=True):
            anchor.move_to(memory)
        for source, earlier in zip(sources, found._sources, strict=True):
            source.take_over(earlier)
        found._sources = sources
        return found

    def put_away(self, key: object) -> None:
        """Let go of the data and, unless the key is None, wait for another call."""
        for source in self._sources:
            source.release()
        if key is not None and self.n_bytes <= _MOST_IDLE_BYTES:
            with _lock:
                _idle.append(((type(self), key), self))
                while len(_idle) > _MOST_IDLE or sum(idle.n_bytes for _, idle in _idle) > _MOST_IDLE_BYTES:
                    del _idle[0]
