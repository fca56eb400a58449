"""Sharing out the ensemble's outputs among the columns, as Shapley values do.

A Shapley value is a column's mean gain when columns are switched, in a random order, from a reference row's values to
the row's own. That is linear in the model, so each network takes only a few of the references and orders. The gains of
each walk add up exactly, and every row gets the same walks.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from downslope.models.model import Model
from downslope.tables.fit.encoding import Encoder, Matrix, blocks
from downslope.tables.fit.members import Member
from downslope.tables.schema.columns import Floats

_N_REFERENCES = 32
_MOST_WALKED = 32
"""A walk predicts once for each column, which costs their square. Beyond this many, gradients stand in for it."""
Owners = NDArray[np.intp]


class Shapley:
    """`marginals` holds each column's values in training, sorted. References are drawn from each column on its own."""

    def __init__(self, encoder: Encoder, members: list[Member], marginals: Matrix) -> None:
        self._encoder, self._n_outputs = encoder, members[0].model.n_outputs
        generator, n_features = np.random.default_rng(0), len(encoder.seen)
        factors = np.array([member.coefficient for member in members])
        counts = np.maximum(np.round(_N_REFERENCES * np.abs(factors) / (np.abs(factors).sum() or 1)), 1).astype(np.intp)
        self._weights = np.repeat(factors / counts, counts)
        self._references = encoder.encode(drawn_rows(marginals, np.abs(self._weights), generator))
        self._paths: list[Callable[[Matrix, Matrix], Floats]] = []
        self.base = np.zeros(self._n_outputs)
        """The mean outputs for the references."""
        for member, count in zip(members, counts, strict=True):
            own = slice(len(self._paths), len(self._paths) + count)
            self.base += self._weights[own] @ member.model.function(self._references[own])
            if n_features <= _MOST_WALKED:
                walk = partial(_walked, member.model, encoder.owners)
                self._paths += [partial(walk, generator.permutation(n_features)) for _ in range(count)]
            else:
                parts = member.model.part("embedding"), member.model.part(start="embedding")
                integral = partial(_integrated, *parts, np.repeat(encoder.owners, member.inputs.widths), n_features)
                self._paths += [partial(integral, (i + generator.random()) / count) for i in range(count)]

    def __call__(self, values: Matrix) -> Floats:
        """As (rows, outputs, features). Over the features they add up to the outputs less `base`."""
        n_features = len(self._encoder.seen)
        out = np.zeros((len(values), self._n_outputs, n_features))
        n_inputs, n_outputs = len(self._encoder.inputs), self._n_outputs
        width = n_features * (n_inputs + n_outputs) if n_features <= _MOST_WALKED else 8 * n_inputs * n_outputs
        for block in blocks(len(values), width):
            inputs = self._encoder.encode(values[block])
            for path, reference, weight in zip(self._paths, self._references, self._weights, strict=True):
                out[block] += weight * path(inputs, reference)
        return out


def drawn_rows(marginals: Matrix, weights: Floats, generator: Generator) -> Matrix:
    """A Latin hypercube: under these weights, each column's values are spread as they were in training."""
    orders = np.argsort(generator.random((len(weights), marginals.shape[1])), axis=0)
    shares = weights[orders] / (weights.sum() or 1)
    ranks = ((shares.cumsum(axis=0) - shares / 2) * len(marginals)).astype(np.intp).clip(max=len(marginals) - 1)
    rows = np.empty(orders.shape, np.float32)
    np.put_along_axis(rows, orders, np.take_along_axis(marginals, ranks, axis=0), axis=0)
    return rows


def _walked(network: Model, owners: Owners, places: Owners, inputs: Matrix, reference: Matrix) -> Floats:
    """Each feature is switched at its place in the order, and again in the reverse order. That makes pairs exact."""
    gains = np.zeros((len(inputs), len(places), network.n_outputs))
    for order in (places, len(places) - 1 - places):
        is_switched = order[owners] < np.arange(len(places) + 1)[:, None]
        rows = np.where(is_switched, inputs[:, None], reference).reshape(-1, len(reference))
        outputs = network.function(rows).astype(np.float64).reshape(len(inputs), len(places) + 1, -1)
        gains += np.diff(outputs, axis=1)[:, order] / 2
    return gains.transpose(0, 2, 1)


def _integrated(
    embedding: Model, rest: Model, owners: Owners, n_features: int, phase: float, inputs: Matrix, reference: Matrix
) -> Floats:
    """All features are switched at once, along a straight line between the embeddings (Aumann and Shapley, 1974).

    The gradient is taken at two points of it. What those miss is shared in proportion to the size of the gains.
    """
    start, end = embedding.function(reference[None]), embedding.function(inputs)
    step = end - start
    points = np.concatenate([start + np.float32(share) * step for share in (phase / 2, 1 - phase / 2)])
    first, second = np.split(rest.jacobian(points), 2)
    by_unit = ((first + second) * (step[:, None] / 2)).reshape(-1, len(owners))
    gains = np.reshape([np.bincount(owners, row, n_features) for row in by_unit], (len(inputs), -1, n_features))
    missed = rest.function(end).astype(np.float64) - rest.function(start) - gains.sum(axis=2)
    sizes = np.abs(gains) + 1e-20 * (np.bincount(owners, minlength=n_features) > 0)
    return np.asarray(gains + missed[..., None] * sizes / sizes.sum(axis=2, keepdims=True))
