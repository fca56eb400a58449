"""`Graph`: the operations from a model's inputs to its outputs, with a name for each layer and parameter."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, count
from typing import Any

from downslope.engine.tracing import Parameter, Value, mistake, retraced, walk
from downslope.errors import InputError, suggestion
from downslope.nn import notes
from downslope.nn.activations import Activation
from downslope.nn.formulas import describe_values, restore_values
from downslope.nn.initializers import Initializer
from downslope.nn.operations import broadcast
from downslope.nn.rules import Rules

_READ_BY_ROWS = "lookup", "ramps"
_MIX_ROWS = "sum_rows", "n_rows", "assign", "random"


class Graph:
    """It holds no numbers and never changes, so models can share it."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.values = walk(outputs)
        self._check_inputs()
        self.n_inputs, self.n_outputs = (sum(value.n_units for value in side) for side in (inputs, outputs))
        self.names = _named_layers(self.values)
        self.leaves: dict[str, Value] = {}
        """Each parameter's value, by its name."""
        for value in self.values:
            if value.op is notes.parameter:
                name = f"{self.names[value.setting.layer]}.{value.setting.parameter.name}"
                if self.leaves.setdefault(name, value) is not value:
                    raise mistake(f'Two parameters are named "{name}".')
        tables = {value.operands[1] for value in self.values if value.op.name in _READ_BY_ROWS}
        products = [value for value in self.values if value.op.name == "matmul"]
        hidden = {value.operands[1] for value in walk(p.operands[0] for p in products) if value.op.name == "matmul"}
        self.parameters: list[Parameter] = [
            replace(leaf.setting.parameter, name=name, by_rows=leaf in tables, is_hidden=leaf in hidden)
            for name, leaf in self.leaves.items()
        ]
        self.has_modes = any(value.op is notes.in_training for value in self.values)

    def _check_inputs(self) -> None:
        used = {value for value in self.values if value.op is notes.input_rows}
        for place, value in enumerate(self.inputs):
            if value not in used:
                which = f'"{value.setting[1]}"' if value.setting[1] else f"number {place + 1}"
                raise mistake(f"The input {which} is unused, or listed twice: no output depends on it.")
            used.remove(value)
        if used:
            raise mistake(f"The outputs depend on an Input({used.pop().n_units}) that is not among the model's inputs.")

    def __deepcopy__(self, _: object) -> "Graph":
        return self

    def on(
        self,
        x: Value,
        wanted: Sequence[Value] | None = None,
        *,
        is_training: bool = False,
        frozen: Collection[str] = (),
        leaves: Mapping[Value, Value] | None = None,
    ) -> list[Value]:
        """The outputs, or the wanted values, for rows x that hold the inputs side by side."""
        stops = accumulate(value.n_units for value in self.inputs)
        instead = {value: x[:, stop - value.n_units : stop] for value, stop in zip(self.inputs, stops, strict=True)}
        held = {self.leaves[p.name].setting.layer for p in self.parameters if p.name in frozen and not p.is_learned}

        def choose(value: Value, operands: list[Value]) -> Value | None:
            if value.op is not notes.in_training:
                return None
            return operands[0] if is_training and value.setting not in held else operands[1]

        return retraced(self.outputs if wanted is None else wanted, {**instead, **(leaves or {})}, choose)

    def learned(self, frozen: Collection[str] = ()) -> list[Value]:
        return [self.leaves[p.name] for p in self.parameters if p.is_learned and p.name not in frozen]

    def named(self, by_leaf: Mapping[Value, Value]) -> dict[str, Value]:
        """By the parameters' names. The last layer's come first, as they do on the way back."""
        return {name: by_leaf[leaf] for name, leaf in reversed(self.leaves.items()) if leaf in by_leaf}

    def feeds(self, tensors: Any) -> dict[Value, Any]:
        """For `Program.record`."""
        return {leaf: tensors.matrix(name) for name, leaf in self.leaves.items()}

    def layer_outputs(self) -> list[tuple[str, Value]]:
        """For each call of a layer, in order, its name and its note."""
        return [(self.names[value.setting], value) for value in self.values if value.op is notes.layer_output]

    def parameters_of(self, names: Sequence[str]) -> frozenset[str]:
        """Each name is a parameter's, or a layer's, which stands for all of its parameters."""
        if not names:
            return frozenset()
        by_name: dict[str, list[str]] = {}
        for name, leaf in self.leaves.items():
            by_name.setdefault(self.names[leaf.setting.layer], []).append(name)
        by_name |= {name: [name] for name in self.leaves}
        for name in names:
            if name not in by_name:
                raise InputError(f'There is no layer or parameter "{name}". {suggestion(str(name), by_name)}')
        return frozenset(parameter for name in names for parameter in by_name[name])

    def describe(self) -> dict[str, Any]:
        return describe_values(self.inputs, self.outputs, self.names)

    @classmethod
    def restore(cls, description: Mapping[str, Any], rules: Rules) -> "Graph":
        restorers = {
            "rule": lambda rule: Activation.restore(rule, rules),
            "initializer": lambda rule: Initializer.restore(rule, rules),
        }
        return cls.checked(*restore_values(description, restorers))

    @classmethod
    def checked(cls, inputs: Sequence[Any], outputs: Sequence[Any]) -> "Graph":
        """From a user or a file."""
        for value in inputs:
            if not (isinstance(value, Value) and value.op is notes.input_rows):
                raise mistake(f"A model's inputs come from ds.Input, and {value!r:.60} does not.")
        for value in outputs:
            if not isinstance(value, Value):
                raise mistake(f"A model's outputs are traced values, as in ds.Dense(1)(x), and not {value!r:.60}.")
        if not (inputs and outputs):
            raise mistake("A model needs at least one input and one output.")
        graph = cls(inputs, [out if out.shape[0] is None else broadcast(out, setting=(None, 1)) for out in outputs])
        for value in walk(graph.on(notes.input_rows(setting=(graph.n_inputs, None)))):
            if value.op.name in _MIX_ROWS:
                raise mistake(f'A prediction must follow from its own row alone, so it cannot use "{value.op.name}".')
        return graph


def _named_layers(values: Sequence[Value]) -> dict[notes.Named, str]:
    owners = (value.setting.layer if value.op is notes.parameter else value.setting for value in values)
    layers = list(dict.fromkeys(owner for owner in owners if isinstance(owner, notes.Named)))
    given = Counter(layer.name for layer in layers if layer.name)
    for name, n_layers in given.items():
        if n_layers > 1:
            raise mistake(f'{n_layers} layers are named "{name}". To share weights, call one layer twice.')
    names, taken, numbers = dict[notes.Named, str](), set(given), {layer.stem: count(1) for layer in layers}
    for layer in sorted(layers, key=lambda layer: layer.wish is None):
        name = layer.name or layer.wish or ""
        while not name or (not layer.name and name in taken):
            name = f"{layer.stem}{next(numbers[layer.stem])}"
        names[layer] = name
        taken.add(name)
    return {layer: names[layer] for layer in layers}
