"""The environment's side of the turns: compiled for an `Environment`, and in Python for any other."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from math import fsum, isfinite
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Control, Part, as_array
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import BURST_SECONDS
from downslope.errors import InputError, RuleError
from downslope.rl import turns
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.masks import Masks
from downslope.rl.envs.sharing import use_of
from downslope.rl.envs.spaces import Observations
from downslope.rl.envs.wrappers import Env, Tap, layers, may_change_rewards
from downslope.rl.turns import Exchange, Limits, Turn


def is_compiled(env: Env) -> bool:
    """A wrapper, or a subclass with methods of its own, has to be stepped in Python."""
    methods = ("reset", "step", "observation")
    return all(getattr(getattr(env, name, None), "__func__", None) is getattr(Environment, name) for name in methods)


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class World:
    """Runs one environment and one agent's plan in turns. An episode's chance depends on `seed` and its number."""

    def __init__(self, env: Env, x: Exchange, observations: Observations) -> None:
        self.env, self.x, self.observations = env, x, observations
        self.seed = 0
        self._left_at: list[int | None] | None = None

    def take_over(self) -> None:
        """From now on, if anyone else steps or resets the environment, the episode under way is given up."""
        self._left_at = self._position()

    def _position(self) -> list[int | None]:
        """The counts of our own environments and of Gymnasium's `TimeLimit`. No other layer tells."""
        limits = [layer for layer in layers(self.env) if isinstance(layer, TimeLimit)]
        own = [task._n_calls] if isinstance(task := self.env.unwrapped, Environment) else []
        return [*own, *(getattr(limit, "_elapsed_steps", None) for limit in limits)]

    def prepare(self, agent: Plan) -> None:
        """Call this before playing, and again whenever the user has had a chance to change something."""
        self._agent = agent

    def play(self, last_step: int, last_episode: int) -> None:
        """Go on for about 50 ms, or to the first of these limits. Divergence is left in `limits.fault`."""
        turn, limits, log = self.x.turn, self.x.limits, self.x.log
        if turn.episodes == len(log.array):
            log.bind(np.concatenate([log.array, np.zeros((max(256, len(log.array)), 5))]))
        limits.last_step, limits.last_episode = last_step, min(last_episode, len(log.array))
        limits.fault = turns.FINE
        if self._position() != self._left_at:
            turn.is_playing = 0
        try:
            self._burst()
            if limits.fault not in (turns.FINE, turns.DIVERGED):
                raise self._complaint(self._fault())
        except Exception:
            turn.is_playing = 0  # The environment may be a step ahead of the agent, so this episode cannot go on.
            raise
        finally:
            self.take_over()

    def _burst(self) -> None:
        raise NotImplementedError

    def _fault(self) -> str:
        turn = self.x.turn
        if self.x.limits.fault == turns.BAD_REWARD:
            reward = turn.reward if isfinite(turn.earned) else turn.earned
            return f"The reward is {reward}, and it must be finite in float32."
        if self.x.limits.fault == turns.NO_ACTION:
            return "The action mask allows no action, though the episode has not ended."
        return f"The observation {self.observations.fault(self.x.observation)}."

    def _complaint(self, what: object) -> InputError:
        turn = self.x.turn
        when = f"step {turn.length + 1:,}" if turn.is_playing else "the reset"
        return InputError(f"The environment gave a bad answer at {when} of episode {turn.episodes + 1:,}. {what}")


class _Rules(NamedTuple):
    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    mask: Callable[..., Any]


class CompiledWorld(World):
    env: Environment

    def __init__(self, env: Env, x: Exchange, observations: Observations) -> None:
        super().__init__(env, x, observations)
        self._recorded: tuple[Any, ...] = ()
        self._turn = self._driver = Plan()
        self._n_steps = 16  # in a burst

    def prepare(self, agent: Plan) -> None:
        env = self.env
        rules = _Rules(env.reset_rule, env.step_rule, env.observe_rule, env.mask_rule or _allow_all)
        parts = agent, env.state, env.max_steps, *rules, *env.settings
        if [*map(id, parts)] == [*map(id, self._recorded)] and not self._driver.is_stale:
            return
        self.x.turn.has_masks = env.mask_rule is not None
        self._turn = Plan()
        arrays = env.state, np.zeros(env.n_noise), self.x.observation, self.x.allowed
        self._turn.once(_take_turn, self.x.turn, rules, env.settings, arrays, env.max_steps or turns.NO_LIMIT)
        self._driver = Plan()
        self._driver.once(_alternate, self.x.turn, self.x.limits, self._turn, agent)
        try:
            self._driver.seal()
        except RuleError:
            copy.deepcopy(env).step(0)  # If the fault shows in plain Python too, it is far clearer there.
            raise
        self._recorded = parts

    def _burst(self) -> None:
        turn, limits = self.x.turn, self.x.limits
        self._turn.control.seed = self.seed
        limits.last_step = min(limits.last_step, turn.steps + self._n_steps)
        began, first = perf_counter(), turn.steps
        self._driver.run()
        # Steps get far slower when the warm-up ends, so a burst grows by degrees.
        n_fit = int(BURST_SECONDS * (turn.steps - first) / (perf_counter() - began + 1e-7))
        self._n_steps = max(1, min(n_fit, 2 * self._n_steps))


def _alternate(part: Part, turn: Turn, limits: Limits, world: Control, agent: Control) -> None:
    while turn.steps < limits.last_step and turn.episodes < limits.last_episode and limits.fault == turns.FINE:
        replay(part, world)
        replay(part, agent)


def _take_turn(part: Part, turn: Turn, rules: _Rules, given: Any, arrays: Any, max_steps: int) -> None:
    state, noise, observation, allowed = as_array(arrays)
    settings = as_array(given)
    key = random_key(part.control.seed, turn.episodes, turn.length + 1 if turn.is_playing else 0)
    for i in range(noise.shape[0]):
        noise[i] = below(key, i, 2**53) / 2**53
    if turn.is_playing:
        reward, terminated = rules.step(state, turn.action, noise, settings)
        turn.reward, turn.terminated, turn.truncated = reward, bool(terminated), turn.length + 1 >= max_steps
        turn.earned = turn.reward
    else:
        for i in range(state.shape[0]):
            state[i] = 0.0
        rules.reset(state, noise, settings)
    for i in range(observation.shape[0]):
        observation[i] = 0.0
    rules.observe(state, observation, settings)
    for action in range(allowed.shape[0]):
        allowed[action] = 1
    rules.mask(state, allowed, settings)


def _allow_all(state: Any, allowed: Any, settings: Any) -> None:
    pass


class PythonWorld(World):
    def __init__(self, env: Env, x: Exchange, observations: Observations, own_rewards: bool, seed_all: bool) -> None:
        """Unless `seed_all`, only the first reset gets a seed, as Gymnasium advises for training."""
        super().__init__(env, x, observations)
        self._seed_all, self._is_seeded, self._masks, self._use = seed_all, False, Masks(env), use_of(env)
        self._task = Tap(env.unwrapped) if own_rewards and may_change_rewards(env) else None
        self._actions, self._write = self._masks.actions.listed(), observations.writer(x.observation)
        self._mark = object()
        x.allowed[:] = 1

    def _burst(self) -> None:
        turn, limits, run = self.x.turn, self.x.limits, self._agent.run
        last_step, last_episode, deadline = limits.last_step, limits.last_episode, perf_counter() + BURST_SECONDS
        if self._use.last_stepped_by is not self._mark:  # Another has ended our episode.
            self._use.last_stepped_by, turn.is_playing = self._mark, 0
        with ExitStack() as stack:
            for tap in filter(None, (self._task, *self._masks.taps)):
                stack.enter_context(tap)
            try:
                while turn.steps < last_step and turn.episodes < last_episode and not limits.fault:
                    if turn.is_playing:
                        self._step(turn)
                    else:
                        self._reset(turn)
                    run()
                    if perf_counter() > deadline:
                        break
            except BaseException:  # Ctrl-C or a signal may come between a step and the agent's turn.
                turn.is_playing = 0
                raise

    def _reset(self, turn: Turn) -> None:
        is_due = self._seed_all or not self._is_seeded
        answer = self.env.reset(seed=derived_seed(self.seed, turn.episodes)) if is_due else self.env.reset()
        self._is_seeded = True
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
            raise self._complaint(f"reset must return (observation, info), not {answer!r}.")
        if self._task:
            self._task.rewards.clear()  # No action of the agent's has earned the steps of a wrapper's reset.
        self._see(*answer, False)

    def _step(self, turn: Turn) -> None:
        answer = self.env.step(self._actions[turn.action])
        try:
            observation, reward, terminated, truncated, info = answer
            turn.reward = turn.earned = reward  # type: ignore[assignment]
            turn.terminated = terminated = bool(terminated)
            turn.truncated = bool(truncated)
        except (TypeError, ValueError):
            raise self._complaint(
                "step must return (observation, reward, terminated, truncated, info), with one number and two flags, "
                f"not {answer!r}."
            ) from None
        if self._task is not None:
            rewards = self._task.rewards
            try:
                turn.earned = fsum(rewards)
            except (TypeError, ValueError):
                raise self._complaint(
                    f"Within its wrappers it pays {rewards[-1]!r}, which is not one number. "
                    "To report the wrappers' rewards, set own_rewards=False."
                ) from None
            rewards.clear()
        self._see(observation, info, terminated)

    def _see(self, observation: Any, info: Any, terminated: bool) -> None:
        x, masks = self.x, self._masks
        try:
            self._write(observation)
            allowed = None if terminated or (masks.needs_info and not info) else masks.allowed(observation, info)
            if allowed is not None:
                x.allowed[...], x.turn.has_masks = allowed, 1
            elif x.turn.has_masks:
                x.allowed[:] = 1
        except InputError as error:
            raise self._complaint(error) from None


def world_for(env: Env, x: Exchange, observations: Observations, own_rewards: bool, seed_all: bool) -> World:
    if is_compiled(env):
        return CompiledWorld(env, x, observations)
    return PythonWorld(env, x, observations, own_rewards, seed_all)
