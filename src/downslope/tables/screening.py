"""What to tell a user before training: columns that are left out or leak the target, and stand-ins for blanks."""

import numpy as np

from downslope.options import advice, option
from downslope.tables.dataset import Dataset, Roles
from downslope.tables.reading.table import quoted
from downslope.tables.schema.columns import Column, Floats, loose_key

_ROWS = 20_000
_MOST_NAMED = 20


def screen(dataset: Dataset) -> list[str]:
    schema = dataset.schema
    rows = np.random.default_rng(0).permutation(len(dataset.y))[:_ROWS]
    y = dataset.y[rows]
    ranks = np.stack([np.searchsorted(np.sort(target), target) for target in y.T], axis=1)  # Outliers hide no leak.
    notices = []
    stand_ins: dict[int, list[str]] = {}
    for position, column in enumerate((*schema.features, *schema.targets)):
        target = position - len(schema.features)
        values = y[:, target] if target >= 0 else column.uncentred(dataset.values[rows, position])
        if column.kind == "number" and (value := _stand_in(values)) is not None:
            stand_ins.setdefault(value, []).append(column.name)
        if target < 0 and column.kind != "text" and _gives_away(column, values, ranks, schema.task == "classification"):
            notices.append(
                f'Column "{column.name}" alone gives the target away.'
                + advice("If it is not known beforehand, give {}.", option("drop", column.name))
            )
    for column, values in zip(schema.targets, dataset.y.T, strict=True):
        if column.kind == "number" and (lone := _lone_extreme(values)) is not None:
            notices.append(
                f'One value of "{column.name}", {lone:.12g}, is so far out that its squared error outweighs all the '
                "others. If it is a mistake, mend or remove it."
            )
    spellings: dict[str, str] = {}
    for label in schema.targets[0].categories:
        if (other := spellings.setdefault(loose_key(label), label)) != label:
            notices.append(f'"{other}" and "{label}" count as two classes. If they are one, spell them alike.')
    for value, names in stand_ins.items():
        notices.append(
            f"{value} is frequent and far from the other values in {quoted(names)}."
            + advice("If it stands for a missing value, give {}.", option("missing", value))
        )
    return notices


def left_out_notices(dataset: Dataset, roles: Roles) -> list[str]:
    """A notice for each reason why columns are left out that the user did not set aside."""
    reasons: dict[tuple[str, bool], list[str]] = {}
    for out in dataset.schema.left_out:
        if out.name not in (*roles.drop, roles.weight, roles.group):
            reasons.setdefault((out.reason, out.is_id), []).append(out.name)
    notices = []
    for (reason, is_id), names in reasons.items():
        more = f" and {len(names) - _MOST_NAMED:,} more columns" if len(names) > _MOST_NAMED else ""
        remedy = advice(
            "To use such a column, name it in {}, {} or {}.", *map(option, ("categorical", "numeric", "text"))
        )
        notices.append(f"Left out as {reason}: {quoted(names[:_MOST_NAMED])}{more}.{remedy if is_id else ''}")
    return notices


def _stand_in(values: Floats) -> int | None:
    """A repeated extreme such as -200 or 9999, apart from everything else."""
    finite = values[np.isfinite(values)]
    if len(finite) < 20:
        return None
    for extreme in (finite.min(), finite.max()):
        whole, rest = round(extreme), finite[finite != extreme]
        is_usual = (
            abs(extreme - whole) < 1e-3
            and abs(whole) < 1e10
            and (whole < -1 or (whole > 9 and set(str(whole)) == {"9"}))
        )
        if is_usual and len(finite) - len(rest) >= max(3, len(finite) / 200) and len(np.unique(rest)) > 5:
            gaps = np.diff(np.unique(rest))
            if np.abs(rest - extreme).min() > max(rest.std() / 2, 10 * np.median(gaps)):
                return int(whole)
    return None


def _lone_extreme(values: Floats) -> float | None:
    """One that holds 99% of the squared distances from the median, though many values differ from that."""
    distances = np.abs(values - np.median(values))
    is_lone = np.count_nonzero(distances) >= 20 and np.sum((distances / distances.max()) ** 2) < 1.01
    return float(values[distances.argmax()]) if is_lone else None


def _gives_away(column: Column, values: Floats, y: Floats, is_classification: bool) -> bool:
    """Sort the rows by this column. If neighbours then nearly always agree on the target, it tells the target."""
    order = np.argsort(values, kind="stable")
    values, y = np.nan_to_num(values[order], nan=-1), y[order]
    if is_classification:
        differences, by_chance = y[1:] != y[:-1], 1 - np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2)
    else:
        differences, by_chance = np.diff(y, axis=0) ** 2, 2 * y.var(axis=0)
    # Even a perfect column has borders, between its categories or between the classes.
    if column.kind == "category" or len(np.unique(values)) < len(values) / 4:
        differences = differences[values[1:] == values[:-1]]
    borders = len(np.unique(y)) - 1 if is_classification and len(differences) == len(y) - 1 else 0
    if len(differences) < max(15, len(y) / 2, 5 * borders):
        return False
    return bool(np.any((differences.sum(axis=0) - borders) / len(differences) < 0.01 * by_chance))
