"""What a user can set when fitting a table. The command line takes its defaults from here, so nothing is heavy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from downslope.errors import InputError, suggestion
from downslope.options import advice, option

if TYPE_CHECKING:
    from downslope.nn.activations import Activation
    from downslope.nn.optimizers import Optimizer

Task = Literal["classification", "regression"]
Effort = Literal["fast", "standard", "best"]
Precision = Literal["full", "mixed"]
LossName = Literal["squared_error", "absolute_error", "quantile", "poisson", "tweedie", "log"]


@dataclass(frozen=True)
class Settings:
    """Giving `hidden`, `activation` or `optimizer` asks for plain networks in place of the built-in designs."""

    effort: Effort = "standard"
    time_limit: float | None = None
    holdout: float = 0.2
    threshold: float | Literal["f1"] | None = None
    positive: str | None = None
    hidden: tuple[int, ...] | None = None
    activation: "Activation | str | None" = None
    optimizer: "Optimizer | str | None" = None
    epochs: int | None = None
    batch_size: int | None = None
    dropout: float | None = None
    seed: int = 0
    threads: int | None = None
    loss: LossName = "squared_error"
    quantile: float | None = None
    power: float | None = None
    compact: bool = False
    precision: Precision | None = None
    """Of training. By default mixed for the built-in designs, and full for plain networks."""

    def __post_init__(self) -> None:
        from downslope import checks

        for name, choices in (("effort", get_args(Effort)), ("loss", get_args(LossName))):
            if (given := getattr(self, name)) not in choices:
                raise InputError(f'There is no {name} "{given}". {suggestion(str(given), choices)}')
        if self.precision is not None:
            checks.product_precision(self.precision)
        if self.compact not in (True, False):
            raise InputError(f"compact must be True or False, not {self.compact!r}.")
        if self.quantile is not None:
            checks.number("quantile", self.quantile, above=0, below=1)
        if self.power is not None:
            checks.number("power", self.power, least=1, most=2)
        for name, loss in (("quantile", "quantile"), ("power", "tweedie")):
            if getattr(self, name) is not None and self.loss == Settings.loss:
                raise InputError(f"A {name} is for the {loss} loss." + advice("Give {}.", option("loss", loss)))
        checks.number("holdout", self.holdout, least=0, below=1)
        checks.whole("seed", self.seed, least=0)
        for name in ("epochs", "batch_size", "threads"):
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name))
        for width in self.hidden or ():
            checks.whole("Each hidden layer's width", width)
        if self.time_limit is not None:
            checks.number("time_limit", self.time_limit, above=0)
        if self.dropout is not None:
            checks.number("dropout", self.dropout, least=0, below=1)
        if self.threshold not in (None, "f1"):
            checks.number('threshold, unless it is "f1",', self.threshold, above=0, below=1)

    @property
    def task(self) -> Task | None:
        """The task that the loss implies."""
        return None if self.loss == Settings.loss else "regression"

    @property
    def is_plain(self) -> bool:
        return any(setting is not None for setting in (self.hidden, self.activation, self.optimizer))
