from threading import Barrier

import pytest

from downslope.workers.threads import Threads


def test_tasks_run_at_once():
    results = {}
    Threads(Barrier(3), 3).run([lambda barrier, _: barrier.wait(60)] * 3, results.__setitem__)
    assert sorted(results) == sorted(results.values()) == [0, 1, 2]


def test_an_error_calls_the_running_tasks_off():
    told = []

    def wait(barrier, is_off):
        barrier.wait(60)
        told.append(is_off.wait(60))

    with pytest.raises(ZeroDivisionError):
        Threads(Barrier(2), 2).run([wait, lambda barrier, _: barrier.wait(60) / 0], print)
    assert told == [True]
