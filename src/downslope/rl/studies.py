"""`learn_seeds` and `compare`: many runs of an algorithm."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from downslope import checks
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.rl.dqn.agent import DQN
from downslope.rl.envs.sources import EnvLike
from downslope.rl.ppo.agent import PPO
from downslope.rl.runs.agent import Agent
from downslope.rl.runs.comparison import Comparison, checked_variants, learning_curve
from downslope.rl.runs.parallel import checked_seeds, run_all
from downslope.rl.runs.seeds import Seeds, run_seeds
from downslope.rl.sac.agent import SAC
from downslope.workers import Scheduler

ALGORITHMS: dict[str, type[Agent]] = {"dqn": DQN, "ppo": PPO, "sac": SAC}


def new_agent(env: EnvLike, algorithm: str | type[Agent] = "dqn", **settings: Any) -> Agent:
    kind = ALGORITHMS.get(algorithm.lower()) if isinstance(algorithm, str) else algorithm
    if not (isinstance(kind, type) and issubclass(kind, Agent)):
        raise InputError(f"algorithm must be ds.DQN, ds.PPO or ds.SAC, or its name, not {algorithm!r}.")
    return kind(env, **settings)


def learn_seeds(
    env: EnvLike,
    seeds: int | Iterable[int] = 20,
    *,
    algorithm: str | type[Agent] = "dqn",
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    progress: bool = False,
    log: PathLike | None = None,
    tensorboard: PathLike | None = None,
    **settings: Any,
) -> Seeds[Any]:
    """`algorithm(env, seed=seed, **settings).learn()` for each seed, on all cores or on a Dask `scheduler`.

    The log is written at the end. Each seed has a folder of its own within `tensorboard`.
    """
    return run_seeds(
        partial(new_agent, algorithm=algorithm), env, seeds, settings, workers, scheduler, progress, log, tensorboard
    )


def compare(
    env: EnvLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    steps: int,
    seeds: int | Iterable[int] = 20,
    evaluate_every: int | None = None,
    episodes: int = 10,
    confidence: float = 0.95,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Run each variant on each seed for `steps`, and score its latest policy at the same steps on the same episodes.

    No run stops early and no best policy is picked. `variants` maps a name to the settings in which it differs from
    `settings`, of which `algorithm` is one. Evaluations are `evaluate_every` steps apart, by default a tenth
    of the run, and at its end.
    """
    steps, episodes = checks.count("steps", steps), checks.whole("episodes", episodes)
    every = -(-steps // 10) if evaluate_every is None else checks.count("evaluate_every", evaluate_every)
    confidence, points = checks.number("confidence", confidence, above=0, below=1), [*range(every, steps, every), steps]
    chosen, all_seeds = checked_variants(new_agent, env, variants, settings), checked_seeds(seeds)
    tasks = [
        partial(learning_curve, partial(new_agent, **own), seed, points, episodes)
        for own in chosen.values()
        for seed in all_seeds
    ]
    return Comparison.of(list(chosen), all_seeds, points, run_all(env, tasks, workers, progress, scheduler), confidence)
