"""The environments' side of the turns. This has what all share, and the compiled kind."""

import copy
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from downslope.engine import Array
from downslope.engine.language.random import below, random_key
from downslope.engine.language.words import Control, Part, as_array
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import BURST_SECONDS, Pacer, Team
from downslope.errors import InputError, RuleError
from downslope.rl import turns
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.spaces import Observations
from downslope.rl.envs.wrappers import Env, layers
from downslope.rl.turns import Exchange, Limits, Turn


def is_compiled(env: Env) -> bool:
    """A wrapper, or a subclass with methods of its own, has to be stepped in Python."""
    methods = ("reset", "step", "observation")
    return all(getattr(getattr(env, name, None), "__func__", None) is getattr(Environment, name) for name in methods)


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Crew(NamedTuple):
    """The threads that an agent's plan may use, and the round of work by which they are timed."""

    team: Team
    n_steps: int = 1  # Any this many steps in a row hold the same work.
    cycles: int = 0  # a rough cost of the part that threads can share


class World:
    """Runs environments and one agent's plan in turns. An episode's chance depends on `seed` and its number."""

    def __init__(self, env: Env, x: Exchange, observations: Observations) -> None:
        """`env` is the first of them, or else is like them."""
        self.env, self.x, self.observations = env, x, observations
        self.seed = x.turn.resets_late = 0
        self.notes: dict[str, list[float]] | None = None
        """If they are wanted: for each number in the steps' `info`, its sum and its count."""
        self._left_at: list[int | None] | None = None
        self._n_rounds = 16 * len(x.seats)  # in a burst

    def take_over(self) -> None:
        """From now on, if anyone else steps or resets the environment, the episodes under way are given up."""
        self._left_at = self._position()

    def _position(self) -> list[int | None]:
        """The counts of our own environments and of Gymnasium's `TimeLimit`. No other layer tells."""
        limits = [layer for layer in layers(self.env) if isinstance(layer, TimeLimit)]
        own = [task._n_calls] if isinstance(task := self.env.unwrapped, Environment) else []
        return [*own, *(getattr(limit, "_elapsed_steps", None) for limit in limits)]

    def prepare(self, agent: Plan, crew: Crew | None = None) -> None:
        """Call this before playing, and again whenever the user has had a chance to change something."""
        team, self._round, cycles = crew or Crew(Team(1))
        self._agent, self._pacer = agent, Pacer(team, cycles)
        self._n_rounds = self._n_rounds if self._round == 1 else 1

    def play(self, last_step: int, last_episode: int) -> None:
        """Go on for about 50 ms, or to the first of these limits. Divergence is left in `limits.fault`.

        All the environments step together, so they may pass a limit by less than one step of each.
        """
        limits, log, n_seats = self.x.limits, self.x.log, len(self.x.seats)
        if self.x.turn.episodes + n_seats > len(log.array):
            log.bind(np.concatenate([log.array, np.zeros((max(256 * n_seats, len(log.array)), 5))]))
        first = self.x.turn.steps
        limits.last_step = min(last_step, first + self._n_rounds * self._round)
        limits.last_episode, limits.fault = min(last_episode, len(log.array) + 1 - n_seats), turns.FINE
        if self._position() != self._left_at:
            self.x.give_up()
        try:
            with self._pacer.burst() as burst:
                self._burst(burst.team)
                burst.n_steps = (self.x.turn.steps - first) / self._round
            # Steps get far slower when learning sets in, so a burst grows by degrees.
            self._n_rounds = min(self._pacer.n_steps(BURST_SECONDS), 2 * self._n_rounds)
            if limits.fault not in (turns.FINE, turns.DIVERGED):
                raise complaint(self.x, limits.culprit, self._fault(limits.culprit))
        except Exception:
            self.x.give_up()  # An environment may be a step ahead of the agent, so its episode cannot go on.
            raise
        finally:
            self.take_over()

    def close(self) -> None:
        """Close what it has made itself."""

    def _burst(self, team: Team | None) -> None:
        raise NotImplementedError

    def _fault(self, number: int) -> str:
        seat = self.x.seat(number)
        if self.x.limits.fault == turns.BAD_REWARD:
            reward = seat.reward if isfinite(seat.earned) else seat.earned
            return f"The reward is {reward}, and it must be finite in float32."
        if self.x.limits.fault == turns.NO_ACTION:
            return "The action mask allows no action, though the episode has not ended."
        return f"The observation {self.observations.fault(self.x.observations[number])}."


def complaint(x: Exchange, number: int, what: object) -> InputError:
    seat, who = x.seat(number), "The environment" if len(x.seats) == 1 else f"Environment {number}"
    when = f"step {seat.length + 1:,}" if seat.is_playing else "the reset"
    return InputError(f"{who} gave a bad answer at {when} of episode {seat.episodes + 1:,}. {what}")


class _Rules(NamedTuple):
    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    mask: Callable[..., Any]
    action: Callable[..., Any]  # from its row


class CompiledWorld(World):
    """One environment's functions, on a state for each seat. The first seat's is the environment's own."""

    env: Environment

    def __init__(self, env: Environment, x: Exchange, observations: Observations) -> None:
        super().__init__(env, x, observations)
        self._others = np.zeros((len(x.seats) - 1, len(env.state)))
        self._recorded: Sequence[Any] = ()
        self._turn = self._driver = Plan()

    @property
    def states(self) -> Array:
        return np.vstack([self.env.state, self._others])

    def resume(self, states: Array) -> bool:
        """Returns whether these fit."""
        if fits := states.shape == self.states.shape:
            self.env.state[:], self._others[:] = states[0], states[1:]
        return fits

    def prepare(self, agent: Plan, crew: Crew | None = None) -> None:
        super().prepare(agent, crew)
        env, x = self.env, self.x
        action = _as_numbers if env.n_actions is None else _as_choice
        rules = _Rules(env.reset_rule, env.step_rule, env.observe_rule, env.mask_rule or _allow_all, action)
        parts = agent, env.state, env.max_steps, *rules, *env.settings
        if [*map(id, parts)] == [*map(id, self._recorded)] and not self._driver.is_stale:
            return
        x.turn.has_masks = env.mask_rule is not None
        self._turn = Plan()
        arrays = env.state, self._others, np.zeros(env.n_noise), x.observations, x.allowed, x.actions[turns.SENT]
        self._turn.once(_take_turn, x, rules, env.settings, arrays, env.max_steps or turns.NO_LIMIT)
        self._driver = Plan()
        self._driver.once(_alternate, x.turn, x.limits, self._turn, agent)
        try:
            self._driver.seal()
        except RuleError:  # If the fault shows in plain Python too, it is far clearer there.
            copy.deepcopy(env).step(np.zeros(env.action_space.shape or ()) if env.n_actions is None else 0)
            raise
        self._recorded = parts

    def _burst(self, team: Team | None) -> None:
        self._turn.control.seed = self.seed
        self._driver.run(team)


def _alternate(part: Part, turn: Turn, limits: Limits, world: Control, agent: Control) -> None:
    while turn.steps < limits.last_step and turn.episodes < limits.last_episode and limits.fault == turns.FINE:
        replay(part, world)
        replay(part, agent)


def _take_turn(part: Part, x: Exchange, rules: _Rules, given: Any, arrays: Any, max_steps: int) -> None:
    first, others, noise, observations, allowed, actions = as_array(arrays)
    settings, n_seats = as_array(given), x.seats.shape[0]
    for i in range(n_seats):
        seat, state = turns.seat_at(x, i), first if i == 0 else others[i - 1]
        if seat.is_playing and x.turn.n_playing < n_seats:
            continue
        key = random_key(part.control.seed, seat.episodes * n_seats + i, seat.length + 1 if seat.is_playing else 0)
        for j in range(noise.shape[0]):
            noise[j] = below(key, j, 2**53) / 2**53
        if seat.is_playing:
            reward, terminated = rules.step(state, rules.action(actions[i]), noise, settings)
            seat.reward, seat.terminated, seat.truncated = reward, bool(terminated), seat.length + 1 >= max_steps
            seat.event, seat.earned = turns.STEP, seat.reward
        else:
            _fill(state, 0.0)
            rules.reset(state, noise, settings)
            seat.event = turns.RESET
        _fill(observations[i], 0.0)
        rules.observe(state, observations[i], settings)
        _fill(allowed[i], 1)
        rules.mask(state, allowed[i], settings)


def _fill(array: Any, value: float) -> None:
    for i in range(array.shape[0]):
        array[i] = value


def _allow_all(state: Any, allowed: Any, settings: Any) -> None:
    pass


def _as_choice(row: Any) -> int:
    return int(row[0])


def _as_numbers(row: Any) -> Any:
    return row
