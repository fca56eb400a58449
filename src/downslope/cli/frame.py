"""What every command shares. Results go to stdout; notices, progress and errors go to stderr."""

import io
import json
import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from downslope.errors import DownslopeError, OutputError
from downslope.file_kinds import Kind
from downslope.files import Output, PathLike, check_outputs, is_within, writes_to
from downslope.options import as_flag, spelling

_STDIN, _STDOUT = 0, 1
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def run(command: Callable[[], None]) -> None:
    """Run a command so that bad input, a closed pipe or a full disk ends in a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with _signals_as_exits(), spelling(as_flag), redirect_stdout(sys.stdout):  # `claim` may redirect it.
                command()
        finally:
            sys.stdout.flush()
    except (DownslopeError, OSError, MemoryError) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"Error: {printable(str(error) or 'There is not enough memory.')}", file=sys.stderr)
        if not isinstance(error, DownslopeError | MemoryError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would flush again at exit.
        sys.exit(1)


@contextmanager
def _signals_as_exits() -> Iterator[None]:
    """Being terminated or hung up on unwinds as Ctrl-C does, so that a checkpoint is saved and no draft is left."""
    deaf_until = 0.0

    def leave(number: int, _: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:  # Shells and service managers send two, and the second must not spoil that.
            deaf_until = time.monotonic() + 30
            sys.exit(128 + number)

    with ExitStack() as stack:
        for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGBREAK")):
            if number and signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
                stack.callback(signal.signal, number, signal.signal(number, leave))
        yield


def given(outputs: Mapping[str, tuple[Path | None, Kind]]) -> list[Output]:
    """From each option's name to its value and its kind of file."""
    return [Output(path, kind, advice=f"Give --{name} another name") for name, (path, kind) in outputs.items() if path]


def claim(outputs: Iterable[Output], inputs: Iterable[PathLike | None] = ()) -> None:
    """Check all that a command will write, before it starts. If that takes standard output, text goes to stderr."""
    outputs, sources = list(outputs), [_STDIN if source == "-" else source for source in inputs if source]
    check_outputs(outputs, sources)
    if any(is_within(_STDOUT, source) for source in sources):
        raise OutputError("Cannot write to standard output: it is also an input. Send it to another file.")
    if any(writes_to(output.path, _STDOUT) for output in outputs):
        sys.stdout = sys.stderr


def printable(text: str) -> str:
    """Text from a user's file with its control characters spelled out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(text: str = "") -> None:
    print(printable(text))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show_rows(rows: Iterable[Sequence[str]], numeric: bool = False) -> None:
    """Print aligned columns. If `numeric`, all but the first are set flush right."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(40, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            gap + cell if numeric and i else cell + gap for i, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        print("  " + "  ".join(padded).rstrip())


def notice(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr)


@contextmanager
def warnings_as_notices() -> Iterator[None]:
    """Within the block a warning is a notice, said once."""
    said: set[str] = set()

    def say(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            notice(str(message))

    with warnings.catch_warnings():
        warnings.showwarning = say
        yield


@contextmanager
def compile_notice() -> Iterator[None]:
    """Within the block, say once that kernels are being compiled, if any are."""
    from downslope.engine.compiler.linker import on_compile

    said = False

    def say() -> None:
        nonlocal said
        if not said:
            said = True
            notice("Compiling for this machine. This takes some seconds and happens once.")

    with on_compile(say):
        yield


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and the notice about compiling. Yields a function that takes the share done."""
    with compile_notice():
        if not sys.stderr.isatty():
            yield lambda share: None
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(description)), total=1)
            yield lambda share: bar.update(task, completed=share)
