"""A model as the engine sees it: a list of layers, their parameters, and an output function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from downslope import checks
from downslope.engine import Array
from downslope.engine.cpu import VECTOR_BYTES
from downslope.engine.kernels.transfer import gather, scatter
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.passes import Sweep
from downslope.engine.runtime.plan import Plan
from downslope.errors import InputError
from downslope.memory import require_memory
from downslope.nn.activations import Activation, Softmax
from downslope.nn.layers import activation_layers
from downslope.nn.losses import Loss
from downslope.nn.parameters import Tensors
from downslope.nn.sources import DenseRows, Examples, checked_targets, checked_weights
from downslope.nn.tape import Layer, Tape


class Stack:
    """`layers` end in the logits z, and `output` turns those into predictions. All parameters start at 0.

    Given another stack's `parameters`, it shares them.
    """

    def __init__(
        self,
        n_inputs: int,
        layers: Sequence[Layer],
        n_outputs: int,
        output: Activation,
        dtype: DTypeLike,
        parameters: Tensors | None = None,
    ) -> None:
        self.n_inputs, self.n_outputs = n_inputs, n_outputs
        self.layers, self.output = tuple(layers), output
        self.dtype = np.dtype(dtype)
        self.parameters: Tensors = parameters or Tensors((p for layer in layers for p in layer.parameters()), dtype)
        self._idle: dict[tuple[bool, int | None], list[_Predictor]] = {}

    @property
    def all_layers(self) -> tuple[Layer, ...]:
        return (*self.layers, *activation_layers(self.output))

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.parameters.values())

    @property
    def bulk_rows(self) -> int:
        """A batch size for passes that only predict: slabs for several threads, whose buffers still fit in a cache."""
        n_units = self.n_inputs + sum(array.size for array in self.parameters.values() if array.ndim == 1)
        return int(np.clip(2**20 // (n_units * self.dtype.itemsize) // 256 * 256, 256, 4096))

    def predict(self, X: ArrayLike, *, threads: int | None = None) -> Array:
        """The outputs, after the output function, as (rows, outputs). Any number of threads may call this at once."""
        if threads is not None:
            checks.whole("threads", threads)
        return self.predict_checked(self.checked_inputs(X), threads)

    def predict_checked(self, X: Array, threads: int | None = None) -> Array:
        """`predict` for an array that is known to be contiguous, finite and of the model's dtype."""
        n_rows, size = X.shape[0], self.dtype.itemsize
        require_memory(n_rows * self.n_outputs * size, "This prediction", "Predict fewer rows at a time.")
        out = np.empty((n_rows, self.n_outputs), self.dtype)
        if n_rows == 0:
            return out
        few = VECTOR_BYTES // (2 * size)
        idle = self._idle.setdefault((n_rows <= few, threads), [])
        try:
            predictor = idle.pop()  # A plan belongs to one thread at a time.
        except IndexError:
            predictor = None
        if predictor is None or predictor.sweep.plan.is_stale:
            predictor = _Predictor(self, few if n_rows <= few else self.bulk_rows, threads)
        predictor.run(X, out)
        idle.append(predictor)
        return out

    def record_inputs(self, plan: Plan) -> tuple[Any, Any]:
        """For prediction: something that binds and releases X as a `Slot` does, and what the first layer takes."""
        slot = Slot(self.dtype, self.n_inputs)
        return slot, gather(plan, slot)

    def checked_inputs(self, X: ArrayLike, name: str = "X") -> Array:
        return checks.rows(name, X, self.dtype, self.n_inputs, "input")

    def checked_targets(self, y: ArrayLike, loss: Loss, name: str = "y") -> Array:
        targets = checked_targets(y, self.dtype, self.n_outputs, isinstance(self.output, Softmax), name)
        if len(targets) == 0:
            raise InputError(f"{name} has no rows.")
        loss.check(self.output, targets)
        return targets

    def examples(
        self, X: ArrayLike, y: ArrayLike, loss: Loss, sample_weight: ArrayLike | None = None, role: str = ""
    ) -> Examples:
        """Checked data for this model. `role` comes before "X" and "y" in messages."""
        inputs, targets = self.checked_inputs(X, f"{role}X"), self.checked_targets(y, loss, f"{role}y")
        if len(inputs) != len(targets):
            raise InputError(f"{role}X has {len(inputs)} rows and {role}y has {len(targets)}. They must be equal.")
        weights = None if sample_weight is None else DenseRows(checked_weights(sample_weight, self.dtype, len(inputs)))
        return Examples(DenseRows(inputs), DenseRows(targets), weights)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}


class _Predictor:
    def __init__(self, stack: Stack, capacity: int, threads: int | None) -> None:
        plan = Plan(stack.dtype, capacity, threads)
        self._inputs, batch = stack.record_inputs(plan)
        self._outputs = Slot(stack.dtype, stack.n_outputs)
        a = Tape(plan, stack.parameters).forward(stack.all_layers, batch)
        scatter(plan, a, self._outputs)
        self.sweep = Sweep(plan)

    def run(self, X: Array, out: Array) -> None:
        self._inputs.bind(X)
        self._outputs.bind(out)
        self.sweep.run(len(out))
        self._inputs.release()
        self._outputs.release()
