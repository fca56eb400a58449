import numpy as np
import pytest

from downslope.tables.splits import splitter_for


def parts(dataset):
    splitter, rows = splitter_for(dataset), np.arange(len(dataset.y))
    return [list(splitter.hold_out(rows, 0.2, seed=1)), splitter.folds(rows, 5, seed=1)]


@pytest.mark.parametrize(("name", "group"), [("customer_id", None), ("site", "site")])
def test_groups_and_duplicates_stay_on_one_side(load, name, group):
    owner = np.arange(300) // 5
    x = np.arange(300) + 0.5
    x[[10, 100]] = x[[299, 12]]  # These copies tie three owners together.
    dataset = load(f"{name},x,y\n" + "".join(f"{a},{b},{a % 2}\n" for a, b in zip(owner, x, strict=True)), group=group)
    for split in parts(dataset):
        assert sorted(np.concatenate(split)) == list(range(300))
        assert sum(len(set(owner[rows])) for rows in split) == 60
        assert sum(len(set(x[rows])) for rows in split) == 298


def test_rows_that_are_equal_only_because_there_are_few_values_are_split_evenly(load):
    dataset = load("flag,y\n" + "".join(f"{i % 2},{int(i % 10 == 0)}\n" for i in range(200)))
    (_, held), folds = parts(dataset)
    assert [(len(rows), dataset.y[rows].sum()) for rows in [held, *folds]] == [(40, 4)] * 6


def test_a_split_by_time_tests_on_the_latest_rows(load):
    days = np.random.default_rng(0).permutation(100) // 4 + 1
    dataset = load("when,y\n" + "".join(f"2024-01-{day:02},{i}\n" for i, day in enumerate(days)), time="when")
    (fitted, held), _ = parts(dataset)
    assert (days[fitted].max(), days[held].min(), len(held)) == (20, 21, 20)
