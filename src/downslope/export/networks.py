"""A network, or a model of any shape."""

from collections.abc import Sequence
from typing import Any

from downslope import ops
from downslope.engine.tracing import Value, constant
from downslope.export.statement import Export
from downslope.models.model import Model
from downslope.sharing import reads


def state_model(export: Export, model: Model) -> None:
    signature, graph, dtype = model.signature, model.graph, export.precision(model.dtype)
    names = _names(signature.inputs.keys, "input", [x.setting[1] for x in graph.inputs])
    inputs = [export.input(name, x.n_units, dtype) for name, x in zip(names, graph.inputs, strict=True)]
    outputs = _outputs(model, ops.concat(inputs))
    for name, value in zip(_names(signature.outputs.keys, "output", [None] * len(outputs)), outputs, strict=True):
        export.output(name, value, dtype)


def _names(keys: tuple[Any, ...] | None, stem: str, given: Sequence[str | None]) -> list[str]:
    """Each is named by its key in a dict, or by its `Input`, or else numbered."""
    return [
        key if isinstance(key, str) and key else name or f"{stem}{'' if keys is None else place}"
        for place, (key, name) in enumerate(zip(keys or [None], given, strict=True))
    ]


def through(model: Model, x: Value) -> Value:
    """What `model.predict` gives for x, in the precision of x."""
    return ops.concat(_outputs(model, x))


def of_each_class(p: Value, n_classes: int) -> Value:
    """A classifier with one output gives the probability of the second class, if there is one."""
    return p if p.n_units > 1 else p * [-1, 1] + [1, 0] if n_classes == 2 else p * 0 + 1


@reads
def _outputs(model: Model, x: Value) -> list[Value]:
    leaves = model.graph.leaves.items()
    weights = {leaf: constant(setting=model.parameters[name].reshape(leaf.shape).copy()) for name, leaf in leaves}
    return model.graph.on(x, leaves=weights)
