"""The sums behind a history's metrics and gradient norms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.described import restore
from downslope.engine import Array
from downslope.model_file import ModelFile


@dataclass(eq=False)
class Measures:
    """Each metric has a weighted sum and a sum of weights, first for training and then for validation.

    If gradients are recorded, the number of updates follows, and then each gradient's sum of squares.
    """

    metrics: tuple[str, ...] = ()
    gradients: tuple[str, ...] = ()
    sums: Array = field(init=False)
    """Of the epoch under way."""
    log: Array = field(init=False)
    """A row of sums for each epoch, with room to spare. It is NaN where they were not asked for."""

    def __post_init__(self) -> None:
        self.sums = np.zeros(4 * len(self.metrics) + len(self.gradients) + bool(self.gradients))
        self.log = np.zeros((0, len(self.sums)))

    def curves(self, n_epochs: int, is_within_epoch: bool) -> tuple[dict[str, Array], ...]:
        """The metrics in training and in validation, and the gradients' norms."""
        if not len(self.sums):
            return {}, {}, {}
        n, log = 2 * len(self.metrics), np.vstack([self.log[:n_epochs], self.sums][: 1 + is_within_epoch])
        with np.errstate(invalid="ignore", divide="ignore"):
            means = (log[:, 0 : 2 * n : 2] / log[:, 1 : 2 * n : 2]).T
            norms = np.sqrt(log[:, 2 * n + 1 :] / log[:, 2 * n : 2 * n + 1]).T if self.gradients else ()
        curves = (self.metrics, means), (self.metrics, means[n // 2 :, :n_epochs]), (self.gradients, norms)
        return tuple(dict(zip(names, rows, strict=False)) for names, rows in curves)

    def to_file(self, n_epochs: int) -> tuple[dict[str, Any], dict[str, Array]]:
        if not len(self.sums):
            return {}, {}
        tensors = {"run.sums": self.sums, "run.sum_log": self.log[:n_epochs]}
        return {"measures": [self.metrics, self.gradients]}, tensors

    @classmethod
    def from_file(cls, description: Mapping[str, Any], file: ModelFile, n_epochs: int) -> "Measures":
        if "measures" not in description:
            return cls()
        measures = cls(*restore(tuple[tuple[str, ...], tuple[str, ...]], description["measures"]))
        measures.sums = np.array(file.tensor("run.sums", measures.sums.shape, np.float64))
        measures.log = file.tensor("run.sum_log", (n_epochs, len(measures.sums)), np.float64)
        return measures
