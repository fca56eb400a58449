"""Layer normalization: each row's units are brought to mean 0 and variance 1, then given a learned gain and bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from downslope.engine.kernels import elementwise
from downslope.engine.language.words import Part, View, simd
from downslope.engine.products.batch_sums import row_sum
from downslope.engine.runtime.buffers import Batch
from downslope.engine.runtime.plan import Job
from downslope.nn.initializers import Constant
from downslope.nn.parameters import Parameter, Tensors
from downslope.nn.tape import Layer, Tape

EPSILON = 1e-5
_MEAN, _SCALE = 0, 1  # the rows of `moments`


@dataclass(frozen=True)
class LayerNorm(Layer):
    """x̂ = (z − mean) / √(variance + ε), and the output is gain ⊙ x̂ + bias."""

    name: str
    n_units: int

    @property
    def gains(self) -> str:
        return f"{self.name}.gains"

    @property
    def biases(self) -> str:
        return f"{self.name}.biases"

    def parameters(self) -> Sequence[Parameter]:
        shape = (self.n_units,)
        return Parameter(self.gains, shape, Constant(1.0), decay=0), Parameter(self.biases, shape, decay=0)

    def forward(self, tape: Tape, z: Batch) -> tuple[Batch, tuple[Batch, Batch]]:
        if z.n_units != self.n_units:
            raise TypeError(f"{self.name} normalizes {self.n_units} units, not {z.n_units}.")
        out, moments = tape.plan.batch(z.n_units), tape.plan.batch(2)
        gains, biases = tape.values[self.gains], tape.values[self.biases]
        tape.plan.call(_normalize, z, gains, biases, moments, out, cycles=6 * tape.plan.n_vectors(z))
        return out, (z, moments)

    def gradients(self, tape: Tape, saved: tuple[Batch, Batch], delta: Batch, out: Tensors) -> dict[str, Job]:
        weighted = elementwise.copy(tape.plan, delta)
        elementwise.multiply(tape.plan, weighted, saved[0])
        return {
            self.gains: row_sum(tape.plan, weighted, out.matrix(self.gains)),
            self.biases: row_sum(tape.plan, delta, out.matrix(self.biases)),
        }

    def backward(self, tape: Tape, saved: tuple[Batch, Batch], delta: Batch) -> Batch:
        out, gains = tape.plan.batch(self.n_units), tape.values[self.gains]
        tape.plan.call(_backward, delta, gains, *saved, tape.plan.batch(2), out, cycles=6 * tape.plan.n_vectors(out))
        return out


def _normalize(part: Part, z: View, gains: View, biases: View, moments: View, out: View) -> None:
    """Leaves x̂ in the place of z."""
    n_units = z.shape[0]
    for row in simd(part.size):
        moments[_MEAN, row], moments[_SCALE, row] = 0.0, 0.0
    for unit in range(n_units):
        for row in simd(part.size):
            moments[_MEAN, row] += z[unit, row] / n_units
    for unit in range(n_units):
        for row in simd(part.size):
            z[unit, row] -= moments[_MEAN, row]
            moments[_SCALE, row] += z[unit, row] ** 2
    for row in simd(part.size):
        moments[_SCALE, row] = 1 / sqrt(moments[_SCALE, row] / n_units + EPSILON)
    for unit in range(n_units):
        for row in simd(part.size):
            z[unit, row] *= moments[_SCALE, row]
            out[unit, row] = gains[unit] * z[unit, row] + biases[unit]


def _backward(part: Part, delta: View, gains: View, x_hat: View, moments: View, means: View, out: View) -> None:
    """With d = gain ⊙ δ: ∂J/∂z = (d − mean(d) − x̂ mean(d ⊙ x̂)) / √(variance + ε)."""
    n_units = delta.shape[0]
    for row in simd(part.size):
        means[0, row], means[1, row] = 0.0, 0.0
    for unit in range(n_units):
        for row in simd(part.size):
            share = gains[unit] * delta[unit, row] / n_units
            means[0, row] += share
            means[1, row] += share * x_hat[unit, row]
    for unit in range(n_units):
        for row in simd(part.size):
            d = gains[unit] * delta[unit, row]
            out[unit, row] = (d - means[0, row] - x_hat[unit, row] * means[1, row]) * moments[_SCALE, row]
