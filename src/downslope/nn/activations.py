"""Activation functions, a = σ(z). Backpropagation works their slopes out from the operations that they use."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar

from downslope import checks, ops
from downslope.engine.tracing import Value, mistake
from downslope.nn import notes
from downslope.nn.formulas import Formula
from downslope.nn.rules import Rule


class Activation(Rule):
    """For one of your own on scalars, subclass this and write `rule`. A function of `ops` needs no class."""

    built_in: ClassVar[dict[str, type[Any]]] = {}
    needs = "rule(self, z) that returns a and its slope"

    def forward(self, z: Value) -> Value:
        raise NotImplementedError

    def __call__(self, z: Value) -> Value:
        function = (lambda z: notes.rule(z, setting=self)) if self.has_scalar_rule() else self.forward
        return notes.activated(function, z, self.name)

    @classmethod
    def of_function(cls, function: Any) -> "Activation":
        """It is traced once for layers of any width, so it must come to the same operations at two."""
        formula, other = (Formula.of(function, notes.input_rows(setting=(width, "z"))) for width in (2, 1))
        is_alone = all(notes.is_number_by_number(one.output, one.inputs[0]) for one in (formula, other))
        operations = formula.describe()["operations"][1:]
        if (
            not is_alone
            or operations != other.describe()["operations"][1:]
            or any(o["op"] == "random" for o in operations)
        ):
            raise mistake(
                "Here an activation must work on each number by itself, with no noise, and alike at every width. "
                "For others, build a ds.Model."
            )
        return Traced(formula)


@dataclass(frozen=True)
class Traced(Activation):
    """A user's function, as the operations that it uses. So it is saved without code."""

    formula: Formula

    @property
    def name(self) -> str:  # type: ignore[override]
        """Others go by a built-in name, and a user's `relu` may be any function."""
        return f"own {self.formula.name}" if self.formula.name in self.built_in else self.formula.name

    def forward(self, z: Value) -> Value:
        return self.formula(z)

    def describe(self) -> dict[str, Any]:
        return {"formula": self.formula.describe(), "custom": False}


class Identity(Activation):
    name = "identity"

    def forward(self, z: Value) -> Value:
        return z


class ReLU(Activation):
    name = "relu"

    def forward(self, z: Value) -> Value:
        return ops.maximum(z, 0)


@dataclass(frozen=True)
class LeakyReLU(Activation):
    name = "leaky_relu"
    slope: float = 0.01

    def __post_init__(self) -> None:
        checks.number("slope", self.slope)

    def forward(self, z: Value) -> Value:
        return ops.where(z > 0, z, self.slope * z)


class Sigmoid(Activation):
    name = "sigmoid"

    def forward(self, z: Value) -> Value:
        return ops.sigmoid(z)


class Tanh(Activation):
    name = "tanh"

    def forward(self, z: Value) -> Value:
        return ops.tanh(z)


class SELU(Activation):
    """Its constants keep mean 0 and variance 1 from layer to layer."""

    name = "selu"

    def forward(self, z: Value) -> Value:
        return 1.0507009873554805 * ops.where(z > 0, z, 1.6732632423543772 * ops.expm1(z))


class GELU(Activation):
    """z Φ(z), with the exact normal distribution Φ and not its tanh approximation."""

    name = "gelu"

    def forward(self, z: Value) -> Value:
        return z * (0.5 + 0.5 * ops.erf(z / sqrt(2)))


class SiLU(Activation):
    name = "silu"

    def forward(self, z: Value) -> Value:
        return z * ops.sigmoid(z)


class Softplus(Activation):
    name = "softplus"

    def forward(self, z: Value) -> Value:
        return ops.softplus(z)


@dataclass(frozen=True)
class Sine(Activation):
    name = "sine"
    frequency: float = 1.0

    def __post_init__(self) -> None:
        checks.number("frequency", self.frequency)

    def forward(self, z: Value) -> Value:
        return ops.sin(self.frequency * z)


class Exp(Activation):
    """An output for counts and rates, with the Poisson loss."""

    name = "exp"

    def forward(self, z: Value) -> Value:
        return ops.exp(z)


class Softmax(Activation):
    """eᶻ over its sum across the units."""

    name = "softmax"

    def forward(self, z: Value) -> Value:
        if z.n_units < 2:
            raise mistake('A softmax over one output is always 1. Use "sigmoid", or one output for each class.')
        return ops.softmax(z)
