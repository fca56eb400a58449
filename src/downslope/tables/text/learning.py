"""Learning a text's scores: its linear fit to each target, and its main topics, which may count with other columns.

A fit to so many n-grams is far too good on its own rows. So networks train on scores from fits that lacked each row's
fold, which are as good as those of new rows will be.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from downslope.tables.schema.columns import Floats
from downslope.tables.text.grams import N_CODES, counted_grams
from downslope.tables.text.scorer import Matrix, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_ENTRIES = 15_000_000
"""N-grams in all the rows that are learned from."""
_MOST_CODES = 1 << 17
_MOST_WEIGHTS = 1 << 22
_MOST_FITS = 64
_MOST_TOPICS = 16
_ROWS_PER_TOPIC = 100
_PENALTY = 1.0
_MOST_STEPS = 30
Rows = NDArray[np.intp]


def learn_text(
    position: int, texts: Sequence[str], targets: Matrix, weights: Floats, folds: list[Rows], generator: Generator
) -> tuple[Scorer, Matrix]:
    """The scorer, which owes nothing to rows outside the folds, and each row's scores for training."""
    from scipy.sparse import vstack

    fold_of = np.zeros(len(texts), np.intp)
    for number, fold in enumerate(folds):
        fold_of[fold] = number
    rows = generator.permutation(np.concatenate(folds))
    parts = _first_counts([texts[row] for row in rows])
    rows = rows[: sum(part.shape[0] for part in parts)]
    targets, n_topics = targets[rows], int(np.clip(len(rows) // _ROWS_PER_TOPIC, 1, _MOST_TOPICS))
    if targets.shape[1] > _MOST_FITS:  # Random mixtures of the classes still tell them apart.
        targets = targets @ generator.standard_normal((targets.shape[1], _MOST_FITS), np.float32)
    scorer = _vocabulary(position, parts, min(_MOST_CODES, _MOST_WEIGHTS // (targets.shape[1] + n_topics)))
    X = vstack([scorer.weighted(parts.pop(0)) for _ in range(len(parts))], "csr")

    weights = weights[rows, None] / weights[rows].max()
    weights *= weights.sum() / np.sum(weights**2)  # They add up to as many equal rows as they are worth.
    fits, unseen = _cross_fitted(X, targets, weights.astype(np.float32), fold_of[rows])
    topics = _topics(X, n_topics, generator)
    scorer.table = np.hstack([fits, topics])
    scores = np.zeros((len(texts), scorer.table.shape[1]), np.float32)
    scores[rows] = np.hstack([unseen, X @ topics])
    others = np.setdiff1d(np.arange(len(texts)), rows)
    scores[others] = scorer([texts[row] for row in others])
    return scorer, scores


def _first_counts(texts: Sequence[str]) -> list["csr_array"]:
    parts: list[csr_array] = []
    for counts in counted_grams(texts):
        parts.append(counts)
        if sum(part.nnz for part in parts) > _MOST_ENTRIES:
            break
    return parts


def _vocabulary(position: int, parts: list["csr_array"], most: int) -> Scorer:
    """The commonest n-grams that are in two rows or more, and at least one."""
    n_rows, n_with = sum(part.shape[0] for part in parts), np.zeros(N_CODES, np.int64)
    for part in parts:
        np.add.at(n_with, part.indices, 1)
    codes = np.flatnonzero(n_with >= min(2, n_with.max()))
    codes = np.sort(codes[np.argsort(-n_with[codes], kind="stable")[:most]]).astype(np.int64)
    rarities = (1 + np.log((1 + n_rows) / (1 + n_with[codes]))).astype(np.float32)
    return Scorer(position, codes, rarities, np.zeros((len(codes), 0), np.float32))


class _Ridge:
    """Ridge regression of each target on weighted rows of X, by conjugate gradients. Its weights are Xᵀ `duals`."""

    def __init__(self, X: "csr_array", targets: Matrix, weights: Matrix) -> None:
        self._X, total = X, max(weights.sum(), np.float32(1e-20))
        self.mean: Callable[[Matrix], Matrix] = lambda a: (weights * a).sum(axis=0) / total
        self._centred: Callable[[Matrix], Matrix] = lambda a: weights * (a - self.mean(a))
        self._targets, self._norms = targets, np.float32(np.inf)
        self.duals, self.outputs, self._direction, self._change = np.zeros((4, *targets.shape), np.float32)

    def step(self) -> None:
        residuals = self._centred(self._targets - self.outputs) - _PENALTY * self.duals
        gradient = self._X.T @ residuals
        norms = np.einsum("ij,ij->j", gradient, gradient) + np.float32(1e-20)
        self._direction = residuals + norms / self._norms * self._direction
        self._change = self._X @ gradient + norms / self._norms * self._change
        squares = self._centred(self._change) * (self._change - self.mean(self._change))
        curvature = (squares + _PENALTY * self._direction * self._change).sum(axis=0)
        length, self._norms = np.where(norms > 1e-8, norms / np.maximum(curvature, _PENALTY * norms), 0), norms
        self.duals += length * self._direction
        self.outputs += length * self._change


def _cross_fitted(X: "csr_array", targets: Matrix, weights: Matrix, fold_of: Rows) -> tuple[Matrix, Matrix]:
    """The weights of a fit to all rows, and each row's outputs from a fit without its fold.

    Stopping early is a further penalty, so all stop when the left-out rows no longer gain.
    """
    whole = _Ridge(X, targets, weights)
    fits = [(_Ridge(X, targets, weights * (fold_of != k)[:, None]), fold_of == k) for k in np.unique(fold_of)]
    unseen, least = np.zeros(targets.shape, np.float32), np.inf
    for _ in range(_MOST_STEPS):
        outputs = np.zeros(targets.shape, np.float32)
        for fit, is_left_out in fits:
            fit.step()
            outputs[is_left_out] = (fit.outputs - fit.mean(fit.outputs))[is_left_out]
        errors = targets - outputs
        if (error := float(whole.mean((errors - whole.mean(errors)) ** 2).sum())) > 0.998 * least:
            break
        whole.step()
        unseen, least = outputs, error
    return X.T @ whole.duals, unseen + whole.mean(whole.outputs)


def _topics(X: "csr_array", count: int, generator: Generator) -> Matrix:
    """About the first right singular vectors, by subspace iteration: latent semantic analysis."""
    basis = generator.standard_normal((X.shape[0], count + 4), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(X @ (X.T @ basis))[0]
    directions = X.T @ basis
    squares, turns = np.linalg.eigh((directions.T @ directions).astype(np.float64))
    is_kept = (squares > 1e-4 * squares[-1]) & (np.arange(len(squares))[::-1] < count)  # The rest is rounding.
    return np.asarray(directions @ (turns[:, is_kept] / np.sqrt(squares[is_kept])), np.float32)
