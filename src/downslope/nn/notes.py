"""The operations that do no arithmetic of their own: a graph's leaves, and notes on its values."""

from dataclasses import dataclass
from typing import Any

from downslope.engine import Array, shapes
from downslope.engine.tracing import Operation, Parameter, Value, mistake, walk
from downslope.nn.operations import activation


class Named:
    """What a layer is to a graph. One without a name gets the one it wishes for if that is free, or else a number."""

    def __init__(self, name: str | None = None, stem: str = "layer", wish: str | None = None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise mistake(f"A layer's name must be text, not {name!r}.")
        self.name, self.stem, self.wish = name, stem, wish


@dataclass(frozen=True, eq=False)
class Owned:
    """A layer's parameter. Its name is its role there, such as "weights"."""

    layer: Named
    parameter: Parameter
    start: Array | None = None  # what it has learned in another model
    drawn: Array | None = None  # or what it was drawn as there, if it had learned nothing

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parameter.shape


# Leaves

input_rows = Operation("input", shape=shapes.of_input)  # Its setting is its width and its name.
parameter = Operation("parameter", shape=shapes.of_parameter)
setting = Operation("setting", shape=shapes.given)  # numbers that whoever runs the graph may change
n_rows = Operation("n_rows", "n_rows")
position = Operation("position", "unit", shape=lambda setting: (1, shapes.of_input((setting, None))[1]))
random = Operation("random", "random()", shape=lambda x, setting: shapes.widened(x, (None, 1)))  # like x, in [0, 1)

# Notes. Each passes its first operand on.

layer_output = Operation("layer_output", "x", lambda delta, out, a, z: (delta, None), shapes.of_first)
"""A layer's result a, with its z. The setting is the layer."""
in_training = Operation("in_training", "x", lambda delta, out, x, y: (delta, None))
"""The first operand in training, and the second otherwise, or if its layer, the setting, has a frozen statistic."""
assign = Operation("assign", "x", lambda delta, out, x, statistic, new: (delta, None, None), shapes.of_first)
"""At the end of a training step, the statistic takes the new value."""

reported = Operation("reported", "x", lambda delta, out, shown, loss: (None, delta))
"""A loss that has the value of its first operand, and the slope of its second."""

# A user's rule on scalars, which is the setting, returns its own slope in its first operand.

rule = Operation(
    "rule", "rule()", lambda delta, out, *x: (delta * slope(*x, setting=out.setting), *[None] * (len(x) - 1))
)
slope: Operation = Operation("slope", "rule()")


def is_number_by_number(a: Value, z: Value) -> bool:
    """Whether each number of a follows from the same number of z, and from constants."""
    between = [value for value in walk([a], until=[z]) if value is not z]
    return a.shape == z.shape and all(value.op.formula or value.op.name == "constant" for value in between)


def activated(function: Any, z: Value, name: str | None = None) -> Value:
    """function(z), noted as an activation if it is one."""
    a = function(z)
    if not isinstance(a, Value):
        raise mistake(f"An activation must return a traced value, not {a!r:.60}.")
    return activation(a, z, setting=name) if a.op is not activation and is_number_by_number(a, z) else a


def last_function(a: Value) -> tuple[str | None, Value]:
    """The name of the function that has made an output, if it is known, and that function's z."""
    while a.op is layer_output:
        a = a.operands[0]
    inner = a.operands[0] if a.op is activation else a
    if inner.op.name in ("sigmoid", "exp", "softmax"):
        return inner.op.name, inner.operands[-1]
    is_telling = a.op is activation and a.setting not in ("sigmoid", "exp", "softmax")  # Anyone may use those names.
    return (a.setting, a.operands[1]) if is_telling else (None, a)
