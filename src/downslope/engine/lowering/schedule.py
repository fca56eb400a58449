"""Puts nodes in an order, gathers those that work number by number into loops, and finds who may overwrite what.

A node is one of three things. A *step* has a kernel of its own, as a product has. A *member* of a loop is computed
there once, and stored if anything else reads it. An *inline* node is cheap, and is computed again wherever it is read.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import inf

from downslope.engine.lowering.nodes import OVER_UNITS, SUMS_OVER_ROWS, Node
from downslope.engine.tracing import walk

_LEAVES = frozenset(("fed", "array"))
_SELECTIONS = frozenset(("max_units", "maximum", "minimum"))
_EXACT = frozenset(("random", "where", "equal", "not_equal", "greater", "greater_equal"))
_TAKE_VIEWS = frozenset(("concat", "lookup", "table_gradient", "ramps", "ramp_gradient", "ramp_slopes", "tensor"))


@dataclass(eq=False)
class Loop:
    """Nodes of one width, computed in one pass over the units and the rows of a slab."""

    n_units: int
    members: list[Node]
    stored: dict[Node, Node | None] = field(default_factory=dict)
    """The members that others read, each with the operand whose buffer it takes over, if any."""


class Schedule:
    def __init__(self, outputs: Sequence[Node]) -> None:
        self.nodes = walk(outputs)
        self._place = {node: place for place, node in enumerate(self.nodes)}
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for operand in node.operands:
                self.readers[operand].append(node)
        self.inline = self._find_inline()
        self.sources = cache(self._sources)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            sources = self.sources(node)  # In this order, it never recurses far.
            for source in () if node in self.inline else sources:
                self._users[source].append(node)
        self.steps = self._order()
        self._find_storage()

    def is_deferred(self, node: Node) -> bool:
        """Whether it is a sum over the rows that only one tensor needs, and so can wait for the end of the pass."""
        return node.name in SUMS_OVER_ROWS and [user.name for user in self._users[node]] == ["tensor"]

    def tensor_of(self, deferred: Node) -> Node:
        return self._users[deferred][0]

    def _find_inline(self) -> set[Node]:
        inline, cheap = set[Node](), set[Node]()
        # Two loops may round one formula differently, and a maximum is found again by comparing with its result.
        selected_from = walk(node for node in self.nodes if node.name in _SELECTIONS)
        only_once = {node for node in selected_from if node.name not in _EXACT}
        only_once.update(node for node in self.nodes if node.name in ("rule", "slope"))
        for node in self.nodes:
            is_map = node.formula is not None or node.name in ("columns", "number")
            if not node.has_rows or node.name == "fed" or (is_map and cheap.issuperset(node.operands)):
                cheap.add(node)
            readers = self.readers[node]
            if node.name == "columns":
                is_inline = all(_is_fused(reader) or reader.name in _TAKE_VIEWS for reader in readers)
            elif node.has_rows:
                is_cheap = (node in cheap and node not in only_once) or node.name == "broadcast"
                is_inline = is_cheap and all(_is_fused(reader) or _is_padding(node, reader) for reader in readers)
            else:
                is_inline = True
            if is_map and is_inline:
                inline.add(node)
        return inline

    def _sources(self, node: Node) -> dict[Node, bool]:
        """The stored nodes that it reads, itself or through inline ones, and whether it reads them at other units."""
        is_slice = node.name == "columns"
        return _joined(self.sources(one) if one in self.inline else {one: is_slice} for one in node.operands)

    def _order(self) -> list[Loop | Node]:
        steps: list[Loop | Node] = []
        done = self.inline | {node for node in self.nodes if node.name in _LEAVES}
        for node in self.nodes:
            if node not in done:
                step = self._loop_from(node, done) if _is_fused(node) else node
                done.update(step.members if isinstance(step, Loop) else [node])
                if isinstance(step, Loop) and (host := self._host_for(step, steps)):
                    host.members += step.members
                else:
                    steps.append(step)
        return steps

    def _host_for(self, loop: Loop, steps: Sequence[Loop | Node]) -> Loop | None:
        """The earliest loop of its width, since the last step with a kernel of its own, that could do its work too."""
        needed, host = self._read_by(loop), None
        for step in reversed(steps):
            if not isinstance(step, Loop):
                break
            made = [member for member in step.members if member in needed]
            if step.n_units == loop.n_units and not any(needed[node] or node.name in OVER_UNITS for node in made):
                host = step
            if made:
                break
        return host

    def _read_by(self, loop: Loop) -> dict[Node, bool]:
        return _joined(map(self.sources, loop.members))

    def _loop_from(self, first: Node, done: set[Node]) -> Loop:
        """Take in all that is ready and reads what the loop has at hand anyway. That is how a slope joins its σ(z)."""
        loop, at_hand, seen = Loop(_width(first), []), set(), {first}
        waiting = [self._place[first]]
        while waiting:
            node = self.nodes[heapq.heappop(waiting)]
            sources = self.sources(node)
            if all(source in done or (source in at_hand and not is_shifted) for source, is_shifted in sources.items()):
                loop.members.append(node)
                if node.name not in OVER_UNITS:
                    at_hand.add(node)
                for user in self._neighbours([node, *sources], loop.n_units):
                    if user not in done and user not in seen:
                        seen.add(user)
                        heapq.heappush(waiting, self._place[user])
            else:
                seen.remove(node)
        return loop

    def _neighbours(self, nodes: Iterable[Node], n_units: int) -> list[Node]:
        users = [user for node in nodes if node.shape == (None, n_units) for user in self._users[node]]
        return [user for user in users if _is_fused(user) and _width(user) == n_units]

    def _find_storage(self) -> None:
        when: dict[Node, float] = {}
        for time, step in enumerate(self.steps):
            for node in step.members if isinstance(step, Loop) else [step]:
                when[node] = inf if self.is_deferred(node) or node.name == "rows" else time
        for time, loop in enumerate(self.steps):
            if isinstance(loop, Loop):
                spent = [
                    source
                    for source, is_shifted in self._read_by(loop).items()
                    if not is_shifted and source.shape == (None, loop.n_units) and source.name != "concat"
                    if when.get(source, -1) < time == max(when[user] for user in self._users[source])
                ]
                for member in loop.members:
                    if member.name in OVER_UNITS:
                        loop.stored[member] = None
                    elif any(when[user] != time for user in self._users[member]):
                        loop.stored[member] = spent.pop(0) if spent else None


def _joined(sources: Iterable[dict[Node, bool]]) -> dict[Node, bool]:
    found: dict[Node, bool] = {}
    for source, is_shifted in (item for some in sources for item in some.items()):
        found[source] = found.get(source, False) or is_shifted
    return found


def _is_fused(node: Node) -> bool:
    return node.has_rows and (node.formula is not None or node.name in OVER_UNITS or node.name == "total")


def _is_padding(node: Node, reader: Node) -> bool:
    """A concatenation's buffer starts as zeros."""
    return reader.name == "concat" and node.number == 0


def _width(node: Node) -> int:
    return node.operands[0].n_units if node.name in OVER_UNITS else node.n_units
