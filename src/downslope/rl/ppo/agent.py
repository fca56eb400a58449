"""`PPO`: an agent that learns by proximal policy optimization."""

from downslope.rl.actors.agent import ActorAgent
from downslope.rl.ppo.learner import PPOLearner
from downslope.rl.ppo.network import PPONetworks
from downslope.rl.runs.agent import Algorithm
from downslope.rl.settings import PPO_PRESETS, PPOSettings


class PPO(ActorAgent):
    """An agent that improves its policy in small steps, on what that policy has just done. Any actions suit it.

    Args:
        env: A Gymnasium id, an environment or a vector of them, or a function that makes one.
        seed: For the weights, the actions, the batches and the environment.
        preset: Whether to start from this environment's entry in `PPO_PRESETS`, if it has one.
        settings: Any of the fields of `PPOSettings`, or `learning_rate`.
    """

    _algorithm = Algorithm("ppo", PPOSettings, PPO_PRESETS, PPONetworks, PPOLearner)
    settings: PPOSettings
