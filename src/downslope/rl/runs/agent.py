"""What every agent can do, whichever algorithm it learns by."""

import dataclasses
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import EllipsisType
from typing import Any, Self

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.rl.envs import sources
from downslope.rl.envs.masks import Masks
from downslope.rl.envs.sources import EnvLike, Lease
from downslope.rl.envs.spaces import Actions
from downslope.rl.envs.statistics import Statistics
from downslope.rl.envs.worlds import derived_seed
from downslope.rl.envs.wrappers import Env
from downslope.rl.runs.arena import Arena, check_spaces, visiting
from downslope.rl.runs.coach import ON_REQUEST, Coach
from downslope.rl.runs.evaluation import Score, Scorer, warn_of_doubts
from downslope.rl.runs.gif import write_gif
from downslope.rl.runs.policy import Actor, Learner, Policy, Terms
from downslope.rl.runs.records import Episodes, Evaluation, Result
from downslope.rl.runs.reporting import Callback, Reporter


class Agent(ABC):
    """An algorithm supplies a `Learner`, and settings that include the `Terms`."""

    settings: Any

    def _build(self, learner: Learner, actions: Actions) -> None:
        self.seed = learner.seed
        self.result: Result | None = None
        """How the last call of `learn` ended."""
        self._coach, self._actions = Coach(learner), actions
        self._arena: Arena | None = None
        self._source: EnvLike | None = None  # that of a pickled or closed agent, until it is needed
        self._mask_key: str | None = None
        self._masks_by_part = self._is_learning = False
        # Acting has a lock of its own, so that it never waits for learning.
        self._row, self._acting = np.zeros(learner.observations.n_columns, np.float32), threading.Lock()
        self._actor: Actor | None = None
        self._acted_policy: Policy | None = None

    @abstractmethod
    def save(self, path: PathLike) -> None: ...

    # Environments

    def _start_in(self, given: EnvLike, lease: Lease) -> None:
        self._coach.statistics = Statistics.of(lease.env)
        self._coach.policy = self._coach.latest()
        self._enter(given, lease)

    def _check_fit(self, env: Env) -> None:
        check_spaces(env, self._coach.learner.observations.description, self._actions.description)
        self._coach.policy.statistics.check_fit(env)

    def _enter(self, given: EnvLike, lease: Lease) -> Arena:
        masks, before = Masks(lease.env), self._arena
        arena = Arena(given, lease, self._coach.learner, Terms.of(self.settings))
        with lease.use.claimed(arena) if self.statistics.moments else nullcontext():
            self._coach.enter(arena)
        self._arena, self._source = arena, None
        self._actions, self._mask_key, self._masks_by_part = masks.actions, masks.key, masks.by_part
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
        return self._coach.learner.exchange.turn.steps

    @property
    def updates(self) -> int:
        return self._coach.learner.updates

    @property
    def episodes(self) -> Episodes:
        with self.paused():
            return Episodes.of(self._coach.learner)

    @property
    def evaluations(self) -> list[Evaluation]:
        return list(self._coach.evaluations)

    @property
    def statistics(self) -> Statistics:
        """Those that wrappers such as `NormalizeObservation` had when the policy was learned."""
        return self._coach.policy.statistics

    @property
    def mask_columns(self) -> list[Array]:
        """If the flattened observation holds the mask: lists of a column for each action, which must all be 1."""
        if self._mask_key is None:
            return []
        columns = self._coach.learner.observations.flag_columns(self._mask_key)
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
        """
        given: dict[str, Any] = {"evaluate_every": evaluate_every, "stop_at": stop_at}
        changes = {name: value for name, value in given.items() if value is not ...}
        changes |= {} if steps is None else {"budget": checks.count("steps", steps)}
        terms = Terms.of(dataclasses.replace(self.settings, **changes))
        if isinstance(changes.get("stop_at"), int | float) and terms.evaluate_every is None:
            raise InputError("stop_at needs evaluation, and evaluate_every is None.")
        n_episodes = None if episodes is None else checks.whole("episodes", episodes)
        with self._learning() as arena, Reporter(self, callback) as reporter:
            if checkpoint:
                reporter.keep_checkpoint(checkpoint)
            if log:
                reporter.keep_log(log)
            if progress:
                reporter.show_progress(terms.budget)
            self.result = None
            self.result = self._coach.run(arena, terms, n_episodes, reporter.watch)
        return self

    @contextmanager
    def _learning(self) -> Iterator[Arena]:
        with ExitStack() as stack:
            with self._idle("start to learn"):
                arena = self._own_arena()
                stack.enter_context(arena.lease.use.claimed(arena))
                stack.callback(setattr, self, "_is_learning", False)
                self._is_learning = True
            yield arena

    # Acting

    def _preferences(self, observation: Any, policy: Policy) -> Array:
        """A number for each action. Unless the space is a Tuple or Dict, an array of observations gives a row each."""
        space = self._coach.learner.observations
        if space.is_answer(observation):
            raise InputError("Pass the observation alone, as from: observation, info = env.reset()")
        if space.is_batch(observation):
            rows = [self._preferences(one, policy) for one in observation]
            return np.array(rows, np.float32).reshape(-1, self._actions.n)
        with self._acting, np.errstate(over="ignore"):
            space.write(observation, self._row)
            if fault := space.fault(self._row):
                raise InputError(f"The observation {fault}.")
            if self._actor is None or self._actor.plan.is_stale:
                self._actor, self._acted_policy = self._coach.learner.actor(self._row), None
            if self._acted_policy is not policy:
                self._actor.weights[:], self._acted_policy = policy.weights, policy
            self._actor.plan.run()
            return self._actor.preferences[:, 0].copy()

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action, as the environment takes it. Pass the mask, if there is one outside the observation."""
        preferences = self._preferences(observation, self._coach.policy)
        if preferences.ndim > 1:
            raise InputError(f"act takes one observation, and this is an array of {len(preferences)}.")
        if action_mask is None and self._mask_key is not None:
            action_mask = observation[self._mask_key]
        allowed = None if action_mask is None else self._actions.flat_mask(action_mask, self._masks_by_part)
        return self._greedy(preferences, allowed)

    def _greedy(self, preferences: Array, allowed: Array | None) -> Any:
        if allowed is None:
            return self._actions[int(preferences.argmax())]
        if len(numbers := np.flatnonzero(allowed)) == 0:
            raise InputError("The action mask allows no action.")
        return self._actions[int(numbers[preferences[numbers].argmax()])]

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
                scorer = Scorer(self._coach.learner, Terms.of(self.settings))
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
            write_gif(path, spare.env, lambda seen, mask: self._greedy(self._preferences(seen, policy), mask), seed)
