"""What every agent can do, whichever algorithm it learns by."""

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from types import EllipsisType
from typing import Any, ClassVar, NamedTuple, Self

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.rl.common_settings import AgentSettings
from downslope.rl.envs import sources
from downslope.rl.envs.actions import Choices, actions_of
from downslope.rl.envs.masks import Masks
from downslope.rl.envs.sources import EnvLike, Lease
from downslope.rl.envs.spaces import Observations, describe
from downslope.rl.envs.statistics import Statistics
from downslope.rl.envs.worlds import derived_seed
from downslope.rl.envs.wrappers import Env
from downslope.rl.networks import Networks
from downslope.rl.runs.acting import Acting
from downslope.rl.runs.arena import Arena, check_spaces, visiting
from downslope.rl.runs.coach import ON_REQUEST, Call
from downslope.rl.runs.evaluation import Score, Scorer, warn_of_doubts
from downslope.rl.runs.gif import write_gif
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.records import Episodes, Evaluation, Result
from downslope.rl.runs.reporting import Callback, Reporter


class Algorithm(NamedTuple):
    name: str  # as in `downslope.loading.KINDS`
    settings: type[AgentSettings]
    presets: Mapping[str, Mapping[str, Any]]
    networks: Callable[..., Networks]
    learner: Callable[[Any, int], Learner]
    has_joint_actions: bool = False


class Agent(Acting, ABC):
    _algorithm: ClassVar[Algorithm]
    settings: Any

    def __init__(self, env: EnvLike, *, seed: int = 0, preset: bool = True, **settings: Any) -> None:
        algorithm, lease = self._algorithm, sources.make(env)
        actions = actions_of(lease.env.action_space, algorithm.has_joint_actions)
        observations = Observations(describe(lease.env.observation_space, "observation"))
        usual = algorithm.presets.get(sources.name_of(lease.env), {}) if preset else {}
        given = ({"n_envs": lease.vector.n_envs} if lease.vector else {}) | settings
        self._build(algorithm.networks(observations, actions, algorithm.settings.of(given, usual)), seed)
        self._start_in(env, lease)

    @abstractmethod
    def save(self, path: PathLike) -> None: ...

    def _build(self, network: Networks, seed: int) -> None:
        self.settings, self.seed = network.settings, checks.whole("seed", seed, least=0)
        self.result: Result | None = None
        """How the last call of `learn` ended."""
        self._arena: Arena | None = None
        self._source: EnvLike | None = None  # that of a pickled or closed agent, until it is needed
        self._is_learning = False
        self._act_for(self._algorithm.learner(network, self.seed))

    # Environments

    def _start_in(self, given: EnvLike, lease: Lease) -> None:
        self._coach.statistics = Statistics.of(lease.env)
        self._coach.policy = self._coach.latest()
        self._enter(given, lease)

    def _check_fit(self, env: Env) -> None:
        check_spaces(env, self._learner.observations.description, self._actions.description)
        self._coach.policy.statistics.check_fit(env)

    def _enter(self, given: EnvLike, lease: Lease) -> Arena:
        actions = actions_of(lease.env.action_space, self._algorithm.has_joint_actions)
        masks, before = Masks(lease.env, actions), self._arena
        self._learner.network.actions = actions  # It may have other dtypes.
        arena = Arena(given, lease, self._learner)
        with lease.use.claimed(arena) if self.statistics.moments else nullcontext():
            self._coach.enter(arena)
        self._arena, self._source = arena, None
        self._mask_key, self._masks_by_part = masks.key, masks.by_part
        self.env_name, self._recipe = sources.name_of(lease.env), sources.recipe_of(given, lease.env)
        if before:
            before.close()
        return arena

    def _own_arena(self) -> Arena:
        """A loaded agent makes its environment only when it needs one."""
        if (arena := self._arena) is not None:
            return arena
        with self.paused():
            if self._arena is None:
                given = sources.from_recipe(self._recipe, self.env_name) if self._source is None else self._source
                self._check_fit((lease := sources.make(given)).env)
                return self._enter(given, lease)
            return self._arena

    @contextmanager
    def _idle(self, action: str) -> Iterator[None]:
        with self.paused():
            if self._is_learning:
                raise InputError(f"The agent cannot {action} while it is learning. Wait until learn has returned.")
            yield

    def attach(self, env: EnvLike) -> Self:
        """Go on in another environment with the same spaces, or give a loaded agent one that its file cannot make."""
        with self._idle("change its environment"):
            self._check_fit((lease := sources.make(env)).env)
            if (sources.name_of(lease.env), sources.recipe_of(env, lease.env)) != (self.env_name, self._recipe):
                self._coach.paused_state = None
            self._enter(env, lease)
        return self

    def close(self) -> None:
        """Close the environments that the agent has made from an id or a function. It makes new ones if need be."""
        with self._idle("close its environment"):
            if (arena := self._arena) is not None and arena.lease.use.is_ours:
                self._arena, self._source = None, arena.given
                arena.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The present state

    @property
    def env(self) -> Env:
        """The environment that it learns in, as the last step left it, with the statistics of the policy."""
        return self._own_arena().env

    @property
    def steps(self) -> int:
        return self._learner.exchange.turn.steps

    @property
    def updates(self) -> int:
        return self._learner.updates

    @property
    def episodes(self) -> Episodes:
        with self.paused():
            return Episodes.of(self._learner)

    @property
    def evaluations(self) -> list[Evaluation]:
        return list(self._coach.evaluations)

    @property
    def statistics(self) -> Statistics:
        """Those that wrappers such as `NormalizeObservation` had when the policy was learned."""
        return self._coach.policy.statistics

    @property
    def choices(self) -> list[int]:
        """How many of the policy's outputs belong to each choice that it makes. Continuous actions have none."""
        return list(map(int, self._actions.sizes))

    @property
    def mask_columns(self) -> list[Array]:
        """If the flattened observation holds the mask: lists of a column for each output, which must all be 1."""
        if self._mask_key is None or not isinstance(self._actions, Choices):
            return []
        columns = self._learner.observations.flag_columns(self._mask_key)
        return self._actions.spread(columns, self._masks_by_part)

    def paused(self) -> AbstractContextManager[None]:
        """Within the block no other thread changes the agent, so that all that is read is of one moment."""
        return self._coach.lock.held()

    def __repr__(self) -> str:
        result = self.result
        return f"{type(self).__name__}({self.env_name}, {self.steps:,} steps{f': {result}' if result else ''})"

    # Learning

    def learn(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        evaluate_every: int | EllipsisType | None = ...,
        stop_at: float | str | EllipsisType | None = ...,
        callback: Callback | None = None,
        progress: bool = False,
        log: PathLike | None = None,
        checkpoint: PathLike | None = None,
        tensorboard: PathLike | None = None,
        threads: int | None = None,
    ) -> Self:
        """Learn on from where the last call ended, until the task is solved or the steps are spent.

        Args:
            steps: The most further steps; by default the setting `budget`.
            episodes: The most further episodes.
            evaluate_every: Overrides that setting. With None, all the steps are taken and the last policy is kept.
            stop_at: Overrides that setting. With None, all the steps are taken and the best policy is kept.
            callback: Gets the agent about every 50 ms and after each evaluation. It stops the run by returning True.
            progress: Show a progress bar on stderr.
            log: A CSV file for every episode and evaluation.
            checkpoint: A file to save to every 30 seconds and at the end, also after Ctrl-C.
            tensorboard: A folder for TensorBoard's event files.
            threads: The most that an update may use; by default all cores. It changes no result.
        """
        given: dict[str, Any] = {"evaluate_every": evaluate_every, "stop_at": stop_at}
        changes = {name: value for name, value in given.items() if value is not ...}
        changes |= {} if steps is None else {"budget": checks.count("steps", steps)}
        terms = dataclasses.replace(self.settings, **changes)
        if isinstance(changes.get("stop_at"), int | float) and terms.evaluate_every is None:
            raise InputError("stop_at needs evaluation, and evaluate_every is None.")
        n_episodes = None if episodes is None else checks.whole("episodes", episodes)
        threads = None if threads is None else checks.whole("threads", threads)
        with self._learning() as arena, Reporter(self, callback) as reporter:
            self._warn_if_past_schedule(terms.budget)
            if checkpoint:
                reporter.keep_checkpoint(checkpoint)
            if log:
                reporter.keep_log(log)
            if tensorboard:
                reporter.keep_board(tensorboard, self._learner, arena.world, terms.budget)
            if progress:
                reporter.show_progress(terms.budget)
            self.result = None
            self.result = self._coach.run(arena, terms, Call(n_episodes, threads, reporter.watch, reporter.stride))
        return self

    def _warn_if_past_schedule(self, n_steps: int) -> None:
        settings, end = self.settings, self.steps + n_steps
        if self._learner.schedule[-1] == 0 and end > settings.budget + settings.n_envs:
            warnings.warn(
                f"The schedule brings the learning rate to 0 at step {settings.budget:,}, and this call may go on to "
                f"step {end:,} without learning more. Give a new agent a larger budget, which the schedule spans.",
                stacklevel=3,
            )

    @contextmanager
    def _learning(self) -> Iterator[Arena]:
        with ExitStack() as stack:
            with self._idle("start to learn"):
                arena = self._own_arena()
                stack.enter_context(arena.lease.use.claimed(arena))
                stack.callback(setattr, self, "_is_learning", False)
                self._is_learning = True
            yield arena

    # Playing

    def evaluate(self, episodes: int = 100, *, seed: int = 0, env: EnvLike | None = None) -> Score:
        """Play greedy episodes, in `env` if it is given. This changes nothing that has been learned."""
        n_episodes = checks.whole("episodes", episodes)
        seed = derived_seed(checks.whole("seed", seed, least=0), ON_REQUEST)
        with self.paused(), ExitStack() as stack:
            policy = self._coach.policy
            if env is None:
                scorer = stack.enter_context(self._own_arena().scoring(policy, seed))
            else:
                self._check_fit(other := stack.enter_context(visiting(env, self._arena or self)))
                scorer = Scorer(self._learner)
                stack.enter_context(scorer.playing(other, policy, seed))
            score = scorer.play(n_episodes)
            warn_of_doubts(score, policy, scorer.world.env, stacklevel=3)
        return score

    def record(self, path: PathLike, *, seed: int = 0) -> None:
        """Write a greedy episode, up to its first 1,000 steps, as a GIF."""
        seed = checks.whole("seed", seed, least=0)
        with self.paused():
            spare, policy = self._own_arena().new_spare(), self._coach.policy
        with ExitStack() as stack:
            stack.callback(spare.close)
            stack.enter_context(policy.statistics.frozen_in(spare.env))
            write_gif(path, spare.env, self._actions, partial(self._act_by, policy), seed)
