import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.tables.fit.splits import Splitter, splitter_for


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
        "store_id,customer_id,x,y\n" + "".join(f"{store[i]},{a},{i}.5,{a % 2}\n" for i, a in enumerate(owner)),
        drop=("store_id",),
    )
    assert is_on_one_side(dataset, owner)
    assert is_on_one_side(dataset, store) == is_nested
    assert ('"store_id" are on both sides' in splitter_for(dataset).description) != is_nested


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 300), max_size=6),
    st.integers(300, 600),
    st.sampled_from([0.1, 0.2, 0.3]),
    st.integers(0, 99),
)
def test_large_groups_do_not_distort_the_held_out_share(large, n_small, share, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.permutation([*large, *rng.integers(1, 4, n_small)])
    groups = np.repeat(np.cumsum(sizes) - sizes, sizes)
    fitted, held = Splitter(groups, rng.normal(size=len(groups)), None, "").hold_out(
        np.arange(len(groups)), share, seed
    )
    assert len(held) / len(groups) == pytest.approx(share, abs=0.03)
    assert not set(groups[fitted]) & set(groups[held])


def test_rows_that_share_a_common_value_are_no_copies(load):
    cells = ["" if i % 4 == 0 else i + 0.5 for i in range(200)]
    (_, held), folds = parts(load("x,y\n" + "".join(f"{cell},{i % 4 == 0}\n" for i, cell in enumerate(cells))))
    assert [np.sum(rows % 4 == 0) for rows in [held, *folds]] == [10] * 6


def test_folds_owe_nothing_to_data_that_was_made_with_their_seed():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    x = rng.random(3000)
    for fold in Splitter(rows, rng.normal(size=3000), None, "").folds(rows, 10, 0):
        assert abs(x[fold].mean() - 0.5) < 0.06
