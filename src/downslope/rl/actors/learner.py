"""What the learners of PPO and SAC share: the scaling of their inputs and rewards."""

from downslope.engine import Array
from downslope.rl.actors.scaling import Scaler
from downslope.rl.networks import Networks
from downslope.rl.runs.learner import Learner, require


class ActorLearner(Learner):
    def __init__(self, network: Networks, seed: int) -> None:
        super().__init__(network, seed)
        self.scaler = Scaler.of(self.online, network.settings)
        if off := [f"{name}=True" for name in ("scale_inputs", "scale_rewards") if not getattr(network.settings, name)]:
            self.remedies = f", or set {' and '.join(off)}"

    def arrays(self) -> dict[str, Array]:
        return self.scaler.arrays()

    def check_restored(self) -> None:
        require(self.scaler.is_sound(), "the scaling of its inputs or rewards")

    def start_from(self, weights: Array) -> None:
        self.online.flat[:] = weights
        self.scaler.adopt()
