"""What an agent with an actor can do beyond any other."""

from downslope.models.model import Model
from downslope.rl.actors.networks import ActorNetworks
from downslope.rl.envs.actions import Ranges
from downslope.rl.runs.stored import StoredAgent


class ActorAgent(StoredAgent):
    @property
    def network(self) -> Model:
        """A copy of the policy as a plain model of `gymnasium.spaces.flatten(space, observation)`.

        It gives the best continuous action, flat and in the environment's units, or else a logit for each choice.
        """
        network = self._learner.network
        assert isinstance(network, ActorNetworks)
        return network.as_network(self._learner.tensors(self._coach.policy.weights))

    @property
    def rounds_actions(self) -> bool:
        """Whether its actions are a `Box` of integers, to the nearest of which it takes the network's outputs."""
        return isinstance(self._actions, Ranges) and self._actions.is_whole
