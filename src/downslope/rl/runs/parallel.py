"""Runs many agents at once. Each depends on its seed alone, so the number of workers changes no result."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from threading import Event
from typing import Any, TypeVar

import gymnasium

from downslope import checks
from downslope.engine.cpu import default_threads
from downslope.errors import InputError
from downslope.rl.envs import sources
from downslope.rl.envs.copies import copy_of
from downslope.rl.envs.sources import EnvLike
from downslope.rl.envs.vectors import vector_of
from downslope.rl.envs.worlds import is_compiled
from downslope.training.progress import live_bar
from downslope.workers import Scheduler, workers_for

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


def run_all(
    env: EnvLike, tasks: Sequence[Task[T]], workers: int | None, progress: bool, scheduler: "Scheduler | None" = None
) -> list[T]:
    """Compiled environments run in threads. Python ones hold the interpreter, so they run in processes."""
    n_workers = min(len(tasks), default_threads() if workers is None else checks.whole("workers", workers))
    lease, done = sources.make(env), {}
    made = lease.env
    is_shared = is_compiled(made) and not lease.vector
    lease.close()  # It only shows what kind of environment this is.
    if vector_of(env):
        raise InputError("Each run needs environments of its own. Pass an id or a function, with n_envs.")
    spec = gymnasium.registry.get(env) if isinstance(env, str) and not is_compiled(made) else None
    with live_bar() if progress else nullcontext() as update:

        def receive(i: int, result: T) -> None:
            done[i] = result
            if update:
                update(completed=len(done) / len(tasks), description=f"{len(done):,} of {len(tasks):,} runs")

        if made is env:  # Pickling drops the changed settings of some environments, so an object stays here.
            if scheduler is not None:
                raise InputError(
                    "An environment object cannot go to a cluster. Pass an id, or a function that makes one."
                )
            for i, task in enumerate(tasks):
                receive(i, task(copy_of(made, lease), None))
        elif is_shared or scheduler is not None:
            with workers_for(made if is_shared else env, n_workers, scheduler) as pool:
                pool.run([partial(_on_worker, task, spec) for task in tasks], receive)
        else:
            from joblib import Parallel, delayed

            calls = (delayed(_in_process)(i, task, env, spec) for i, task in enumerate(tasks))
            for i, result in Parallel(n_workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)(calls):
                receive(i, result)
    return [done[i] for i in range(len(tasks))]


def _on_worker(task: Task[T], spec: Any, env: EnvLike, is_off: Event) -> T:
    if spec is not None:  # The caller's script may have registered it, and workers do not run that script.
        gymnasium.registry[spec.id] = spec
    return task(env, lambda _: is_off.is_set())


def _in_process(number: int, task: Task[T], env: EnvLike, spec: Any) -> tuple[int, T]:
    return number, _on_worker(task, spec, env, Event())
