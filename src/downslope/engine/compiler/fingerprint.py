"""A digest of a function and of everything that compiling it would freeze: its callees, constants and closures."""

import hashlib
from collections.abc import Callable, Iterator
from enum import EnumMeta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether a function is part of this package, and so is trusted with unchecked indices and the disk cache."""
    return str(getattr(function, "__module__", "")).startswith("downslope.")


def users_functions(kind: Any) -> list[FunctionType]:
    """The functions in a kind, however deep, that are not this package's."""
    if isinstance(kind, tuple):
        return [function for item in kind for function in users_functions(item)]
    return [kind] if isinstance(kind, FunctionType) and not is_ours(kind) else []


def is_built_into_numba(function: FunctionType) -> bool:
    """Whether Numba brings its own implementation of a function, and never looks at this one."""
    return str(function.__module__).partition(".")[0] in ("numpy", "numba", "random", "heapq")


def fingerprint(function: Callable[..., Any]) -> str:
    return hashlib.sha256("\n".join(_describe(function, (), set())).encode()).hexdigest()


def mentions(function: Callable[..., Any], attribute: str) -> bool:
    """Whether a function, or any that it can reach, uses this name."""
    return repr(attribute) in _describe(function, (), set())


def _names(code: CodeType) -> tuple[str, ...]:
    return code.co_names + tuple(name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[str]:
    """`names` are those that the function which reached this value mentions; they pick a module's attributes."""
    parts: list[Any] = []
    if isinstance(value, FunctionType) and not is_built_into_numba(value):
        if id(value) not in seen:
            seen.add(id(value))
            names = _names(value.__code__)
            parts = [value.__code__, value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
            parts += [value.__globals__[name] for name in names if name in value.__globals__]
        yield value.__qualname__
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, ModuleType):
        if (key := (id(value), names)) not in seen:
            seen.add(key)
            found = [vars(value)[name] for name in names if name in vars(value)]
            is_library = value.__name__.partition(".")[0] in ("numpy", "numba")  # whose modules appear as they are used
            parts = [item for item in found if not (is_library and isinstance(item, ModuleType))]
        yield value.__name__
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        parts = [len(value), *value]
    elif isinstance(value, EnumMeta):
        parts = [value.__qualname__, *value]
    elif isinstance(value, type):
        yield f"{value.__qualname__} {getattr(value, '_fields_', '')} {getattr(value, '_fields', '')}"
    elif hasattr(value, "py_func"):  # already compiled with numba.njit
        parts = [value.py_func]
    elif hasattr(value, "_dispatcher"):  # made by numba.vectorize
        parts = [value._dispatcher]
    elif callable(value) and hasattr(value, "__name__"):  # a library's function, whose repr holds its address
        yield f"{getattr(value, '__module__', '')}.{value.__name__}"
    else:
        yield repr(value)
    for part in parts:
        yield from _describe(part, names, seen)
