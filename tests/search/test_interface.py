import sys

import numpy as np
import polars as pl
import pytest

import downslope as ds


def test_files_frames_and_separate_targets_give_the_same(sweep, frame, trace, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False, sep="|")
    expected = trace(sweep())
    assert trace(sweep(tmp_path / "table.csv", "Y", separator="|")) == expected
    frame.to_csv(tmp_path / "table.tsv", index=False, sep="\t")
    assert trace(sweep(tmp_path / "table.tsv", separator="tab", drop=None)) == expected
    assert trace(sweep(pl.from_pandas(frame))) == expected
    assert trace(sweep(frame[["a", "b"]], frame["y"])) == expected


@pytest.mark.parametrize("labels", [(10, 2), (True, False), (0.5, -1.0), ("yes", "no")])
def test_labels_come_back_as_given(sweep, frame, labels, tmp_path):
    frame["y"] = np.where(frame["a"] > 0, *labels)
    settings = {"space": {"epochs": 30, "learning_rate": 0.03}, "trials": 1}
    with pytest.warns(ds.DataWarning, match="gives the target away"):
        named, plain = sweep(**settings), sweep(frame[["a", "b"]].to_numpy(), frame["y"].to_numpy(), **settings)
    named.save(tmp_path / "model.safetensors")
    for predicted in (ds.load(tmp_path / "model.safetensors").predict(frame), plain.model.predict(frame[["a", "b"]])):
        assert type(predicted.tolist()[0]) is type(labels[0])
        assert np.mean(predicted == frame["y"]) > 0.9


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
def test_booleans_with_blanks_come_back_as_booleans(sweep, frame):
    frame["y"] = (frame["a"] > 0).astype("boolean").mask(frame.index == 3)
    for data in (frame, pl.from_pandas(frame)):
        assert sweep(data, trials=1).model.predict(frame).dtype == bool


def test_a_target_that_is_still_in_the_data_is_refused(sweep, frame):
    frame.loc[0, "y"] = np.nan
    for data in (frame, frame.assign(y=np.where(frame["a"] > 0, "yes", "no"))):
        with pytest.raises(ds.InputError, match='still holds the target, "y"'):
            sweep(data, data["y"])
    with pytest.warns(ds.DataWarning, match="Left out 1 row"):
        assert [column.name for column in sweep(frame, frame["y"], drop="y").model.schema.features] == ["a", "b"]


def test_sheets_count_from_one(sweep, frame, tmp_path):
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    with pytest.raises(ds.InputError, match='No sheet "0"'):
        sweep(tmp_path / "table.xlsx", sheet=0)


def test_several_targets(sweep, frame):
    found = sweep(target=["y", "b"])
    assert list(found.metrics["targets"]) == ["y", "b"]
    assert found.model.predict(frame).shape == (240, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trials": 0}, "trials must be a whole number of at least 1"),
        ({"folds": 1}, "folds must be a whole number of at least 2"),
        ({"target": "z"}, 'No column "z"'),
        ({"target": np.ones(3)}, "inconsistent numbers of rows"),
        ({"data": "table.csv", "target": np.ones(3)}, "name of a column"),
        ({"task": "regresion"}, 'Did you mean "regression"'),
        ({"group": 0}, "group must be the name of a column"),
        ({"weight": np.ones(240)}, r"weight must be the name of a column.* shape \(240,\)"),
        ({"target": 2}, "target must be a column's name"),
        ({"header": 0}, "header must be True or False"),
        ({"n_trials": 3}, 'Did you mean "trials"'),
        ({"epochs": 3}, 'no argument "epochs"'),
        ({"space": {"widht": 3}}, 'Did you mean "width"'),
        ({"space": {"width": []}}, "no value to try for width"),
        ({"space": {"width": [1.5]}}, "width must be a whole number"),
        ({"space": {"width": (64, 32)}}, "must rise"),
        ({"space": {"activation": "softmax"}}, 'no activation "softmax"'),
        ({"space": {"optimizer": "adamm"}}, 'Did you mean "adam"'),
        ({"space": {"momentum": 0.9}}, "momentum is a setting of sgd"),
        ({"space": {"embedding_rate": 0}}, "embedding_rate must be .* above 0"),
        ({"space": {"learning_rate": (0, 1)}}, "above 0"),
    ],
)
def test_bad_input_is_named(sweep, changes, message):
    with pytest.raises(ds.InputError, match=message):
        sweep(**changes)


def test_a_missing_extra_is_named(sweep, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ds.DownslopeError, match="pip install optuna"):
        sweep()
