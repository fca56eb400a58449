"""Traced values as JSON and back. A file lists operations by name, and holds no code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from downslope import checks
from downslope.engine.tracing import OPERATIONS, Change, Parameter, Value, mistake, retraced, walk
from downslope.errors import InputError
from downslope.nn import notes

_NEVER_STORED = (
    "setting",
    "slope",
    "to_each_row",
    "transpose",
    "table_gradient",
    "ramps",
    "ramp_slopes",
    "ramp_gradient",
    "whole",
    "matrix_product",
    "column_maxima",
    "power_iteration",
)
_HAS_A_LAYER = notes.layer_output, notes.in_training


def describe_values(
    inputs: Sequence[Value], outputs: Sequence[Value], names: Mapping[notes.Named, str] | None = None
) -> dict[str, Any]:
    """Each operation names its operands by their places in the list, which starts with the inputs."""
    places = {value: place for place, value in enumerate(walk([*inputs, *outputs]))}
    operations = []
    for value in places:
        entry: dict[str, Any] = {"op": value.op.name, "of": [places[operand] for operand in value.operands]}
        operations.append(entry | ({} if value.setting is None else {"setting": _described(value, names or {})}))
    return {"operations": operations, "outputs": [places[output] for output in outputs]}


def _described(value: Value, names: Mapping[notes.Named, str]) -> Any:
    setting = value.setting
    if value.op.name == "constant":  # As text, since JSON has no infinity.
        return np.vectorize(repr, [object])(np.asarray(setting, object)).tolist()
    if value.op is notes.parameter:
        initializer = setting.parameter.initializer and setting.parameter.initializer.describe()
        return asdict(replace(setting.parameter, initializer=initializer)) | {"layer": names[setting.layer]}
    return setting.describe() if value.op is notes.rule else names[setting] if value.op in _HAS_A_LAYER else setting


def restore_values(
    description: Mapping[str, Any], restorers: Mapping[str, Callable[[Any], Any]] | None = None
) -> tuple[list[Value], list[Value]]:
    """The inputs and the outputs. Each operation checks its operands, as it did when it was traced.

    `restorers` make a "rule" and an "initializer" from their descriptions.
    """
    values: list[Value] = []
    layers: dict[str, notes.Named] = {}

    def at(place: Any) -> Value:
        return values[checks.whole("a place in the list of operations", place, least=0)]

    def layer(name: str) -> notes.Named:
        return layers.setdefault(name, notes.Named(str(name)))

    for entry in description["operations"]:
        name, setting = entry["op"], entry.get("setting")
        if name in _NEVER_STORED:
            raise InputError(f'the operation "{name}" has no place in a file')
        op = OPERATIONS[name]
        if op.name == "constant":
            setting = float(setting) if isinstance(setting, str) else np.array(setting, float).reshape(len(setting), -1)
        elif op is notes.parameter:
            setting = notes.Owned(layer(setting["layer"]), _parameter(setting, (restorers or {})["initializer"]))
        elif op is notes.rule:
            setting = (restorers or {})["rule"](setting)
        elif op is notes.layer_output or (op is notes.in_training and setting is not None):
            setting = layer(setting)
        values.append(op(*map(at, entry["of"]), setting=tuple(setting) if isinstance(setting, list) else setting))
    return [value for value in values if value.op is notes.input_rows], list(map(at, description["outputs"]))


def _parameter(stored: Mapping[str, Any], restore_initializer: Callable[[Any], Any]) -> Parameter:
    if len(stored["shape"]) not in (1, 2):
        raise InputError("a parameter is neither a vector nor a matrix")
    rate, decay = (checks.number(name, stored[name], least=0) for name in ("rate", "decay"))
    initializer = stored["initializer"] and restore_initializer(stored["initializer"])
    return Parameter(str(stored["name"]), tuple(stored["shape"]), initializer, rate, decay, bool(stored["is_learned"]))


def name_of(function: Any) -> str:
    return str(getattr(function, "name", None) or getattr(function, "__name__", type(function).__name__))


@dataclass(frozen=True, eq=False)
class Formula:
    """A user's function of traced values, as the operations that it came to. It learns nothing."""

    name: str
    inputs: tuple[Value, ...]
    output: Value

    @classmethod
    def of(cls, function: Callable[..., Any], *inputs: Value) -> "Formula":
        return cls.checked(name_of(function), inputs, function(*inputs))

    @classmethod
    def checked(cls, name: str, inputs: Sequence[Value], output: Any) -> "Formula":
        if not isinstance(output, Value):
            raise mistake(f"{name} must return a traced value, not {output!r:.60}.")
        for value in walk([output], until=inputs):
            if value.op in (notes.parameter, notes.rule, notes.input_rows) and not any(value is x for x in inputs):
                raise mistake(f"{name} can use its arguments and downslope.ops, but no layer, rule or other input.")
        return cls(str(name), tuple(inputs), output)

    def __call__(self, *arguments: Value, change: Change | None = None) -> Value:
        return retraced([self.output], dict(zip(self.inputs, arguments, strict=True)), change)[0]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, **describe_values(self.inputs, [self.output])}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> "Formula":
        inputs, (output,) = restore_values(description)
        return cls.checked(description["name"], inputs, output)

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula.restore, (self.describe(),)

    def __repr__(self) -> str:
        return self.name
