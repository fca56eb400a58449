"""The points that the network view learns from: built in, drawn, or from a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope import datasets
from downslope.datasets import Array
from downslope.playground.supervised.settings import CLASS_SETS, NetworkSettings


@dataclass(frozen=True, eq=False)
class Points:
    X: Array
    """(rows, 2), within [−1, 1]."""
    y: Array
    """Classes, or heights within [−1, 1]."""
    classes: tuple[str, ...]
    """Their names. There are none for heights."""
    names: tuple[str, ...] = ("x₁", "x₂", "y")
    ranges: tuple[tuple[float, float], ...] = ((-1, 1),) * 3
    """For each of the names, what −1 and 1 stand for."""
    maker: tuple[str, dict[str, Any]] | None = None
    """The function of `datasets` that made them, and its arguments."""
    notes: tuple[str, ...] = ()


def built_in(settings: NetworkSettings) -> Points:
    arguments: dict[str, Any] = {"n": settings.size, "noise": settings.noise, "seed": settings.seed}
    if settings.data in CLASS_SETS:
        arguments["n_classes"] = settings.classes
    X, y = getattr(datasets, settings.data)(**arguments)
    return Points(X, y, _numbered(arguments.get("n_classes", 0)), maker=(settings.data, arguments))


def drawn(settings: NetworkSettings) -> Points:
    table = np.array(settings.drawn, int).reshape(-1, 3)
    n_classes = max(settings.classes, table[:, 2].max(initial=0) + 1)
    return Points(table[:, :2] / 100, table[:, 2], _numbered(n_classes))


_ASK_FOR_FILE = "A link holds the settings, but not your file. Open the file again, and the run will follow."
NO_FILE = Points(np.zeros((0, 2)), np.zeros(0), (), notes=(_ASK_FOR_FILE,))


def _numbered(n_classes: int) -> tuple[str, ...]:
    return tuple(f"class {label}" for label in range(n_classes))


def output_layer(n_classes: int) -> tuple[int, str]:
    """Its units and its function. Heights have no classes."""
    return (n_classes, "softmax") if n_classes > 2 else (1, "sigmoid" if n_classes else "identity")


class Task:
    """Points as a network gets them: split, and with the chosen features."""

    def __init__(self, points: Points, settings: NetworkSettings) -> None:
        self.points = points
        self.X_train, self.X_test, y_train, y_test = datasets.split(
            points.X, points.y, settings.test_share, settings.seed
        )
        self.train = datasets.features(self.X_train, settings.features), y_train
        self.test = datasets.features(self.X_test, settings.features), y_test
        n_outputs, output = output_layer(len(points.classes))
        self.loss = settings.loss if points.classes else "squared_error"
        self.network_arguments: dict[str, Any] = {
            "sizes": [len(settings.features), *settings.layers, n_outputs],
            "activation": settings.activation,
            "output": output,
            "dropout": settings.dropout,
            "initializer": settings.chosen_initializer(),
            "seed": settings.seed,
        }
