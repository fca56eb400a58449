"""Replays one plan over all the rows of a data set, a batch at a time."""

from downslope.engine.language.words import Block, Control, Part, View
from downslope.engine.runtime.executor import replay
from downslope.engine.runtime.plan import Plan
from downslope.engine.runtime.team import Pacer


def take_total(totals: View, column: int = 0) -> float:
    """In a driver: add up what the tasks of the last replay left, in a fixed order, and clear it for the next."""
    total = 0.0
    for task in range(totals.shape[0]):
        total += totals[task, column]
        totals[task, column] = 0.0
    return total


class _Span(Block):
    start: int
    stop: int


def _go_through(part: Part, span: _Span, batch: Control) -> None:
    for first in range(span.start, span.stop, batch.capacity):
        batch.first, batch.rows = first, min(batch.capacity, span.stop - first)
        replay(part, batch)


class Pass:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._span = _Span()
        self._driver: Plan | None = None

    def run(self, n_rows: int) -> None:
        plan, span = self.plan, self._span
        if n_rows <= plan.capacity and plan.cycles * n_rows < 1_000_000 * plan.capacity:  # the short way, for latency
            plan.control.first, plan.control.rows = 0, n_rows
            plan.run()
            return
        if self._driver is None:
            self._driver = Plan()
            self._driver.once(_go_through, span, plan)
        span.stop = 0
        with plan.team(n_rows / plan.capacity) as team:
            pacer = Pacer(team, plan.cycles, start_together=True)  # No weights change hands, so threads mostly pay.
            while span.stop < n_rows:
                span.start, span.stop = span.stop, min(n_rows, span.stop + pacer.n_steps() * plan.capacity)
                with pacer.burst() as burst:
                    self._driver.run(burst.team)
                    burst.n_steps = -(-(span.stop - span.start) // plan.capacity)
