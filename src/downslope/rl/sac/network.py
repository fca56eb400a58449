"""SAC's actor and its two critics, which share their scaled inputs."""

from math import log
from typing import Any

from downslope import ops
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value, retraced
from downslope.errors import InputError
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.initializers import Constant, Glorot, SmallRandom
from downslope.nn.layers import Input, Layer
from downslope.rl.actors.equations import Gaussian, Noise, standard_normal
from downslope.rl.actors.networks import ActorNetworks, Perceptron
from downslope.rl.envs.actions import Actions, Ranges
from downslope.rl.envs.spaces import Observations
from downslope.rl.sac.equations import Critic
from downslope.rl.settings import SACSettings

_LOG_STD = -20, 2  # its range


class SACNetworks(ActorNetworks):
    def __init__(self, observations: Observations, actions: Actions, settings: SACSettings) -> None:
        if not isinstance(actions, Ranges):
            raise InputError("This environment has discrete actions, and SAC needs continuous ones. Use PPO or DQN.")
        if not actions.is_bounded:
            raise InputError(
                "SAC needs finite bounds on every action, and this Box has infinite ones. Use PPO, or give it bounds "
                "with gymnasium.wrappers.TransformAction. If ClipAction has removed them, leave that wrapper out."
            )
        super().__init__(observations, actions, settings)
        self.actor = Perceptron("actor", self, 2 * actions.n_columns, Glorot(), SmallRandom(0.01))
        self._critics = [Perceptron(f"{name}_critic", self, 1, Glorot(), Glorot()) for name in ("first", "second")]
        self.log_alpha = Layer("temperature", "temperature").parameter(
            "log", (1,), Constant(log(settings.temperature)), decay=0, is_learned=settings.target_entropy is not None
        )
        self.graph = Graph([self.x], [self.best(self.actor(self.features(self.x)))])
        self.of_actor = Graph([self.x], [*self.graph.outputs, self.log_alpha])
        self.parameters = self.of_actor.parameters

        action = Input(actions.n_columns)
        both = Graph([self.x, action], [critic(self.x, action) for critic in self.critics()])
        self.critic_leaves = {name: leaf for name, leaf in both.leaves.items() if name not in self.of_actor.leaves}
        self.critic_parameters = [parameter for parameter in both.parameters if parameter.name in self.critic_leaves]
        self.target_leaves = {name: notes.parameter(setting=leaf.setting) for name, leaf in self.critic_leaves.items()}

    def feeds(self, values: Tensors) -> dict[Value, Any]:
        return self.of_actor.feeds(values)

    def best(self, z: Value) -> Value:
        return ops.tanh(z[:, : self.actions.n_columns])

    def draw(self, state: Value, noise: Noise) -> tuple[Value, Value]:
        """Actions, and their log π."""
        z, n = self.actor(self.features(state)), self.actions.n_columns
        policy = Gaussian(z[:, :n], ops.clip(z[:, n:], *_LOG_STD))
        return policy.squashed(standard_normal(noise, policy.mean))

    def explored(self, x: Value, noise: Noise) -> Value:
        return self.draw(x, noise)[0]

    def critics(self, are_targets: bool = False) -> list[Critic]:
        instead = {leaf: self.target_leaves[name] for name, leaf in self.critic_leaves.items()} if are_targets else {}

        def critic_of(perceptron: Perceptron) -> Critic:
            def critic(state: Value, action: Value) -> Value:
                x = self.features(state)
                q = perceptron(x._replace(numbers=action if x.numbers is None else ops.concat([x.numbers, action])))
                return retraced([q], instead)[0]

            return critic

        return [critic_of(perceptron) for perceptron in self._critics]
