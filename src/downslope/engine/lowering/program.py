"""`Program`: traced values, lowered once, and then recorded on any number of plans."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import Array
from downslope.engine.kernels import lookups, ramps, sparse
from downslope.engine.kernels.sources import Feed, Sparse, SparseBatch
from downslope.engine.kernels.transfer import copy
from downslope.engine.language.tile_shapes import ADD_BIAS, MULTIPLY
from downslope.engine.lowering import fusion
from downslope.engine.lowering.nodes import SUMS_OVER_ROWS, Node
from downslope.engine.lowering.schedule import Loop, Schedule
from downslope.engine.lowering.simplify import simplified
from downslope.engine.products import pairs
from downslope.engine.products.batch_sums import outer_sum, row_sum
from downslope.engine.products.matmul import Ending, column_block, matmul
from downslope.engine.runtime.arguments import Settings
from downslope.engine.runtime.buffers import Batch, Matrix, aligned_zeros, matrix_of, round_up
from downslope.engine.runtime.jobs import Job
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.slabs import row_wise_pays
from downslope.engine.runtime.tensors import Tensors
from downslope.engine.tracing import Value

Feeds = Mapping[Value, Feed | Matrix | Array]
"""Where the numbers of each input, parameter and setting are. A setting's array has two axes, and may change."""


class Recording(NamedTuple):
    rows: list[Batch]
    totals: Array
    """(slabs, totals), for `take_total`. Each slab has a cache line of its own."""
    jobs: dict[str, Job]
    """For each tensor, the job over its stored rows that fills it. The caller adds these to the plan."""


class Program:
    """What to compute. It holds no numbers and never changes, so threads and models can share it.

    Args:
        rows: Values to keep for each row.
        totals: Values of one unit, to add up over the rows.
        tensors: Values without rows, such as gradients, by the name of the tensor that is to hold each.
        assignments: Parameters, each with the value that it takes at the end.
    """

    def __init__(
        self,
        rows: Sequence[Value] = (),
        totals: Sequence[Value] = (),
        tensors: Mapping[str, Value] | None = None,
        assignments: Sequence[tuple[Value, Value]] = (),
    ) -> None:
        wanted: list[tuple[str, Any, Value]] = [
            *(("rows", None, value) for value in rows),
            *(("total", column, value) for column, value in enumerate(totals)),
            *(("assignment", *pair) for pair in assignments),
            *(("tensor", *pair) for pair in (tensors or {}).items()),
        ]
        results = zip(wanted, simplified([value for *_, value in wanted]), strict=True)
        outputs = [Node(name, (node,), node.shape, None, setting) for (name, setting, _), node in results]
        self.schedule = schedule = Schedule(outputs)
        self.n_totals, self.n_assignments = len(totals), len(assignments)
        self.steps: list[Node | fusion.Fused] = []
        for is_loop, steps in groupby(schedule.steps, lambda step: isinstance(step, Loop)):
            run: list[Any] = list(steps)
            self.steps += [fusion.over_rows(run, schedule.inline)] if is_loop else run
        self.fillers = {
            output: fusion.over_tensor(output.operands[0], schedule.inline)
            for output in outputs
            if output.name in ("tensor", "assignment") and not schedule.is_deferred(output.operands[0])
        }
        self.leaves = [node for node in schedule.nodes if node.name in ("fed", "array")]
        self.matrices = list({node.operands[1]: None for node in schedule.nodes if node.name == "product"})
        wide = [node for node in schedule.nodes if node.has_rows and node.name in ("fed", "product", "concat")]
        self._n_units = sum(node.n_units for node in wide)

    def training_plan(self, dtype: DTypeLike, capacity: int, threads: int | None = 1, precision: str = "full") -> Plan:
        """An empty plan for a step that updates the matrices, in the layout that is quicker for full batches."""
        shapes = [matrix.shape for matrix in self.matrices]
        has_ramps = any(
            node.name == "ramps" for node in self.schedule.nodes
        )  # Their loops over units do not vectorize.
        row_wise = not has_ramps and row_wise_pays(capacity, dtype, shapes)
        return Plan(dtype, capacity, threads, row_wise=row_wise, moves_weights=True, is_mixed=precision == "mixed")

    def bulk_rows(self, dtype: DTypeLike) -> int:
        """A batch size for a pass over many rows: slabs for several threads, whose buffers still fit in a cache."""
        return min(max(2**20 // (max(1, self._n_units) * np.dtype(dtype).itemsize) // 256 * 256, 256), 4096)

    def record(self, plan: Plan, feeds: Feeds, targets: Tensors | None = None) -> Recording:
        """`targets` holds the tensors."""
        recorder = _Recorder(self, plan, feeds, targets)
        for step in self.steps:
            if isinstance(step, Node):
                recorder.step(step)
            else:
                recorder.fused(step)
        return recorder.recording


class _Recorder:
    def __init__(self, program: Program, plan: Plan, feeds: Feeds, targets: Tensors | None) -> None:
        self.program, self.schedule, self.plan, self.feeds, self.targets = (
            program,
            program.schedule,
            plan,
            feeds,
            targets,
        )
        lines = aligned_zeros((plan.n_slabs, round_up(program.n_totals, 8)), np.float64)
        self.recording = Recording([], lines[:, : program.n_totals], {})
        self.places: dict[Node, Any] = {}  # each stored node's batch or matrix
        self.deferred: dict[Node, Job] = {}
        for leaf in program.leaves:
            self.places[leaf] = feeds[leaf.setting] if leaf.name == "fed" else matrix_of(leaf.setting, plan.dtype)
        plan.matrices = [matrix.shape for matrix in program.matrices]
        self.packed = self._pack_matrices() if plan.is_mixed else {}
        blocks = {leaf: self._column_block(leaf) for leaf in program.leaves if leaf.has_rows}
        for leaf in sorted(blocks, key=blocks.__getitem__):  # Fetching by columns ends a stage, so it comes last.
            source, order = self.places[leaf]
            self.places[leaf] = source.record(plan, order, blocks[leaf])

    def _pack_matrices(self) -> dict[tuple[Node, bool], Matrix]:
        """Once for each way round in which each is used. Sparse rows have products of their own."""
        uses = {
            (node.operands[1], node.setting[0]): self._matrix(node)
            for node in self.schedule.nodes
            if node.name == "product" and pairs.pays(self.plan, node.operands[1].shape)
            if not isinstance(getattr(self.places.get(node.operands[0]), "source", None), Sparse)
        }
        return dict(zip(uses, pairs.pack_matrices(self.plan, list(uses.values())), strict=True))

    def _column_block(self, leaf: Node) -> int:
        reader = self.schedule.readers[leaf][0]
        is_multiplied = reader.name == "product" and reader.operands[0] is leaf
        return column_block(self.plan, self._matrix(reader)) if is_multiplied else 0

    def _matrix(self, product: Node) -> Matrix:
        """As (outputs, inputs)."""
        matrix: Matrix = self.places[product.operands[1]]
        return matrix if product.setting[0] else matrix.T

    def _place(self, node: Node) -> Any:
        """A slice that has no buffer of its own is a view of its parent's."""
        if node.name == "columns" and node not in self.places:
            return self.places[node.operands[0]].units(node.setting, node.n_units)
        return self.places[node]

    def _new_batch(self, node: Node) -> Batch:
        """For a kernel that needs no padding. If only a concatenation reads the node, it is written in place there."""
        reader, *others = self.schedule.readers[node]
        if others or reader.name != "concat":
            return self.plan.batch(node.n_units)
        return dict(self._parts(reader))[node]

    def _parts(self, concat: Node) -> list[tuple[Node, Batch]]:
        if concat not in self.places:
            self.places[concat] = self.plan.batch(concat.n_units)
        starts = accumulate((part.n_units for part in concat.operands), initial=0)
        return [(p, self.places[concat].units(i, p.n_units)) for p, i in zip(concat.operands, starts, strict=False)]

    def fused(self, step: fusion.Fused) -> None:
        for loop in step.loops:
            for node, spent in loop.stored.items():
                self.places[node] = self.plan.batch(node.n_units) if spent is None else self.places[spent]
        cycles = sum(
            cost * self.plan.n_vectors(loop.n_units) for cost, loop in zip(step.costs, step.loops, strict=True)
        )
        self.plan.call(step.kernel, *map(self._argument, step.arguments), cycles=cycles)

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, Node):
            place = self.places[argument]
            return place.storage if isinstance(place, Matrix) else place
        if argument is fusion.TOTALS:
            return self.recording.totals
        return Settings(self.plan.watch(argument.numbers)) if hasattr(argument, "numbers") else argument

    def step(self, node: Node) -> None:
        plan = self.plan
        if node.name in ("tensor", "assignment"):
            self._tensor(node)
        elif node.name in SUMS_OVER_ROWS:
            self._sum_over_rows(node)
        elif node.name == "concat":
            for part, place in self._parts(node):
                if part.number != 0 and not self._place(part).is_at(place):
                    copy(plan, self._place(part), place)
        elif node.name == "rows":
            self.recording.rows.append(self.places[node.operands[0]])
        elif node.name == "product":
            self.places[node] = self._product(node)
        elif node.name == "columns":
            self.places[node] = copy(plan, self._place(node), plan.batch(node.n_units))
        else:
            record: Any = {"lookup": lookups.look_up, "ramps": ramps.embed, "ramp_slopes": ramps.slopes}[node.name]
            out = self.places[node] = self._new_batch(node)
            record(plan, *map(self._place, node.operands), out, node.setting)

    def _product(self, node: Node) -> Batch:
        x, _, *others = map(self.places.__getitem__, node.operands)
        steps = node.setting[1]
        ending = Ending(steps, others[0] if steps & ADD_BIAS else None, others[-1] if steps >= MULTIPLY else None)
        if isinstance(x, SparseBatch):
            return sparse.matmul(self.plan, self._matrix(node), x, ending)
        return matmul(self.plan, self._matrix(node), x, ending, self.packed.get((node.operands[1], node.setting[0])))

    def _sum_over_rows(self, node: Node) -> None:
        operands, is_deferred = [self._place(operand) for operand in node.operands], self.schedule.is_deferred(node)
        if is_deferred:
            tensor = self.schedule.tensor_of(node)
            out = self._target(tensor) if tensor.operands[0] is node else self._target(tensor).zeros()
        else:
            out = matrix_of(np.zeros(node.shape), self.plan.dtype, by_rows=node.name != "outer_sum")
        if node.name == "outer_sum":
            x, delta = operands
            job = (sparse.outer_sum if isinstance(x, SparseBatch) else outer_sum)(self.plan, x, delta, out)
        elif node.name == "sum_rows":
            job = row_sum(self.plan, operands[0], out)
        else:
            record: Any = lookups.gradient if node.name == "table_gradient" else ramps.gradient
            job = record(self.plan, *operands, out, node.setting)
        self.places[node] = out
        if is_deferred:
            self.deferred[node] = job
        else:
            self.plan.add(job)

    def _target(self, output: Node) -> Matrix:
        target = self.feeds[output.setting] if output.name == "assignment" else self.targets.matrix(output.setting)  # type: ignore[union-attr]
        if not isinstance(target, Matrix) or target.shape != output.shape:
            raise TypeError(f"A value of shape {output.shape} does not fit the tensor that is to hold it.")
        return target

    def _tensor(self, output: Node) -> None:
        """Each block of stored rows goes through the sums that the tensor needs, and then through its formula."""
        sources, target = self.schedule.sources(output), self._target(output)
        job, *others = [self.deferred[node] for node in sources if node in self.deferred] or [
            Job(len(target.storage), len(target.storage))
        ]
        for other in others:
            job.calls += other.calls
            job.cycles += other.cycles
        if (filler := self.program.fillers.get(output)) is not None:
            length, cycles = (
                target.shape[not target.transposed],
                filler.costs[0] * target.storage.size // self.plan.lanes,
            )
            arguments = map(self._argument, filler.arguments)
            job.call(filler.kernel, target.storage, length, *arguments, cycles=cycles, mode=self.plan.padded_mode)
        if output.name == "assignment" or any(source.name == "fed" for source in sources):
            self.plan.add(job)  # It reads parameters, which the update that follows may be moving.
            job = Job(job.size, job.block, is_spread=job.is_spread)
        if output.name == "tensor":
            self.recording.jobs[output.setting] = job
