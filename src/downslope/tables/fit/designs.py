"""The networks that may be trained for a table, by its size and the settings.

No one network suits all tables: some targets jump at thresholds, as trees expect, and others are smooth. So several
designs are trained, and the rows that each left out decide how much it counts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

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
    precision: str = "full"


@dataclass(frozen=True)
class Blueprint:
    """Each design is trained `n_members` times, each time with another of `n_folds` folds left out to validate."""

    designs: tuple[Design, ...]
    n_folds: int
    n_members: int
    larger: Mapping[str, Sequence[Design]] = field(default_factory=dict)
    """By a design's name, its ever larger versions, which are trained only while they pay."""


def _adam(weight_decay: float) -> Adam:
    return Adam(0.1, beta2=0.95, weight_decay=weight_decay)


# For a table of some thousand rows. `_sized` adapts them to others.
STEPWISE = Design("stepwise", (128, 128), "relu", 32, _adam(0.02), epochs=32)
SMOOTH = Design("smooth", (128, 128, 128), "silu", 0, _adam(0.005), epochs=48)
SHALLOW = Design("shallow", (256,), "relu", 96, _adam(0.02), epochs=16, embedding_rate=0.4)
CAUTIOUS = Design("cautious", (128, 128), "selu", 4, _adam(0.02), epochs=48, dropout=0.1)

_USUAL = STEPWISE, SMOOTH, SHALLOW
_DESIGNS = {"fast": (STEPWISE, SMOOTH), "standard": _USUAL, "best": (*_USUAL, CAUTIOUS)}
_SIZES: dict[str, list[tuple[float, float]]] = {
    "fast": [(0.5, 0.5)],
    "standard": [(0.5, 0.5), (1, 1), (2, 1)],
    "best": [(2, 1)],
}
"""Factors on the width and on the epochs: of the networks that are trained first, and of those that may follow."""
_GIVEN = "epochs", "batch_size", "dropout", "precision"
_COMPACT = Design("compact", (64, 64), "relu", 32, _adam(0.005), epochs=16, batch_size=256)
_MEMBERS = {"fast": (2, 2, 2), "standard": (6, 4, 2), "best": (10, 10, 5)}
_ROWS_FOR_FEWER_MEMBERS = 8000, 50_000  # With more rows, networks differ less by chance.
_FEW_ROWS = 500
_MANY_ROWS = 200_000
_MANY_NUMBERS = 100
_TOO_MANY_TO_EMBED = 2000


def blueprint_for(settings: Settings, n_rows: int, n_numbers: int) -> Blueprint:
    given = {name: value for name in _GIVEN if (value := getattr(settings, name)) is not None}
    effort, band = settings.effort, sum(n_rows > most for most in _ROWS_FOR_FEWER_MEMBERS)
    n_members = _MEMBERS[effort][band]
    # More folds leave each network more rows, and validation fewer.
    n_folds = max(n_members, 5) if not band and (effort == "fast" or n_rows < _FEW_ROWS) else 10
    if settings.is_plain:
        return Blueprint((replace(_plain(settings, n_rows), **given),), n_folds, n_members)

    def sized(design: Design, size: tuple[float, float], prefix: str = "") -> Design:
        design = _sized(design, n_rows, n_numbers, *size, settings.batch_size)
        return replace(replace(design, name=prefix + design.name, precision="mixed"), **given)

    first, *later = _SIZES[effort]
    if n_numbers > _MANY_NUMBERS and later:  # Half the width would be a bottleneck.
        first, *later = later
    designs, steps = _DESIGNS[effort], list(zip(later, ("larger ", "largest "), strict=False))
    larger = {design.name: [sized(design, *step) for step in steps] for design in designs if steps}
    return Blueprint(tuple(sized(design, first) for design in designs), n_folds, n_members, larger)


def usual_designs(n_rows: int, n_numbers: int) -> list[Design]:
    """At the size that this many rows could fill, as starting points for a sweep."""
    could_fill = (n_rows > 10_000 or (n_numbers > _MANY_NUMBERS and n_rows > 1000)) and n_rows <= _MANY_ROWS
    return [_sized(design, n_rows, n_numbers, 2 if could_fill else 1, 1) for design in _USUAL]


def compact_design(settings: Settings, n_numbers: int, width: int) -> Design:
    """As wide as the ensemble's deep networks, within limits. What needed the widest takes longer to teach."""
    width = min(max(width, 64), 256)
    length = (2 if width > 128 else 1) * {"fast": 0.5, "standard": 1, "best": 2}[settings.effort]
    return replace(
        _COMPACT,
        hidden=(width, width),
        activation=settings.activation or _COMPACT.activation,
        n_bins=_n_bins(_COMPACT, n_numbers),
        precision=settings.precision or ("full" if settings.is_plain else "mixed"),
        epochs=math.ceil(length * _COMPACT.epochs),
    )


def _sized(
    design: Design, n_rows: int, n_numbers: int, width: float, length: float, batch_size: int | None = None
) -> Design:
    batch_size = batch_size or _batch_size(n_rows)
    rate = design.optimizer.learning_rate * math.sqrt(batch_size / 128 / min(length, 1))
    return replace(
        design,
        hidden=tuple(int(width * units) for units in design.hidden),
        n_bins=_n_bins(design, n_numbers),
        dropout=0.25 if n_numbers > _MANY_NUMBERS else design.dropout,
        optimizer=design.optimizer.at_rate(rate),
        epochs=_epochs(length * design.epochs, n_rows),
        batch_size=batch_size,
    )


def _n_bins(design: Design, n_numbers: int) -> int:
    return 0 if n_numbers > _TOO_MANY_TO_EMBED else design.n_bins // (8 if n_numbers > _MANY_NUMBERS else 1)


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
