"""`Scorer`: from a text to a few numbers, each a weighted sum over its n-grams."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError
from downslope.model_file import ModelFile
from downslope.tables.text.grams import BITS, N_CODES, counted_grams

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix = NDArray[np.float32]
_LARGEST = 1e15


@dataclass(eq=False)
class Scorer:
    position: int
    """Of its column among the features."""
    codes: NDArray[np.int64]
    """The n-grams that it knows, in rising order."""
    rarities: Matrix
    """Their inverse document frequencies."""
    table: Matrix
    """(codes, scores)"""

    def __call__(self, texts: Sequence[str]) -> Matrix:
        parts = [self.weighted(counts) @ self.table for counts in counted_grams(texts)]
        return np.concatenate([self.table[:0], *parts])

    def weighted(self, counts: "csr_array") -> "csr_array":
        """TF-IDF of the known n-grams, with a length of 1 for a text's words and of 1 for its characters."""
        places, n_texts = self._places[counts.indices], counts.shape[0]
        kept = np.flatnonzero(places >= 0)
        starts, places = np.searchsorted(kept, counts.indptr).astype(np.int32), places[kept]
        weights = (1 + np.log(counts.data[kept])) * self.rarities[places]
        halves = np.repeat(2 * np.arange(n_texts), np.diff(starts)) + (counts.indices[kept] >> BITS)
        weights /= np.sqrt(np.bincount(halves, weights**2))[halves]
        return type(counts)((weights, places, starts), (n_texts, len(self.codes)))

    @cached_property
    def _places(self) -> NDArray[np.int32]:
        places = np.full(N_CODES, -1, np.int32)
        places[self.codes] = np.arange(len(self.codes))
        return places

    def tensors(self) -> dict[str, Any]:
        return {f"text{self.position}.{name}": getattr(self, name) for name in ("codes", "rarities", "table")}

    @classmethod
    def from_file(cls, file: ModelFile, position: int, n_scores: int) -> "Scorer":
        codes = file.tensor(f"text{position}.codes", (None,), np.int64)
        rarities = file.tensor(f"text{position}.rarities", codes.shape, np.float32)
        table = file.tensor(f"text{position}.table", (len(codes), n_scores), np.float32)
        are_in_order = (np.diff(codes, prepend=-1, append=N_CODES) > 0).all() and (codes >= 0).all()
        if not (are_in_order and ((rarities >= 1) & (rarities < 100)).all() and (np.abs(table) < _LARGEST).all()):
            raise InputError("a text has weights that no training gives")
        return cls(position, codes, rarities, table)


def with_scores(values: Matrix, scorers: Sequence[Scorer], texts: Mapping[int, Sequence[str]]) -> Matrix:
    """A model's values: one for each feature, and then the scores of each text."""
    return np.hstack([values, *(scorer(texts[scorer.position]) for scorer in scorers)]) if scorers else values
