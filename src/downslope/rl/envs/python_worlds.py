"""The environments' side of the turns, for those that are stepped in Python: one by one, or as a vector."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import fsum
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np

from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import BURST_SECONDS, Team
from downslope.errors import InputError
from downslope.rl import turns
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.masks import Masks
from downslope.rl.envs.sharing import use_of
from downslope.rl.envs.singles import inner_of
from downslope.rl.envs.spaces import Observations
from downslope.rl.envs.statistics import Statistics, pool
from downslope.rl.envs.vectors import Answer, Vector
from downslope.rl.envs.worlds import Crew, World, complaint, derived_seed
from downslope.rl.envs.wrappers import Env, Tap, may_change_rewards
from downslope.rl.turns import Exchange

_WORTH_WAKING = 50_000_000  # cycles in a round. Helpers that have slept through its steps cost milliseconds to wake.


class _Writer:
    """Puts one environment's answers at its seat."""

    def __init__(self, world: "InPython", number: int, masks: Masks) -> None:
        x = self._x = world.x
        self.number, self.seat, self.masks, self._world = number, x.seat(number), masks, world
        self.action = world.actions.reader(x.actions[turns.SENT, number])
        self._write, self._allowed = world.observations.writer(x.observations[number]), x.allowed[number]
        self._allowed[:], self._has_masked = 1, False

    def reset(self, observation: Any, info: Any) -> None:
        self.seat.event = turns.RESET
        self._see(observation, info, False)

    def step(self, answer: Any, own_rewards: Sequence[Any] | None) -> None:
        seat = self.seat
        try:
            observation, reward, terminated, truncated, info = answer
            seat.reward = seat.earned = reward
            seat.terminated = terminated = bool(terminated)
            seat.truncated = bool(truncated)
        except (TypeError, ValueError):
            raise self.complaint(
                "step must return (observation, reward, terminated, truncated, info), with one number and two flags, "
                f"not {answer!r}."
            ) from None
        if own_rewards is not None:
            try:
                seat.earned = fsum(own_rewards)
            except (TypeError, ValueError):
                raise self.complaint(
                    f"Within its wrappers it pays {own_rewards[-1]!r}, which is not one number. "
                    "To report the wrappers' rewards, set own_rewards=False."
                ) from None
        seat.event = turns.STEP
        if info and (notes := self._world.notes) is not None:
            _note(notes, info)
        self._see(observation, info, terminated)

    def _see(self, observation: Any, info: Any, terminated: bool) -> None:
        masks = self.masks
        try:
            self._write(observation)
            allowed = None if terminated or (masks.needs_info and not info) else masks.allowed(observation, info)
            if allowed is not None:
                self._allowed[...], self._x.turn.has_masks, self._has_masked = allowed, 1, True
            elif self._has_masked:
                self._allowed[:], self._has_masked = 1, False
        except InputError as error:
            raise self.complaint(error) from None

    def complaint(self, what: object) -> InputError:
        return complaint(self._x, self.number, what)


def _note(notes: dict[str, list[float]], info: Any, prefix: str = "") -> None:
    for key, value in info.items() if isinstance(info, dict) else ():
        if isinstance(value, Real | np.bool_):
            note = notes.setdefault(f"{prefix}{key}", [0.0, 0.0])
            note[0], note[1] = note[0] + float(value), note[1] + 1
        else:
            _note(notes, value, f"{prefix}{key}/")


class InPython(World):
    def __init__(self, env: Env, x: Exchange, observations: Observations, actions: Actions, own_rewards: bool) -> None:
        super().__init__(env, x, observations)
        self.actions, self._own_rewards = actions, own_rewards
        self._use, self._mark = use_of(env), object()
        self._taps: list[Tap] = []
        self._is_seeded = False

    def prepare(self, agent: Plan, crew: Crew | None = None) -> None:
        if crew and crew.n_steps > 1 and crew.cycles < _WORTH_WAKING:
            crew = crew._replace(team=Team(1))
        super().prepare(agent, crew)

    def _tap(self, env: Env) -> Tap | None:
        if not (self._own_rewards and may_change_rewards(env)):
            return None
        self._taps.append(tap := Tap(env.unwrapped, env))
        return tap

    def _burst(self, team: Team | None) -> None:
        turn, limits, run, take_turn = self.x.turn, self.x.limits, self._agent.run, self._take_turn
        n_seats, last_episode, deadline = len(self.x.seats), limits.last_episode, perf_counter() + BURST_SECONDS
        if self._use.last_stepped_by is not self._mark:  # Another has ended our episode.
            self._use.last_stepped_by = self._mark
            self.x.give_up()
        with ExitStack() as stack:
            for tap in self._taps:
                stack.enter_context(tap)
            try:
                while turn.steps < limits.last_step and turn.episodes < last_episode and not limits.fault:
                    take_turn(turn.n_playing)
                    if team is None or turn.steps + n_seats < turn.idle_until:
                        run()
                    else:
                        run(team)
                        if turn.steps + n_seats < turn.idle_until:  # Waiting helpers would slow the environments.
                            team.dismiss()
                    if perf_counter() > deadline:
                        break
            except BaseException:  # Ctrl-C or a signal may come between a step and the agent's turn.
                self.x.give_up()
                raise

    def _take_turn(self, n_playing: int) -> None:
        raise NotImplementedError


class PythonWorld(InPython):
    """Steps each environment in its turn. Their wrappers keep one set of statistics."""

    def __init__(self, *shared: Any, another: Callable[[], Env] | None = None, seeds_all: bool = False) -> None:
        """`another` makes those after the first. Unless `seeds_all`, only the first resets get seeds, as Gymnasium
        advises for training."""
        super().__init__(*shared)
        self._another, self._seeds_all = another, seeds_all
        self._players: list[tuple[Env, _Writer, Tap | None]] = []

    def prepare(self, agent: Plan, crew: Crew | None = None) -> None:
        super().prepare(agent, crew)
        for number in range(len(self._players), len(self.x.seats)):
            env = self._another() if number and self._another else self.env
            pool(self.env, env)
            masks = Masks(env, self.actions)
            self._players.append((env, _Writer(self, number, masks), self._tap(env)))
            self._taps += masks.taps

    def _take_turn(self, n_playing: int) -> None:
        if n_playing < len(self._players):
            return self._reset()
        for env, writer, task in self._players:
            if task:
                task.expect_action(env.unwrapped)
            answer = env.step(writer.action())
            writer.step(answer, task.rewards if task else None)
        return None

    def _reset(self) -> None:
        for env, writer, _ in self._players:
            if not writer.seat.is_playing:
                episode = writer.seat.episodes * len(self._players) + writer.number
                is_due = self._seeds_all or not self._is_seeded
                answer = env.reset(seed=derived_seed(self.seed, episode)) if is_due else env.reset()
                if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], dict)):
                    raise writer.complaint(f"reset must return (observation, info), not {answer!r}.")
                writer.reset(*answer)
        self._is_seeded = True


class VectorWorld(InPython):
    """Steps a vector environment. Where that resets within a step, the resets are passed on in the next turn."""

    def __init__(self, *shared: Any, source: Callable[[], Vector], is_ours: bool) -> None:
        """`source` gives the vector, when it is needed."""
        super().__init__(*shared)
        self._source, self._is_ours = source, is_ours
        self._vector: Vector | None = None
        self._starts: dict[int, Answer] = {}
        self._asked: Any = None
        self._number = 0  # of the seat that is being written

    def prepare(self, agent: Plan, crew: Crew | None = None) -> None:
        super().prepare(agent, crew)
        if not self._is_ours:  # Nothing tells whether someone else has stepped it.
            self.x.give_up()
            self._starts = {}
        if self._vector is not None:
            return
        masks = Masks(self.env, self.actions, self._ask)
        vector = self._checked(self._source(), masks)
        self._taps, self._is_seeded = [], False
        self._writers = [_Writer(self, number, masks) for number in range(vector.n_envs)]
        self._tasks = [self._tap(env) for env in vector.envs]
        self._vector, self.x.turn.resets_late = vector, vector.resets_late

    def _checked(self, vector: Vector, masks: Masks) -> Vector:
        if masks.taps:
            raise InputError(
                "Wrappers hide this environment's action mask, and it cannot be reached within a vector. Put the mask "
                "in info, or pass a function that makes one environment, with n_envs and without processes."
            )
        if not vector.envs and Statistics.of(inner_of(self.env)).normalizes_observations:
            raise InputError(
                "Each of these environments normalizes its observations in a process of its own, where the policy "
                "cannot keep the statistics. Leave that wrapper out, as agents can scale their inputs themselves, or "
                "put one around the whole vector."
            )
        if self._own_rewards and not (vector.envs or self._is_ours) and may_change_rewards(inner_of(self.env)):
            warnings.warn(
                "This vector's environments have wrappers in other processes, so the returns of training episodes are "
                "as those leave them. Scores are in the task's own rewards. To have both so, pass a function that "
                "makes one environment, with n_envs and processes=True.",
                stacklevel=6,
            )
        for env in vector.envs:
            pool(vector.envs[0], env)
        return vector

    def _ask(self) -> Any:
        """`action_masks()` of the seat that is being written, if it has not moved on to its next episode."""
        assert self._vector is not None
        if self._number in self._starts:
            return None
        if self._asked is None:
            self._asked = self._vector.call("action_masks")
        return self._asked[self._number]

    def _take_turn(self, n_playing: int) -> None:
        assert self._vector is not None
        self._asked = None
        vector, ended = self._vector, [writer.number for writer in self._writers if not writer.seat.is_playing]
        try:
            if not ended or (n_playing and vector.resets_late):
                return self._step(vector)
            if len(self._starts) != len(ended):
                seed = None if self._is_seeded else derived_seed(self.seed, self.x.turn.episodes)
                self._starts, self._is_seeded = vector.reset(ended, seed), True
            starts, self._starts = self._starts, {}
            for self._number, start in starts.items():
                self._writers[self._number].reset(*start)
        except BaseException as error:
            self._starts = {}
            if self._is_ours:  # Its processes may be dead, or in the middle of a step.
                self.close()
            if isinstance(error, EOFError | ConnectionError) and not vector.envs:
                raise InputError("A worker process of the vector environment has died.") from error
            raise
        return None

    def _step(self, vector: Vector) -> None:
        for tap, env in zip(self._tasks, vector.envs, strict=True):
            if tap:
                tap.expect_action(env.unwrapped)
        answers, own_rewards, self._starts = vector.step([writer.action() for writer in self._writers])
        for writer, answer in zip(self._writers, answers, strict=True):
            self._number = writer.number
            if not writer.seat.is_playing:
                writer.reset(answer[0], answer[-1])
            elif task := self._tasks[self._number] if self._tasks else None:
                writer.step(answer, task.rewards)
            else:
                writer.step(answer, [own_rewards[self._number]] if self._own_rewards else None)

    def close(self) -> None:
        if self._is_ours and (vector := self._vector) is not None:
            self._vector = None
            vector.close()
