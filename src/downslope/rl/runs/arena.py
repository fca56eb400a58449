"""An agent's environments: the one it learns in, and the spares and others in which it is scored."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import gymnasium

from downslope.errors import InputError
from downslope.rl.envs import sources
from downslope.rl.envs.copies import copy_of
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.python_worlds import PythonWorld, VectorWorld
from downslope.rl.envs.sources import EnvLike, Lease
from downslope.rl.envs.spaces import Description, describe
from downslope.rl.envs.vectors import in_processes
from downslope.rl.envs.worlds import CompiledWorld, World, is_compiled
from downslope.rl.envs.wrappers import Env
from downslope.rl.runs.evaluation import Goal, Scorer
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.policy import Policy


class Arena:
    def __init__(self, given: EnvLike, lease: Lease, learner: Learner) -> None:
        self.given, self.lease, self.env = given, lease, lease.env
        self._learner = learner
        self._others: list[Lease] = []
        self.world = self._new_world()
        self._spare: Lease | None = None
        self._scorer: Scorer | None = None
        lease.use.learners.add(self)

    def _new_world(self) -> World:
        env, vector, learner = self.env, self.lease.vector, self._learner
        settings = learner.network.settings
        shared = env, learner.exchange, learner.observations, learner.actions, settings.own_rewards
        if vector is not None:
            if vector.n_envs != settings.n_envs:
                raise InputError(f"The vector has {vector.n_envs} environments, and n_envs is {settings.n_envs}.")
            return VectorWorld(*shared, source=lambda: vector, is_ours=False)
        if isinstance(env, Environment) and is_compiled(env):
            return CompiledWorld(env, learner.exchange, learner.observations)
        if settings.processes:
            source = partial(in_processes, _maker(self.given), settings.n_envs, settings.own_rewards)
            return VectorWorld(*shared, source=source, is_ours=True)
        return PythonWorld(*shared, another=partial(_another, self.given, self.lease, self._others))

    def new_spare(self) -> Lease:
        return sources.make_spare(self.given, self.lease, self)

    def spare(self) -> Lease:
        """A copy is made anew each time, so that it follows changes to the original."""
        if self._spare is None or self._spare.is_copy:
            self._spare = self.new_spare()
        return self._spare

    @contextmanager
    def scoring(self, policy: Policy, seed: int) -> Iterator[Scorer]:
        if self._scorer is None:
            self._scorer = Scorer(self._learner)
        with self._scorer.playing(self.spare().env, policy, seed):
            yield self._scorer

    def goal(self, stop_at: float | str | None) -> Goal:
        if isinstance(stop_at, float):
            return Goal(stop_at)
        return Goal(sources.threshold_of(self.env), getattr(self.env.unwrapped, "length_threshold", None))

    def close(self) -> None:
        """Only what was made for the agent is closed."""
        spare, self._spare = self._spare, None
        with ExitStack() as stack:
            stack.callback(self.world.close)
            for lease in filter(None, (spare, self.lease, *self._others)):
                stack.callback(lease.close)


def _another(given: EnvLike, first: Lease, others: list[Lease]) -> Env:
    others.append(sources.make_spare(given, first, others))
    return others[-1].env


def _maker(given: EnvLike) -> Callable[[], Env]:
    """For another process, which need not have run the script that has registered an id."""
    if isinstance(given, str):
        return partial(gymnasium.make, gymnasium.registry.get(given, given))
    return partial(copy_of, given, None) if isinstance(given, gymnasium.Env) else given  # type: ignore[return-value]


@contextmanager
def visiting(given: EnvLike, holder: object) -> Iterator[Env]:
    """An environment to be scored in once. If an agent is learning in it, that is a copy, where one can be made."""
    lease = sources.make(given)
    with ExitStack() as stack:
        stack.callback(lease.close)
        if lease.use.learners:
            with suppress(InputError):
                lease = Lease(copy_of(lease.env, holder), is_copy=True)
        with lease.use.claimed(holder):
            yield lease.env


def check_spaces(env: Env, observations: Description, actions: Description) -> None:
    for role, description in {"observation": observations, "action": actions}.items():
        if describe(space := getattr(env, f"{role}_space"), role) != description:
            raise InputError(f"The agent was made for another {role} space than this environment's {space}.")
