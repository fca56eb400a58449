import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import downslope as ds

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def downloaded(visit, tmp_path, target):
    page, table = visit("network?test_share=0&features=x1,x2,product,sin_x1&activation=tanh"), pd.read_csv(PENGUINS)
    page.upload(PENGUINS.read_bytes())
    page.set(columns=[table.columns.get_loc(name) for name in ("flipper_length_mm", "bill_depth_mm", target)])
    page.take(300)
    (tmp_path / "model").write_bytes(page.download("model"))
    return ds.load(tmp_path / "model"), table, page.frame["racers"][0]


@pytest.mark.parametrize("target", ["species", "sex"])
def test_it_names_the_classes_of_the_files_own_rows_as_well_as_the_page_says(visit, tmp_path, target):
    model, table, shown = downloaded(visit, tmp_path, target)
    predicted = model.predict(table)
    assert list(pd.isna(predicted)) == list(table.bill_depth_mm.isna())
    used = table[["bill_depth_mm", target]].notna().all(axis=1)
    assert (predicted == table[target])[used].mean() == pytest.approx(shown["accuracies"][0], abs=0.004)
    assert shown["accuracies"][0] > 0.75
    assert list(model.predict(PENGUINS)) == list(pickle.loads(pickle.dumps(model)).predict(table)) == list(predicted)
    assert b"playground.model" not in pickle.dumps(model)


def test_it_gives_numbers_in_the_targets_units(visit, tmp_path):
    model, table, shown = downloaded(visit, tmp_path, "body_mass_g")
    errors = (model.predict(table) - table.body_mass_g) / ((6300 - 2700) / 2)
    assert np.mean(errors**2) / 2 == pytest.approx(shown["losses"][0], rel=1e-3)
    with pytest.raises(ds.InputError, match="no probabilities"):
        model.predict_proba(table)
    with pytest.raises(ds.InputError, match="bill_depth_mm"):
        model.predict(table.drop(columns="bill_depth_mm"))
