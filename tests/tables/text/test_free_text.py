"""Free text is found, learned beside other columns, and the same in every interface."""

import json
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from compilers import in_c
from edits import ODD_VALUES, edited
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import downslope as ds
from downslope.cli import main
from downslope.model_file import read_model, write_model
from downslope.tables.schema.prose import is_prose
from downslope.tables.text import learning
from downslope.tables.text.grams import N_CODES, counted_grams

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")
SCRIPTS = {"latin": ("abcdeéfghiklmnoprstu", 5, " "), "chinese": ([chr(0x4E00 + i) for i in range(300)], 2, "")}


def reviews(n_rows, script="latin"):
    """Each has one of ten words of praise or of ten of blame, among others."""
    rng, (letters, length, space) = np.random.default_rng(0), SCRIPTS[script]
    words = np.array(["".join(rng.choice(list(letters), length)) for _ in range(300)])
    telling, x = rng.integers(20, size=n_rows), rng.normal(size=n_rows)
    texts = [space.join(rng.permutation([words[one], *rng.choice(words[20:], 6)])) for one in telling]
    return pd.DataFrame({"review": texts, "x": x}), np.where(telling < 10, 1, -1), x


@pytest.fixture(scope="module")
def fitted():
    X, praise, x = reviews(800)
    X.loc[::20, "review"] = None
    X["title"] = reviews(800, "chinese")[0]["review"][::-1].to_numpy()
    return ds.TabularRegressor(effort="fast").fit(X, 2 * praise + x), X, 2 * praise + x


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("aAbÉé中 \t\n.!😀", max_size=12), min_size=1, max_size=4))
def test_each_distinct_gram_has_a_code_and_its_count(texts):
    [counts] = counted_grams(texts)
    for text, row in zip(texts, counts.toarray(), strict=True):
        spaced, words = re.sub(r"\s+", " ", f" {text.lower()} "), re.findall(r"\w+", text.lower())
        runs = Counter(spaced[i : i + n] for n in range(1, 5) for i in range(len(spaced) - n + 1))
        for grams, half in zip((Counter([*words, *pairwise(words)]), runs), np.split(row, 2), strict=True):
            assert sorted(grams.values()) == sorted(half[half > 0])
        assert len(row) == N_CODES


def test_the_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    X, y, weights = (rng.random((60, width), np.float32) for width in (9, 2, 1))
    weights[45:] = 0
    fit = learning._Ridge(X, y, weights)
    for _ in range(30):
        fit.step()
    np.testing.assert_allclose(X.T @ fit.duals, Ridge().fit(X, y, weights[:, 0]).coef_.T, atol=1e-3)


def test_text_is_learned_by_the_weights_and_as_a_rate_of_the_exposure():
    rng = np.random.default_rng(0)
    words = rng.integers(150, size=(2500, 5))
    X = pd.DataFrame({"note": [" ".join(f"w{word}x" for word in row) for row in words]})
    truth, counts = rng.normal(0, 0.3, 150)[words].sum(axis=1), np.arange(2000) < 1000
    model = ds.TabularRegressor(effort="fast")
    model.fit(X[:2000], np.where(counts, 1, -1) * truth[:2000], sample_weight=np.where(counts, 1, 1e-3))
    assert model.score(X[2000:], truth[2000:]) > 0.9
    X["years"] = rng.lognormal(0, 1.5, 2500)
    model.set_params(loss="poisson", exposure="years").fit(X[:2000], rng.poisson(3 * X["years"] * np.exp(truth))[:2000])
    assert np.corrcoef(np.log(model.predict(X[2000:].assign(years=1))), truth[2000:])[0, 1] > 0.87


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_is_found_and_learned_together_with_a_number(script):
    X, praise, x = reviews(1500, script)
    model = ds.TabularClassifier(effort="fast", holdout=0.2).fit(X, praise + x > 0)
    assert model.columns_["review"] == "free text"
    assert model.metrics_["accuracy"] > 0.92  # Either alone gives at most 0.84.


def test_text_that_says_nothing_does_not_mislead_the_networks():
    X, _, x = reviews(600)
    model = ds.TabularRegressor(effort="fast").fit(X[:400], x[:400] + np.random.default_rng(1).normal(size=400))
    assert np.std(model.predict(X[400:]) - x[400:]) < 0.35
    assert np.mean(np.subtract(*model.predict_interval(X[400:]))) == pytest.approx(-3.3, rel=0.2)


def test_rows_beyond_the_memory_limit_are_scored(monkeypatch):
    monkeypatch.setattr(learning, "_MOST_ENTRIES", 60_000)
    monkeypatch.setattr("downslope.tables.text.grams._CHARACTERS_AT_ONCE", 2000)
    X, praise, _ = reviews(1200)
    assert ds.TabularClassifier(effort="fast", holdout=0.2).fit(X, praise).metrics_["accuracy"] > 0.9


def test_names_codes_and_repeated_answers_are_not_prose():
    for pattern, count in ("Ann{0} Lee{0}", 1), ("AB-{0}-x", 1), ("{0} 12 7", 1), ("I agree with point {0}", 9):
        assert not is_prose(Counter({pattern.format(i): count for i in range(99)}))
    assert is_prose(Counter({"no comment": 500, **{f"far too slow on day {i}": 1 for i in range(99)}}))


def test_it_counts_as_one_column_and_each_row_is_its_own(fitted):
    model, X, _ = fitted
    effects, predicted = model.explain(X[:9]), model.predict(X)
    np.testing.assert_allclose(effects.sum(axis=2)[:, 0] + model.model_.base_value, predicted[:9], atol=1e-4)
    assert np.argsort(model.feature_importances_).tolist() == [2, 1, 0]
    assert effects.shape == model.jacobian(X[:9]).shape == (9, 1, 3)
    np.testing.assert_array_equal(model.predict(pl.from_pandas(X)), predicted)
    np.testing.assert_array_equal([model.predict(X.iloc[i].to_dict())[0] for i in range(3)], predicted[:3])


def test_the_command_and_the_sweep_read_it_too(fitted, tmp_path, capsys):
    model, X, y = fitted
    frame, out = X.assign(y=y), tmp_path / "m.safetensors"
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = f"--target y --text title --effort fast --json --out {out} --report {out}.html"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(tmp_path / "t.csv"), *options.split()])
    assert json.loads(capsys.readouterr().out)["metrics"]["r2"] > 0.8
    np.testing.assert_allclose(ds.load(out).predict(X), model.predict(X), atol=1e-4)
    space = {"epochs": 1, "width": 4, "layers": 1, "activation": "relu"}
    assert ds.sweep(frame, "y", trials=1, folds=2, space=space).model.schema == model.model_.schema


@pytest.mark.parametrize("cells", [["a", "b", "", "c"], ["one", *[""] * 9], [1.5, 2, 3, 4, 5]])
def test_any_column_can_be_forced(cells):
    model = ds.TabularRegressor(effort="fast", epochs=1, text="t").fit({"t": cells}, np.arange(len(cells)) / 3)
    assert np.isfinite(model.predict({"t": ["", "new", "\ud800"]})).all()


def test_c_reads_it_and_onnx_refuses_it_by_name(fitted, tmp_path):
    model, X, _ = fitted
    text = X["review"][1]
    odd = [
        None,
        "NA",
        "  ",
        f"\u3000 {text.upper()}!\n\n😀 İ",
        " " * 50 + "a " * 4990 + text * 9,
        "x" * 20_000,
        text * 40,
    ]
    new = X[:20].assign(review=[*odd, *X["review"][7:20]])
    found = in_c(model, tmp_path)(
        numbers=new[["x"]].to_numpy(), categories=new[["review", "title"]].to_numpy(object, na_value=None)
    )
    np.testing.assert_allclose(found["output"][:, 0], model.predict(new), atol=1e-3)
    with pytest.raises(ds.InputError, match='free text in column "review"'):
        ds.export_onnx(model, tmp_path / "m.onnx")


def test_an_edited_text_is_refused_or_works(fitted, tmp_path):
    model, X, _ = fitted
    model.save(path := tmp_path / "m.safetensors")
    with read_model(path) as file:
        edits = [(edited(file.description, ("encoder", "scored", 0), value), {}) for value in ODD_VALUES]
    for name, value in ("codes", -1), ("codes", N_CODES), ("rarities", 0), ("table", np.nan), ("table", 3e38):
        array = file.tensors[f"text0.{name}"].copy()
        array[-1] = value
        edits.append((file.description, {f"text0.{name}": array}))
    for description, tensors in edits:
        write_model(path, "table", description, file.tensors | tensors)
        if description == file.description and not tensors:
            continue
        with pytest.raises(ds.ModelFileError):
            ds.load(path).predict(X[:3])
