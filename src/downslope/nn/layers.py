"""Layers. Each is an equation on a (rows, units) value, and backpropagation follows from it.

A layer holds settings and no numbers: those belong to the `Model`. Calling one layer twice shares its parameters.
"""

from collections.abc import Callable
from typing import Any

from downslope import checks, ops
from downslope.engine.tracing import Parameter, Value, mistake, spelled
from downslope.nn import notes
from downslope.nn.activations import Activation
from downslope.nn.initializers import Constant, Initializer, SmallRandom
from downslope.nn.operations import lookup, sum_rows


def Input(n_units: int, name: str | None = None) -> Value:
    """Stands for the rows that a model is given, each of `n_units` numbers."""
    return notes.input_rows(setting=(n_units, notes.Named(name).name))


def _rows(x: Any) -> Value:
    if not (isinstance(x, Value) and x.shape[0] is None):
        raise mistake(f"A layer takes one traced value, which starts from ds.Input, and not {x!r:.60}.")
    return x


class Layer(notes.Named):
    def __init__(self, name: str | None, stem: str) -> None:
        super().__init__(name, stem)
        self._parameters: dict[str, Value] = {}

    def forward(self, x: Value) -> tuple[Value, Value]:
        """The output a, and the z that it is a function of."""
        raise NotImplementedError

    def __call__(self, x: Value) -> Value:
        return notes.layer_output(*self.forward(_rows(x)), setting=self)

    def parameter(self, role: str, shape: Any, initializer: Initializer | None = None, **factors: Any) -> Value:
        """Made by the first call, which settles its shape."""
        owned = notes.Owned(self, Parameter(role, shape, initializer, **factors))
        value = self._parameters.setdefault(role, notes.parameter(setting=owned))
        if value.setting.shape != shape:
            shapes = f"{spelled(value.setting.shape)}, and this call needs {spelled(shape)}"
            raise mistake(f"This layer has been used on another width. Its {role} are {shapes}. Make a new layer.")
        return value


class Dense(Layer):
    """z = x W + b and a = σ(z). `activation` is a name, an `Activation`, or your own function of a traced value."""

    def __init__(
        self,
        n_units: int,
        activation: Activation | str | Callable[[Value], Value] = "identity",
        *,
        bias: bool = True,
        initializer: Initializer | str = "glorot",
        name: str | None = None,
    ) -> None:
        super().__init__(name, "dense")
        if isinstance(activation, int | Value):
            raise mistake("Write Dense(n_units, activation)(x). The layer takes the number of its inputs from x.")
        self.n_units, self.bias = checks.whole("A layer's units", n_units), bias
        is_function = callable(activation) and not isinstance(activation, type)
        self.activation = activation if is_function else Activation.resolve(activation or "identity")
        self.initializer = Initializer.resolve(initializer)

    def forward(self, x: Value) -> tuple[Value, Value]:
        W = self.parameter("weights", (x.n_units, self.n_units), self.initializer)
        b = self.parameter("biases", (self.n_units,), decay=0) if self.bias else 0
        z = x @ W + b
        return notes.activated(self.activation, z), z


class Embedding(Layer):
    """Each code, from 0 to `n_categories` − 1, picks a row of learned numbers. Those of several go side by side."""

    def __init__(
        self, n_categories: int, n_units: int, *, initializer: Initializer | str | None = None, name: str | None = None
    ) -> None:
        super().__init__(name, "embedding")
        self.shape = checks.whole("n_categories", n_categories), checks.whole("A layer's units", n_units)
        checks.number("n_categories", n_categories, most=2**24)  # Beyond it, float32 cannot tell codes apart.
        self.initializer = Initializer.resolve(initializer or SmallRandom(0.1))

    def forward(self, codes: Value) -> tuple[Value, Value]:
        table = self.parameter("weights", self.shape, self.initializer)
        rows = ops.concat([lookup(codes[:, column], table) for column in range(codes.n_units)])
        return rows, rows


class LayerNorm(Layer):
    """Brings each row's units to mean 0 and variance 1, then gives them a learned gain and bias."""

    def __init__(self, epsilon: float = 1e-5, *, name: str | None = None) -> None:
        super().__init__(name, "norm")
        if isinstance(epsilon, int | Value):
            raise mistake(f"Write {type(self).__name__}()(x). It takes its width from x, and its argument is epsilon.")
        self.epsilon = checks.number("epsilon", epsilon, above=0, below=1)

    def forward(self, x: Value) -> tuple[Value, Value]:
        centred = x - ops.mean(x)
        x_hat = centred / ops.sqrt(ops.mean(centred**2) + self.epsilon)
        return self.rescaled(x_hat), x_hat

    def rescaled(self, x_hat: Value) -> Value:
        gains = self.parameter("gains", (x_hat.n_units,), Constant(1.0), decay=0)
        return x_hat * gains + self.parameter("biases", (x_hat.n_units,), decay=0)


class BatchNorm(LayerNorm):
    """The same for each unit, over the rows of a batch. Outside training, running statistics stand in for a batch's.

    Each batch moves those by the share `momentum`, as in PyTorch. A batch of one row has no variance, and moves none.
    """

    def __init__(self, epsilon: float = 1e-5, momentum: float = 0.1, *, name: str | None = None) -> None:
        super().__init__(epsilon, name=name)
        self.momentum = checks.number("momentum", momentum, least=0, most=1)

    def forward(self, x: Value) -> tuple[Value, Value]:
        means = self.parameter("means", (x.n_units,), is_learned=False)
        variances = self.parameter("variances", (x.n_units,), Constant(1.0), is_learned=False)
        from_history = (x - means) / ops.sqrt(variances + self.epsilon)

        n = notes.n_rows()
        mean = sum_rows(x) / n
        centred = x - mean
        variance = sum_rows(centred**2) / n
        from_batch = centred / ops.sqrt(variance + self.epsilon)
        for running, seen in (means, mean), (variances, variance * n / (n - 1)):
            from_batch = notes.assign(
                from_batch, running, ops.where(n > 1, running + self.momentum * (seen - running), running)
            )

        x_hat = notes.in_training(from_batch, from_history, setting=self)
        return self.rescaled(x_hat), x_hat


class Dropout:
    """In training, zeroes each number with probability `rate`, and scales the others up to keep the mean."""

    def __init__(self, rate: float) -> None:
        self.rate = checks.number("dropout", rate, least=0, below=1)

    def __call__(self, x: Value) -> Value:
        dropped = ops.where(ops.random(_rows(x)) < self.rate, 0, x / (1 - self.rate))
        return notes.in_training(dropped, x) if self.rate else x
