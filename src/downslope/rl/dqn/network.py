"""The network that maps an observation to one value for each action."""

from functools import cached_property

from downslope.engine.lowering.program import Program
from downslope.engine.runtime.tensors import Tensors
from downslope.errors import InputError
from downslope.models.network import Network
from downslope.nn import notes
from downslope.nn.graph import Graph
from downslope.nn.initializers import Glorot
from downslope.nn.layers import Dense, Layer
from downslope.nn.operations import broadcast
from downslope.rl.dqn import own_rules
from downslope.rl.dqn.equations import dueling
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.spaces import Observations
from downslope.rl.networks import Networks, first_sums
from downslope.rl.settings import DQNSettings

TABLE = "inputs.table"


class QNetwork(Networks):
    """The graph alone. The online network, the target and the best policy are each a `Tensors` for it."""

    def __init__(self, observations: Observations, actions: Actions, settings: DQNSettings) -> None:
        if not actions.n_flags:
            raise InputError(
                "This environment has continuous actions (a Box), and DQN needs a finite set of them. "
                "Use PPO or SAC, or cut them into steps with gymnasium.wrappers.DiscretizeAction."
            )
        self.n_actions = n_actions = actions.n_flags
        super().__init__(observations, actions, own_rules.traced(settings, observations.n_columns, n_actions))
        first, *later = self._widths = [*settings.hidden, n_actions + settings.dueling]
        z = first_sums(self.features(self.x), observations, first, Glorot(), Layer("dense1", "dense"), self.inputs)
        for i, n_units in enumerate(later, start=2):
            z = Dense(n_units, name=f"dense{i}")(settings.activation(z))
        self.graph = Graph([self.x], [dueling(z) if settings.dueling else z])
        self.parameters = self.graph.parameters
        self.step = notes.setting(setting=(1, 1))

    @cached_property
    def exploring(self) -> Program:
        """Q-values on which a user's exploration rule has had its say."""
        if self.settings.explore is None:
            return self.greedy
        return Program([self.settings.explore(*self.graph.outputs, broadcast(self.step, setting=(None, 1)))])

    def as_network(self, values: Tensors) -> Network:
        """The same function of the flattened observation. Scaling and dueling are linear, so they fold into weights."""
        centre, gain, weights = self.flattened(values, "dense1", TABLE)
        weights = gain[:, None] * weights
        biases = values["dense1.biases"] - centre @ weights
        later = range(2, len(self._widths) + 1)
        pairs = [(weights, biases), *((values[f"dense{i}.weights"], values[f"dense{i}.biases"]) for i in later)]
        if self.settings.dueling:
            W, b = (x[..., :-1] - x[..., :-1].mean(axis=-1, keepdims=True) + x[..., -1:] for x in pairs[-1])
            pairs[-1] = W, b
        network = Network([len(centre), *self.settings.hidden, self.n_actions], self.settings.activation)
        network.weights, network.biases = zip(*pairs, strict=True)
        return network
