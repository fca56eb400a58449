"""`Function`: one traced value as something to call on an array of rows, from any number of threads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from downslope.engine import Array
from downslope.engine.cpu import VECTOR_BYTES
from downslope.engine.kernels.sources import ByRows, Feed, Source
from downslope.engine.kernels.transfer import scatter
from downslope.engine.lowering.program import Program
from downslope.engine.runtime.arguments import Slot
from downslope.engine.runtime.passes import Pass
from downslope.engine.runtime.plan import Plan
from downslope.engine.tracing import Value
from downslope.memory import require_memory


class Function:
    """The first of a program's rows, as a function of `x`. A row gets the same bits alone as in bulk."""

    def __init__(self, program: Program, x: Value, others: Mapping[Value, Any], dtype: DTypeLike) -> None:
        self.program, self.x, self.others, self.dtype = program, x, others, np.dtype(dtype)
        self._few = VECTOR_BYTES // (2 * self.dtype.itemsize)
        self._idle: dict[tuple[Any, ...], list[_Recorded]] = {}

    def __call__(
        self, X: Any, threads: int | None = None, layout: type[Source] = ByRows, checks_finite: bool = False
    ) -> Array:
        """X must be in that layout and of this precision. `checks_finite` is as for a `Source`."""
        n_rows = X.shape[0]
        idle = self._idle.setdefault((n_rows <= self._few, threads, layout, checks_finite), [])
        try:
            recorded = idle.pop()  # A plan belongs to one thread at a time.
        except IndexError:
            recorded = None
        if recorded is None or recorded.rows.plan.is_stale:
            capacity = self._few if n_rows <= self._few else self.program.bulk_rows(self.dtype)
            recorded = _Recorded(self, capacity, threads, layout(self.dtype, self.x.n_units, checks_finite))
        require_memory(n_rows * recorded.row_bytes, "This prediction", "Predict fewer rows at a time.")
        out = np.empty((n_rows, recorded.n_outputs), self.dtype)
        if n_rows:
            recorded.run(X, out)
        idle.append(recorded)
        return out


class _Recorded:
    def __init__(self, function: Function, capacity: int, threads: int | None, source: Source) -> None:
        plan = Plan(function.dtype, capacity, threads)
        result = function.program.record(plan, {**function.others, function.x: Feed(source)}).rows[0]
        self.n_outputs, self.row_bytes = result.n_units, result.n_units * plan.dtype.itemsize
        self._source, self._target = source, Slot(plan.dtype, result.n_units)
        scatter(plan, result, self._target)
        self.rows = Pass(plan)

    def run(self, X: Any, out: Array) -> None:
        self._source.bind(X)
        self._target.bind(out)
        self.rows.run(len(out))
        self._source.release()
        self._target.release()
