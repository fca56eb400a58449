"""The one way to write a file. Nothing of the user's is lost by it.

A file is replaced only by one of its own kind, only if the user named it or Downslope made it, and never if it is an
input. A failed or interrupted write leaves the earlier file whole.
"""

import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from downslope.errors import OutputError
from downslope.file_kinds import KINDS, Kind

PathLike = str | os.PathLike[str]

_HEAD_BYTES = 2**20  # for the header of a wide table
_DRAFT = ".downslope-{}.part"
_OPEN_FILES = "/dev/fd"


class Output(NamedTuple):
    path: PathLike
    kind: Kind
    is_named: bool = True
    """Whether the user gave this name."""
    advice: str = "Choose another name"


# Before any long work


def check_outputs(outputs: Iterable[Output], inputs: Iterable[PathLike | int] = ()) -> None:
    """Refuse what cannot or must not be written. An input is a file, a folder of parts or a descriptor."""
    outputs, inputs = list(outputs), list(inputs)
    for first, second in combinations(outputs, 2):
        is_same = os.path.realpath(first.path) == os.path.realpath(second.path) or same_file(first.path, second.path)
        if is_same and first.kind != second.kind and not Path(first.path).is_char_device():
            both = f"{first.kind.what} and {second.kind.what}"
            raise OutputError(f"Cannot write two things to {second.path}: {both}. {second.advice}.")
    for output in outputs:
        if any(is_within(output.path, source) for source in inputs):
            raise OutputError(f"Cannot write {output.path}: it is also an input, or in one. {output.advice}.")
        with named_errors(output.path):
            _check(output)


def check_writable(path: PathLike, kind: Kind) -> None:
    check_outputs([Output(path, kind)])


def beside(path: Path, ending: str) -> Path | None:
    """A name for a second output that the user has not named. There is none beside a device or a pipe."""
    return None if _is_stream(path) else path.with_suffix(ending)


def same_file(first: PathLike | int, second: PathLike | int) -> bool:
    """By any name, link or descriptor. Terminals, pipes and sockets hold nothing that could be lost."""
    try:
        found = os.stat(first)
        return stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR) and os.path.samestat(found, os.stat(second))
    except (OSError, ValueError):
        return False


def writes_to(path: PathLike, descriptor: int) -> bool:
    return _descriptor(path) == descriptor or same_file(path, descriptor)


def is_within(target: PathLike | int, source: PathLike | int) -> bool:
    """Whether writing the target would change the source."""
    if isinstance(source, int) or not os.path.isdir(source):
        return same_file(target, source)
    folders = () if isinstance(target, int) else Path(os.path.realpath(target)).parents
    if any(same_file(folder, source) for folder in folders):
        return True
    return os.path.exists(target) and any(same_file(target, part) for part in Path(source).rglob("*"))


def _check(output: Output) -> None:
    path, kind = Path(output.path), output.kind
    if path.is_dir():
        raise OSError("it is a folder. Give a file name")
    if _is_stream(path):
        return
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise OSError(f"the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise OSError(f"the folder {folder} is read-only")
    if path.exists():
        _check_replaceable(output)
    if not kind.allows(path.suffix.lower()):
        raise OSError(f"it would be {kind.what}, so end the name in {' or '.join(kind.endings)}")


def _check_replaceable(output: Output) -> None:
    path, kind = output.path, output.kind
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not kind.describes(head):
        found = next((f"{other.what}, " for other in KINDS if other.describes(head)), "")
        raise OSError(f"it exists, and is {found}not {kind.what}. {output.advice}, or remove it")
    if head and not output.is_named and kind.mark not in head:
        raise OSError(f"it exists, and Downslope may not have made it. {output.advice}, or remove it")
    if not os.access(path, os.W_OK):
        raise OSError("the file is read-only")
    if os.name == "nt":
        try:
            os.replace(path, path)
        except PermissionError:
            raise OSError("it is open in another program. Close it there") from None


def _is_stream(path: PathLike) -> bool:
    """A device, a pipe or a file that the shell has opened is written in place."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor(path: PathLike) -> int | None:
    """The number behind a name such as /dev/stdout. Opening that name again would empty a file that is appended to."""
    link = Path(path)
    for _ in range(40):  # Links can form a loop.
        if link.name.isdecimal() and same_file(link.parent, _OPEN_FILES):
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


# Writing


@contextmanager
def replacing(path: PathLike, kind: Kind) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once the block has ended without an error."""
    check_writable(path, kind)
    with named_errors(path), _open(path, "wb") if _is_stream(path) else _draft_of(path) as file:
        yield file


def open_in_place(path: PathLike, kind: Kind, mode: Literal["wb", "ab"]) -> BinaryIO:
    """For a file that others read while it grows."""
    check_writable(path, kind)
    with named_errors(path):
        return _open(path, mode)


def _open(path: PathLike, mode: Literal["wb", "ab"]) -> BinaryIO:
    descriptor = _descriptor(path)
    return open(path if descriptor is None else os.dup(descriptor), mode)


@contextmanager
def named_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, OutputError):
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(path: PathLike) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = target.with_name(_DRAFT.format(secrets.token_hex(8)))
    nameless = _nameless_file(target.parent)
    if nameless is None:
        _remove_stale_drafts(target.parent)
    try:
        with open(draft, "xb") if nameless is None else open(nameless, "wb") as file:
            if target.exists():
                os.chmod(draft if nameless is None else nameless, stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless is not None:  # With a descriptor, which it ignores, Python follows the link.
                os.link(f"{_OPEN_FILES}/{nameless}", draft, src_dir_fd=nameless)
        _put_in_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> int | None:
    """Linux can make one that vanishes even if the process is killed, and give it a name when it is whole."""
    with suppress(AttributeError, OSError):
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666) if os.path.isdir(_OPEN_FILES) else None
    return None


@cache  # once in a process, as the folder may be huge
def _remove_stale_drafts(folder: Path) -> None:
    """Those that a killed process has left."""
    for draft in folder.glob(_DRAFT.format("?" * 16)):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > 24 * 3600:
                draft.unlink()


def _put_in_place(draft: Path, target: Path) -> None:
    try:
        os.replace(draft, target)
    except OSError as error:  # Another program may have opened it meanwhile, and the work is too dear to throw away.
        spare = draft.rename(target.with_stem(f"{target.stem}-{secrets.token_hex(3)}"))
        raise OSError(f"{error.strerror}. The new one is saved as {spare}") from error
