"""The networks of an actor and of its critics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope import ops
from downslope.engine import Array
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value
from downslope.models.model import Model
from downslope.nn import notes
from downslope.nn.initializers import Initializer
from downslope.nn.layers import Dense, Input, Layer
from downslope.rl.envs.actions import Actions, Ranges
from downslope.rl.envs.spaces import Observations
from downslope.rl.networks import Features, Networks, first_sums

_FARTHEST = 10.0  # standard deviations


@dataclass(frozen=True)
class Orthogonal(Initializer):
    """Rows or columns at right angles, each of length `gain`."""

    gain: float

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        q, r = np.linalg.qr(generator.normal(size=(max(shape), min(shape))))
        q = self.gain * q * np.sign(np.diag(r))
        return np.asarray(q if shape[0] >= shape[1] else q.T)


class Perceptron:
    """Its layers are NAME1, NAME2 and so on. Calling it again shares their parameters."""

    def __init__(self, name: str, owner: Networks, n_outputs: int, inner: Initializer, last: Initializer) -> None:
        self.name, self._owner = name, owner
        self._widths = [*owner.settings.hidden, n_outputs]
        self._initializers = [*[inner] * len(owner.settings.hidden), last]
        self._first = Layer(f"{name}1", name)
        self._later = [
            Dense(self._widths[i], initializer=self._initializers[i], name=f"{name}{i + 1}")
            for i in range(1, len(self._widths))
        ]

    def __call__(self, x: Features) -> Value:
        owner = self._owner
        z = first_sums(x, owner.observations, self._widths[0], self._initializers[0], self._first, self._first)
        for dense in self._later:
            z = dense(notes.activated(owner.settings.activation, z))
        return z


class ActorNetworks(Networks):
    actor: Perceptron

    def __init__(self, observations: Observations, actions: Actions, settings: Any) -> None:
        super().__init__(observations, actions, settings)
        self.limit = _FARTHEST if settings.scale_inputs else None

    def best(self, z: Value) -> Value:
        """The policy's outputs, from those of the actor's last layer."""
        return z

    def as_network(self, values: Tensors) -> Model:
        """From the flattened observation to logits, or to a continuous action in the environment's units."""
        name = self.actor.name
        centre, gain, weights = self.flattened(values, f"{name}1", f"{name}1.table")
        x = Input(len(centre), "observation")
        z = (x - centre) * gain
        z = z if self.limit is None else ops.clip(z, -self.limit, self.limit)
        layers = [f"{name}{i + 1}" for i in range(len(self.settings.hidden) + 1)]
        for layer in layers:
            activation = "identity" if layer == layers[-1] else self.settings.activation
            z = Dense(len(values[f"{layer}.biases"]), activation, name=layer)(z)
        z = self.best(z)
        if isinstance(self.actions, Ranges):
            middle, reach, low, high = self.actions.bounds
            z = ops.clip(middle + reach * z, low, high)
        model = Model(x, z, dtype="float32")
        for parameter in model.parameters:
            model.parameters[parameter] = weights if parameter == f"{name}1.weights" else values[parameter]
        return model
