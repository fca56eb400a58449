"""An environment that keeps a diary, from which a test works out what an agent should have learned."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces


class Entry(NamedTuple):
    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool
    allowed: Any


class Diarist(gymnasium.Env):
    """Every observation is new, and episodes end both ways. Copies made by one function share the diary."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, diary, action_space, sizes=()):
        """With `sizes`, it forbids some values of the action's parts."""
        self.diary, self.action_space, self.sizes = diary, action_space, sizes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look()

    def _look(self):
        self.state = self.np_random.normal([0, 5, -1], [1, 3, 0.5]).astype(np.float32)
        parts = [self.np_random.permutation(size) >= self.np_random.integers(2) for size in self.sizes]
        self.allowed = np.concatenate(parts) if parts else True
        return self.state, {"action_mask": self.allowed} if parts else {}

    def step(self, action):
        state, allowed, (reward, luck) = self.state, self.allowed, self.np_random.random(2)
        ends, (observation, info) = (bool(luck < 0.15), bool(luck > 0.85)), self._look()
        self.diary.append(Entry(state, np.array(action), 4 * reward - 1, observation, *ends, allowed))
        return observation, 4 * reward - 1, *ends, info


def columns(diary):
    return Entry(*(np.array(column, float) for column in zip(*diary, strict=True)))
