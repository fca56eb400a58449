"""`DQN`: a deep Q-learning agent."""

from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.models.network import Network
from downslope.rl.dqn.learner import DQNLearner
from downslope.rl.dqn.network import QNetwork
from downslope.rl.replay import Transitions
from downslope.rl.runs.agent import Algorithm
from downslope.rl.runs.policy import Policy
from downslope.rl.runs.stored import StoredAgent
from downslope.rl.settings import PRESETS, DQNSettings


class DQN(StoredAgent):
    """An agent that learns the value of each action by deep Q-learning.

    Args:
        env: A Gymnasium id, an environment or a vector of them, or a function that makes one. Its
            actions must be discrete.
        seed: For the weights, exploration, replay and the environment.
        preset: Whether to start from this environment's entry in `PRESETS`, if it has one.
        settings: Any of the fields of `DQNSettings`, or `learning_rate`.
    """

    _algorithm = Algorithm("dqn", DQNSettings, PRESETS, QNetwork, DQNLearner, has_joint_actions=True)
    _learner: DQNLearner
    settings: DQNSettings

    @property
    def epsilon(self) -> float:
        return float(self._learner.epsilons(self.steps))

    @property
    def replay_bytes(self) -> int:
        """The size of the replay memory once it is full."""
        return self._learner.memory.nbytes

    @property
    def network(self) -> Network:
        """A copy of the policy as a plain network, from `gymnasium.spaces.flatten(space, observation)` to Q-values."""
        return self._learner.network.as_network(self._learner.tensors(self._coach.policy.weights))

    @property
    def online_network(self) -> Network:
        """Likewise, of the network that is learning. After an evaluation the policy may be an earlier, better one."""
        with self.paused():
            return self._learner.network.as_network(self._learner.online)

    @property
    def target_network(self) -> Network:
        with self.paused():
            return self._learner.network.as_network(self._learner.target)

    @property
    def memory(self) -> Transitions:
        with self.paused():
            return self._learner.memory.transitions(self._learner.rules.powers)

    def q_values(self, observation: Any) -> Array:
        """One value for each action. Many observations, along a first axis, give a row each."""
        rows, are_many = self._learner.observations.rows(self._alone(observation))
        q = self._outputs(rows, self._coach.policy)
        return q if are_many else q[0]

    def _sampled(self, rows: Array, policy: Policy) -> Array:
        q = self._outputs(rows, policy)
        return np.where(self._chance.random((len(q), 1)) < self.epsilon, self._chance.random(q.shape), q)
