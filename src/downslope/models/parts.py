"""Layers in more than one model: cutting a part out of a graph, and using a graph inside another."""

import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from downslope.engine import Array
from downslope.engine.tracing import Value, mistake, retraced, spelled, walk
from downslope.errors import InputError, suggestion
from downslope.nn import notes
from downslope.nn.graph import Graph

_last_use: "weakref.WeakKeyDictionary[notes.Named, int]" = weakref.WeakKeyDictionary()


class Twins:
    """New layers in the place of a graph's. They wish for the same names, and start from these numbers."""

    def __init__(self, graph: Graph, numbers: Mapping[str, Array] = {}, drawn: Mapping[str, Array] = {}) -> None:
        self._graph = graph
        self._layers = {layer: notes.Named(None, layer.stem, wish=name) for layer, name in graph.names.items()}
        self.leaves: dict[Value, Value] = {}
        for name, leaf in graph.leaves.items():
            layer = self._layers[leaf.setting.layer]
            owned = replace(leaf.setting, layer=layer, start=numbers.get(name), drawn=drawn.get(name))
            self.leaves[leaf] = notes.parameter(setting=owned)

    @property
    def layers(self) -> list[notes.Named]:
        return list(self._layers.values())

    def on(self, inputs: Sequence[Any]) -> list[Value]:
        for given, expected in zip(inputs, self._graph.inputs, strict=True):
            if not (isinstance(given, Value) and given.shape == expected.shape):
                shown = f"one of {spelled(given.shape)}" if isinstance(given, Value) else "data: use predict for that"
                raise mistake(f"As a layer, this model takes a traced value of {spelled(expected.shape)}, not {shown}.")
        return self.retraced(self._graph.outputs, dict(zip(self._graph.inputs, inputs, strict=True)))

    def retraced(self, outputs: Sequence[Value], instead: Mapping[Value, Value]) -> list[Value]:
        def renamed(value: Value, operands: list[Value]) -> Value | None:
            is_named = isinstance(value.setting, notes.Named)
            return value.op(*operands, setting=self._layers[value.setting]) if is_named else None

        return retraced(outputs, {**self.leaves, **instead}, renamed)


def cut(graph: Graph, start: str | Value | None, end: str | Value | None) -> tuple[Graph, dict[str, str]]:
    """The part between two values, and for each of its parameters the name that it has in the whole."""
    twins, instead = Twins(graph), {}
    if start is not None:
        first = _value_at(graph, start)
        instead[first] = notes.input_rows(setting=(first.n_units, None))
    outputs = twins.retraced(graph.outputs if end is None else [_value_at(graph, end)], instead)
    used = {value for value in walk(outputs) if value.op is notes.input_rows}
    if instead and used != set(instead.values()):
        raise InputError("The part cannot start there: its end must depend on that value, and on nothing before it.")
    part = Graph.checked([x for x in (*instead.values(), *graph.inputs) if x in used], outputs)
    old_names = {twins.leaves[leaf]: name for name, leaf in graph.leaves.items()}
    return part, {name: old_names[leaf] for name, leaf in part.leaves.items()}


def _value_at(graph: Graph, given: str | Value) -> Value:
    if isinstance(given, Value):
        if given not in set(graph.values):
            raise mistake("This value is not part of the model. Give the name of a layer.")
        return given
    calls = [value for name, value in graph.layer_outputs() if name == given]
    if len(calls) > 1:
        raise InputError(f'The layer "{given}" is used {len(calls)} times. Give the traced value that is meant.')
    if not calls:
        raise InputError(f'There is no layer "{given}". {suggestion(str(given), graph.names.values())}')
    return calls[0]


def name_in(graph: Graph, layer: Any) -> str:
    """Of a layer, or as it is given."""
    if isinstance(layer, notes.Named) and layer in graph.names:
        return graph.names[layer]
    if not isinstance(layer, str):
        raise InputError("frozen must list this model's own layers, their names, or models that it uses as layers.")
    return layer


def warn_of_layers_in_use(graph: Graph, is_meant: bool) -> None:
    """In Keras, layers carry their weights from model to model. Someone who expects that here must be told."""
    key = hash(graph.outputs)
    if not is_meant and any(_last_use.get(layer, key) != key for layer in graph.names if not layer.wish):
        warnings.warn(
            "These layers are part of another Model too, but each Model has weights of its own, so this one starts "
            "untrained. To take trained weights over, use other.part(value). If new ones are meant, pass a seed.",
            stacklevel=3,
        )
    _last_use.update(dict.fromkeys(graph.names, key))
