"""What a user can set in a sweep. The command line takes its defaults from here, so nothing is heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SweepSettings:
    trials: int = 32
    folds: int = 5
    ensemble: int = 5
    """How many of the best trials are blended into the model."""
    round_size: int = 8
    """Trials that are proposed together. It is no function of the workers, so neither is the result."""
    time_limit: float | None = None
    """Seconds after which no new round starts."""
    space: Mapping[str, Any] = field(default_factory=dict)
    """For any setting, what to try in place of the default: one value, a list, or a range as (low, high)."""

    def __post_init__(self) -> None:
        from downslope import checks
        from downslope.search.space import checked_space

        for name in ("trials", "ensemble", "round_size"):
            checks.whole(name, getattr(self, name))
        checks.whole("folds", self.folds, least=2)
        if self.time_limit is not None:
            checks.number("time_limit", self.time_limit, above=0)
        checked_space(self.space)
