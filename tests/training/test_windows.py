import sys

import numpy as np
import pytest

import downslope as ds
from downslope.engine.runtime.team import Pacer
from downslope.training import windows


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """1,003 rows of three columns, in windows of 125 rows and blocks of 10."""
    monkeypatch.setattr(windows, "WINDOW_BYTES", 4000)
    monkeypatch.setattr(windows, "BLOCK_BYTES", 320)
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(1003, 3)))
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def fitted(X, *calls, **options):
    net, y = ds.Network([3, 8, 1]), np.sin(np.array(X[:, 0]))
    for i, limits in enumerate(calls):
        history = ds.train(net, X, y, batch_size=16, resume=i > 0, sample_weight=abs(y), **limits, **options)
    return [
        *history.loss,
        *net.predict(X).ravel(),
        *([] if history.validation_loss is None else history.validation_loss),
    ]


def test_without_shuffling_it_equals_training_in_memory(mapped):
    held = np.array(mapped)
    expected = fitted(held, {"epochs": 3}, shuffle=False, validation=(held, held[:, 1]))
    found = fitted(mapped, {"epochs": 3}, shuffle=False, validation=(mapped, mapped[:, 1]))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_the_loss_equals_that_in_memory(mapped):
    net, weights = ds.Network([3, 1]), np.arange(1003) // 400
    expected = net.loss(np.array(mapped), mapped[:, 0], sample_weight=weights)
    assert net.loss(mapped, mapped[:, 0], sample_weight=weights) == pytest.approx(expected, rel=1e-6)


def test_each_epoch_sees_each_training_row_once_in_a_new_order_that_mixes_the_whole_file(mapped):
    options = {"loss": "absolute_error", "optimizer": ds.SGD(0), "batch_size": 1, "record_updates": True}
    history = ds.train(
        ds.Network([3, 1], initializer="constant"), mapped, np.arange(1003), epochs=2, validation=0.2, **options
    )
    first, second = history.update_loss.astype(int).reshape(2, -1)
    held_out = sorted(set(range(1003)) - set(first))
    assert (len(first) + len(held_out), sorted(first), 190 < len(held_out) < 210) == (1003, sorted(second), True)
    np.testing.assert_allclose(history.validation_loss, np.mean(held_out), rtol=1e-6)
    assert set(first[:125]) != set(second[:125])
    assert (np.ptp(first[:20]) > 500, np.mean(np.diff(first) == 1) < 0.05) == (True, True)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.95])
def test_resuming_and_pausing_change_nothing(mapped, share, monkeypatch):
    expected = fitted(mapped, {"updates": 200}, validation=share)
    assert fitted(mapped, {"updates": 9}, {"updates": 70}, {"updates": 121}, validation=share) == expected
    monkeypatch.setattr(Pacer, "n_steps", lambda *_: 3)
    assert fitted(mapped, {"updates": 200}, validation=share) == expected


def test_a_bad_value_is_located_and_edits_to_a_private_map_survive(mapped, tmp_path):
    edited = np.load(tmp_path / "X.npy", mmap_mode="c")
    edited[702, 1] = np.nan
    for _ in range(2):
        with pytest.raises(ds.InputError, match=r"X\[700:\]\[2, 1\] is nan"):
            ds.train(ds.Network([3, 1]), edited, np.zeros(1003), shuffle=False, batch_size=10)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_stays_far_below_the_data(run_python):
    code = """
    import re
    import numpy as np
    import downslope as ds
    from downslope.training import windows

    def peak():
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

    def fit(X):
        net = ds.Network([100, 4, 1])
        ds.train(net, X, X[:, 0], epochs=2, threads=1)
        net.predict(X, threads=1)

    fit(np.zeros((9000, 100)))
    with open("X", "wb") as file:
        file.truncate(200_000_000)
    before, windows.WINDOW_BYTES = peak(), 2**23
    fit(np.memmap("X", "float32", "r").reshape(-1, 100))
    print(peak() - before)
    """
    assert int(run_python(code)) < 100_000_000
