from threading import Barrier

import pytest

from downslope.workers.threads import Threads, ahead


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


def test_reading_ahead_keeps_the_order_and_passes_an_error_on_in_its_place():
    def items():
        yield from (None, 0, [])
        raise KeyError

    found = []
    with pytest.raises(KeyError):
        found.extend(ahead(items()))
    assert found == [None, 0, []]
    assert list(ahead(range(5))) == [0, 1, 2, 3, 4]
