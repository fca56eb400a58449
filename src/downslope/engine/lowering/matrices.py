"""Lowers equations on values of a fixed shape, which take some matrices to their next values, to a chain of jobs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope.engine.kernels import matrices
from downslope.engine.lowering import fusion
from downslope.engine.lowering.nodes import Node
from downslope.engine.lowering.simplify import simplified
from downslope.engine.runtime.buffers import Matrix, aligned_zeros, matrix_of, storage_for
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan
from downslope.engine.tracing import Value, walk

_CONSTANTS = "array", "position"


def chain_of(plan: Plan, feeds: Mapping[Value, Matrix], changes: Mapping[Value, Value]) -> list[Job]:
    """Jobs to run one after another. They give each key of `changes` its value, as found from the feeds before."""
    results = simplified(list(changes.values()))
    return _Chain(plan, feeds, dict(zip(changes, results, strict=True))).jobs


class _Chain:
    """A formula with one reader is computed inside that reader, and a transpose is a view. All else is a step."""

    def __init__(self, plan: Plan, feeds: Mapping[Value, Matrix], results: Mapping[Value, Node]) -> None:
        self.plan, self.jobs = plan, list[Job]()
        nodes = walk(results.values())
        self._inline = _inline_among(nodes, set(results.values()))
        self._places: dict[Node, list[Matrix]] = {}  # where it was put, and then its copy in the other order, if any
        self._spare: dict[tuple[int, ...], list[Any]] = defaultdict(list)  # storage that nothing reads any more
        self._feeds = {id(matrix.storage) for matrix in feeds.values()}
        for node in nodes:
            if node.name == "fed":
                self._places[node] = [feeds[node.setting]]
            elif node.name in _CONSTANTS:
                numbers = node.setting if node.name == "array" else np.arange(node.n_units)[None]
                self._places[node] = [matrix_of(numbers, plan.dtype)]
        steps = [n for n in nodes if n not in self._places and n not in self._inline and n.name != "transpose"]
        last_read = {source: time for time, step in enumerate(steps) for source in self._sources(step)}
        last_read |= {_viewed(result): len(steps) for result in results.values()}
        needed_until = {node.setting: time for node, time in last_read.items() if node.name == "fed"}
        for time, step in enumerate(steps):
            free = [feeds[leaf] for leaf, new in results.items() if new is step and needed_until.get(leaf, 0) <= time]
            self._places[step] = [self._step(step, *free[:1])]
            for source in self._sources(step):
                if last_read[source] == time:
                    self._release(source)
        self._assign([(feeds[leaf], result) for leaf, result in results.items()])

    def _sources(self, node: Node) -> dict[Node, None]:
        """The stored nodes that it reads."""
        behind = (self._sources(one) if one in self._inline else [_viewed(one)] for one in node.operands)
        return {source: None for some in behind for source in some}

    def _step(self, node: Node, target: Matrix | None = None) -> Matrix:
        """It goes straight into the target, unless it would spoil the padding there or what it has yet to read."""
        if _is_formula(node):
            return self._fill(node, target or self._new(node.shape), {*self._inline, node})
        if node.name == "matrix_product":
            (x, y), out = node.operands, self._new(node.shape)
            if out.transposed:
                operands = self._place(y).T, self._place(x, True).T, out.T
            else:
                operands = self._place(x), self._place(y, False), out
            self.jobs.append(matrices.multiply(self.plan, *operands))
            return out
        is_in_place = node.name == "power_iteration" and self._place(node.operands[1], False) is target
        out = target if target and is_in_place else self._new(node.shape, False)
        by_rows = [self._place(operand, False) for operand in node.operands]
        self.jobs.append(getattr(matrices, node.name)(self.plan, *by_rows, out, node.setting))
        return out

    def _fill(self, node: Node, out: Matrix, inline: set[Node]) -> Matrix:
        fused = fusion.over_tensor(node, inline, out.transposed)
        arguments = [self._place(a, out.transposed).storage if isinstance(a, Node) else a for a in fused.arguments]
        length, cycles = out.shape[not out.transposed], fused.costs[0] * out.storage.size // self.plan.lanes
        job = matrices.by_stored_rows(self.plan, out, fused.kernel, out.storage, length, *arguments, cycles=cycles)
        self.jobs.append(job)
        return out

    def _assign(self, results: list[tuple[Matrix, Node]]) -> None:
        """Copy those that are not in their places yet. One that lies in another's place is put aside first."""
        moving = [(target, node) for target, node in results if self._place(node) is not target]
        for stored in dict.fromkeys(_viewed(node) for _, node in moving):
            if id(self._place(stored).storage) in self._feeds:
                self._places[stored] = [self._fill(stored, self._new(stored.shape), set())]
        for target, node in moving:
            self._fill(node, target, set())

    def _place(self, node: Node, transposed: bool | None = None) -> Matrix:
        """The node's numbers, stored in that order if one is asked for."""
        if node.name == "transpose":
            return self._place(node.operands[0], None if transposed is None else not transposed).T
        places = self._places[node]
        if transposed in (None, places[0].transposed):
            return places[0]
        if node.shape == (1, 1):
            return places[0].T
        if len(places) == 1:
            places.append(self._new(node.shape, transposed))
            self.jobs.append(matrices.restack(self.plan, *places))
        return places[1]

    def _new(self, shape: tuple[int, int], transposed: bool | None = None) -> Matrix:
        if transposed is None:
            transposed = storage_for(shape, self.plan.dtype, by_rows=False)[1]
        stored, _ = storage_for(shape[::-1] if transposed else shape, self.plan.dtype, by_rows=True)
        if not (spare := self._spare[stored]):
            spare.append(aligned_zeros(stored, self.plan.dtype))
            self.plan.n_bytes += spare[0].nbytes
        return Matrix(spare.pop(), shape, transposed)

    def _release(self, node: Node) -> None:
        """A leaf's own place is not ours to use again."""
        for matrix in self._places.pop(node)[node.name in _CONSTANTS :]:
            if id(matrix.storage) not in self._feeds:
                self._spare[matrix.storage.shape].append(matrix.storage)


def _is_formula(node: Node) -> bool:
    return (node.formula is not None or node.name == "number") and node.name not in _CONSTANTS


def _viewed(node: Node) -> Node:
    return _viewed(node.operands[0]) if node.name == "transpose" else node


def _inline_among(nodes: list[Node], results: set[Node]) -> set[Node]:
    """A single number costs next to nothing, so each of its readers may compute it."""
    readers: dict[Node, set[Node]] = defaultdict(set)
    for node in nodes:
        for operand in node.operands:
            readers[operand].add(node)
    return {
        node
        for node in nodes
        if _is_formula(node) and node not in results and all(map(_is_formula, readers[node]))
        if node.shape == (1, 1) or [reader.shape for reader in readers[node]] == [node.shape]
    }
