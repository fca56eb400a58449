"""From shares of the ensemble's outputs to shares of what users see: numbers in their own units, and log-odds."""

import numpy as np

from downslope.tables.fit.heads import NumberHead
from downslope.tables.fit.metrics import Codes
from downslope.tables.schema.columns import Floats


def number_effects(head: NumberHead, shares: Floats, base: Floats) -> Floats:
    """Each share is scaled by the head's mean slope between the base and the row's outputs."""
    change = shares.sum(axis=2)
    step = np.where(np.abs(change) < 1e-6, 1e-6, change)
    return np.asarray(shares * ((head.finish(base + step) - head.finish(base)) / step)[..., None])


def class_effects(shares: Floats, base: Floats, codes: Codes) -> tuple[Floats, Floats]:
    """On the log-odds of one class for each row, as (rows, features); and that class's log-odds at the base.

    Log-odds are its logit less the log of Σ exp over the others. Each of those counts by that term's mean slope in it.
    """
    logits, is_chosen = base + shares.sum(axis=2), np.arange(len(base)) == codes[:, None]
    total, base_total = (
        np.logaddexp.reduce(np.where(is_chosen, -np.inf, z), axis=1, keepdims=True) for z in (logits, base)
    )
    slopes = np.exp(np.minimum(_log_mean_exp(logits, base) - _log_mean_exp(total, base_total), 700))
    return np.einsum("rc,rcf->rf", np.where(is_chosen, 1, -slopes), shares), base[codes] - base_total[:, 0]


def _log_mean_exp(a: Floats, b: Floats) -> Floats:
    """log((eᵃ − eᵇ) / (a − b))"""
    gap = np.maximum(np.abs(a - b), 1e-300)
    return np.asarray(np.maximum(a, b) + np.log(-np.expm1(-gap) / gap))
