"""A model's inputs, or its outputs: one value, a list or a dict. Data comes, and predictions go, in the same form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from downslope.errors import InputError


@dataclass(frozen=True)
class Ports:
    keys: tuple[Any, ...] | None
    """None for one value. A list's are its positions."""

    @classmethod
    def of(cls, given: Any) -> "Ports":
        if isinstance(given, Mapping):
            if not all(isinstance(key, str) for key in given):
                raise InputError(f"The names of inputs and outputs must be text, not {list(given)}.")
            return cls(tuple(given))
        return cls(tuple(range(len(given))) if isinstance(given, list | tuple) else None)

    @classmethod
    def restore(cls, keys: Any, n_values: int) -> "Ports":
        ports = cls.of(keys if keys in (None, list(range(n_values))) else dict.fromkeys(keys))
        if len(ports) != n_values:
            raise InputError("its inputs or outputs do not match their names")
        return ports

    def __len__(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    def names(self, whole: str) -> list[str]:
        """How a message calls each part of an argument."""
        return [whole] if self.keys is None else [f"{whole}[{key!r}]" for key in self.keys]

    def parts(self, given: Any, name: str) -> list[Any]:
        """In the order of the values. A list serves for a dict too."""
        if self.keys is None:
            return [given]
        if isinstance(given, Mapping) and given.keys() == set(self.keys):
            return [given[key] for key in self.keys]
        if isinstance(given, list | tuple) and len(given) == len(self.keys):
            return list(given)
        form = f"a list of {len(self)}" if self.keys[0] == 0 else f"a dict with the keys {list(self.keys)}"
        raise InputError(f"For this model, {name} must be {form}.")

    def each(self, given: Any, name: str) -> list[Any]:
        """Likewise, but one setting may stand for all, and a dict may leave some as None."""
        if self.keys is None or not isinstance(given, Mapping | list | tuple):
            return [given] * len(self)
        return self.parts(dict.fromkeys(self.keys) | dict(given) if isinstance(given, Mapping) else given, name)

    def pack(self, parts: list[Any]) -> Any:
        if self.keys is None:
            return parts[0]
        return parts if self.keys[0] == 0 else dict(zip(self.keys, parts, strict=True))
