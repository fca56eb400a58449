"""The weights that are learned, as one vector w, in units that suit an optimizer.

A layer that reads inputs such as 101,325 ± 500 computes x W + b. The vector holds the W̃ and b̃ for which that equals
(x − mean) / deviation W̃ + b̃. In the same way it holds a last layer as if the targets had been standardized.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

import numpy as np

from downslope.engine import Array
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value, walk
from downslope.nn import notes
from downslope.nn.losses import RowLoss
from downslope.training.examples import Examples
from downslope.training.objective import Objective

_SAMPLE_ROWS = 4096
_TOLERATED = 4.0  # A column is left alone if its deviation is within this factor of 1, and its mean this close to 0.


class Coordinates:
    def __init__(self, parameters: Tensors, names: Sequence[str]) -> None:
        places = parameters.zeros()
        places.flat[:] = np.arange(len(places.flat))
        self._places = np.concatenate([places[name].ravel() for name in names]).astype(np.int64)
        self._shapes = {name: parameters[name].shape for name in names}
        self.starts = dict(zip(names, accumulate((parameters[name].size for name in names), initial=0), strict=False))
        self.scales, self._offsets = np.ones(len(self)), np.zeros(len(self))
        self.centres: dict[str, tuple[str, Array]] = {}
        """By a layer's weights: its biases, and the means of its inputs."""
        self._rescaled: list[list[str]] = []  # the parameters of each layer

    def __len__(self) -> int:
        return len(self._places)

    def part(self, w: Array, name: str) -> Array:
        """A view of one parameter's numbers in the vector."""
        shape = self._shapes[name]
        return w[self.starts[name] :][: shape[0] * (*shape, 1)[1]].reshape(shape)

    def write(self, w: Array, parameters: Tensors) -> None:
        if self._rescaled:
            w = self.scales * w + self._offsets
            for weights, (biases, means) in self.centres.items():
                self.part(w, biases)[:] -= means @ self.part(w, weights)
        parameters.flat[self._places] = w

    def read(self, parameters: Tensors, untrained: Collection[str] = ()) -> Array:
        """Initial weights are meant for standardized data, so an untrained layer's go into the vector as they are."""
        given = parameters.flat[self._places].astype(np.float64)
        w = given.copy()
        for weights, (biases, means) in self.centres.items():
            self.part(w, biases)[:] += means @ self.part(w, weights)
        w = (w - self._offsets) / self.scales
        for name in (name for names in self._rescaled if set(names) <= set(untrained) for name in names):
            self.part(w, name)[:] = self.part(given, name)
        return w

    def gradient(self, gradients: Tensors) -> Array:
        """From ∂J/∂parameter to ∂J/∂w, by the chain rule through `write`."""
        g = gradients.flat[self._places]
        for weights, (biases, means) in self.centres.items():
            self.part(g, weights)[:] -= np.outer(means, self.part(g, biases))
        return g * self.scales

    def standardize(self, objective: Objective, data: Examples) -> None:
        """For the dense layers that read inputs as they come, and those whose z is compared with targets."""
        X, Y = _sample(data)
        targets = np.split(Y, np.cumsum(data.form.widths)[:-1], axis=1)
        outputs = zip(objective.outputs, objective.goal.losses, targets, strict=True)
        compared = {_layer_of(a): y for a, loss, y in outputs if not isinstance(loss, RowLoss)}
        for layer, a in self._dense_layers(objective):
            weights, biases = (f"{objective.graph.names[layer]}.{role}" for role in ("weights", "biases"))
            names, has_biases = [name for name in (weights, biases) if name in self.starts], biases in self.starts
            columns = np.array(_columns_of(objective.x, a))
            x_means, x_deviations = (one[columns] for one in _units(np.c_[X, np.zeros(len(X))], has_biases))
            y_means, y_deviations = _units(compared.get(layer, np.zeros((1, 1))), has_biases)
            self.part(self.scales, weights)[:] = y_deviations / x_deviations[:, None]
            if has_biases:
                self.part(self.scales, biases)[:], self.part(self._offsets, biases)[:] = y_deviations, y_means
            if x_means.any():
                self.centres[weights] = biases, x_means
            if x_means.any() or y_means.any() or (self.part(self.scales, weights) != 1).any():
                self._rescaled.append(names)

    def _dense_layers(self, objective: Objective) -> Iterator[tuple[notes.Named, Value]]:
        """Those that are learned and called once, each with what it reads."""
        products = [value.operands for value in walk(objective.outputs) if value.op.name == "matmul"]
        n_calls, leaves = Counter(W for _, W in products), objective.graph.leaves
        learned = {leaves[name] for name in self.starts if name.endswith(".weights")}
        return ((W.setting.layer, a) for a, W in products if W in learned and n_calls[W] == 1)


def _layer_of(output: Value) -> notes.Named | None:
    """The layer whose z this is."""
    return output.setting if output.op is notes.layer_output and notes.last_function(output)[0] == "identity" else None


def _columns_of(x: Value, a: Value) -> list[int]:
    """For each unit of a, the column of the inputs x that it is a copy of, or −1."""
    if a is x:
        return list(range(x.n_units))
    if a.op.name == "columns":
        return _columns_of(x, a.operands[0])[slice(*a.setting)]
    if a.op.name == "concat":
        return [column for part in a.operands for column in _columns_of(x, part)]
    return [-1] * a.n_units


def _sample(data: Examples) -> tuple[Array, Array]:
    """The inputs and targets of some rows that count."""
    start, stop = data.window(0, 1, None)
    rows = np.arange(stop - start) if data.rows is None else data.rows
    if data.weights is not None and (counts := data.weights.array[rows].any(axis=1)).any():
        rows = rows[counts]
    if len(rows) > _SAMPLE_ROWS:  # Every k-th row of a grid could miss all but one value of an input.
        rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
    inputs, targets = data.dense_sources[:2]
    return inputs.array[rows], targets.array[rows]


def _units(columns: Array, can_centre: bool) -> tuple[Array, Array]:
    """Each column's mean and deviation, or 0 and 1 where it is near enough to those, or is an indicator."""
    known = np.ma.masked_invalid(columns)
    means = known.mean(axis=0).filled(0) * can_centre
    deviations = np.sqrt(((known - means) ** 2).mean(axis=0)).filled(0)
    is_constant = deviations <= 1e-12 * abs(means)
    deviations = np.where(is_constant, np.maximum(abs(means), 1), deviations)
    is_far = (deviations > _TOLERATED) | (deviations < 1 / _TOLERATED) | (abs(means) > _TOLERATED * deviations)
    is_far &= ~((known == 0) | (known == 1)).all(axis=0).filled(True)
    return np.where(is_far, means, 0), np.where(is_far, deviations, 1)
