"""Pickles that outlive the layout of the code: they hold a public name and versioned model data, as a file does."""

import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from downslope.migration.pickles import as_version_1
from downslope.migration.versions import FORMAT_VERSION
from downslope.model_file import ModelFile

_PACKAGE = sys.modules["downslope"]


def unpickle(name: str | type) -> Any:
    """For `pickle` to call: an empty instance of a public class, as in "Network", or of a variant, "Loss:poisson"."""
    kind: Any = name
    if isinstance(name, str):
        public, _, variant = name.partition(":")
        kind = next(one for one in _family(getattr(_PACKAGE, public)) if variant in ("", _variant_name(one)))
    return kind.__new__(kind)


unpickle.__module__ = "downslope"


class PubliclyNamed:
    """For a class whose attributes are all public: its pickles do not say which module it is in."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind, public = type(self), _public_class(type(self))
        variant = _variant_name(kind)
        name = public.__name__ if kind is public else f"{public.__name__}:{variant}" if variant else kind
        return unpickle, (name,), self.__getstate__()


class ModelData(NamedTuple):
    kind: str
    description: Mapping[str, Any]
    tensors: Mapping[str, Any] = {}
    rules: Sequence[Any] = ()
    """Those that the description has, in its order. A pickle keeps the user's own, which a file cannot."""
    objects: Mapping[str, Any] = {}
    """What else pickles without a private name: other models, and the user's objects."""
    covers: Collection[str] | None = None
    """The attributes that all this stands for, if not every one. The rest, such as a user's own, go as they are."""


class PickledAsData(PubliclyNamed):
    """For a class with private parts. `copy` and `deepcopy` go the same way."""

    def _to_data(self) -> ModelData:
        raise NotImplementedError

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        data = self._to_data()
        others = {} if data.covers is None else {k: v for k, v in vars(self).items() if k not in data.covers}
        model = json.loads(json.dumps(data.description, default=lambda array: array.tolist()))
        tensors = {name: np.array(array) for name, array in data.tensors.items()}  # The pickler reads them later.
        own = [rule for rule in data.rules if rule.describe()["custom"]]
        parts = {"tensors": tensors, "rules": own, "objects": dict(data.objects)}
        return others | {"downslope": {"version": FORMAT_VERSION, "kind": data.kind, "model": model, **parts}}

    def __setstate__(self, state: Any) -> None:
        if not (isinstance(state, dict) and "downslope" in state):
            state = as_version_1(_public_class(type(self)).__name__, state)
        data = state["downslope"]
        vars(self).update({name: value for name, value in state.items() if name != "downslope"})
        description = deepcopy(data["model"])
        rules = _link_rules(description, data["rules"])
        tensors = {
            name: np.require(array, None, ["W", "A"]) for name, array in data["tensors"].items()
        }  # not a memory map
        file = ModelFile.of(data["version"], data["kind"], description, tensors, is_pickle=True)
        self._from_data(file, rules, data["objects"])


def _link_rules(description: Any, rules: Sequence[Any]) -> dict[str, Any]:
    """Give each of the user's rules a name of its own in the description, since two classes may share one."""
    unused = [rule for rule in rules if rule.describe()["custom"]]
    linked: dict[str, Any] = {}
    for entry in _dicts_in(description) if unused else ():
        if entry.get("custom") is True and entry in (described := [rule.describe() for rule in unused]):
            rule = unused.pop(described.index(entry))
            entry["name"] = f"{rule.name} {len(linked)}"
            linked[entry["name"]] = rule
    return linked


def _dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _dicts_in(item)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("downslope.")


def _public_class(kind: type) -> type:
    """The nearest among it and its bases, or else itself."""
    return next((base for base in kind.__mro__ if _is_ours(base) and base.__name__ in _PACKAGE.__all__), kind)


def _variant_name(kind: type) -> str | None:
    return name if _is_ours(kind) and isinstance(name := vars(kind).get("name"), str) else None


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
