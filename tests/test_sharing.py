import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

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
