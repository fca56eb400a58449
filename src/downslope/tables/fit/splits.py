"""Dividing rows so that related ones stay together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InputError
from downslope.options import advice, option
from downslope.tables.dataset import Dataset, Integers
from downslope.tables.reading.table import counted, quoted
from downslope.tables.schema.usefulness import is_id_name

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Splitter:
    """Splits whole groups: at random and evenly over the target's range. Or it holds out the latest rows."""

    groups: Integers
    """For each row, the first row of its group."""
    target: NDArray[np.float64]
    times: NDArray[np.float64] | None
    description: str

    def folds(self, rows: Rows, n_folds: int, seed: int) -> list[Rows]:
        """Up to `n_folds` parts of about equal size, none of them empty.

        They ignore time. A network that lacked a whole period, the latest above all, would forecast worse.
        """
        # Made-up data may come from this very seed, and each fold would then get its own part of the first column.
        labels, group = self._dealt(rows, [seed, 1])
        fold = (np.argsort(labels) % n_folds)[group]
        return [rows[fold == k] for k in np.unique(fold)]

    def hold_out(self, rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
        """The rows to fit on and the rows to test on. A split by time tests on the latest."""
        if self.times is None:
            order, group = self._dealt(rows, seed)
            held = _taken(np.bincount(group)[order], share)[np.argsort(order)][group]
        else:
            before = self._share_before(rows)
            held = before >= min(1 - share - 1e-9, before.max())
        if held.all() or not held.any():
            remedy = advice("Give {} to skip the test.", option("holdout", 0))
            raise InputError(f"There are too few rows to hold out {share:.0%} {self.description}.{remedy}")
        return rows[~held], rows[held]

    def _dealt(self, rows: Rows, seed: int | list[int]) -> tuple[Rows, Rows]:
        """The groups in order of their target, with ties and near ties shuffled; and each row's group."""
        first, group = np.unique(self.groups[rows], return_inverse=True)
        target = self.target[first]
        distinct, stratum = np.unique(target, return_inverse=True)
        if len(distinct) > len(first) / 10:
            stratum = np.searchsorted(np.sort(target), target) // 10
        return np.lexsort((np.random.default_rng(seed).random(len(first)), stratum)), group

    def _share_before(self, rows: Rows) -> NDArray[np.float64]:
        assert self.times is not None
        return np.searchsorted(np.sort(self.times[rows]), self.times[rows]) / len(rows)


def _taken(sizes: Rows, share: float) -> NDArray[np.bool_]:
    """Groups at even steps, with this share of the rows. Smaller groups make up for what the larger ones missed."""
    taken = np.zeros(len(sizes), bool)
    bands, owed = np.floor(2 * np.log2(sizes)), 0.0
    for band in np.unique(bands)[::-1]:
        groups = np.flatnonzero(bands == band)
        n_rows = sizes[groups].sum()
        steps = np.floor(np.arange(len(groups) + 1) * (share + owed / n_rows) + 0.5)
        taken[groups] = np.diff(steps) > 0
        owed += share * n_rows - sizes[groups[taken[groups]]].sum()
    return taken


def splitter_for(dataset: Dataset) -> Splitter:
    """Rows stay together if they share a group or a repeated ID, or if they are duplicates."""
    groups, kept, crossed = _groups_by_id(dataset)
    ties = [f'rows of one "{name}"' for name in kept]
    twins = _copies(dataset)
    joined = _joined(groups, twins) if np.any(groups != groups[twins]) else groups
    if joined is not groups and _is_varied(joined, len(np.unique(groups))):
        groups = joined
        ties.append("duplicate rows")
    description = f"keeping {' and '.join(ties)} together" if ties else "at random"
    if crossed:
        description += f"; values of {quoted(crossed)} are on both sides"
        description += f", which {name} can change" if (name := option("group")) else ""
    if dataset.times is not None:
        description = "by time, the latest"
    return Splitter(groups, dataset.y[:, 0], dataset.times, description)


def _groups_by_id(dataset: Dataset) -> tuple[Integers, list[str], list[str]]:
    """The groups, the repeated IDs that they keep together, and those that would tie nearly all rows into one."""
    groups = np.arange(len(dataset.y))
    counts = {name: len(np.unique(ids)) for name, ids in dataset.ids.items()}
    guessed = {out.name for out in dataset.schema.left_out if out.is_id and not is_id_name(out.name)}
    repeated = [name for name, count in counts.items() if count < len(groups)]
    kept: list[str] = []
    crossed: list[str] = []
    # The smaller an ID's groups, the better a model can learn them by heart: customers go before stores.
    for name in sorted(repeated, key=lambda name: (name in guessed, -counts[name])):
        if counts[name] < 3 and name not in guessed:
            raise InputError(f'Column "{name}" has {counted(counts[name], "group")}. A split by group needs 3 or more.')
        joined = _joined(groups, dataset.ids[name])
        holds_the_others = name not in guessed and len(np.unique(joined)) == counts[name]
        if holds_the_others or _is_varied(joined, counts[name]):
            groups = joined
            kept.append(name)
        else:
            crossed.append(name)
    return groups, kept, crossed


def _is_varied(groups: Integers, n_before: int) -> bool:
    sizes = np.unique(groups, return_counts=True)[1]
    return bool(len(sizes) >= max(min(20, n_before / 3), n_before / 10, 3) and sizes.max() <= len(groups) / 3)


def _copies(dataset: Dataset) -> Integers:
    """For each row, the row that it is a copy of, or itself.

    Rows that are equal only because their values are common are no copies. New rows will equal them too, and keeping
    them on one side would hide from validation all that can be learned about them.
    """
    rows, twins = np.arange(len(dataset.y)), _first_twin(dataset.values)
    counts, is_repeat = np.bincount(twins), twins != rows
    n_distinct, features = np.count_nonzero(counts), dataset.schema.features
    differ = 2 * n_distinct <= len(rows) and np.mean((dataset.y != dataset.y[twins]).any(axis=1)[is_repeat]) > 0.1
    are_levels = all(one.categories for one in features) and n_distinct < 2 * max(len(f.categories) for f in features)
    if differ or are_levels:
        return rows
    return np.where(counts[twins] > max(10, len(rows) / 50, 3 * len(rows) / n_distinct), rows, twins)


def _first_twin(values: NDArray[np.float32]) -> Integers:
    """For each row, the first row with the same features, found by a 64-bit hash."""
    hashes = np.zeros(len(values), np.uint64)
    for start in range(0, len(values), 4096):
        part = hashes[start : start + 4096]
        for column in values[start : start + 4096].T:
            part ^= column.view(np.uint32)
            part *= np.uint64(0x9E3779B97F4A7C15)
            part ^= part >> np.uint64(29)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first[inverse]


def _joined(one: Integers, other: Integers) -> Integers:
    """The groups that result when rows tied in either way belong together."""
    labels = np.arange(len(one))
    while True:
        before = labels.copy()
        for ties in (one, other):
            np.minimum.at(labels, ties, labels.copy())
            labels = labels[labels[ties]]
        if np.array_equal(labels, before):
            return labels
