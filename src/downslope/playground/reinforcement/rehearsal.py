"""A policy at play, away from its training."""

from collections.abc import Callable
from typing import Any

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.playground.reinforcement.settings import ReinforcementSettings
from downslope.playground.wire import Message

Policy = Callable[[Any], Array]
"""From an environment to the Q-values of its present state."""

MAP_REACH = np.array([np.radians(12), 2])  # of θ and θ̇
_SIDE = 48


def q_values(network: ds.Network, env: Any) -> Array:
    state = np.arange(env.distances.size) == env.observation() if isinstance(env, ds.Maze) else env.observation()
    return np.asarray(network.predict(state[None], threads=1)[0])


def q_map(network: ds.Network, env: Any) -> Array:
    """Q-values for every cell of a maze, or for an image of θ and θ̇ with the cart as it is now."""
    if isinstance(env, ds.Maze):
        states = np.eye(env.distances.size)
    else:
        states = np.column_stack([np.tile(env.state[:2], (_SIDE**2, 1)), ds.datasets.grid(_SIDE) * MAP_REACH])
    return network.predict(states, threads=1)


def way_through(maze: ds.Maze, q: Array) -> Message:
    """The cells to which each cell's best move leads from the start, and how that ends."""
    cells = [int(maze.reset()[0])]
    while True:
        cell, reward, has_ended, *_ = maze.step(int(q[cells[-1]].argmax()))
        if has_ended or cell in cells:
            return {"cells": [*cells, int(cell)], "end": "loop" if not has_ended else "goal" if reward > 0 else "wall"}
        cells.append(int(cell))


class Rehearsal:
    """Greedy play at a pace that can be watched, in an environment of its own."""

    def __init__(self, settings: ReinforcementSettings) -> None:
        self.env = settings.environment()
        self.env.reset(seed=settings.seed)
        self.total = 0.0
        self.last_total: float | None = None
        self._pace = 50 if settings.world == "cart_pole" else 10  # steps a second
        self._owed = 0.0
        self._is_over = False

    def play(self, policy: Policy, seconds: float) -> None:
        self._owed += self._pace * seconds
        while self._owed >= 1:
            self.step(policy)
            self._owed -= 0.3 * self._pace if self._is_over else 1  # a moment to see how it ended

    def step(self, policy: Policy) -> None:
        if self._is_over:
            self.env.reset()
            self.total, self._is_over = 0.0, False
            return
        _, reward, terminated, truncated, _ = self.env.step(int(policy(self.env).argmax()))
        self.total += reward
        if terminated or truncated:
            self.last_total, self._is_over = self.total, True
