"""The layers of a dense network, each with its forward and its backward pass.

z = W a + b                  a = σ(z)
δ = (Wᵀ δ_next) ⊙ σ'(z)      ∂J/∂W = δ aᵀ      ∂J/∂b = δ
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import exp, log
from typing import Any

from downslope.engine.kernels import elementwise
from downslope.engine.language.random import random_key, uniform
from downslope.engine.language.words import LANES, Part, Real, View, larger, simd
from downslope.engine.products.batch_sums import outer_sum, row_sum
from downslope.engine.products.matmul import matmul
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Job
from downslope.nn.activations import Activation, Identity, ReLU, Softmax
from downslope.nn.initializers import Glorot, Initializer
from downslope.nn.parameters import Parameter, Tensors
from downslope.nn.tape import Layer, Tape


@dataclass(frozen=True)
class Dense(Layer):
    """z = W a + b. The stored weights are Wᵀ, of shape (inputs, outputs)."""

    name: str
    n_inputs: int
    n_outputs: int
    initializer: Initializer = field(default_factory=Glorot)

    @property
    def weights(self) -> str:
        return f"{self.name}.weights"

    @property
    def biases(self) -> str:
        return f"{self.name}.biases"

    def parameters(self) -> Sequence[Parameter]:
        return (
            Parameter(self.weights, (self.n_inputs, self.n_outputs), self.initializer),
            Parameter(self.biases, (self.n_outputs,), decay=0),
        )

    def forward(self, tape: Tape, a: Batch) -> tuple[Batch, Batch]:
        W = tape.values.matrix(self.weights).T
        z = matmul(tape.plan, W, a)
        elementwise.add_bias(tape.plan, z, tape.values.matrix(self.biases))
        return z, a

    def gradients(self, tape: Tape, a: Batch, delta: Batch, out: Tensors) -> dict[str, Job]:
        return {
            self.weights: outer_sum(tape.plan, a, delta, out.matrix(self.weights)),
            self.biases: row_sum(tape.plan, delta, out.matrix(self.biases)),
        }

    def backward(self, tape: Tape, a: Batch, delta: Batch) -> Batch:
        W = tape.values.matrix(self.weights).T
        return matmul(tape.plan, W.T, delta)


@dataclass(frozen=True)
class ActivationLayer(Layer):
    """a = σ(z), in place. The slopes σ'(z) are kept for the way back."""

    activation: Activation

    def forward(self, tape: Tape, z: Batch) -> tuple[Batch, Batch | None]:
        slopes = tape.plan.batch(z.n_units) if tape.for_backward else None
        rule, settings = type(self.activation).rule, self.activation.settings()
        tape.plan.call(_activate, rule, settings, z, slopes, cycles=10 * tape.plan.n_vectors(z))
        return z, slopes

    def backward(self, tape: Tape, slopes: Batch, delta: Batch) -> Batch:
        elementwise.multiply(tape.plan, delta, slopes)
        return delta


def _activate(part: Part, rule: Callable[..., Any], settings: Any, z: View, slopes: View | None) -> None:
    for unit in range(z.shape[0]):
        for row in simd(part.size):
            a, slope = rule(settings, z[unit, row])
            z[unit, row] = a
            if slopes is not None:
                slopes[unit, row] = slope


@dataclass(frozen=True)
class ReLULayer(Layer):
    """ReLU needs no pass and no slopes of its own: it fits in the matrix product, and its slope is a > 0."""

    def forward(self, tape: Tape, z: Batch) -> tuple[Batch, Batch]:
        elementwise.rectify(tape.plan, z)
        return z, z

    def backward(self, tape: Tape, a: Batch, delta: Batch) -> Batch:
        elementwise.gate(tape.plan, delta, a)
        return delta


@dataclass(frozen=True)
class SoftmaxLayer(Layer):
    """a = eᶻ / Σ eᶻ, and on the way back δ = a ⊙ (δ − δ·a)."""

    def forward(self, tape: Tape, z: Batch) -> tuple[Batch, tuple[Batch, Batch]]:
        a, sums = tape.plan.batch(z.n_units), tape.plan.batch(2)
        tape.plan.call(_softmax, z, a, sums, cycles=12 * tape.plan.n_vectors(z))
        return a, (a, sums)

    def backward(self, tape: Tape, saved: tuple[Batch, Batch], delta: Batch) -> Batch:
        tape.plan.call(_softmax_backward, saved[0], delta, tape.plan.batch(1))
        return delta


def _softmax(part: Part, z: View, a: View, sums: View) -> None:
    """Leaves log Σ eᶻ in sums[0]. The largest z is taken out first, so that nothing overflows."""
    for row in simd(part.size):
        sums[0, row], sums[1, row] = z[0, row], 0.0
    for first in range(0, part.size, LANES):  # One vector of rows at a time, so that its maximum stays in a register.
        for unit in range(1, z.shape[0]):
            for lane in simd(LANES):
                sums[0, first + lane] = larger(sums[0, first + lane], z[unit, first + lane])
    for unit in range(z.shape[0]):
        for row in simd(part.size):
            a[unit, row] = exp(z[unit, row] - sums[0, row])
            sums[1, row] += a[unit, row]
    for row in simd(part.size):
        sums[0, row], sums[1, row] = sums[0, row] + log(sums[1, row]), 1 / sums[1, row]
    for unit in range(z.shape[0]):
        for row in simd(part.size):
            a[unit, row] *= sums[1, row]


def _softmax_backward(part: Part, a: View, delta: View, dot: View) -> None:
    for row in simd(part.size):
        dot[0, row] = 0.0
    for unit in range(a.shape[0]):
        for row in simd(part.size):
            dot[0, row] += delta[unit, row] * a[unit, row]
    for unit in range(a.shape[0]):
        for row in simd(part.size):
            delta[unit, row] = a[unit, row] * (delta[unit, row] - dot[0, row])


def activation_layers(activation: Activation) -> tuple[Layer, ...]:
    """The layer that applies an activation; none for the identity."""
    special: dict[type, tuple[Layer, ...]] = {Identity: (), ReLU: (ReLULayer(),), Softmax: (SoftmaxLayer(),)}
    return special.get(type(activation), (ActivationLayer(activation),))


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zero each number with probability `rate` and scale the others up to keep the mean.

    The mask is a function of the seed and the step, so the backward pass draws it again and nothing is stored.
    """

    rate: float

    def forward(self, tape: Tape, a: Batch) -> tuple[Batch, int]:
        stream = tape.plan.new_stream()
        return self.backward(tape, stream, a), stream

    def backward(self, tape: Tape, stream: int, delta: Batch) -> Batch:
        if tape.is_training:
            tape.plan.call(_drop, delta, float(self.rate), stream, cycles=4 * tape.plan.n_vectors(delta))
        return delta


def _drop(part: Part, x: View, rate: Real, stream: int) -> None:
    key = random_key(part.control.seed, stream, part.control.step)
    scale = 1 / (1 - rate)
    for unit in range(x.shape[0]):
        first = unit * part.control.capacity + part.start
        for row in simd(part.size):
            x[unit, row] *= 0.0 if uniform(key, first + row) < rate else scale
