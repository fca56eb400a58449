import numpy as np
import pytest

from downslope.tables.fit.splits import splitter_for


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


def is_on_one_side(dataset, owner):
    return all(sum(len(set(owner[rows])) for rows in split) == len(set(owner)) for split in parts(dataset))


def test_a_dropped_id_still_keeps_its_rows_together(load):
    owner = np.arange(300) // 5
    content = "customer_id,x,y\n" + "".join(f"{a},{i}.5,{a % 2}\n" for i, a in enumerate(owner))
    assert is_on_one_side(load(content, drop=("customer_id",)), owner)


def test_text_that_hardly_repeats_keeps_its_rows_together(load):
    owner = np.arange(300) * 2 // 3
    content = "email,x,y\n" + "".join(f"u{a}@example.org,{i}.5,{a % 2}\n" for i, a in enumerate(owner))
    assert is_on_one_side(load(content), owner)


@pytest.mark.parametrize("is_nested", [True, False])
def test_customers_stay_together_beside_another_id(load, is_nested):
    owner = np.arange(300) // 5
    store = owner // 4 if is_nested else np.random.default_rng(0).integers(15, size=300)
    dataset = load(
        "store_id,customer_id,x,y\n" + "".join(f"{store[i]},{a},{i}.5,{a % 2}\n" for i, a in enumerate(owner))
    )
    assert is_on_one_side(dataset, owner)
    assert is_on_one_side(dataset, store) == is_nested
    assert ('"store_id" are on both sides' in splitter_for(dataset).description) != is_nested
