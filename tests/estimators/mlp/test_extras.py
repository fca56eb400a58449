"""The arguments that scikit-learn lacks, and the faults that its users report."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight

import downslope as ds
from downslope.engine.cpu import HAS_QUICK_BFLOAT16

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]


def classifier(**settings):
    return ds.MLPClassifier(**{"hidden_layer_sizes": 16, "max_iter": 15, "random_state": 0} | settings)


def regressor(**settings):
    return ds.MLPRegressor(**{"hidden_layer_sizes": 16, "max_iter": 15, "random_state": 0} | settings)


# Weights of classes


@pytest.mark.parametrize("class_weight", [{"low": 5, "top": 0.5}, "balanced"])
@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_class_weight_equals_the_matching_sample_weight(class_weight, settings):
    by_class = classifier(class_weight=class_weight, **settings).fit(X, LABELS)
    by_row = classifier(**settings).fit(X, LABELS, compute_sample_weight(class_weight, LABELS))
    assert_array_equal(by_class.coefs_[0], by_row.coefs_[0])
    assert not np.allclose(by_class.coefs_[0], classifier(**settings).fit(X, LABELS).coefs_[0])


def test_class_weight_multiplies_sample_weight_in_partial_fit_and_validation():
    weights, factors = np.linspace(1, 2, len(X)), np.where(LABELS == "low", 3, 1)
    models = classifier(class_weight={"low": 3}), classifier()
    for model, w in zip(models, (weights, weights * factors), strict=True):
        model.fit(X, LABELS, w, X_val=X[:50], y_val=LABELS[:50], sample_weight_val=w[:50]).partial_fit(X, LABELS, w)
    assert models[0].loss_curve_ == models[1].loss_curve_
    assert models[0].validation_loss_curve_ == models[1].validation_loss_curve_


# Validation and early stopping


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_validation_set_is_scored_and_never_trained_on(form):
    model = classifier().fit(form(X[:400]), LABELS[:400], X_val=form(X[400:]), y_val=LABELS[400:])
    assert model.loss_curve_ == classifier().fit(form(X[:400]), LABELS[:400]).loss_curve_
    assert len(model.validation_loss_curve_) == len(model.loss_curve_) == 15
    assert_allclose(model.validation_loss_curve_[-1], metrics.log_loss(LABELS[400:], model.predict_proba(X[400:])))


@pytest.mark.filterwarnings("error::UserWarning:sklearn")  # about feature names
@pytest.mark.parametrize("scoring", [None, "loss", "f1_macro", metrics.make_scorer(metrics.cohen_kappa_score)])
def test_early_stopping_keeps_the_epoch_with_the_best_score(scoring):
    frame, w = pd.DataFrame(X, columns=list("abcde")), np.linspace(1, 5, 500)
    model = classifier(early_stopping=True, scoring=scoring, learning_rate_init=0.1, max_iter=200)
    model.fit(frame[:100], LABELS[:100], X_val=frame[100:], y_val=LABELS[100:], sample_weight_val=w)
    scorer = metrics.get_scorer({None: "accuracy", "loss": "neg_log_loss"}.get(scoring, scoring))
    assert model.t_ == 100 * model.n_iter_ < 100 * 200
    assert model.validation_scores_[-1] < max(model.validation_scores_) == model.best_validation_score_
    assert_allclose(scorer(model, frame[100:], LABELS[100:], sample_weight=w), model.best_validation_score_)


def test_with_rare_positives_the_loss_trains_on_where_accuracy_gives_up():
    X = np.random.default_rng(1).standard_normal((3000, 5))
    y = X[:, 0] * X[:, 1] > 1.6
    by_accuracy, by_loss = (
        classifier(early_stopping=True, scoring=scoring, max_iter=300).fit(X[:2000], y[:2000])
        for scoring in (None, "loss")
    )
    assert 0.04 < y.mean() < 0.06
    assert metrics.recall_score(y[2000:], by_accuracy.predict(X[2000:])) < 0.1
    assert metrics.recall_score(y[2000:], by_loss.predict(X[2000:])) > 0.6


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-5, -1], [-1.0, 1.0]])
def test_early_stopping_returns_labels_as_given(names):
    y = np.array(names)[(X[:, 0] > 0).astype(int)]
    found = classifier(early_stopping=True, learning_rate_init=0.05).fit(X, y).predict(X)
    assert found.dtype == y.dtype
    assert (found == y).mean() > 0.9


def test_divergence_under_early_stopping_warns_and_keeps_the_best_weights():
    model = regressor(solver="sgd", early_stopping=True, learning_rate=lambda epoch: 1 if epoch < 5 else 1e9)
    with pytest.warns(ConvergenceWarning, match=r"diverged in epoch \d.*best epoch"):
        model.set_params(activation="identity").fit(X, Y, X_val=X, y_val=Y)
    assert np.isnan(model.validation_scores_[-1])
    assert_allclose(model.score(X, Y), model.validation_scores_[4])


def test_a_convergence_warning_raised_as_an_error_leaves_the_model_fitted():
    model = regressor()
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        model.fit(X, Y)
    assert model.predict(X).shape == Y.shape


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_on_a_new_target_trains_to_convergence(early_stopping):
    model = regressor(warm_start=True, early_stopping=early_stopping, learning_rate_init=0.01, max_iter=1000)
    assert model.fit(X, X[:, 0]).n_iter_ < 1000
    assert model.fit(X, 3 * Y).score(X, 3 * Y) > 0.95


# Losses, activations, optimizers


@pytest.mark.parametrize("settings", [{"loss": "quantile", "quantile": 0.9}, {"loss": ds.Quantile(0.9)}])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_quantile_loss_covers_its_share_of_new_rows(settings, early_stopping):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 2))
    y = X[:, 0] + rng.standard_normal(8000) * (1 + np.abs(X[:, 1]))
    model = regressor(max_iter=200, early_stopping=early_stopping, **settings).fit(X[:4000], y[:4000])
    assert 0.87 < (y[4000:] < model.predict(X[4000:])).mean() < 0.93


def test_the_absolute_loss_predicts_the_median():
    y = np.random.default_rng(0).exponential(size=600) ** 2
    model = regressor(loss="absolute_error", max_iter=300).fit(np.ones((600, 1)), y)
    assert y.mean() > 3 * np.median(y)
    assert_allclose(model.predict([[1]]), np.median(y), atol=0.05)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"solver": "rmsprop"}, {"optimizer": ds.RMSProp(0.001, epsilon=1e-8)}),
        ({"solver": "adagrad", "learning_rate_init": 0.1}, {"optimizer": ds.AdaGrad(0.1, 1e-8)}),
        ({"solver": "adamw", "beta_1": 0.5}, {"optimizer": ds.AdamW(0.001, 0.5, epsilon=1e-8)}),
        ({"solver": ds.Adam(0.02), "loss": "huber"}, {"optimizer": ds.Adam(0.02), "loss": "huber"}),
        ({"solver": ds.Adam(), "learning_rate": ds.CosineDecay(15)}, {"schedule": ds.CosineDecay(15)}),
        ({"solver": ds.Adam(), "activation": ["gelu", ds.LeakyReLU(0.2)], "hidden_layer_sizes": (9, 4)}, {}),
    ],
)
def test_further_rules_train_as_in_train(settings, options):
    net = regressor(**settings | {"solver": ds.SGD(0)}).fit(X, Y).to_network()  # the initial weights
    history = ds.train(net, X, Y, epochs=15, batch_size=200, shuffle=False, l2=1e-4 / 200, **options)
    model = regressor(shuffle=False, **settings).fit(X, Y)
    assert_allclose(model.loss_curve_, history.loss, rtol=1e-9)
    assert_allclose(model.predict(X), net.predict(X)[:, 0], rtol=1e-7)


@dataclass(frozen=True)
class Softsign(ds.Activation):
    def rule(self, z):
        return z / (1 + abs(z)), 1 / (1 + abs(z)) ** 2


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_hidden_outputs(form):
    model = classifier(hidden_layer_sizes=(9, 4), activation=["tanh", Softsign()], dropout=0.2).fit(X, LABELS)
    first = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    z = first @ model.coefs_[1] + model.intercepts_[1]
    assert_allclose(model.hidden_output(form(X), 0), first, atol=1e-12)
    assert_allclose(model.hidden_output(form(X)), z / (1 + abs(z)), atol=1e-12)


def test_label_smoothing_holds_probabilities_back():
    model = classifier(loss=ds.CrossEntropy(label_smoothing=0.2), solver="lbfgs", max_iter=200)
    assert_allclose(np.median(model.fit(X, X[:, 0] > 0).predict_proba(X).max(axis=1)), 0.9, atol=0.01)


def test_dropout_holds_back_overfitting_and_follows_the_seed():
    noise = np.random.default_rng(1).standard_normal(60)
    settings = {"hidden_layer_sizes": 100, "max_iter": 300, "learning_rate_init": 0.01, "n_iter_no_change": np.inf}
    plain, dropped, again = (regressor(dropout=rate, **settings).fit(X[:60], noise) for rate in (0, 0.8, [0.8]))
    assert plain.score(X[:60], noise) > 0.95 > 0.8 > dropped.score(X[:60], noise) > 0
    assert_array_equal(dropped.predict(X), again.predict(X))


def test_lbfgs_reaches_the_ridge_solution_for_several_targets():
    y = np.c_[Y, X[:, 3], Y**2]
    model = regressor(hidden_layer_sizes=(), solver="lbfgs", alpha=50, tol=1e-9, max_iter=200).fit(X, y)
    assert_allclose(model.coefs_[0], Ridge(alpha=50).fit(X, y).coef_.T, atol=1e-4)
    assert_allclose(model.loss_, ((model.predict(X) - y) ** 2).mean() / 2 + 25 * (model.coefs_[0] ** 2).sum() / 600)


# Control


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callbacks_see_the_model_after_each_epoch_and_can_stop_it(solver):
    seen = []
    callbacks = [lambda model: model.n_iter_ == 4, lambda model: seen.append((model.loss_, model.score(X, Y)))]
    with warnings.catch_warnings(action="error"):
        model = regressor(solver=solver, callbacks=callbacks).fit(X, Y)
    assert model.n_iter_ == len(set(seen)) == 4
    assert seen[-1] == (model.loss_, model.score(X, Y))


def test_a_callback_may_assign_weights_as_well_as_write_into_them():
    def assign(model):
        model.coefs_[0] = model.coefs_[0].clip(-0.3, 0.3)

    def write(model):
        model.coefs_[0][:] = model.coefs_[0].clip(-0.3, 0.3)

    assert_array_equal(*(regressor(callbacks=[callback]).fit(X, Y).predict(X) for callback in (assign, write)))


def test_a_callback_may_set_the_learning_rate():
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False}
    model = regressor(max_iter=2, callbacks=[lambda m: m.set_params(learning_rate_init=0.05)], **settings).fit(X, Y)
    expected = regressor(**settings).partial_fit(X, Y).set_params(learning_rate_init=0.05).partial_fit(X, Y)
    assert_allclose(model.predict(X), expected.predict(X))


def test_a_scorer_that_takes_no_weights_is_used_without_them():
    model = classifier(early_stopping=True, class_weight="balanced", scoring=lambda m, X, y: m.score(X, y))
    with pytest.warns(UserWarning, match="no sample_weight"):
        model.fit(X[:400], LABELS[:400], X_val=X[400:], y_val=LABELS[400:])
    assert model.best_validation_score_ == model.score(X[400:], LABELS[400:])


def test_a_score_that_is_never_a_number_is_reported():
    with pytest.warns(UserWarning, match="validation score was never"):
        regressor(early_stopping=True, scoring=lambda *_: np.nan).fit(X, Y)


def test_an_unknown_scorer_is_named():
    with pytest.raises(ValueError, match='Did you mean "loss"'):
        regressor(early_stopping=True, scoring="val_loss").fit(X, Y)


def test_a_callback_may_draw_from_the_fits_generator():
    generator, drawn = np.random.RandomState(0), []
    regressor(random_state=generator, callbacks=[lambda _: drawn.append(generator.random())]).fit(X[:2], Y[:2])
    assert not set(drawn) & set(generator.random(100))


@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_the_time_limit_leaves_a_model_that_trains_on(settings):
    model = regressor(max_time=1e-9, max_iter=10**9, n_iter_no_change=np.inf, **settings)
    with pytest.warns(ConvergenceWarning, match=r"(?i)maximum time"):
        model.fit(X, Y)
    assert model.n_iter_ <= 1
    assert np.isfinite(model.loss_)
    assert model.set_params(solver="adam", early_stopping=False).partial_fit(X[:10], Y[:10]).n_iter_ == 1


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_the_progress_bar_goes_to_stderr(solver, capsys):
    regressor(progress=True, solver=solver).fit(X, Y)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "15, loss" in shown.err


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_threads_change_no_bit(form, solver):
    one, two = (regressor(hidden_layer_sizes=(200, 200), max_iter=3, solver=solver, threads=n) for n in (1, 2))
    assert_array_equal(one.fit(form(X), Y).predict(form(X)), two.fit(form(X), Y).predict(form(X)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mixed_precision_moves_only_a_float32_fit_and_only_a_little(dtype):
    full, mixed = (
        regressor(hidden_layer_sizes=(200, 200), max_iter=3, precision=precision).fit(X.astype(dtype), Y).loss_curve_
        for precision in ("full", "mixed")
    )
    assert mixed == pytest.approx(full, rel=0.01)
    assert (mixed != full) == (dtype == "float32" and HAS_QUICK_BFLOAT16)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: classifier(class_weight={"lwo": 2}).fit(X, LABELS), "'lwo', which is not a class"),
        (lambda: classifier(class_weight={"low": -2}).fit(X, LABELS), "at least 0"),
        (lambda: classifier(class_weight="balanced").partial_fit(X, Y > 0, classes=[0, 1]), "never sees all the rows"),
        (lambda: classifier(class_weight="balanced").fit(X, X > 0), "multilabel"),
        (lambda: classifier().fit(X, np.where(X > 0, 1, -1)), "absent labels with 0"),
        (lambda: classifier().fit(X, LABELS, X_val=X), "both X_val and y_val"),
        (lambda: classifier().fit(X, LABELS, X_val=X[:, :2], y_val=LABELS), "X_val.*2 features"),
        (lambda: classifier().fit(X, LABELS, X_val=X, y_val=Y > 0), "`y_val` has classes not in"),
        (lambda: classifier(solver="lbfgs").fit(X, LABELS, X_val=X, y_val=LABELS), "no use for X_val"),
        (lambda: classifier(solver="lbfgs", dropout=0.1).fit(X, LABELS), "cannot use dropout"),
        (lambda: classifier(activation=["relu", "tanh"]).fit(X, LABELS), "each of the 1 hidden layers"),
        (lambda: classifier(activation=["rleu"]).fit(X, LABELS), 'Did you mean "relu"'),
        (lambda: classifier(early_stopping=True, scoring="acc").fit(X, LABELS), "scoring"),
        (
            lambda: regressor(solver="lbfgs", callbacks=[lambda m: m.coefs_[0].fill(0)]).fit(X, Y),
            "callback has changed",
        ),
        (lambda: classifier(callbacks=[3]).fit(X, LABELS), "list of functions"),
        (lambda: classifier().fit(X, LABELS).hidden_output(X, 1), "no hidden layer 1"),
        (lambda: regressor().fit(X, Y, X_val=X, y_val=X), "same columns"),
        (lambda: regressor().fit(X, LABELS), "must hold numbers"),
        (lambda: regressor(loss="poisson").fit(X, Y), "at least 0"),
        (lambda: regressor().fit(X, Y).partial_fit(X, X), "needs 5 outputs"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
