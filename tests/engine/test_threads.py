import ctypes
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import downslope as ds
from downslope.engine.cpu import TARGET, default_threads
from downslope.engine.language.words import Block
from downslope.engine.runtime import team as team_module
from downslope.engine.runtime.plan import Job, Plan
from downslope.engine.runtime.team import Pacer, Team


def fitted(threads, sizes=(40, 150, 70, 3), batch_size=200, dtype="float32", **options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5 * batch_size + 3, sizes[0])), rng.integers(0, sizes[-1], 5 * batch_size + 3)
    net = ds.Network(sizes, "relu", "softmax", dropout=0.1, dtype=dtype)
    history = ds.train(net, X, y, batch_size=batch_size, epochs=4, l2=0.01, validation=0.1, threads=threads, **options)
    outputs = net.predict(np.tile(X, (8, 1)), threads=threads)
    return b"".join(a.tobytes() for a in (*net.weights, *net.biases, history.loss, history.validation_loss, outputs))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("sizes", "batch_size"), [((40, 150, 70, 3), 200), ((300, 500, 300, 2), 24), ((700, 600, 2), 2), ((9, 30, 2), 3000)]
)
def test_the_thread_count_changes_no_bit(sizes, batch_size, dtype, always_together):
    for options in ({}, {"clip_norm": 0.1}):
        alone = fitted(1, sizes, batch_size, dtype, **options)
        assert [fitted(threads, sizes, batch_size, dtype, **options) == alone for threads in (2, 5)] == [True, True]
    assert max(team.size for team in always_together) > 1


class Counts(Block):
    failing: int


def count(part, counts, visits):
    for _ in range(2000):
        visits[part.number] = visits[part.number] * 0.5 + 1
    visits[part.number + 64] += 1
    if part.number == counts.failing:
        raise ValueError("this task fails")


def test_helpers_do_each_task_once_and_their_errors_reach_the_caller():
    plan, job, counts, visits = Plan(threads=3), Job(64, 1), Counts(failing=-1), np.zeros(128)
    job.call(count, counts, visits, cycles=10**6)
    plan.add(job)
    with Team(3) as team:
        n_replays = 0
        while team.n_tasks_helped < 1000 and n_replays < 100_000:
            plan.run(team)
            n_replays += 1
        assert team.n_tasks_helped >= 1000
        assert set(visits[64:]) == {n_replays}
        for counts.failing in range(0, 64, 7):
            with pytest.raises(ValueError, match="this task fails"):
                plan.run(team)
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(plan)


def test_fits_in_several_threads_equal_serial_ones_and_leave_no_thread_behind():
    before, expected = threading.active_count(), fitted(1)
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(fitted, [1, 2, 4, None] * 3)) == {expected}
    assert threading.active_count() <= before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_fork_fit(run_python):
    code = """
    import multiprocessing
    import numpy as np
    import downslope as ds

    def fit(_):
        X = np.random.default_rng(0).normal(size=(2000, 100))
        return ds.train(ds.Network([100, 200, 1]), X, X[:, 0], batch_size=200, epochs=3, threads=2).loss[-1]

    first = fit(0)
    with multiprocessing.get_context("fork").Pool(4) as pool:
        print({*pool.map(fit, range(8)), fit(0)} == {first})
    """
    assert run_python(code) == "True"


@pytest.mark.parametrize(("together", "chosen"), [(1e-5, True), (9e-5, False)])
def test_the_pacer_keeps_the_quicker_way_and_follows_a_change(together, chosen, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(team_module, "perf_counter", lambda: clock[0])
    pacer = Pacer(Team(2), 50_000)
    for pace, expected in [(together, chosen), (1e-4 - together, not chosen)]:
        spent = {True: 0.0, False: 0.0}
        while sum(spent.values()) < 20:
            n_steps = pacer.n_steps()
            with pacer.burst() as burst:
                seconds = n_steps * (pace if burst.team else 2e-5)
                burst.n_steps, clock[0] = n_steps, clock[0] + seconds
            spent[burst.team is not None] += seconds
            assert seconds < 0.5
        assert spent[expected] > 19


def test_omp_num_threads_caps_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_threads() == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_caps_the_default(run_python):
    code = """
    import os
    from downslope.engine.cpu import default_threads

    os.environ.pop("OMP_NUM_THREADS", None)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(default_threads())
    """
    assert run_python(code) == "1"


def test_joblibs_workers_share_the_cores(run_python):
    code = """
    import os
    from joblib import Parallel, cpu_count, delayed
    from downslope.engine.cpu import default_threads

    os.environ.pop("OMP_NUM_THREADS", None)
    print(*Parallel(n_jobs=2)([delayed(default_threads)()]), max(1, cpu_count() // 2))
    """
    found, share = run_python(code).split()
    assert found == share


def shrink(part, x):
    x[0] = x[0] * x[1]


@pytest.mark.skipif(not (TARGET.is_x86 or TARGET.is_arm), reason="only these CPUs flush subnormals")
def test_subnormals_are_flushed_inside_a_plan_only():
    plan, x = Plan(), np.array([1e-300, 1e-10])
    plan.once(shrink, x)
    plan.run()
    assert x.view(np.int64)[0] == 0
    assert ctypes.c_double(float(np.float64(1e-300) * x[1])).value > 0
