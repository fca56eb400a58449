import _thread
import pickle
import threading
import tracemalloc
import weakref
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import downslope as ds
from downslope.engine.lowering import reuse
from downslope.engine.runtime.team import Pacer
from downslope.training import full_batch, recorded

X, Y = ds.datasets.spirals(230, noise=0.1)


def classifier(**options):
    return ds.Network([2, 16, 8, 1], output="sigmoid", **options)


def bits(net, history):
    curves = [curve for curve in (history.loss, history.validation_loss, history.update_loss) if curve is not None]
    return [array.tobytes() for array in (*net.parameters.values(), *curves)]


def test_it_learns_the_spirals():
    X, y = ds.datasets.spirals(500)
    net = classifier()
    history = ds.train(net, X, y, loss="squared_error", optimizer=ds.Adam(0.01), batch_size=50, epochs=500)
    assert (len(history.loss), history.n_updates, history.stopped_by) == (500, 5000, "epochs")
    assert np.mean((net.predict(X)[:, 0] > 0.5) == y) > 0.97


def rows_seen(n_rows, epochs, **options):
    """A network that outputs 0 and cannot learn reports each row's target as its loss."""
    net = ds.Network([1, 1], initializer="constant")
    settings = {"loss": "absolute_error", "optimizer": ds.SGD(0), "batch_size": 1, "record_updates": True}
    history = ds.train(net, np.zeros(n_rows), np.arange(n_rows), epochs=epochs, **settings, **options)
    return history.update_loss.astype(int).reshape(epochs, -1)


def test_shuffles_are_uniform_permutations_that_follow_the_seed():
    counts = Counter(map(tuple, rows_seen(4, 12_000)))
    assert {tuple(sorted(order)) for order in counts} == {(0, 1, 2, 3)}
    assert len(counts) == 24
    assert stats.chisquare(list(counts.values())).pvalue > 0.001
    assert (rows_seen(50, 2, seed=1) == rows_seen(50, 2, seed=1)).all()
    assert (rows_seen(50, 2, seed=1) != rows_seen(50, 2, seed=2)).any()


def test_the_caller_can_give_the_row_order():
    assert rows_seen(3, 2, shuffle=False).tolist() == [[0, 1, 2]] * 2
    assert rows_seen(3, 2, shuffle=lambda epoch: [2, epoch, 2]).tolist() == [[2, 0, 2], [2, 1, 2]]


def test_a_validation_share_is_never_trained_on():
    net, y = ds.Network([1, 1], initializer="constant"), np.arange(10.0) ** 2
    options = {"loss": "absolute_error", "optimizer": ds.SGD(0), "batch_size": 1, "record_updates": True}
    history = ds.train(net, np.zeros(10), y, epochs=3, validation=0.3, **options)
    held_out = list(set(y) - set(history.update_loss))
    assert len(held_out) == 3
    np.testing.assert_allclose(history.validation_loss, np.mean(held_out), rtol=1e-6)


def test_weights_equal_repeated_rows_and_count_in_batches_of_one():
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = classifier(dtype="float64"), classifier(dtype="float64")
    first = ds.train(weighted, X, Y, sample_weight=counts, batch_size=999, epochs=20, l2=0.1)
    second = ds.train(repeated, X.repeat(counts, axis=0), Y.repeat(counts), batch_size=999, epochs=20, l2=0.1)
    np.testing.assert_allclose(first.loss, second.loss, rtol=1e-10)
    net = ds.Network([1, 1])
    ds.train(net, [0, 0], [0, 1], sample_weight=[1, 9], batch_size=1, optimizer=ds.SGD(0.01), epochs=2000)
    assert net.biases[0][0] == pytest.approx(0.9, abs=0.01)


def test_early_stopping_restores_the_best_epoch():
    net, snapshots = classifier(), []
    options = {"optimizer": ds.Adam(0.05), "validation": (X[60:], Y[60:]), "patience": 7, "epochs": 2000}
    history = ds.train(net, X[:60], Y[:60], callbacks=[lambda _: snapshots.append(net.predict(X))], **options)
    assert history.stopped_by == "patience"
    assert history.best_epoch == history.validation_loss.argmin() + 1 == history.n_epochs - 7 == len(snapshots) - 7
    np.testing.assert_array_equal(net.predict(X), snapshots[history.best_epoch - 1])
    assert net.loss(X[60:], Y[60:]) == pytest.approx(history.validation_loss.min(), rel=1e-6)


def test_the_other_ways_to_stop():
    def stopped(**options):
        return ds.train(classifier(), X, Y, optimizer=ds.Adam(0.01), **options)

    history = stopped(target_loss=0.6, epochs=5000)
    assert (history.stopped_by, history.loss[-1] <= 0.6 < history.loss[:-1].min()) == ("target_loss", True)
    history = stopped(tolerance=10.0)
    assert (history.stopped_by, history.n_epochs) == ("patience", 11)
    history = stopped(updates=19, record_updates=True)
    assert (history.stopped_by, history.n_epochs, len(history.loss), len(history.update_loss)) == ("updates", 2, 3, 19)
    assert history.loss[-1] == pytest.approx(history.update_loss[-3:].mean())
    history = stopped(callbacks=[lambda history: len(history.loss) == 4])
    assert (history.stopped_by, history.n_epochs) == ("callback", 4)
    history = stopped(seconds=0.02)
    assert (history.stopped_by, history.seconds >= 0.02) == ("seconds", True)


EVERYTHING = {
    "batch_size": 20,
    "schedule": ds.CosineDecay(12, warmup=1),
    "validation": 0.2,
    "restore_best": True,
    "record_updates": True,
    "l2": 0.01,
}


def unbroken():
    net = classifier(dropout=0.2)
    return bits(net, ds.train(net, X, Y, optimizer=ds.Adam(0.2), seed=5, epochs=12, **EVERYTHING))


@pytest.mark.parametrize("through", ["memory", "copy", "pickle", "file"])
def test_resuming_equals_an_unbroken_run(through, tmp_path):
    net = classifier(dropout=0.2)
    ds.train(net, X, Y, optimizer=ds.Adam(0.2), seed=5, updates=13, **EVERYTHING)
    for limit in ({"epochs": 4}, {"updates": 10}, {"updates": 25}, {"epochs": 4}):
        net.save(tmp_path / "checkpoint", checkpoint=True)
        twins = {
            "copy": net.copy(),
            "pickle": pickle.loads(pickle.dumps(net)),
            "file": ds.load(tmp_path / "checkpoint"),
        }
        net = twins.get(through, net)
        history = ds.train(net, X, Y, resume=True, **limit, **EVERYTHING)
    assert bits(net, history) == unbroken()


@pytest.mark.parametrize("n_steps", [1, 7, 10**6])
def test_results_do_not_depend_on_when_python_gets_control(n_steps, monkeypatch):
    expected = unbroken()
    monkeypatch.setattr(Pacer, "n_steps", lambda *_: n_steps)
    assert unbroken() == expected


def test_resuming_remembers_the_loss_and_the_batch_size():
    net, twin, options = classifier(), classifier(), {"loss": ds.Huber(0.2), "batch_size": 7}
    ds.train(net, X, Y, epochs=2, **options)
    assert bits(net, ds.train(net, X, Y, epochs=2, resume=True)) == bits(
        twin, ds.train(twin, X, Y, epochs=4, **options)
    )


def test_resuming_on_other_data_does_not_go_back_to_the_old_best_weights():
    net, options = ds.Network([2, 1]), {"validation": 0.2, "patience": 5, "epochs": 300, "optimizer": ds.SGD(0.1)}
    ds.train(net, X, X[:, 0], **options)
    ds.train(net, X, 10 * X[:, 0] + 3, resume=True, **options)
    assert net.biases[0][0] == pytest.approx(3, abs=0.01)


def test_gradients_whose_squares_overflow_float32_are_clipped_or_reported():
    net = ds.Network([1, 1], initializer=ds.Constant(1))
    ds.train(net, [2e12], [0], optimizer=ds.SGD(0.25), clip_norm=1, updates=1)
    assert net.weights[0][0, 0] == pytest.approx(0.75)
    with pytest.raises(ds.DivergedError, match="optimizer's memory"):
        ds.train(net, [2e12], [0], updates=1)


def test_each_call_starts_a_fresh_optimizer():
    net, twin = classifier(), classifier(seed=9)
    ds.train(net, X, Y, epochs=3)
    twin.weights, twin.biases = net.weights, net.biases
    assert bits(net, ds.train(net, X, Y, epochs=3)) == bits(twin, ds.train(twin, X, Y, epochs=3))


def test_ctrl_c_leaves_a_network_that_resumes_exactly():
    net = classifier()

    def interrupt_once_it_trains():
        while net.run is None or net.history.n_updates < 100:
            threading.Event().wait(0.005)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_it_trains, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ds.train(net, X, Y, epochs=10**12)
    assert net.history.stopped_by == "interrupt"
    history, twin = ds.train(net, X, Y, updates=5, resume=True), classifier()
    assert bits(net, history) == bits(twin, ds.train(twin, X, Y, updates=history.n_updates))


def test_divergence_names_the_epoch_and_loses_nothing():
    net = ds.Network([2, 8, 1])
    before = net.predict(X)
    with pytest.raises(ds.DivergedError, match=r"in epoch 3 .*learning_rate \(now 0.1\)"):
        ds.train(net, X, Y, optimizer=ds.SGD(0.1), schedule=lambda epoch: 1 if epoch < 2 else 1e12)
    np.testing.assert_array_equal(net.predict(X), before)
    with pytest.raises(ds.DivergedError, match="very start: standardize"):
        ds.train(net, X * 1e30, Y)


def test_an_infinite_weight_behind_a_dead_unit_is_caught():
    net = ds.Network([1, 1, 1], initializer=ds.Constant(1))
    with pytest.raises(ds.DivergedError, match=r"weights.* became infinite or NaN in epoch 1"):
        ds.train(net, [[1e5]], [0], optimizer=ds.SGD(1e30), updates=1)


def test_data_is_not_copied_and_steps_allocate_nothing():
    data = np.zeros((20_000, 200), "float32")
    net, peaks = ds.Network([200, 4, 1]), []
    for updates in (1, 1, 5000):
        tracemalloc.start()
        ds.train(net, data, data[:, 0].copy(), updates=updates)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < data.nbytes / 20
    assert peaks[2] < peaks[1] + 10_000


def test_the_history_plots_and_the_progress_bar_goes_to_stderr(capsys):
    history = ds.train(classifier(), X, Y, epochs=5, validation=0.2, record_updates=True, progress=True)
    lines = {line.get_label(): line.get_ydata() for line in history.plot(Figure().subplots()).lines}
    np.testing.assert_array_equal(lines["validation"], history.validation_loss)
    assert (len(lines["training"]), len(lines["each update"])) == (5, 30)
    printed = capsys.readouterr()
    assert (printed.out, "Epoch 5" in printed.err) == ("", True)


def with_value(array, index, value):
    changed = array.astype(float)
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": X[:, :1]}, r"X must have shape \(rows, 2\)"),
        ({"X": X[:9]}, "X has 9 rows and y has 230"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": with_value(X, (7, 1), np.nan)}, r"X\[7, 1\] is nan"),
        ({"X": with_value(X, (7, 1), 1e40)}, "too large for float32"),
        ({"X": X.astype(str)}, "holds text"),
        ({"X": pd.DataFrame({"a": Y, "b": pd.array([1] * 229 + [None])})}, 'row 229 of column "b" holds <NA>'),
        ({"optimizer": ds.Adam(epsilon=1e-40)}, "In float32, epsilon must"),
        ({"optimizer": ds.Adam(beta2=1 - 1e-9)}, "In float32, beta2 must"),
        ({"X": X + 1j}, "complex"),
        ({"X": [[1, 2], [3]]}, "rectangular"),
        ({"X": None}, "None"),
        ({"X": np.ma.masked_greater(X, 0)}, "masked"),
        ({"y": with_value(Y, 4, 3)}, r"y\[4\] is 3, .* from 0 to 2"),
        ({"y": with_value(Y, 4, -1)}, r"y\[4\] is -1"),
        ({"y": with_value(Y, 4, 0.5)}, r"y\[4\] is 0.5"),
        ({"y": np.ones((230, 3))}, "add up to 1"),
        ({"y": np.ones((230, 2))}, r"shape \(rows, 3\)"),
        ({"sample_weight": -Y}, "at least 0"),
        ({"sample_weight": 0 * Y}, "not all 0"),
        ({"sample_weight": Y[:5]}, "each of the 230 rows"),
        ({"loss": "crossentropy"}, 'Did you mean "cross_entropy"'),
        ({"optimizer": 0.01}, "optimizer must be a name"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 2.5}, "epochs"),
        ({"seconds": float("nan")}, "seconds"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
        ({"l2": -1}, "l2"),
        ({"validation": 0.001}, "leaves no rows"),
        ({"validation": (X[:, :1], Y)}, "validation X must have shape"),
        ({"schedule": "cosine"}, "function of the epoch"),
        ({"schedule": lambda epoch: None}, "schedule gave None"),
        ({"shuffle": lambda epoch: np.arange(230) + 1}, "from 0 to 229"),
        ({"callbacks": print}, "list of functions"),
        ({"resume": True}, "no run to resume"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    net = ds.Network([2, 4, 3], output="softmax")
    before = net.parameters.flat.copy()
    with pytest.raises(ds.InputError, match=message):
        ds.train(net, **{"X": X, "y": Y, **change})
    np.testing.assert_array_equal(net.parameters.flat, before)


def test_losses_refuse_outputs_and_targets_that_do_not_suit_them():
    for output, loss, y, message in [
        ("identity", "cross_entropy", Y, 'needs output="sigmoid"'),
        ("sigmoid", "cross_entropy", 2 * Y - 1, "from 0 to 1, and y holds -1"),
        ("identity", "poisson", Y, "positive output"),
        ("exp", "poisson", -Y, "at least 0"),
    ]:
        with pytest.raises(ds.InputError, match=message):
            ds.train(ds.Network([2, 1], output=output), X, y, loss=loss)


def test_a_resume_that_cannot_equal_the_run_is_refused():
    net = classifier()
    ds.train(net, X, Y, updates=3)
    with pytest.raises(ds.InputError, match="another optimizer"):
        ds.train(net, X, Y, optimizer="sgd", resume=True)
    with pytest.raises(ds.InputError, match="within an epoch of 230"):
        ds.train(net, X[:50], Y[:50], resume=True)


def test_kept_plans_give_what_new_ones_do_in_any_order_of_calls(monkeypatch):
    def results(order):
        found, nets = {}, {}
        for i in order:
            rng, net = np.random.default_rng(i), nets.setdefault(i, classifier(dropout=0.1, seed=i))
            rows = rng.permutation(len(X))[: rng.choice([100, 230])]
            choices = {
                "optimizer": [ds.Adam(0.01), ds.Adam(0.1, beta1=0.5), ds.SGD(0.1, momentum=0.9)],
                "validation": [None, 0.1, (X[:23], Y[:23])],
                "sample_weight": [None, rng.random(len(rows))],
                "clip_norm": [None, 0.1, 0.2],
                "l2": [0, 0.1],
                "schedule": [None, ds.StepDecay(1, 0.5)],
                "shuffle": [True, False],
                "record_updates": [True, False],
            }
            options = {name: some[rng.integers(len(some))] for name, some in choices.items()}
            history = ds.train(net, X[rows], Y[rows], updates=9, seed=i, resume=net.run is not None, **options)
            found[i] = bits(net, history), net.loss(X[rows], Y[rows], sample_weight=options["sample_weight"])
        return found

    kept = results(np.random.default_rng(0).permutation(240) % 80)
    assert 1 < len(reuse._idle) <= 32
    monkeypatch.setattr(reuse, "_idle", [])
    monkeypatch.setattr(reuse, "_MOST_IDLE", 0)
    assert results(np.arange(240) // 3) == kept


def test_kept_plans_follow_the_settings_of_a_users_rules():
    class Scaled(ds.Activation):
        factor = 1.0

        def rule(self, z):
            return self.factor * z, self.factor

    @dataclass(frozen=True)
    class Descent(ds.Optimizer):
        cap: float | None = None

        def rule(self, w, g, t):
            return w - self.learning_rate * g

    net = ds.Network([1, 1], output=Scaled())
    for Scaled.factor, cap in (1, None), (3, None), (3, 1.0):
        net.weights, net.biases = [[[1]]], [[0]]
        assert net.predict([[1]]) == Scaled.factor
        ds.train(net, [[1]], [0], optimizer=Descent(0.5, cap), updates=1)
        assert net.biases[0] == -0.5 * Scaled.factor**2


def test_a_kept_plan_holds_no_data_and_records_nothing_again(monkeypatch):
    rows = X.astype("float32")
    watch = weakref.ref(rows)
    ds.train(classifier(), rows, Y, epochs=1)
    loss = classifier().loss(rows, Y)
    del rows
    assert watch() is None
    monkeypatch.setattr(recorded.Recorded, "__init__", None)
    monkeypatch.setattr(full_batch.Means, "__init__", None)
    assert classifier().loss(X, Y) == loss != classifier(seed=1).loss(X, Y)
    assert ds.train(classifier(seed=1), X[:99], Y[:99], epochs=1).n_epochs == 1
