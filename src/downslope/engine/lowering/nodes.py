"""The engine's own copy of a traced graph, which it is free to rewrite."""

from dataclasses import dataclass
from typing import Any

from downslope.engine.tracing import Shape

SUMS_OVER_ROWS = frozenset(("outer_sum", "sum_rows", "table_gradient", "ramp_gradient"))
OVER_UNITS = frozenset(("sum_units", "max_units"))


@dataclass(eq=False, slots=True, repr=False)
class Node:
    name: str
    operands: tuple["Node", ...]
    shape: Shape
    formula: str | None = None
    setting: Any = None

    @property
    def has_rows(self) -> bool:
        """Whether it differs from row to row of a batch. If not, it is a number, a vector or a matrix."""
        return self.shape[0] is None

    @property
    def n_units(self) -> int:
        return int(self.shape[1])

    @property
    def number(self) -> float | None:
        """Its value, if it is the same known number everywhere."""
        node = self.operands[0] if self.name == "broadcast" else self
        return node.setting if node.name == "number" else None
