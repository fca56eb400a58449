"""An edited model is refused when it is loaded, or else it works; and memory follows the job."""

import io
import tracemalloc

import kept
import numpy as np
import pandas as pd
import pytest
from edits import ODD_VALUES, edited, places
from hypothesis import given, settings
from hypothesis import strategies as st

import downslope as ds
from downslope.model_file import read_model, write_model
from downslope.tables.reading.frames import table_for
from downslope.tables.report.predictions import Extras, write_predictions

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning", "ignore::RuntimeWarning")


def rows(n):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(n) < 0.3, 999_999, rng.normal(size=n))
    columns = {
        "x": np.where(rng.random(n) < 0.1, np.nan, x),
        "day": pd.date_range("2024", periods=n),
        "z": rng.random(n),
    }
    return pd.DataFrame(columns | {"shop": [f"shop {i % 20}x" for i in range(n)], "same": 1})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Small models with every part that a file can have."""
    X, path = rows(1000), tmp_path_factory.mktemp("models") / "model.safetensors"
    y = np.random.default_rng(1).normal(size=1000) * np.where((X["z"] > 0.5) & (X.index > 500), 9, 1)
    found = []
    small = {"effort": "fast", "hidden": (2,), "epochs": 1}
    for model in (ds.TabularRegressor(**small).fit(X, y), ds.TabularClassifier(threshold=0.3, **small).fit(X, y > 0)):
        model.save(path)
        with read_model(path) as file:
            found.append(file)
    assert any(step["within"] for step in found[0].description["head"]["spreads"][0]["steps"])
    return found, path


def assert_refused_or_sound(path, description, tensors):
    write_model(path, "table", description, tensors)
    try:
        model = ds.load(path)
    except ds.ModelFileError:
        return
    new = rows(8).assign(z=[-5, 5, np.nan, 0.1, 0.2, 0.9, 0.9, 0.9])
    is_classes = model.schema.task == "classification"
    try:
        numbers = model.predict_proba(new) if is_classes else model.predict_interval(new)
        table = table_for(new, model.schema.inputs)
        write_predictions(model, table, Extras(is_classes, None if is_classes else 0.9), io.BytesIO())
    except ds.InputError:  # A column has been given another name or kind.
        return
    assert np.isfinite(numbers).all()
    assert len(model.predict(new)) == len(new)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(st.data())
def test_an_edited_description_is_refused_or_works(files, data):
    file = data.draw(st.sampled_from(files[0]))
    place, value = data.draw(st.sampled_from(list(places(file.description)))), data.draw(st.sampled_from(ODD_VALUES))
    assert_refused_or_sound(files[1], edited(file.description, place, value), file.tensors)


@pytest.mark.parametrize("value", [0, 5e-324, 1e308])
@pytest.mark.parametrize("place", [("head", "scales", 0), ("encoder", "numbers", 0, "scale")])
def test_an_edited_divisor_is_refused_or_works(files, place, value):
    assert_refused_or_sound(files[1], edited(files[0][0].description, place, value), files[0][0].tensors)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38, -1e14])
def test_an_edited_tensor_is_refused_or_works(files, value):
    for file in files[0]:
        for name, array in file.tensors.items():
            changed = array.copy()
            changed.flat[:1] = value
            assert_refused_or_sound(files[1], file.description, file.tensors | {name: changed})


def test_a_network_too_large_for_its_tensors_is_refused(tmp_path):
    with read_model(kept.FOLDER / "1/classes.safetensors") as file:
        description = edited(file.description, ("members", 0, "architecture", "sizes", 1), 10**9)
    write_model(tmp_path / "model", file.kind, description, file.tensors)
    with pytest.raises(ds.ModelFileError, match="damaged"):
        ds.load(tmp_path / "model")


def test_the_memory_for_probabilities_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("downslope.tables.report.predictions._CELLS_AT_ONCE", 10_000)
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = ds.TabularClassifier(effort="fast", hidden=(2,), epochs=1).fit(X, np.arange(1000) % 200).model_

    def peak(n_rows):
        sizes = []
        file = type("Counter", (), {"write": lambda _, text: sizes.append(text.count(b"\n"))})()
        tracemalloc.start()
        write_predictions(model, table_for(X[:n_rows], model.schema.inputs), Extras(probabilities=True), file)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(sizes) == 1 + n_rows
        return most

    model.predict(X)
    assert peak(1000) < 1.5 * peak(200)
