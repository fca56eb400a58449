"""`DQN`: a deep Q-learning agent."""

from typing import Any, Self

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.model_file import ModelFile
from downslope.models.network import Network
from downslope.nn.rules import Rules
from downslope.rl.dqn.checkpoint import pack_learner, unpack_learner
from downslope.rl.dqn.learner import Learner
from downslope.rl.dqn.network import QNetwork
from downslope.rl.envs import sources
from downslope.rl.envs.sources import EnvLike
from downslope.rl.envs.spaces import Actions, Observations, describe
from downslope.rl.replay import Transitions
from downslope.rl.runs.stored import StoredAgent, spaces_in
from downslope.rl.settings import PRESETS, DQNSettings


class DQN(StoredAgent):
    """An agent that learns the value of each action by deep Q-learning.

    Args:
        env: A Gymnasium id, an environment, or a function that makes one. Its actions must be discrete.
        seed: For the weights, exploration, replay and the environment.
        preset: Whether to start from this environment's entry in `PRESETS`, if it has one.
        settings: Any of the fields of `DQNSettings`, or `learning_rate`.
    """

    _kind = "dqn"
    settings: DQNSettings

    def __init__(self, env: EnvLike, *, seed: int = 0, preset: bool = True, **settings: Any) -> None:
        lease = sources.make(env)
        actions = Actions.of(lease.env.action_space)
        observations = Observations(describe(lease.env.observation_space, "observation"))
        chosen = DQNSettings.of(settings, PRESETS.get(sources.name_of(lease.env), {}) if preset else {})
        self._set_up(QNetwork(observations, actions.n, chosen), actions, seed)
        self._start_in(env, lease)

    def _set_up(self, network: QNetwork, actions: Actions, seed: int) -> None:
        self.settings, self._learner = network.settings, Learner(network, checks.whole("seed", seed, least=0))
        self._build(self._learner, actions)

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
        """One value for each action. Unless the space is a Tuple or Dict, an array of observations gives a row each."""
        return self._preferences(observation, self._coach.policy)

    # Files

    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        agent = cls.__new__(cls)
        agent._unpack(file, rules)
        return agent

    def _pack_learner(self, tensors: dict[str, Array]) -> dict[str, Any]:
        return pack_learner(self._learner, tensors)

    def _unpack(self, file: ModelFile, rules: Rules) -> None:
        description, (observations, actions) = file.description, spaces_in(file)
        network = QNetwork(observations, actions.n, DQNSettings.restore(description["settings"], rules))
        file.check_parameters(network.parameters, np.float32, "policy.")
        self._set_up(network, actions, description["seed"])
        self._unpack_agent(file)
        if "run" in description:
            unpack_learner(self._learner, description["run"], file)
        else:  # Learning would start over from these weights, with the inputs scaled as they are.
            self._learner.online.flat[:] = self._learner.target.flat[:] = self._coach.policy.weights
            self._learner.progress.scale_at = 0

    def _rules(self) -> list[Any]:
        return [self.settings.activation, self.settings.optimizer, self.settings.loss]
