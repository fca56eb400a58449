import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import downslope as ds
from downslope import BusyError, sharing


class Pair(sharing.Shared):
    """Two counts that differ only in the middle of a change."""

    left = right = 0

    @sharing.changes
    def add(self, meanwhile=lambda: time.sleep(0)):
        with sharing.undone_on_failure(self):
            self.left += 1
            meanwhile()
            self.right = self.left

    @sharing.reads
    def gap(self, meanwhile=lambda: time.sleep(0)):
        left = self.left
        meanwhile()
        return left - self.right


def test_no_thread_sees_half_a_change():
    pair = Pair()
    calls = [pair.add, pair.gap, lambda: pair.gap(pair.gap)] * 200
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda call: call(), calls)) == {None, 0}
    assert vars(pair) == {"left": 200, "right": 200}


def test_readers_overlap():
    pair, both = Pair(), Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(pair.gap, [both.wait] * 2)) == [0, 0]


@pytest.mark.parametrize(("outer", "inner"), [("add", "gap"), ("add", "add"), ("gap", "add")])
def test_threads_that_wait_for_each_other_get_an_error(outer, inner, monkeypatch):
    monkeypatch.setattr(sharing, "PATIENCE", 0.01)
    pair = Pair()
    with ThreadPoolExecutor(1) as pool, pytest.raises(BusyError, match="Pair is in use in another thread"):
        getattr(pair, outer)(lambda: pool.submit(getattr(pair, inner)).result())
    pair.add(pair.gap)
    assert (pair.left, pair.right) == (1, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda net, path: setattr(net, "weights", [np.ones((2, 1))]),
        lambda net, path: net.biases.__setitem__(0, [1]),
        ds.export_onnx,
    ],
    ids=["weights", "one bias", "export"],
)
def test_a_network_that_another_thread_changes_is_neither_assigned_to_nor_exported(call, monkeypatch, tmp_path):
    monkeypatch.setattr(sharing, "PATIENCE", 0.01)
    net = ds.Network([2, 1])
    with ThreadPoolExecutor(1) as pool, sharing.changing(net), pytest.raises(BusyError):
        pool.submit(call, net, tmp_path / "net.onnx").result()
