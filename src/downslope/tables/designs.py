"""The networks to train for a table. They depend on its size and the settings, and on nothing else."""

import math
from dataclasses import dataclass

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
    batch_size: int
    dropout: float = 0.1
    label_smoothing: float = 0.0
    patience: int | None = None
    embedding_rate: float = 0.2
    scales_rates: bool = True
    """Whether each layer's learning rate is divided by the root of its inputs."""


@dataclass(frozen=True)
class Blueprint:
    """Each design is trained `n_members` times, each time with another of `n_folds` folds left out to validate."""

    designs: tuple[Design, ...]
    n_folds: int
    n_members: int


def blueprint_for(settings: Settings, n_rows: int, n_numbers: int) -> Blueprint:
    batch_size = settings.batch_size or 128
    epochs = max(48, math.ceil(600 / math.ceil(0.8 * n_rows / batch_size)))
    adam = Adam(0.1, beta2=0.95, weight_decay=0.02)
    designs = [
        Design("stepwise", (128, 128), "relu", 32, adam, epochs, batch_size),
        Design("smooth", (256, 256), "silu", 0, adam, epochs, batch_size),
    ]
    return Blueprint(tuple(designs), 5, 5)
