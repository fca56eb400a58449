"""PPO's actor and critic, which share their scaled inputs and nothing else."""

from math import log, sqrt
from typing import Any

from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.nn.graph import Graph
from downslope.nn.initializers import Constant
from downslope.nn.layers import Layer
from downslope.nn.operations import broadcast
from downslope.rl.actors.equations import Categorical, Gaussian, Noise, gumbel, standard_normal
from downslope.rl.actors.networks import ActorNetworks, Orthogonal, Perceptron
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.spaces import Observations
from downslope.rl.settings import PPOSettings


class PPONetworks(ActorNetworks):
    def __init__(self, observations: Observations, actions: Actions, settings: PPOSettings) -> None:
        super().__init__(observations, actions, settings)
        self.actor = Perceptron("actor", self, actions.n_outputs, Orthogonal(sqrt(2)), Orthogonal(0.01))
        self.critic = Perceptron("critic", self, 1, Orthogonal(sqrt(2)), Orthogonal(1))
        start = Constant(log(settings.initial_std))
        self._log_std = Layer("spread", "spread").parameter("log_std", (actions.n_outputs,), start, decay=0)
        x = self.features(self.x)
        self.graph = Graph([self.x], [self.actor(x)])
        self.whole = Graph([self.x], [*self.graph.outputs, self.critic(x), *[self._log_std] * (not actions.n_flags)])
        self.parameters = self.whole.parameters

    def feeds(self, values: Tensors) -> dict[Value, Any]:
        return self.whole.feeds(values)

    def policy_and_value(self, state: Value, allowed: Value) -> tuple[Gaussian | Categorical, Value]:
        z, value = self.actor(x := self.features(state)), self.critic(x)
        if self.actions.n_flags:
            return Categorical.of(z, allowed, self.actions.sizes.tolist()), value
        # Spread over the rows once, so that its gradient is one sum, which can wait for the others.
        return Gaussian(z, broadcast(self._log_std, setting=z.shape)), value

    def explored(self, x: Value, noise: Noise) -> Value:
        z = self.actor(self.features(x))
        if self.actions.n_flags:
            return z + gumbel(noise, z)
        return Gaussian(z, self._log_std).at(standard_normal(noise, z))
