"""Writes the source of a kernel from the formulas of neighbouring nodes.

Sizes, offsets and settings are arguments, so the source depends only on which operations meet, and one compiled
kernel serves every model in which they do. No text of a user's, or of a model file, is part of it.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from downslope.engine.language import random, vector_math, words
from downslope.engine.lowering.nodes import OVER_UNITS, Node
from downslope.engine.lowering.schedule import Loop
from downslope.engine.lowering.simplify import BUILT_IN_NUMBERS
from downslope.engine.runtime.jobs import Kernel
from downslope.engine.tracing import OPERAND

_NAMES: dict[str, Any] = {
    "__name__": __name__,
    **{name: getattr(math, name) for name in (*vector_math.VECTOR_FORMS, "sqrt", "inf")},
    **{name: getattr(words, name) for name in ("simd", "real", "where", "larger")},
    **{name: getattr(random, name) for name in ("random_key", "uniform")},
    "pow": vector_math.power,
}
_SLOW = re.compile(r"exp|log|sin|cos|tanh|erf|pow|rule")
_ONCE, _EACH_UNIT, _EACH_NUMBER = range(3)


@dataclass(frozen=True)
class Fused:
    kernel: Kernel
    arguments: list[Any]
    """A node stands for its buffer, a rule for its settings, and `TOTALS` for the totals."""
    loops: Sequence[Loop]
    costs: list[int]
    """For each loop, the cycles that a vector takes."""


TOTALS = "totals"


def over_rows(loops: Sequence[Loop], inline: Collection[Node]) -> Fused:
    """One kernel that takes a slab through these loops."""
    writer = _Writer(inline)
    costs = [writer.loop(loop) for loop in loops]
    return Fused(writer.kernel(), writer.arguments, loops, costs)


def over_tensor(result: Node, inline: Collection[Node], transposed: bool = False) -> Fused:
    """A kernel that fills a block of a tensor's stored rows. Its first arguments are the tensor and their length.

    All that it reads must be stored in the tensor's order, which `transposed` tells if a side of 1 is to be repeated.
    """
    writer = _TensorWriter(inline)
    cost = writer.fill(result, transposed)
    return Fused(writer.kernel("out", "length"), writer.arguments, (), [cost])


class _Writer:
    def __init__(self, inline: Collection[Node]) -> None:
        self.arguments: list[Any] = []
        self._inline = inline
        self._buffers: dict[Node, str] = {}
        self._lines: list[str] = []
        self._levels: tuple[list[str], ...] = [], [], []  # the statements of the present loop, by how often they run
        self._names: dict[Any, tuple[str, int]] = {}  # what this loop has at hand, with its level
        self._n_names = 0

    def kernel(self, *first: str) -> Kernel:
        parameters = ", ".join(["part", *first, *(f"a{i}" for i in range(len(self.arguments)))])
        return _compiled_from("\n    ".join([f"def fused({parameters}):", "size = part.size", *self._lines]))

    def loop(self, loop: Loop) -> int:
        self._levels, self._names = ([], [], []), {}
        starts, ends, stores = [], [], []
        for member in loop.members:
            if member.name in OVER_UNITS:
                so_far, term = f"{self._buffer(member)}[0, row]", self._value(member.operands[0])
                is_sum = member.name == "sum_units"
                starts.append(f"{so_far} = {0.0 if is_sum else '-inf'}")
                stores.append(f"{so_far} = {so_far} + {term}" if is_sum else f"{so_far} = larger({so_far}, {term})")
            elif member.name == "total":
                total = self._let(_ONCE, "real(0)")
                stores.append(f"{total} += where(row < size, {self._value(member.operands[0])}, 0)")
                ends.append(f"{self._argument(TOTALS)}[part.number, {member.setting}] = {total}")
            else:
                self._names[member] = self._computed(member)
        for member, spent in loop.stored.items():  # These come last, since they may overwrite what the others read.
            if member.name not in OVER_UNITS:
                self._buffers[member] = self._buffer(member if spent is None else spent)
                stores.append(f"{self._buffers[member]}[{_unit(member)}, row] = {self._value(member)}")
        once, each_unit, each_number = self._levels
        body = [*each_unit, *_block("for row in simd(size):", each_number + stores)]
        if loop.n_units > 1:
            body = _block(f"for unit in range({self._argument(loop.n_units)}):", body)
        self._lines += [*once, *(_block("for row in simd(size):", starts) if starts else ()), *body, *ends]
        return _cost(each_number + stores)

    def _value(self, node: Node) -> str:
        waiting = [node]  # Not by recursion: the gradient of a layer that is called 500 times is a sum that deep.
        while waiting:
            last = waiting.pop()
            needed = last.operands if last in self._inline and last.name != "columns" else ()
            if unknown := [operand for operand in needed if operand not in self._names]:
                waiting += last, *reversed(unknown)
            elif last not in self._names:
                self._names[last] = self._computed(last) if last in self._inline else self._loaded(last)
        return self._names[node][0]

    def _level(self, node: Node) -> int:
        return _EACH_NUMBER if node.has_rows else _EACH_UNIT if node.n_units > 1 else _ONCE

    def _index(self, node: Node) -> str:
        return f"{_unit(node)}, row" if node.has_rows else f"0, {_unit(node)}"

    def _loaded(self, node: Node) -> tuple[str, int]:
        return self._let(level := self._level(node), f"real({self._buffer(node)}[{self._index(node)}])"), level

    def _computed(self, node: Node) -> tuple[str, int]:
        level = self._level(node)
        match node.name:
            case "number" if node.setting in BUILT_IN_NUMBERS:
                return self._let(level, f"real({node.setting:.0f})"), level
            case "number":
                return self._argument(node.setting), level
            case "columns":
                first = self._argument(node.setting)
                return self._let(level, f"{self._buffer(node.operands[0])}[{first} + {_unit(node)}, row]"), level
            case "n_rows":
                return self._let(level, "real(part.control.rows)"), level
            case "random":
                key = self._let(
                    _ONCE, f"random_key(part.control.seed, {self._argument(node.setting)}, part.control.step)"
                )
                first = self._let(_EACH_UNIT, f"{_unit(node)} * part.control.capacity + part.start")
                return self._let(level, f"uniform({key}, {first} + row)"), level
        operands = [self._value(operand) for operand in node.operands]
        if node.name in ("rule", "slope"):
            return self._from_rule(node, operands)[node.name == "slope"], level
        names = dict(zip("xyz", operands, strict=False))
        return self._let(level, f"real({OPERAND.sub(lambda name: names[name[0]], node.formula or '')})"), level

    def _from_rule(self, node: Node, operands: list[str]) -> tuple[str, str]:
        """A rule on scalars gives its value and its slope from one call."""
        key, rule, level = (id(node.setting), *operands), node.setting, self._level(node)
        if key not in self._names:
            pair = self._let(level, f"{self._argument(type(rule).rule)}({self._argument(rule)}, {', '.join(operands)})")
            self._levels[level].append(f"{pair}_rule, {pair}_slope = {pair}")
            self._names[key] = pair, level
        pair = self._names[key][0]
        return f"real({pair}_rule)", f"real({pair}_slope)"

    def _let(self, level: int, expression: str) -> str:
        self._n_names += 1
        self._levels[level].append(f"v{self._n_names} = {expression}")
        return f"v{self._n_names}"

    def _argument(self, argument: Any) -> str:
        self.arguments.append(argument)
        return f"a{len(self.arguments) - 1}"

    def _buffer(self, node: Node) -> str:
        if node not in self._buffers:
            self._buffers[node] = self._argument(node)
        return self._buffers[node]


class _TensorWriter(_Writer):
    """Here `unit` counts a tensor's stored rows and `row` the numbers in one. The padding after them stays 0."""

    def fill(self, result: Node, transposed: bool) -> int:
        self._shape, self._order = result.shape, (1, 0) if transposed else (0, 1)
        store = f"out[unit, row] = where(row < length, {self._value(result)}, 0)"
        once, _, each_number = self._levels
        numbers = _block("for row in simd(length):", [*each_number, store])
        self._lines += [*once, *_block("for unit in range(part.start, part.start + size):", numbers)]
        return _cost(each_number)

    def _level(self, node: Node) -> int:
        return _ONCE if node.shape == (1, 1) else _EACH_NUMBER

    def _index(self, node: Node) -> str:
        runs = [node.shape[axis] == self._shape[axis] and node.shape != (1, 1) for axis in self._order]
        return f"{'unit' if runs[0] else 0}, {'row' if runs[1] else 0}"


def _unit(node: Node) -> str:
    return "unit" if node.n_units > 1 else "0"


def _block(head: str, body: Sequence[str]) -> list[str]:
    return [head, *(f"    {line}" for line in body)]


def _cost(statements: Sequence[str]) -> int:
    return 1 + len(statements) // 2 + 8 * sum(bool(_SLOW.search(statement)) for statement in statements)


@cache
def _compiled_from(source: str) -> Kernel:
    namespace = dict(_NAMES)
    exec(compile(source, "<fused kernel>", "exec"), namespace)
    kernel: Kernel = namespace["fused"]
    return kernel
