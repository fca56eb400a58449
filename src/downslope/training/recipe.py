"""The settings of a training run."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.nn.optimizers import Optimizer
from downslope.nn.schedules import ScheduleFunction
from downslope.training.objective import Goal

RowOrder = Callable[[int], ArrayLike]


class Shuffler:
    """A row order from a kernel of your own. Unlike a function, it needs no return to Python between epochs."""

    kernel: Callable[..., None]
    """(part, state, order) permutes the row numbers in place. They begin in order, and stay from epoch to epoch."""
    state: Array
    """A vector of int64."""


@dataclass(frozen=True)
class Recipe:
    """See `train` for each setting but the last."""

    goal: Goal
    optimizer: Optimizer
    batch_size: int = 32
    shuffle: bool | RowOrder | Shuffler = True
    seed: int = 0
    schedule: ScheduleFunction | None = None
    l1: float = 0.0
    l2: float = 0.0
    clip_norm: float | None = None
    patience: int | None = None
    tolerance: float = 0.0
    target_loss: float | None = None
    restore_best: bool = False
    record_updates: bool = False
    record_gradients: bool = False
    threads: int | None = None
    precision: str = "full"
    weigh_by_batch: bool = False
    """Divide each batch's loss, and the penalties too, by that batch's sum of weights, as scikit-learn does.

    Otherwise the divisor is its rows times the mean weight of all rows, so that weights count in batches of one too.
    """

    def __post_init__(self) -> None:
        checks.whole("batch_size", self.batch_size)
        checks.product_precision(self.precision)
        checks.whole("seed", self.seed, least=0)
        for name in ("l1", "l2", "tolerance"):
            checks.number(name, getattr(self, name), least=0)
        for name in ("patience", "threads"):
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name))
        if self.clip_norm is not None:
            checks.number("clip_norm", self.clip_norm, above=0)
        if self.target_loss is not None:
            checks.number("target_loss", self.target_loss)
        if not (self.schedule is None or callable(self.schedule)):
            raise InputError(
                f"schedule must be a function of the epoch, such as CosineDecay(100), not {self.schedule!r}."
            )
        is_flag = isinstance(self.shuffle, Hashable) and self.shuffle in {True, False}
        if not (is_flag or callable(self.shuffle) or isinstance(self.shuffle, Shuffler)):
            raise InputError(f"shuffle must be True, False or a function of the epoch, not {self.shuffle!r}.")
