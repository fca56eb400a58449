"""Runs many agents at once. Each depends on its seed alone, so the number of workers changes no result."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any, TypeVar

import gymnasium

from downslope import checks
from downslope.engine.cpu import default_threads
from downslope.errors import InputError
from downslope.nn.training import live_bar
from downslope.rl import sources
from downslope.rl.sources import EnvLike
from downslope.rl.worlds import is_compiled

T = TypeVar("T")
Task = Callable[[EnvLike, Callable[[Any], bool] | None], T]
"""Gets its environment, and a callback for `learn` by which it can be called off."""


def checked_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(checks.whole("seeds", seeds)))
    found = [checks.whole("Each seed", seed, least=0) for seed in seeds]
    if not found or len(set(found)) < len(found):
        raise InputError(f"seeds must be a count, or different seeds, not {found}.")
    return found


def run_all(env: EnvLike, tasks: Sequence[Task[T]], workers: int | None, progress: bool) -> list[T]:
    """Compiled environments run in threads. Python ones hold the interpreter, so they run in processes."""
    n_workers = min(len(tasks), default_threads() if workers is None else checks.whole("workers", workers))
    made = sources.make(env)
    results: Iterable[tuple[int, T]]
    if is_compiled(made):
        results = _in_threads(made, tasks, n_workers)
    elif made is env:  # Pickling drops the changed settings of some environments, so an object stays here.
        results = ((i, task(sources.copy_of(made), None)) for i, task in enumerate(tasks))
    else:
        from joblib import Parallel, delayed

        spec = gymnasium.registry.get(env) if isinstance(env, str) else None
        calls = (delayed(_in_process)(i, task, env, spec) for i, task in enumerate(tasks))
        results = Parallel(n_workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)(calls)
    done: dict[int, T] = {}
    with live_bar() if progress else nullcontext() as update:
        for i, result in results:
            done[i] = result
            if update:
                update(completed=len(done) / len(tasks), description=f"{len(done):,} of {len(tasks):,} runs")
    return [done[i] for i in range(len(tasks))]


def _in_threads(env: EnvLike, tasks: Sequence[Task[T]], n_workers: int) -> Iterable[tuple[int, T]]:
    is_off = threading.Event()
    pool = ThreadPoolExecutor(n_workers)
    try:
        numbers = {
            pool.submit(copy_context().run, task, env, lambda _: is_off.is_set()): i for i, task in enumerate(tasks)
        }
        for future in as_completed(numbers):
            yield numbers[future], future.result()
    finally:  # After an error or Ctrl-C the others stop at once.
        is_off.set()
        pool.shutdown(cancel_futures=True)


def _in_process(number: int, task: Task[T], env: EnvLike, spec: Any) -> tuple[int, T]:
    if spec is not None:  # The caller's script may have registered it, and workers do not run that script.
        gymnasium.registry[spec.id] = spec
    return number, task(env, None)
