"""The networks to train for a table. They depend on its size and the settings, and on nothing else.

No one network suits all tables: some targets jump at thresholds, as trees expect, and others are smooth. So several
designs are trained, and the rows that each left out decide how much it counts.
"""

import math
from dataclasses import dataclass, replace

from downslope.nn.activations import Activation
from downslope.nn.optimizers import Adam, Optimizer
from downslope.tables.settings import Settings


@dataclass(frozen=True)
class Design:
    name: str
    hidden: tuple[int, ...]
    activation: Activation | str
    n_bins: int
    """Ramps for each number. With 0, numbers go in as they are."""
    optimizer: Optimizer
    epochs: int
    batch_size: int = 128
    dropout: float = 0.0
    is_tuned: bool = True
    """Whether each layer has a learning rate to suit its width, and labels are smoothed a little."""
    embedding_rate: float = 0.2
    """The embedding's factor on the learning rate."""


@dataclass(frozen=True)
class Blueprint:
    """Each design is trained `n_members` times, each time with another of `n_folds` folds left out to validate."""

    designs: tuple[Design, ...]
    n_folds: int
    n_members: int


def _adam(weight_decay: float) -> Adam:
    return Adam(0.1, beta2=0.95, weight_decay=weight_decay)


# For a table of some thousand rows. `_sized` adapts them to others.
STEPWISE = Design("stepwise", (128, 128), "relu", 32, _adam(0.02), epochs=32)
SMOOTH = Design("smooth", (128, 128, 128), "silu", 0, _adam(0.005), epochs=48)
SHALLOW = Design("shallow", (256,), "relu", 96, _adam(0.02), epochs=16, embedding_rate=0.4)
CAUTIOUS = Design("cautious", (128, 128), "selu", 4, _adam(0.02), epochs=48, dropout=0.1)

_DESIGNS = {
    "fast": (STEPWISE, SMOOTH),
    "standard": (STEPWISE, SMOOTH, SHALLOW),
    "best": (STEPWISE, SMOOTH, SHALLOW, CAUTIOUS),
}
_ROWS_FOR_FEW_MEMBERS = 50_000
_MANY_ROWS = 200_000
_MANY_NUMBERS = 100
_TOO_MANY_TO_EMBED = 2000


def blueprint_for(settings: Settings, n_rows: int, n_numbers: int) -> Blueprint:
    if settings.is_plain:
        designs = [_plain(settings, n_rows)]
    else:
        designs = [_sized(design, settings, n_rows, n_numbers) for design in _DESIGNS[settings.effort]]
    given = {
        name: value for name in ("epochs", "batch_size", "dropout") if (value := getattr(settings, name)) is not None
    }
    n_folds = 10 if settings.effort == "best" or n_rows > _ROWS_FOR_FEW_MEMBERS else 5
    n_members = {"fast": 2, "standard": 5, "best": 10}[settings.effort]
    if n_rows > _ROWS_FOR_FEW_MEMBERS:  # With so many rows, networks hardly differ by chance.
        n_members = max(2, n_members // 2)
    return Blueprint(tuple(replace(design, **given) for design in designs), n_folds, n_members)


def _sized(design: Design, settings: Settings, n_rows: int, n_numbers: int) -> Design:
    batch_size = settings.batch_size or _batch_size(n_rows)
    # Width pays once there is data to fill it. On the longest tables it is left to the best effort, for its cost.
    has_many_numbers = n_numbers > _MANY_NUMBERS
    could_fill = (n_rows > 10_000 or (has_many_numbers and n_rows > 1000)) and n_rows <= _MANY_ROWS
    is_wider = settings.effort == "best" or (settings.effort == "standard" and could_fill)
    return replace(
        design,
        hidden=tuple(2 * width for width in design.hidden) if is_wider else design.hidden,
        n_bins=0 if n_numbers > _TOO_MANY_TO_EMBED else design.n_bins // (8 if has_many_numbers else 1),
        dropout=0.25 if has_many_numbers else design.dropout,
        optimizer=design.optimizer.at_rate(design.optimizer.learning_rate * math.sqrt(batch_size / 128)),
        epochs=_epochs(design.epochs / 2 if settings.effort == "fast" else design.epochs, n_rows),
        batch_size=batch_size,
    )


def _plain(settings: Settings, n_rows: int) -> Design:
    hidden = (128, 128) if settings.hidden is None else settings.hidden
    optimizer = Optimizer.resolve(settings.optimizer or Adam(0.003))
    epochs, batch_size = _epochs(100, n_rows), _batch_size(n_rows)
    return Design("plain", hidden, settings.activation or "relu", 0, optimizer, epochs, batch_size, is_tuned=False)


def _batch_size(n_rows: int) -> int:
    return next(
        (size for most, size in ((1000, 32), (3000, 64), (20_000, 128), (_MANY_ROWS, 256)) if n_rows < most), 512
    )


def _epochs(usual: float, n_rows: int) -> int:
    """Many rows need fewer passes, and a handful needs more to make enough steps."""
    return math.ceil(usual * max(min(1, (10_000 / n_rows) ** 0.4), min(6, 200 / n_rows)))
