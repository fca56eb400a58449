"""Sweeps, DQN seeds and plain tasks on a real Dask cluster."""

import json
import socket
import sys
import threading
import time
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer

import gymnasium
import numpy as np
import pytest

import downslope as ds
from downslope.cli import main
from downslope.search.settings import SweepSettings
from downslope.search.sweeping import sweep_dataset
from downslope.search.trials import Material
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.settings import Settings
from downslope.workers import cluster as module
from downslope.workers import workers_for

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
SPACE = {"epochs": [2, 4], "width": [8, 16], "activation": "relu", "optimizer": "adam", "dropout": 0}
SEARCH = SweepSettings(trials=12, folds=3, ensemble=2, round_size=4, space=SPACE)
QUICK = {"hidden": (16,), "warmup": 20, "batch_size": 16, "preset": False, "budget": 300, "score_episodes": 5}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Run the one sweep, and return all of it that must be repeatable."""
    with open_table(PENGUINS) as table:
        dataset = read_dataset(table, Roles(("body_mass_g",)))

    def swept(**where):
        found = sweep_dataset(dataset, Settings(seed=3), SEARCH, **where)
        rows = [row | {"seconds": 0} for row in found.leaderboard]
        return rows, found.metrics, found.model.answers(dataset.values).tolist()

    return swept


@pytest.fixture(autouse=True)
def _patience_with_a_busy_machine(monkeypatch):
    monkeypatch.setattr(module, "SECONDS_TO_CONNECT", 60)


def run_tasks(scheduler, tasks, shared=None):
    results = {}
    with workers_for(shared, 1, scheduler) as workers:
        workers.run(tasks, results.__setitem__)
    return results


def test_a_sweep_equals_the_local_one_and_sends_its_data_once(cluster, swept, monkeypatch):
    local, sent, get_state = swept(), [], Material.__getstate__
    monkeypatch.setattr(Material, "__getstate__", lambda self: sent.append(1) or get_state(self))
    monkeypatch.setattr("downslope.tables.fit.training.Training.run", None)  # Nothing may be trained in this process.
    assert swept(scheduler=cluster.address) == local
    assert len(sent) == 1


@pytest.mark.parametrize("n_survivors", [1, 0])
def test_killed_workers_lose_nothing(cluster, swept, n_survivors):
    killed = []

    def kill_within_the_second_round(share):
        if share > 0.3 and not killed:
            killed.append(share)
            cluster.scale(n_survivors)
            cluster.scale(1)

    assert swept(scheduler=cluster.address, progress=kill_within_the_second_round) == swept()
    assert killed[0] < 0.5


def test_a_task_whose_worker_is_killed_under_it_runs_again(cluster, tmp_path):
    def task(mark, _):
        if not mark.exists():
            mark.touch()
            time.sleep(600)
        return "second time"

    def kill_once_it_runs():
        cluster.wait_for((tmp_path / "mark").exists)
        cluster.scale(0)
        cluster.scale(1)

    killer = threading.Thread(target=kill_once_it_runs)
    killer.start()
    try:
        assert run_tasks(cluster.address, [task], tmp_path / "mark") == {0: "second time"}
    finally:
        killer.join()


def test_the_callers_client_stays_open_and_nothing_is_left_on_the_cluster(cluster):
    with pytest.raises(ZeroDivisionError):
        run_tasks(cluster.client, [lambda x, _: 1 / x, *[lambda x, _: time.sleep(0.1)] * 50], 0)
    assert run_tasks(cluster.client, [lambda x, _: x + 1, lambda x, _: x * 2], 5) == {0: 6, 1: 10}
    cluster.wait_for(lambda: not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


@pytest.mark.parametrize("env", ["CartPole-v1", "ClusterPole-v0", lambda: gymnasium.make("CartPole-v1")])
def test_dqn_seeds_equal_the_local_ones(cluster, env, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("ClusterPole-v0", "gymnasium.envs.classic_control:CartPoleEnv", 30)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    alone = [ds.DQN(env, seed=seed, **QUICK).learn() for seed in (2, 1)]
    monkeypatch.setattr(ds.DQN, "learn", None)  # Nothing may be learned in this process.
    runs = ds.learn_seeds(env, [2, 1], scheduler=cluster.address, **QUICK)
    for agent, twin in zip(runs.agents, alone, strict=True):
        assert agent.episodes.returns.tolist() == twin.episodes.returns.tolist()
        np.testing.assert_array_equal(agent.q_values(np.ones(4)), twin.q_values(np.ones(4)))


def test_a_comparison_equals_the_local_one(cluster, monkeypatch):
    variants = {"slow": {}, "fast": {"learning_rate": 0.02}, "wild": {"optimizer": ds.SGD(1e6)}}
    settings = {"steps": 600, "evaluate_every": 300, "seeds": [2, 1], "hidden": (16,), "warmup": 20, "preset": False}

    def compared(**where):
        with pytest.warns(UserWarning, match="2 runs diverged"):
            found = ds.compare("CartPole-v1", variants, **settings, **where)
        return found.runs, found.rows

    local = compared()
    assert len({run["return"] for run in local[0] if run["variant"] != "wild"}) > 2
    monkeypatch.setattr(ds.DQN, "learn", None)  # Nothing may be learned in this process.
    np.testing.assert_equal(compared(scheduler=cluster.address), local)


def test_an_environment_object_is_refused(cluster):
    with pytest.raises(ds.InputError, match="Pass an id, or a function"):
        ds.learn_seeds(gymnasium.make("CartPole-v1"), 2, scheduler=cluster.address)


@pytest.mark.parametrize(
    ("command", "key", "count"),
    [
        (["dqn", "CartPole-v1", "--seeds", "3", "--steps", "1200"], "runs", 3),
        (["sweep", str(PENGUINS), "--target", "sex", "--trials", "2", "--try", "epochs=1"], "leaderboard", 2),
    ],
)
def test_the_commands_use_the_scheduler(cluster, tmp_path, capsys, monkeypatch, command, key, count):
    monkeypatch.setattr("downslope.workers.Threads", None)
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--scheduler", cluster.address, "--out", str(tmp_path / "out.safetensors"), "--json"])
    assert len(json.loads(capsys.readouterr().out)[key]) == count
    assert type(ds.load(tmp_path / "out.safetensors")).__name__ == ("DQN" if key == "runs" else "TabularModel")


def test_a_module_that_the_workers_lack_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def make(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ds.ClusterError, match='cannot import "only_here"'):
        run_tasks(cluster.address, [lambda make, _: make()], __import__("only_here").make)


def test_a_worker_with_another_version_is_named(cluster, tmp_path):
    (tmp_path / "downslope-9.9.dist-info").mkdir()
    (tmp_path / "downslope-9.9.dist-info" / "METADATA").write_text("Name: downslope\nVersion: 9.9\n")
    cluster.scale(3, PYTHONPATH=str(tmp_path))
    with pytest.raises(ds.ClusterError, match=r"The worker at tcp://127\S+ has Downslope 9\.9"):
        run_tasks(cluster.address, [lambda *_: 0])


def test_no_workers_and_a_lost_scheduler_end_in_errors(empty_cluster, monkeypatch):
    monkeypatch.setattr(module, "SECONDS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr(module, "_SECONDS_BETWEEN_LOOKS", 0.05)
    with workers_for(None, 1, empty_cluster.address) as workers:
        with pytest.warns(UserWarning, match="Waiting"), pytest.raises(ds.ClusterError, match="has no workers"):
            workers.run([lambda *_: 0], print)
        empty_cluster.scheduler.kill()
        empty_cluster.scheduler.wait()
        with pytest.raises(ds.ClusterError, match=r"connection .* was lost"):
            workers.run([lambda *_: 0], print)


class Greeter(BaseRequestHandler):
    def handle(self):
        self.request.recv(1024)
        self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def test_a_port_without_a_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(module, "SECONDS_TO_CONNECT", 0.3)
    loopback = ("127.0.0.1", 0)
    with socket.socket() as closed, socket.create_server(loopback) as silent, TCPServer(loopback, Greeter) as other:
        closed.bind(loopback)
        threading.Thread(target=other.handle_request, daemon=True).start()
        for port in (closed.getsockname()[1], silent.getsockname()[1], other.server_address[1]):
            with pytest.raises(ds.ClusterError, match=rf"No Dask scheduler answered at 127\.0\.0\.1:{port}"):
                run_tasks(f"127.0.0.1:{port}", [])


@pytest.mark.parametrize("address", ["", 8786, "tcp://127.0.0.1:port", "ftp://127.0.0.1:1", "127.0.0.1:99999"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ds.InputError, match="tcp://host:8786"):
        run_tasks(address, [])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ds.DownslopeError, match="pip install distributed"):
        run_tasks("127.0.0.1:1", [])
