"""What stands before the function: constant arrays, and the helpers of `library.c` that it calls. All is static."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from downslope.engine.language import vector_math
from downslope.export.c.text import LONGEST_STRING, TYPES, literals, string
from downslope.export.statement import DType

_WIDTH = 120


@cache
def library() -> dict[str, str]:
    """Its parts, by name."""
    parts = re.split(r"^//// (\w+)\n", files(__package__).joinpath("library.c").read_text("utf-8"), flags=re.MULTILINE)
    return {name: text.strip() for name, text in zip(parts[1::2], parts[2::2], strict=True)}


class Definitions:
    """Each name starts with the prefix, so that several models can be included in one file."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.helpers: dict[str, str] = {}
        self.arrays: list[str] = []
        self._names: dict[tuple[str, Any], str] = {}

    def function(self, name: str, dtype: DType) -> str:
        """The name in C of the library's function for this precision, or else of libm's."""
        suffix = "f" if dtype == np.float32 else ""
        if name not in library():
            return {"abs": "fabs"}.get(name, name) + suffix
        own = f"{self.prefix}_{name}{suffix}"
        if own not in self.helpers:
            text = self.filled(library()[name], dtype, own)  # What it calls is defined first.
            self.helpers[own] = text
        return own

    def filled(self, template: str, dtype: DType, own: str = "") -> str:
        """See the top of `library.c`."""
        is_single = dtype == np.float32
        words = {"self": own, "prefix": self.prefix, "real": TYPES[dtype], "f": "f" if is_single else ""}
        template = re.sub(r"\$\[(.*?) \| (.*?)\]", lambda pair: pair[1 if is_single else 2], template)
        template = re.sub(r"\$(\w+)<(\w+)>", lambda call: _polynomial(call[1], call[2], dtype), template)
        called = (name for name in Template(template).get_identifiers() if name not in words)
        return Template(template).substitute(words, **{name: self.function(name, dtype) for name in called})

    def numbers(self, numbers: Any, dtype: DType) -> str:
        key = TYPES[dtype], (numbers.dtype, numbers.tobytes())
        return self._names.get(key) or self._array(key, literals(numbers, dtype))

    def positions(self, positions: Sequence[int]) -> str:
        key = "short" if max(positions) < 2**15 else "long", tuple(positions)
        return self._names.get(key) or self._array(key, [str(position) for position in positions])

    def texts(self, texts: Sequence[bytes]) -> str:
        key = "char *const", tuple(texts)
        return self._names.get(key) or self._array(key, [self._text(text) for text in texts])

    def _text(self, text: bytes) -> str:
        if len(text) <= LONGEST_STRING:
            return string(text)
        return self._array(("char", text), [f"'\\{byte:o}'" for byte in (*text, 0)])

    def _array(self, key: tuple[str, Any], items: list[str]) -> str:
        name = self._names[key] = f"{self.prefix}_c{len(self.arrays)}"
        step = max(1, (_WIDTH - 4) // (max(map(len, items)) + 2))
        lines = "".join(f"    {', '.join(items[start : start + step])},\n" for start in range(0, len(items), step))
        self.arrays.append(f"static const {key[0]} {name}[{len(items)}] = {{\n{lines}}};")
        return name


def _polynomial(name: str, x: str, dtype: DType) -> str:
    """By Horner's rule in x², so that the even and the odd terms do not wait for each other."""
    coefficients = literals(vector_math.COEFFICIENTS[name][dtype == np.float64], dtype)
    pairs = [f"({a} + {b} * {x})" for a, b in zip(coefficients[::2], coefficients[1::2], strict=False)]
    pairs += coefficients[2 * len(pairs) :]
    return "(" + f"\n        + {x} * {x} * (".join(pairs) + ")" * len(pairs)
