"""What an experiment returns, and the two rules by which a claim is judged."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from downslope.datasets import Array

MOST = 0.75
"""The share of seeds that counts as most. A fair coin wins 15 or more of 20 tosses 2% of the time."""

Relation = Literal["at most", "at least", "above", "below"]
_RELATIONS = {"at most": operator.le, "at least": operator.ge, "above": operator.gt, "below": operator.lt}


@dataclass(frozen=True)
class Check:
    """One part of a claim."""

    claim: str
    rule: str
    measured: str
    holds: bool


class Row(NamedTuple):
    variant: str
    seed: int
    measure: str
    step: int | None
    value: float


@dataclass(frozen=True, eq=False)
class Finding:
    title: str
    setup: str
    claim: str
    checks: Sequence[Check]
    figure: Figure
    caption: str
    rows: Sequence[Row]

    @property
    def verdict(self) -> str:
        held = [check.holds for check in self.checks]
        return "holds" if all(held) else "holds in part" if any(held) else "does not hold"


def median_is(claim: str, measure: str, values: ArrayLike, relation: Relation, bound: float) -> Check:
    """The first rule, for a claim about a number: the median over the seeds must meet it."""
    values = np.asarray(values)
    holds = bool(_RELATIONS[relation](np.median(values), bound))
    n_meeting = np.sum(_RELATIONS[relation](values, bound))
    spread = f"from {shown(values.min())} to {shown(values.max())}"
    measured = f"{shown(np.median(values))} ({spread}; met on {n_meeting} of {len(values)})"
    return Check(claim, f"median {measure} {relation} {shown(bound)}", measured, holds)


def mostly(claim: str, measure: str, values: ArrayLike, relation: Relation, others: ArrayLike) -> Check:
    """The second rule, for a comparison: it must come out that way on most seeds, pair by pair. A tie is no win."""
    wins = _RELATIONS[relation](np.asarray(values), np.asarray(others))
    needed = math.ceil(MOST * len(wins))
    medians = f"{shown(np.median(np.asarray(values)))} against {shown(np.median(np.asarray(others)))}"
    rule = f"{measure} {'lower' if relation == 'below' else 'higher'} on at least {needed} of {len(wins)} seeds"
    return Check(claim, rule, f"on {wins.sum()} of {len(wins)}; medians {medians}", bool(wins.sum() >= needed))


def shown(value: float) -> str:
    """Infinity stands for a goal that was not reached."""
    if not math.isfinite(value):
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def rows_of(variant: str, measures: Mapping[str, Array], steps: Sequence[int] | Array | None = None) -> Iterator[Row]:
    """Each measure is (seeds,), or (seeds, steps) if `steps` is given."""
    for measure, values in measures.items():
        for seed, found in enumerate(values):
            if steps is None:
                yield Row(variant, seed, measure, None, float(found))
            else:
                yield from (Row(variant, seed, measure, int(s), float(v)) for s, v in zip(steps, found, strict=True))
