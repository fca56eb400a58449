"""`SAC`: a soft actor-critic agent."""

from downslope.rl.actors.agent import ActorAgent
from downslope.rl.replay import Transitions
from downslope.rl.runs.agent import Algorithm
from downslope.rl.sac.learner import SACLearner
from downslope.rl.sac.network import SACNetworks
from downslope.rl.settings import SAC_PRESETS, SACSettings


class SAC(ActorAgent):
    """An agent for continuous actions that learns from a replay memory, and so needs few steps of the environment.

    Args:
        env: A Gymnasium id, an environment or a vector of them, or a function that makes one. Its actions must be a
            `Box` with finite bounds.
        seed: For the weights, the actions, replay and the environment.
        preset: Whether to start from this environment's entry in `SAC_PRESETS`, if it has one.
        settings: Any of the fields of `SACSettings`, or `learning_rate`.
    """

    _algorithm = Algorithm("sac", SACSettings, SAC_PRESETS, SACNetworks, SACLearner)
    _learner: SACLearner
    settings: SACSettings

    @property
    def memory(self) -> Transitions:
        """A copy of the replay memory, oldest first, with flat actions in the environment's units."""
        with self.paused():
            stored = self._learner.memory.transitions(self._learner.rules.powers)
        return stored._replace(action=self._actions.best(stored.action, None))
