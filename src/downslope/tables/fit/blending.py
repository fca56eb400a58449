"""How much each design counts, judged by its outputs for the rows that its networks left out."""

import numpy as np

from downslope.tables.fit.calibration import best_sharpness
from downslope.tables.fit.heads import ClassHead, NumberHead
from downslope.tables.schema.columns import Floats

_N_STEPS = 10
_LEAST_GAIN = 0.002
"""A design that lowers the loss by a smaller share is not worth the time that its predictions take."""


def blend(
    outputs: Floats, targets: Floats, weights: Floats | None, head: ClassHead | NumberHead
) -> tuple[Floats, float]:
    """A factor for each design's outputs, and the loss of their sum.

    Whichever design helps most is added, again and again (Caruana, 2004). Those that add nothing are then dropped.
    """
    codes = targets[:, 0].astype(np.intp) if isinstance(head, ClassHead) else None

    def fitted(factors: Floats) -> tuple[Floats, float]:
        """For classes, the factors are scaled alike to calibrate the probabilities."""
        total = np.einsum("d,drk->rk", factors, outputs)
        if isinstance(head, NumberHead):
            return factors, float(np.average(head.criterion.losses(total, targets).sum(axis=1), weights=weights))
        assert codes is not None
        sharpness, loss = best_sharpness(total, codes, weights)
        return sharpness * factors, loss

    ones = np.eye(len(outputs))
    alone = [fitted(one) for one in ones]
    steps = np.array([factors for factors, _ in alone])
    counts = ones[np.argmin([loss for _, loss in alone])]
    known = {tuple(one): result for one, result in zip(ones, alone, strict=True)}

    def judged(counts: Floats) -> tuple[Floats, float]:
        if (shares := tuple(counts / counts.sum())) not in known:
            known[shares] = fitted(np.array(shares) @ steps)
        return known[shares]

    def loss_of(counts: Floats) -> float:
        return judged(counts)[1]

    for _ in range(_N_STEPS - 1):
        counts = min(counts + ones, key=loss_of)
    enough = loss_of(counts) * (1 + _LEAST_GAIN)
    n_spared = 1 if isinstance(head, ClassHead) else 2  # Intervals widen where two designs disagree.
    for design in np.argsort(counts, kind="stable")[:-n_spared]:
        heirs = [other for other in counts.nonzero()[0] if other != design]
        trials = [counts + counts[design] * (ones[heir] - ones[design]) for heir in heirs]
        if trials and loss_of(fewer := min(trials, key=loss_of)) <= enough:
            counts = fewer
    return judged(counts)
