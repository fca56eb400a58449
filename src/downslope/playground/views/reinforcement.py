"""A DQN agent learning the cart-pole or a maze."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.playground.controls import RATES, SEEDS, SPEEDS, Choice, Settings, Switch, among, control
from downslope.playground.views.view import Halt, View
from downslope.playground.wire import Message

MAX_STEPS = 2_000_000  # The agent keeps each episode's return, so this bounds a tab's memory.
_LIVE_SPEED = 100  # Beyond it the eye cannot follow training, so a rehearsal is shown instead.
_MOST_EARLIER, _MOST_DOTS, _SIDE = 3, 600, 48
_MARKS = np.concatenate([np.arange(0, 10_000, 250), np.geomspace(10_000, MAX_STEPS, 200).round()]).astype(int)
"""The steps at which the curves have a point."""
_MAP_REACH = np.array([np.radians(12), 2])  # of θ and θ̇

_WORLDS = {"cart_pole": "Cart-pole", "maze": "Maze", "random_maze": "Random maze"}


@dataclass(frozen=True)
class ReinforcementSettings(Settings):
    world: str = control("cart_pole", Choice(_WORLDS))
    replay: bool = control(True, Switch())
    memory: int = control(2000, among(200, 2000, 20_000))
    target: bool = control(True, Switch())
    target_every: int = control(300, among(30, 100, 300, 1000, 3000))
    epsilon: float = control(0.1, among(0, 0.01, 0.05, 0.1, 0.3, 1))
    gamma: float = control(0.95, among(0, 0.5, 0.9, 0.95, 0.99, 1))
    rate: float = control(0.003, RATES)
    seed: int = control(0, SEEDS)
    speed: int = control(1000, SPEEDS, live=True)

    def environment(self) -> Any:
        if self.world == "cart_pole":
            return ds.CartPole(max_steps=500)
        return ds.Maze() if self.world == "maze" else ds.Maze.random(9, 9, walls=0.35, seed=self.seed)

    def agent(self) -> ds.DQN:
        """Plain DQN, so that the switches are all that steadies it."""
        return ds.DQN(
            self.environment(),
            seed=self.seed,
            preset=False,
            hidden=(16, 16),
            optimizer=ds.Adam(self.rate),
            gamma=self.gamma,
            epsilon=self.epsilon,
            memory=self.memory if self.replay else None,
            target_every=self.target_every if self.target else None,
            batch_size=128,
            warmup=128,
            train_every=1,
            n_step=1,
            double=False,
            dueling=False,
        )


class _Rehearsal:
    """The agent's greedy policy, played at a pace that can be watched, in an environment of its own."""

    def __init__(self, settings: ReinforcementSettings) -> None:
        self.env = settings.environment()
        self.env.reset(seed=settings.seed)
        self.total = 0.0
        self.last_total: float | None = None
        self._pace = 50 if settings.world == "cart_pole" else 10  # steps a second
        self._owed = 0.0
        self._is_over = False

    def play(self, agent: ds.DQN, seconds: float) -> None:
        self._owed += self._pace * seconds
        while self._owed >= 1:
            self._owed -= 1
            if self._is_over:
                self.env.reset()
                self.total, self._is_over = 0.0, False
                continue
            _, reward, terminated, truncated, _ = self.env.step(agent.act(self.env.observation()))
            self.total += reward
            if terminated or truncated:
                self.last_total, self._is_over = self.total, True
                self._owed -= 0.3 * self._pace  # a moment to see how it ended


class _Run:
    def __init__(self, settings: ReinforcementSettings) -> None:
        self.settings, self.agent = settings, settings.agent()
        self.tests: list[tuple[int, float]] = []
        """At each mark that it has passed: the step, and the mean return of the greedy policy."""
        self.is_over = False

    def learn(self, most: int) -> None:
        agent, mark = self.agent, int(_MARKS[len(self.tests) + 1])
        try:
            # The callback ends the call after one burst, and tells `learn` that so short a run is meant.
            agent.learn(min(most, mark - agent.steps), evaluate_every=None, callback=lambda _: True)
        except ds.DivergedError as error:
            self.is_over = True
            raise Halt(
                f"The Q-values diverged at step {agent.steps:,}. Each is trained toward the next, so an error can "
                "feed on itself. Lower the learning rate or γ, or switch the target network on."
            ) from error
        if agent.steps == mark:
            self.tests.append((mark, agent.evaluate(episodes=3).mean))
        if agent.steps == _MARKS[-1]:
            self.is_over = True
            raise Halt(f"This run has reached the limit of {agent.steps:,} steps. Press play to start again.")

    def curves(self) -> Message:
        """Rows of (step, mean return): of the training episodes that ended between every second mark, and the tests."""
        episodes = self.agent.episodes
        edges = np.searchsorted(episodes.steps, [*_MARKS[::2], np.inf])
        spans = [slice(first, last) for first, last in pairwise(edges) if last > first]
        training = [(episodes.steps[span].mean(), episodes.returns[span].mean()) for span in spans]
        return {"training": np.array(training), "tests": np.array(self.tests)}


class ReinforcementView(View[ReinforcementSettings]):
    def __init__(self) -> None:
        self._earlier: list[Message] = []
        self._run = _Run(ReinforcementSettings())
        super().__init__(self._run.settings)

    def restart(self) -> None:
        """The curves of the run that ends here stay on show, if it was in the same world under other settings."""
        last = self._run
        if last.settings.world != self.settings.world:
            self._earlier = []
        elif last.tests and not self.settings.can_follow(last.settings):
            self._earlier = [{"settings": vars(last.settings), **last.curves()}, *self._earlier][:_MOST_EARLIER]
        self._run, self._rehearsal = _Run(self.settings), _Rehearsal(self.settings)

    @property
    def agent(self) -> ds.DQN:
        return self._run.agent

    def prepare(self) -> None:
        if self._run.is_over:
            self.restart()

    def advance(self, most: int) -> int:
        before = self.agent.steps
        self._run.learn(most)
        return self.agent.steps - before

    def animate(self, seconds: float) -> bool:
        if not self.is_live:
            self._rehearsal.play(self.agent, seconds)
        return not self.is_live

    def scene(self) -> Message:
        env = self._rehearsal.env
        if isinstance(env, ds.Maze):
            return {"earlier": self._earlier, "maze": env.rows, "best": env.shortest}
        physics = {name: getattr(env.settings, name) for name in ("x_limit", "half_length")}
        return {"earlier": self._earlier, "physics": physics, "reach": _MAP_REACH, "best": env.max_steps}

    def frame(self) -> Message:
        agent, episodes, is_live = self.agent, self.agent.episodes, self.is_live
        env: Any = agent.env if is_live else self._rehearsal.env
        every = len(episodes) // _MOST_DOTS + 1
        return {
            "steps": agent.steps,
            "episodes": len(episodes),
            "dots": np.column_stack([episodes.steps[::every], episodes.returns[::every]]),
            **self._run.curves(),
            "rehearsal": None if is_live else {"total": self._rehearsal.total, "last": self._rehearsal.last_total},
            "state": env.state,
            "q": agent.q_values(env.observation()),
            "qMap": _q_map(agent, env),
        }

    @property
    def is_live(self) -> bool:
        return self.settings.speed <= _LIVE_SPEED


def _q_map(agent: ds.DQN, env: Any) -> Array:
    """Q-values for every cell of a maze, or for an image of θ and θ̇ with the cart as it is now."""
    if isinstance(env, ds.Maze):
        states = np.eye(env.distances.size)
    else:
        states = np.column_stack([np.tile(env.state[:2], (_SIDE**2, 1)), ds.datasets.grid(_SIDE) * _MAP_REACH])
    return agent.network.predict(states, threads=1)
