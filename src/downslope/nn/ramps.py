"""An embedding for numbers (Gorishniy, Rubachev and Babenko, 2022).

A number x becomes Σₖ wₖ rampₖ(x), four times over. A ramp is flat, rises between two knots and is flat again, so the
sum is any piecewise-linear function of x. The setting is an array of shape (numbers, ramps, 4), with
ramp(x) = clip((x − CENTRE) SLOPE, LOW, HIGH). Unused ramps are zeros, and come last.
"""

from collections.abc import Sequence

from downslope.engine import shapes
from downslope.engine.tracing import Operation, Value


def _derivative(delta: Value, out: Value, x: Value, weights: Value) -> Sequence[Value]:
    return ramp_slopes(x, weights, delta, setting=out.setting), ramp_gradient(x, delta, setting=out.setting)


ramps = Operation("ramps", None, _derivative, shapes.of_ramps)
ramp_slopes = Operation("ramp_slopes", shape=shapes.of_first)  # ∂J/∂x = Σₖ (δ · wₖ) rampₖ′(x)
ramp_gradient = Operation("ramp_gradient", shape=shapes.of_ramp_gradient)  # ∂J/∂wₖ = Σ δ rampₖ(x), over the rows
