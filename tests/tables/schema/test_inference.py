from datetime import date

import numpy as np
import pytest

from downslope.errors import InputError
from downslope.tables.screening import screen

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "($20.00)", "-$3", "$-4", "5"], [1234.5, -20, -3, -4, 5]),
        (["1.234,5 €", "2,25 €", "7 €"], [1234.5, 2.25, 7]),
        (["12%", "0.5 %", "100%"], [0.12, 0.005, 1]),
        (["−3.5", "4.5-", "１２", "1e-3", "+2"], [-3.5, -4.5, 12, 0.001, 2]),
        (["1'000", "12,34,567", "3"], [1000, 1234567, 3]),
        (["5 kg", "6.5 kg", "7kg"], [5, 6.5, 7]),
        (["0,758", "1,758", "2,5"], [0.758, 1.758, 2.5]),
        (["1", "?", "2", "#DIV/0!", "3", "four", "NA", ""], [1, NAN, 2, NAN, 3, NAN, NAN, NAN]),
        (["900", "1.2k", "800", "700"], [900, 1200, 800, 700]),
        (["1000000000.25", "1000000000.5", "1000000001"], [1000000000.25, 1000000000.5, 1000000001]),
        (["18:30", "6:15 am", "07.45.00"], [18.5, 6.25, 7.75]),
    ],
)
def test_numbers_as_people_write_them(load_column, cells, expected):
    np.testing.assert_allclose(load_column(cells)[1], expected, rtol=0, atol=1e-5)


def test_unreadable_cells_are_reported(load_column):
    notices = load_column(["1", "?", "2", "3"])[2].notices
    assert notices == ['Not a number, such as "?", in "x" (1 cell): treated as missing.']


@pytest.mark.parametrize("mark", ".,")
def test_a_lone_mark_among_semicolons_needs_an_option(load_column, mark):
    cells = [f"1{mark}234", "999", f"2{mark}500"]
    with pytest.raises(InputError, match="--decimal"):
        load_column(cells, ";")
    np.testing.assert_allclose(load_column(cells, ";", options={"decimal": mark})[1], [1.234, 999, 2.5], rtol=1e-6)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y",
             "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM", "%a, %d %b %Y 00:00:00 GMT"],
)  # fmt: skip
def test_dates_in_any_usual_spelling(load_column, form):
    days = [date(2024, 1, 31), date(2023, 2, 3), date(2021, 12, 1), date(2022, 6, 13)]
    column, values, _ = load_column([day.strftime(form) for day in days])
    assert column.kind == "date"
    assert values.tolist() == [(day - date(1970, 1, 1)).days for day in days]


def test_day_and_month_that_cannot_be_told_apart(load_column):
    cells = ["01/02/1970", "03/02/1970"]
    with pytest.raises(InputError, match="Day and month cannot be told apart"):
        load_column(cells)
    assert load_column(cells, options={"dates": "day-first"})[1].tolist() == [31, 33]
    assert load_column(cells, options={"dates": "month-first"})[1].tolist() == [1, 60]
    with pytest.raises(InputError, match="could be either"):
        load_column([*cells, *["13/01/1970", "01/13/1970"] * 2])


def test_retyped_categories_are_merged_but_short_codes_are_not(load_column):
    column, codes, dataset = load_column(["Male", "Male", "MALE", "male.", "Aa", "AA", "Aa", "AA"])
    assert (column.categories, codes.tolist()) == (("AA", "Aa", "Male"), [2, 2, 2, 2, 1, 0, 1, 0])
    assert '"MALE" as "Male"' in dataset.notices[0]


def test_a_row_of_totals_without_a_label_is_left_out(load):
    assert load("x,y\n" + "".join(f"{i % 4},{i}.5\n" for i in range(10)) + ",50\n").y.max() == 9.5


def test_categories(load_column):
    assert load_column(["02116", "10001", "02116", "10001"])[0].categories == ("02116", "10001")
    assert load_column(["$5", "€5", "$5", "€5"])[0].kind == "category"
    assert load_column(["true", "TRUE", "false", "Jose\u0301", "José"])[1].tolist() == [2, 2, 1, 0, 0]
    assert load_column(["1", "2", "1", "2"], categorical=("x",))[0].categories == ("1", "2")


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        ("n", [*range(1000, 1057), 1003, 1009, 1020], True),
        ("ref", [f"A{i}" for i in [*range(57), 1, 2, 3]], True),
        ("CustomerID", [7919 * (i // 4) for i in range(60)], True),
        ("income", [7919 * i for i in range(60)], False),
        ("length", [i + 0.5 for i in range(60)], False),
        ("year", range(1960, 2020), False),
        ("store_id", [i % 4 for i in range(60)], False),
        ("paid", [7919 * i for i in range(60)], False),
    ],
)
def test_ids_are_left_out_and_measurements_kept(load_column, name, cells, is_id):
    assert getattr(load_column(cells, name=name)[0], "is_id", False) == is_id


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["yes", "no", "", "NA", "?"], "classification", ("no", "yes")),
        (["NA", "EU", ""], "classification", ("EU", "NA")),
        (["None", "Mild"], "classification", ("Mild", "None")),
        (["1", "-1", "1.0"], "classification", ("-1", "1")),
        (["10", "9", "2"], "classification", ("2", "9", "10")),
        (["1.5", "2", "3"], "regression", ()),
    ],
)
def test_the_task_and_the_classes(load, labels, task, classes):
    schema = load("x,y\n" + "".join(f"{i % 7},{label}\n" for i, label in enumerate(labels * 4))).schema
    assert (schema.task, schema.targets[0].categories) == (task, classes)


def test_a_large_table_is_sampled_but_read_in_full(load, monkeypatch):
    monkeypatch.setattr("downslope.tables.schema.sample.SAMPLE_CELLS", 1)
    monkeypatch.setattr("downslope.tables.reading.table.CELLS_PER_CHUNK", 3000)
    labels = ["rare" if i == 12_345 else "" if i == 7 else "ab"[i % 2] for i in range(20_000)]
    rows = [f"{i / 2 if i > 9000 else ''},note {i},{label}\n" for i, label in enumerate(labels)]
    dataset = load("x,note,y\n" + "".join(rows))
    assert [column.name for column in dataset.schema.features] == ["x"]
    assert np.bincount(dataset.y[:, 0].astype(int)).tolist() == [10_000, 9_998, 1]
    assert dataset.values[-1, 0] + dataset.schema.features[0].origin == 9999.5
    assert dataset.notices == ["Left out 1 row with no value for the target."]


def test_a_stand_in_for_missing_is_pointed_at_and_can_be_declared(load):
    x = np.random.default_rng(0).normal(20, 3, (100, 2)).round(1)
    x[:9, 0] = x[5:15, 1] = -200
    content = "x;y\n" + "".join(f"{a};{b}\n".replace(".", ",") for a, b in x)
    assert screen(load(content)) == [
        '-200 is frequent and far from the other values in "x", "y". '
        "If it stands for a missing value, give missing=-200."
    ]
    declared = load(content, options={"missing": ("-200",)})
    assert (len(declared.y), np.isnan(declared.values).sum(), screen(declared)) == (90, 5, [])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_column_that_gives_the_target_away_is_named(load, task):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200) if task == "classification" else rng.normal(size=200)
    rows = zip(y + rng.normal(size=200) * y.std(), 3 - 2 * y, rng.choice(list("abc"), 200), y, strict=True)
    notices = screen(load("useful,leak,noise,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)))
    assert [notice.split('"')[1] for notice in notices] == ["leak"]


def test_a_bare_number_among_percentages_is_a_fraction_or_refused(load_column):
    with pytest.raises(InputError, match=r'"x" has "8".* "8%"'):
        load_column(["7%", "8", "9%", "12%"])
    with pytest.raises(InputError, match=r'"x" has "8%".* "8"'):
        load_column(["7", "8%", "9", "12"])
    np.testing.assert_allclose(load_column(["7%", "0.08", "9%", "0"])[1], [0.07, 0.08, 0.09, 0], atol=1e-7)


def test_a_two_digit_year_far_ahead_gets_a_notice(load_column):
    year = np.datetime64("today").item().year
    cells = [f"31/01/{(year + ahead) % 100:02}" for ahead in (-30, 0, 2, 38)]
    assert f"to {year + 38}" in load_column(cells)[2].notices[0]
    assert not load_column(cells[:3])[2].notices


def test_a_dash_among_numbered_classes_is_a_blank(load):
    def classes(labels):
        return load("x,y\n" + "".join(f"{i}.5,{y}\n" for i, y in enumerate(labels))).schema.targets[0].categories

    assert classes(["0", "1"] * 9 + ["-", "missing"]) == ("0", "1")
    assert classes(["+", "-"] * 9) == ("+", "-")


def test_a_column_of_numbers_that_is_named_as_dates(load_column):
    column, values, _ = load_column(["19700102", "19700201", "19710101"], dates=("x",))
    assert (column.kind, values.tolist()) == ("date", [1, 31, 365])
    with pytest.raises(InputError, match="not dates"):
        load_column(["1.5", "2.5", "3.5"], dates=("x",))


def test_both_decimal_marks_beside_an_ambiguous_number_are_refused(load_column):
    with pytest.raises(InputError, match=r'"2\.125".*--decimal'):
        load_column(["1,5", "2.125", "3,5", "4.5", "5.5"], ";")


def test_dates_that_may_start_with_a_short_year_are_refused(load):
    def table(pattern):
        return "when,y\n" + "".join(f"{pattern.format(day=day)},{day}.5\n" for day in range(1, 29))

    with pytest.raises(InputError, match=r'"24-01-01".*year first'):
        load(table("24-01-{day:02}"))
    with pytest.raises(InputError, match="year first"):
        load(table("{day:02}-01-01") + "98-01-01,1\n99-01-01,2\n")
    assert load(table("{day:02}-01-24")).schema.features[0].order == "day-first"


def test_a_target_of_dates_or_with_a_second_role_is_refused(load):
    with pytest.raises(InputError, match="holds dates"):
        load("x,y\n" + "".join(f"{day}.5,2024-01-{day:02}\n" for day in range(1, 29)))
    for role in ("drop", "categorical"):
        with pytest.raises(InputError, match="is a target"):
            load("x,y\n" + "".join(f"{i}.5,{i % 20}\n" for i in range(40)), **{role: ("y",)})


def test_a_copy_of_a_target_with_outliers_is_named(load):
    y, noise = np.exp(3 * np.random.default_rng(0).normal(size=(2, 200)))
    [notice] = screen(load("copy,noise,y\n" + "".join(f"{a},{b},{a}\n" for a, b in zip(y, noise, strict=True))))
    assert notice.startswith('Column "copy" alone gives the target away')


@pytest.mark.parametrize(("value", "is_named"), [(123456789, True), (90, False)])
def test_one_target_that_outweighs_the_others_is_named(load, value, is_named):
    dataset = load("x,y\n" + "".join(f"{i * 7 % 5},{value if i == 9 else i / 4}\n" for i in range(40)))
    assert any(f'One value of "y", {value},' in notice for notice in screen(dataset)) == is_named
