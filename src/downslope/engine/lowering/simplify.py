"""Rewrites traced values as nodes that do less work, and joins to each product the steps that its tile can do."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from downslope.engine.language.tile_shapes import ADD_BIAS, GATE, MULTIPLY, RECTIFY
from downslope.engine.lowering.nodes import SUMS_OVER_ROWS, Node
from downslope.engine.tracing import OPERATIONS, Shape, Value, common_shape, walk

BUILT_IN_NUMBERS = (0.0, 1.0, -1.0)
"""These become part of a kernel. Any other is its argument, so that a new setting compiles nothing."""

_PAIRS = frozenset(("add", "subtract"))


def simplified(outputs: Sequence[Value]) -> list[Node]:
    builder = _Builder()
    nodes: dict[Value, Node] = {}
    for value in walk(outputs):
        nodes[value] = builder.translate(value, [nodes[operand] for operand in value.operands])
    results = [nodes[output] for output in outputs]
    _join_products(results)
    return results


class _Builder:
    """Makes each node once, however often it is asked for."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Node] = {}
        self._vanishing: set[Node] = set()
        self._n_streams = 0
        self.zero, self.one = self.number(0.0), self.number(1.0)
        self._vanishing.add(self.zero)
        self.is_data = self.node("is_data", [], (None, 1), "where(row < size, 1, 0)")

    def translate(self, value: Value, operands: list[Node]) -> Node:
        name, shape, setting, formula = value.op.name, value.shape, value.setting, value.op.formula
        match name:
            case "input" | "parameter" | "setting" | "whole":
                return Node("fed", (), shape, None, value)
            case "constant":
                return self.number(setting) if isinstance(setting, float) else Node("array", (), shape, None, setting)
            case "position" if shape[1] == 1:
                return self.zero
            case "random":
                self._n_streams += 1  # Streams below 100 are the drivers'.
                return Node(name, (), shape, formula, 99 + self._n_streams)
            case "to_each_row":
                return self.map("where", self.is_data, operands[0], self.zero)
            case "columns":
                return self.columns(operands[0], *setting)
            case "sum_units" | "max_units" | "concat" if len(operands) == 1 and operands[0].shape == shape:
                return operands[0]
            case "matmul":
                x, y = operands
                if x.name == "transpose":
                    return self.sum_over_rows("outer_sum", [x.operands[0], y], shape)
                matrix = y.operands[0] if y.name == "transpose" else y
                if matrix.name == "number":
                    return self.map("multiply", x, matrix)
                return self.node("product", [x, matrix], shape, setting=(y is not matrix, 0))
            case _ if name in SUMS_OVER_ROWS:
                return self.sum_over_rows(name, operands, shape, setting)
            case _ if formula == "x":
                return self.widened(operands[0], shape)
            case _ if formula is not None and operands and setting is None:
                return self.map(name, *operands)
        return self.node(name, operands, shape, formula, setting)

    def node(
        self, name: str, operands: Sequence[Node], shape: Shape, formula: str | None = None, setting: Any = None
    ) -> Node:
        key = name, *operands, shape, setting if name in ("number", "columns", "product") else id(setting)
        if key not in self._made:
            node = self._made[key] = Node(name, tuple(operands), shape, formula, setting)
            if self._vanishes(node):
                self._vanishing.add(node)
        return self._made[key]

    def number(self, number: float) -> Node:
        if number in BUILT_IN_NUMBERS:
            return self.node("number", [], (1, 1), setting=number)
        return Node("number", (), (1, 1), None, number)

    def widened(self, node: Node, shape: Shape) -> Node:
        return node if node.shape == shape else self.node("broadcast", [_narrow(node)], shape, "x")

    def columns(self, node: Node, start: int, stop: int) -> Node:
        if stop - start == node.n_units:
            return node
        if node.name == "columns":
            return self.columns(node.operands[0], node.setting + start, node.setting + stop)
        first = 0
        for part in node.operands if node.name == "concat" else ():
            if first <= start and stop <= first + part.n_units:
                return self.columns(part, start - first, stop - first)
            first += part.n_units
        return self.node("columns", [node], (None, stop - start), setting=start)

    def sum_over_rows(self, name: str, operands: list[Node], shape: Shape, setting: Any = None) -> Node:
        """These run over whole vectors, so their last operand must be 0 in the lanes past the last row of data."""
        *others, last = operands
        if last not in self._vanishing:
            last = self.map("where", self.is_data, last, self.zero)
        return Node(name, (*others, last), shape, None, setting)

    def _vanishes(self, node: Node) -> bool:
        """Whether it is sure to be 0 past the last row. Every δ is, since it is a multiple of the first."""
        are_zero = [operand in self._vanishing for operand in node.operands]
        match node.name:
            case "where":
                return (node.operands[0] is self.is_data or are_zero[1]) and are_zero[2]
            case "add" | "subtract" | "concat" | "sum_units" | "columns" | "broadcast":
                return all(are_zero)
            case "multiply":
                return any(are_zero)
            case "divide" | "product":
                return are_zero[0]
        return False

    def map(self, name: str, *operands: Node) -> Node:
        """An operation on each number. It is done at the operands' own width, and widened afterwards."""
        shape = common_shape(*[operand.shape for operand in operands])
        narrow = [_narrow(operand) for operand in operands]
        node = self._shortcut(name, *narrow)
        if node is None:
            node = self.node(name, narrow, common_shape(*[one.shape for one in narrow]), OPERATIONS[name].formula)
        return self.widened(node, shape)

    def _shortcut(self, name: str, x: Node, y: Node | None = None, z: Node | None = None) -> Node | None:
        if y is None:
            return None
        if name == "where":
            return y if y is z else None
        if name == "multiply":
            for factor, other in (x, y), (y, x):
                if factor is self.one or other is self.zero:
                    return other
        if name in _PAIRS and y is self.zero:
            return x
        if name == "add" and x is self.zero:
            return y
        if name == "divide" and x is not self.one and y.shape != common_shape(x.shape, y.shape):
            return self.map("multiply", x, y if y is self.one else self.map("divide", self.one, y))
        return self._masked_last(name, x, y) or self._part_by_part(name, x, y)

    def _masked_last(self, name: str, x: Node, y: Node) -> Node | None:
        """where(c, δ, 0) × slope becomes where(c, δ × slope, 0).

        So the branch that a `where` did not take cannot spoil a gradient, even if its slope is infinite there.
        """
        if name == "multiply" and not self._is_mask(x):
            x, y = y, x
        if not self._is_mask(x):
            return None
        condition, *branches = x.operands
        if name in ("multiply", "divide"):
            branches = [branch if branch is self.zero else self.map(name, branch, y) for branch in branches]
        elif name == "add" and self._is_mask(y) and y.operands[0] is condition:
            branches = [self.map(name, *pair) for pair in zip(branches, y.operands[1:], strict=True)]
        else:
            return None
        return self.map("where", condition, *branches)

    def _is_mask(self, node: Node) -> bool:
        return node.name == "where" and self.zero in node.operands[1:]

    def _part_by_part(self, name: str, x: Node, y: Node) -> Node | None:
        """The δ of a slice is padded with zeros, and those of neighbouring slices fill each other's padding."""
        if not (name == "add" and x.name == y.name == "concat"):
            return None
        if [part.shape for part in x.operands] != [part.shape for part in y.operands]:
            return None
        return self.node(
            "concat", [self.map(name, *pair) for pair in zip(x.operands, y.operands, strict=True)], x.shape
        )


def _narrow(node: Node) -> Node:
    return node.operands[0] if node.name == "broadcast" else node


def _join_products(outputs: Sequence[Node]) -> None:
    """A product's tile can add a bias, rectify, and multiply or gate, in that order, at next to no cost."""
    nodes = walk(outputs)
    n_readers = Counter([*outputs, *(operand for node in nodes for operand in node.operands)])

    @cache
    def follows_a_product(node: Node) -> bool:
        return node.name == "product" or any(map(follows_a_product, node.operands))

    for node in nodes:
        follows_a_product(node)  # In this order, it never recurses far.
        for product, step, other in _endings(node):
            is_alone = product.name == "product" and n_readers[product] == 1 and product.shape == node.shape
            if (
                is_alone
                and product.setting[1] < min(step, MULTIPLY)
                and (step != MULTIPLY or follows_a_product(*other))
            ):
                node.name, node.formula, node.operands = "product", None, (*product.operands, *other)
                node.setting = product.setting[0], product.setting[1] | step
                break


def _endings(node: Node) -> list[tuple[Node, int, tuple[Node, ...]]]:
    """Each way to read the node as a step of a tile: what it is applied to, the step, and what else that needs."""
    x, y, z = (*node.operands, node, node, node)[:3]
    if node.name == "add":
        return [(a, ADD_BIAS, (b,)) for a, b in ((x, y), (y, x)) if _is_bias(b) and b.n_units == a.n_units]
    if node.name == "maximum" and y.number == 0:
        return [(x, RECTIFY, ())]
    if node.name == "multiply" and x.shape == y.shape:
        return [(x, MULTIPLY, (y,)), (y, MULTIPLY, (x,))]
    if node.name == "where" and z.number == 0 and x.name == "greater" and x.operands[1].number == 0:
        return [(y, GATE, x.operands[:1])] if x.shape == y.shape else []
    return []


def _is_bias(node: Node) -> bool:
    return node.name == "fed" and node.setting.op.name == "parameter" and node.shape[0] == 1
