"""The statements that take one row from the inputs to the outputs.

Operations on each number share a loop, a slice is no copy, and an array is used again once nothing needs what it held.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from downslope.engine.tracing import Value, constant
from downslope.errors import InputError
from downslope.export.c.definitions import Definitions
from downslope.export.c.text import TYPES, expression, literals, utf8
from downslope.export.operations import Codes, numbers_of
from downslope.export.statement import DType
from downslope.tables.text.grams import N_CODES, symbol_runs


class Place(NamedTuple):
    array: str
    start: int = 0

    def after(self, n_units: int) -> "Place":
        return Place(self.array, self.start + n_units)

    def at(self, index: str) -> str:
        return f"{self.array}[{self.start if index == '0' else f'{self.start} + {index}'.removeprefix('0 + ')}]"

    def __str__(self) -> str:
        return f"{self.array} + {self.start}" if self.start else self.array


class Body:
    def __init__(self, definitions: Definitions, dtypes: Mapping[Value, DType], inputs: Mapping[Value, Place]) -> None:
        self._definitions, self._dtypes, self._places = definitions, dtypes, dict(inputs)
        self._lines: list[str] = []
        self._arrays: dict[str, tuple[DType, int]] = {}
        self._n_waiting = Counter[str]()  # for each array, the reads that are still to come

    def statements(self, outputs: Sequence[Value], targets: Sequence[tuple[Place | None, DType]]) -> list[str]:
        """The outputs are written last, so they may lie where the inputs do. One without a place is returned."""
        loops = _loops(self._dtypes, outputs)
        reads = {last: [x for value in loop for x in value.operands if x not in loop] for last, loop in loops.items()}
        n_reads = Counter([*outputs, *(x for operands in reads.values() for x in operands)])
        for last, loop in loops.items():
            self._places[last] = place = self._view(last) or self._compute(last, list(loop))
            self._n_waiting[place.array] += n_reads[last]
            self._n_waiting.subtract(self._places[x].array for x in reads[last] if x.operands)

        kept = [self._kept(value) for value in outputs]
        ending = []
        for value, source, (target, dtype) in zip(outputs, kept, targets, strict=True):
            if target is None:
                ending.append(f"return (int){source.at('0')};")
            else:
                self._copy(target, dtype, source, value)
        arrays = [f"{TYPES[dtype]} {name}[{size}];" for name, (dtype, size) in self._arrays.items()]
        return [*arrays, *self._lines, *ending]

    def _kept(self, value: Value) -> Place:
        """An output that is an input is put aside, as another output may be written over it."""
        source = self._places[value]
        if source.array in self._arrays:
            return source
        place = self._array(value)
        self._n_waiting[place.array] += 1
        self._copy(place, self._dtypes[value], source, value)
        return place

    def _view(self, value: Value) -> Place | None:
        if value.op.name == "columns":
            return self._places[value.operands[0]].after(value.setting[0])
        if value.op.name == "concat":
            first, n_units = self._places[value.operands[0]], 0
            for part in value.operands:
                if self._places[part] != first.after(n_units):
                    return None
                n_units += part.n_units
            return first
        return None

    def _array(self, value: Value) -> Place:
        """The free one that has to grow least, or else a new one."""
        dtype, n_units = self._dtypes[value], value.n_units
        free = {name: n for name, (kind, n) in self._arrays.items() if kind == dtype and not self._n_waiting[name]}
        name = min(
            free, key=lambda one: (free[one] < n_units, abs(free[one] - n_units)), default=f"v{len(self._arrays)}"
        )
        self._arrays[name] = dtype, max(n_units, free.get(name, 0))
        return Place(name)

    def _compute(self, value: Value, loop: list[Value]) -> Place:
        place, dtype, x = self._array(value), self._dtypes[value], value.operands[0]
        if value.op.formula:
            self._each_number(place, loop)
        elif value.op.name == "concat":
            start = place
            for part in value.operands:
                self._copy(start, dtype, self._places[part], part)
                start = start.after(part.n_units)
        elif value.op.name == "take":
            positions = self._definitions.positions(value.setting.tolist())
            index = _index(value)
            self._loop(value, [f"{place.at(index)} = {self._places[x].at(f'{positions}[{index}]')};"])
        else:
            arguments = ", ".join(map(str, [place, *self._arguments(value)]))
            self._lines.append(f"{self._definitions.function(value.op.name, dtype)}({arguments});")
        return place

    def _arguments(self, value: Value) -> list[object]:
        """For the operation's part of `library.c`, after the result."""
        dtype, x, last = self._dtypes[value], value.operands[0], value.operands[-1]
        if value.op.name == "code_of":
            keys, codes = _sorted_keys(value.setting)
            tables = self._definitions.texts(keys), self._definitions.numbers(np.array(codes), dtype)
            return [self._places[x].at("0"), *tables, len(keys)]
        if value.op.name == "scores_of":
            scorer, (starts, symbols), positions = value.setting, symbol_runs(), self._definitions.positions
            characters = positions(starts), positions(symbols), len(starts)
            known = positions([*scorer.codes.tolist(), N_CODES])  # The last makes them all long.
            weights = (self._definitions.numbers(part, dtype) for part in (scorer.rarities, scorer.table))
            return [self._places[x].at("0"), *characters, known, *weights, *scorer.table.shape]
        operands = [self._place(operand, dtype) for operand in value.operands]
        match value.op.name:
            case "sum_units" | "max_units" | "first_largest":
                return [*operands, x.n_units]
            case "matmul":
                return [*operands, *last.shape]
            case "lookup":
                return [*operands, x.n_units, *last.shape]
            case "ramps":
                return [*operands, self._definitions.numbers(value.setting, dtype), *value.setting.shape[:2]]
        raise InputError(f'C has no form for "{value.op.name}".')

    def _each_number(self, place: Place, loop: list[Value]) -> None:
        names, lines, index = {value: f"t{number}" for number, value in enumerate(loop)}, [], _index(loop[-1])
        for value in loop:
            dtype = self._dtypes[value]
            operands = {
                letter: self._converted(names[x], x, dtype) if x in names else self._number(x, dtype)
                for letter, x in zip("xyz", value.operands, strict=False)
            }
            formula = expression(str(value.op.formula), operands, lambda f, t=dtype: self._definitions.function(f, t))
            result = place.at(index) if value is loop[-1] else f"const {TYPES[dtype]} {names[value]}"
            lines.append(f"{result} = {formula};")
        self._loop(loop[-1], lines)

    def _place(self, value: Value, dtype: DType) -> Place:
        is_constant = value.op is constant
        return Place(self._definitions.numbers(numbers_of(value), dtype)) if is_constant else self._places[value]

    def _number(self, value: Value, dtype: DType) -> str:
        if value.op is constant and value.n_units == 1:
            return literals(value.setting, dtype)[0]
        return self._converted(self._place(value, dtype).at(_index(value)), value, dtype)

    def _converted(self, text: str, value: Value, dtype: DType) -> str:
        return text if self._dtypes.get(value, dtype) == dtype else f"({TYPES[dtype]}){text}"

    def _copy(self, target: Place, dtype: DType, source: Place, value: Value) -> None:
        index = _index(value)
        self._loop(value, [f"{target.at(index)} = {self._converted(source.at(index), value, dtype)};"])

    def _loop(self, value: Value, lines: list[str]) -> None:
        start = "" if value.n_units == 1 else f"for (int i = 0; i < {value.n_units}; i++) "
        self._lines += [start + lines[0]] if len(lines) == 1 else [start + "{", *(f"    {x}" for x in lines), "}"]


def _index(value: Value) -> str:
    return "0" if value.n_units == 1 else "i"


def _loops(values: Mapping[Value, DType], outputs: Sequence[Value]) -> dict[Value, dict[Value, None]]:
    """Each value that is stored, with those that only its loop needs and then itself, all in order.

    No loop reaches across a product or its like. If it did, the sum of an ensemble would hold every member's output.
    """
    is_between = (bool(value.operands) and not value.op.formula and value.op.name != "columns" for value in values)
    stages = dict(zip(values, accumulate(is_between), strict=True))
    lasts: dict[Value, Value] = {}
    wishes: dict[Value, set[Value]] = {output: {output} for output in outputs}
    for value in reversed(list(values)):
        lasts[value] = last = wishes[value].pop() if len(wishes[value]) == 1 else value
        for x in value.operands:
            can_join = value.op.formula and x.op.formula and x.n_units == value.n_units and stages[x] == stages[value]
            wishes.setdefault(x, set()).add(last if can_join else x)
    loops: dict[Value, dict[Value, None]] = {value: {} for value in values if value.operands and lasts[value] is value}
    for value in values:
        if value.operands:
            loops[lasts[value]][value] = None
    return loops


def _sorted_keys(codes: Codes) -> tuple[list[bytes], list[float]]:
    """The library strips spaces. A string in C ends at a NUL, so a key with one can never be asked for."""
    known = {utf8(text).strip(): code for text, code in codes.known.items() if "\0" not in text}
    keys = sorted(known)
    return keys, [*(known[key] for key in keys), codes.unknown]
