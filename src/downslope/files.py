"""Writing a file so that a failed or interrupted run leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from downslope.errors import OutputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of the inputs."""
    target = Path(path)
    folder = target.resolve().parent
    if target.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not folder.is_dir():
        raise OutputError(f"Cannot write {path}: the folder {folder} does not exist.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise OutputError(f"Cannot write {path}: it is also an input. Choose another name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise OutputError(f"Cannot write {path}: the file is read-only.")
    if not _is_stream(target) and not os.access(folder, os.W_OK):
        raise OutputError(f"Cannot write {path}: the folder {folder} is read-only.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once the block has ended without an error."""
    check_writable(path)
    try:
        with open(path, "wb") if _is_stream(Path(path)) else _draft_of(Path(path).resolve()) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written in place: renaming a file over it would destroy it."""
    return path.exists() and not path.is_file()


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
