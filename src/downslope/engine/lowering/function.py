"""`Function`: one traced value as something to call on an array of rows, from any number of threads."""

from collections.abc import Mapping, Sequence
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
        self._alone = Bundle([self])

    def __call__(
        self, X: Any, threads: int | None = None, layout: type[Source] = ByRows, checks_finite: bool = False
    ) -> Array:
        """X must be in that layout and of this precision. `checks_finite` is as for a `Source`."""
        return self._alone(X, threads, layout, checks_finite)[0]  # type: ignore[no-any-return]


class Bundle:
    """Functions of one shape, which share a plan for a few rows. A call gives (functions, rows, outputs)."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._singles = functions if len(functions) > 1 else ()  # One alone owns its bundle, which must be no cycle.
        self.parts = [(function.program, function.x, function.others) for function in functions]
        self.dtype, self._n_inputs = functions[0].dtype, functions[0].x.n_units
        self._few = VECTOR_BYTES // (2 * self.dtype.itemsize)
        self._idle: dict[tuple[Any, ...], list[_Recorded]] = {}

    def __call__(
        self, X: Any, threads: int | None = None, layout: type[Source] = ByRows, checks_finite: bool = False
    ) -> Array:
        n_rows = X.shape[0]
        if n_rows > self._few and self._singles:  # Each takes all the rows while its weights are in the cache.
            return np.array([function(X, threads, layout, checks_finite) for function in self._singles])
        idle = self._idle.setdefault((n_rows <= self._few, threads, layout, checks_finite), [])
        try:
            recorded = idle.pop()  # A plan belongs to one thread at a time.
        except IndexError:
            recorded = None
        if recorded is None or recorded.rows.plan.is_stale:
            capacity = self._few if n_rows <= self._few else self.parts[0][0].bulk_rows(self.dtype)
            recorded = _Recorded(self, capacity, threads, layout(self.dtype, self._n_inputs, checks_finite))
        require_memory(n_rows * recorded.row_bytes, "This prediction", "Predict fewer rows at a time.")
        out = np.empty((len(self.parts), n_rows, recorded.n_outputs), self.dtype)
        if n_rows:
            recorded.run(X, out)
        idle.append(recorded)
        return out


class _Recorded:
    def __init__(self, bundle: Bundle, capacity: int, threads: int | None, source: Source) -> None:
        plan = Plan(bundle.dtype, capacity, threads)
        self._source, self._targets = source, []
        for program, x, others in bundle.parts:
            result = program.record(plan, {**others, x: Feed(source)}).rows[0]
            self._targets.append(Slot(plan.dtype, result.n_units))
            scatter(plan, result, self._targets[-1])
        self.n_outputs, self.row_bytes = result.n_units, len(bundle.parts) * result.n_units * plan.dtype.itemsize
        self.rows = Pass(plan)

    def run(self, X: Any, out: Array) -> None:
        self._source.bind(X)
        for index, target in enumerate(self._targets):
            target.bind(out[index])
        self.rows.run(out.shape[1])
        self._source.release()
        for target in self._targets:
            target.release()
