import numpy as np
import pytest
from sklearn import metrics

from downslope.tables.fit.calibration import Spread, best_f1_threshold, best_sharpness, softmax
from downslope.tables.fit.criteria import Criterion
from downslope.tables.fit.encoding import Encoder
from downslope.tables.fit.metrics import classification_scores, regression_scores


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weights(request):
    return np.random.default_rng(1).random(200) if request.param else None


def test_classification_scores_match_scikit_learn(weights):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.1, 0.9, 200).round(1)  # with ties
    y, predicted = (rng.random(200) < p).astype(int), (p > 0.6).astype(int)
    scores = classification_scores(y, np.c_[1 - p, p], predicted, ["a", "b"], 1, weights)
    for key, oracle, answer in [
        ("accuracy", metrics.accuracy_score, predicted),
        ("balanced_accuracy", metrics.balanced_accuracy_score, predicted),
        ("precision", metrics.precision_score, predicted),
        ("recall", metrics.recall_score, predicted),
        ("log_loss", metrics.log_loss, p),
        ("roc_auc", metrics.roc_auc_score, p),
        ("pr_auc", metrics.average_precision_score, p),
    ]:
        assert scores[key] == pytest.approx(oracle(y, answer, sample_weight=weights)), key


def test_regression_scores_match_scikit_learn(weights):
    y, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    predicted = y + noise * [0.1, 2]
    scores = regression_scores(y, predicted, ["a", "b"], weights, Criterion())
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, predicted, sample_weight=weights))
    oracles = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    expected = {key: oracle(y[:, 1], predicted[:, 1], sample_weight=weights) for key, oracle in oracles.items()}
    assert scores["targets"]["b"] == pytest.approx(expected)


@pytest.mark.parametrize("factor", [0.2, 1, 30])
def test_sharpness_undoes_a_wrong_scale(factor):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3)) * 2
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert best_sharpness(logits * factor, y, None)[0] * factor == pytest.approx(1, abs=0.03)


def test_twenty_right_answers_do_not_make_certainty():
    logits = np.tile([1.0, -1.0], (20, 1))
    assert 0.95 < softmax(logits * best_sharpness(logits, np.zeros(20, int), None)[0])[0, 0] < 0.99


def test_the_f1_threshold_is_the_best_there_is():
    rng = np.random.default_rng(0)
    p = rng.random(300) ** 4
    y = rng.random(300) < p
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert metrics.f1_score(y, p >= best_f1_threshold(y, p, None)) == pytest.approx(best)


def test_intervals_cover_where_errors_are_small_and_where_they_are_large():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(1, 10, 20_000)
    y = predicted * rng.lognormal(0, 0.2, 20_000)
    spread = Spread.of(y[:5000], predicted[:5000], None, Encoder((), (), (), ()), np.zeros((5000, 0)))
    (_, below, above), sizes = spread.reach(0.9, True), spread.size(predicted[5000:], np.zeros((15_000, 0)))
    low, high = predicted[5000:] - below * sizes, predicted[5000:] + above * sizes
    covered = (low <= y[5000:]) & (y[5000:] <= high)
    for part in (predicted[5000:] < 3, predicted[5000:] > 8):
        assert covered[part].mean() == pytest.approx(0.9, abs=0.025)
