"""How the benchmarks measure: contestants take turns, and each is scored by its best turn."""

import platform
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from statistics import geometric_mean
from typing import TypeVar

import llvmlite.binding as llvm
import numpy as np

from downslope.engine.cpu import TARGET, VECTOR_BYTES, default_threads

K = TypeVar("K", bound=Hashable)


def interleaved(contestants: Mapping[K, Callable[[], float]], n_rounds: int = 5) -> dict[K, float]:
    """The lowest figure that each contestant reports. A first round, which compiles and warms up, is not counted."""
    figures: dict[K, list[float]] = {name: [] for name in contestants}
    for _ in range(n_rounds + 1):
        for name, contestant in contestants.items():
            figures[name].append(contestant())
            settle()
    return {name: min(found[1:]) for name, found in figures.items()}


def settle() -> None:
    """Wait until the last contestant's threads have stopped spinning, so that they do not slow the next.

    So each call also comes after a pause, as a user's does.
    """
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def seconds(function: Callable[[], object]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def peak_flops(dtype: str = "float32") -> float:
    """What OpenBLAS reaches on all cores with a large square product."""
    a = np.ones((2048, 2048), dtype)
    out = np.empty_like(a)
    return 2 * 2048**3 / interleaved({"": lambda: seconds(lambda: np.matmul(a, a, out=out))}, 10)[""]


def machine() -> str:
    cpu = llvm.get_host_cpu_name()
    target = "" if cpu == TARGET.name else f" (compiling for {TARGET.name})"
    return f"{default_threads()} cores of {cpu}{target}, {8 * VECTOR_BYTES}-bit vectors, {platform.system()}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Markdown, a row at a time as the results come in."""
    widths = [max(len(title), 12) for title in header]
    for cells in (header, ["-" * width for width in widths]):
        _print_row(cells, widths)
    for cells in rows:
        _print_row(cells, widths)


def _print_row(cells: Sequence[str], widths: Sequence[int]) -> None:
    print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), "|", flush=True)


def print_mean(label: str, ratios: Sequence[float]) -> None:
    print(f"\n{label}: geometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")
