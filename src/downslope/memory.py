"""A check before large allocations."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from downslope.errors import TooLargeError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, as versions 2 and 1 of Linux's control groups call them: the limit, the use, and the cached files.
_NAMES = {
    "": ("memory.max", "memory.current", r"^(?:in)?active_file (\d+)"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", r"^total_(?:in)?active_file (\d+)"),
}


def require_memory(n_bytes: int, what: str, advice: str) -> None:
    """Refuse an allocation that the system would grant on paper, and kill the process for later."""
    if n_bytes < 2**28:
        return
    import psutil

    available = min([psutil.virtual_memory().available, *_room_in_containers()])
    if n_bytes > available:
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB are free. {advice}"
        )


def _room_in_containers() -> Iterator[int]:
    """Under each limit on this process's control group and those above it. psutil knows only the host's memory."""
    lines = _OWN_GROUPS.read_text() if _OWN_GROUPS.exists() else ""
    for controller, path in re.findall(r"^\d+:(|memory):/(.*)", lines, re.MULTILINE):
        limit, use, cached = _NAMES[controller]
        for group in (Path(path), *Path(path).parents):
            folder = _GROUPS / controller / group
            with suppress(OSError, ValueError):  # A container sees only some groups, and "max" is no limit.
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                yield room + sum(map(int, re.findall(cached, (folder / "memory.stat").read_text(), re.MULTILINE)))
