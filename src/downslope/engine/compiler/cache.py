"""Compiled kernels on disk: one file each, named by a digest of all that went into it.

A file holds machine code, so it is only read from a folder that nobody else can write. Files are renamed into
place and carry a checksum, so processes need no lock, and a damaged file is simply compiled again.
"""

import hashlib
import json
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from downslope.file_kinds import Kind
from downslope.files import replacing


class ObjectCode(NamedTuple):
    entry: str  # the kernel's symbol
    imports: list[str]  # the symbols that it needs from the C library
    code: bytes


def folder() -> Path | None:
    """The cache folder, or None if there is no safe one."""
    try:
        path = Path(os.environ.get("DOWNSLOPE_CACHE_DIR") or user_cache_path("downslope", appauthor=False))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):  # The second is for a user without a home.
        return None
    if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        return None
    return path


def fetch(key: str) -> ObjectCode | None:
    if (path := folder()) is None:
        return None
    try:
        checksum, _, content = (path / key).read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(content):
        return None
    header, _, code = content.partition(b"\n")
    return ObjectCode(**json.loads(header), code=code)


def keep(key: str, kernel: ObjectCode) -> None:
    """Store a kernel if that is possible. A full or read-only disk only costs the next start some time."""
    if (path := folder()) is None:
        return
    content = json.dumps({"entry": kernel.entry, "imports": kernel.imports}).encode() + b"\n" + kernel.code
    with suppress(OSError), replacing(path / key, Kind("a kernel", b"")) as file:
        file.write(_checksum(content) + b"\n" + content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
