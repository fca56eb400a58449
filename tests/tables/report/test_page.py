"""The report's numbers, and what it says about them."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence as their_dependence
from sklearn.metrics import confusion_matrix

import downslope as ds
from downslope.tables.fit.evaluation import Evaluation
from downslope.tables.report.importance import partial_dependence
from downslope.tables.report.page import write_report

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DataWarning")


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 33))).add_prefix("x").assign(kind=rng.choice(["<b>", "plain"], 200))
    y = (X["x0"] + 2 * (X["kind"] == "plain") + rng.normal(size=200) > 1).to_numpy(int)
    return ds.TabularClassifier(effort="fast", epochs=5).fit(X, y), X, y


def test_a_weighted_report_says_so_and_weights_its_confusion_matrix(fitted, tmp_path):
    model, X, y = fitted
    weights = 1.0 + 9 * y
    write_report(tmp_path / "r.html", Evaluation(model.model_, model.model_.values_of(X), y[:, None], weights), "", [])
    page = (tmp_path / "r.html").read_text("utf-8")
    cells = re.findall(r'<td style="background[^>]*>([^<]*)', page)
    expected = confusion_matrix(y, model.predict(X), sample_weight=weights).ravel()
    assert [float(cell.replace(",", "").replace("·", "0")) for cell in cells] == expected.tolist()
    for words in (
        "Scores are weighted",
        "30 most important of 34",
        "A negative rise",
        "Partial dependence",
        "its last epoch",
        "&lt;b&gt;",
    ):
        assert words in page
    assert "<b>" not in page


def test_partial_dependence_is_scikit_learns(fitted):
    model, X, y = fitted
    grid, means = partial_dependence(Evaluation(model.model_, model.model_.values_of(X), y[:, None], None), 0)
    expected = their_dependence(model, X, ["x0"], custom_values={"x0": grid})["average"][0]
    np.testing.assert_allclose(means[:, 1], expected, atol=1e-5)
