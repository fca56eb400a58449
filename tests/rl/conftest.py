import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import downslope as ds


class Script(gymnasium.Env):
    """Gives the answers that it is told to, whatever the agent does, and notes the actions."""

    def __init__(self, first, answers, observation_space=None, action_space=None, first_info=None):
        self.observation_space = observation_space or spaces.Box(-9, 9, np.shape(first))
        self.action_space = action_space or spaces.Discrete(3)
        self.first, self.first_info, self.answers, self.actions = first, first_info or {}, answers, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.first, self.first_info

    def step(self, action):
        self.actions.append(action)
        return self.answers[(len(self.actions) - 1) % len(self.answers)]


@pytest.fixture
def script():
    return Script


@pytest.fixture
def small():
    """An agent that learns from its first steps on."""

    def make(env="CartPole-v1", **settings):
        usual = {"hidden": (16,), "warmup": 20, "batch_size": 16, "memory": 500, "evaluate_every": None}
        return ds.DQN(env, preset=False, **usual | settings)

    return make


@pytest.fixture
def trace():
    """All that can be seen of a run, to compare with another's."""

    def of(agent):
        episodes = agent.episodes
        weights = [array.tobytes() for array in agent.network.weights]
        return agent.steps, agent.updates, episodes.returns.tobytes(), episodes.losses.tobytes(), weights

    return of
