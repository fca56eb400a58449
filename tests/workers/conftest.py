import json
import os
import subprocess
import sys
import time

import pytest
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """A real scheduler and workers, each a process that only this machine can reach."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")

    def connect(self):
        self.address = self.wait_for(self._address)
        self.client = Client(self.address, set_as_default=False, timeout=120)

    def _start(self, command, *arguments, **variables):
        line = [sys.executable, "-m", f"distributed.cli.dask_{command}", *arguments, *LOOPBACK]
        with open(self.folder / "log.txt", "ab") as log:
            return subprocess.Popen(line, cwd=self.folder, env=os.environ | variables, stdout=log, stderr=log)

    def _address(self):
        try:
            return json.loads((self.folder / "scheduler.json").read_text())["address"]
        except (OSError, ValueError):
            return None

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, (self.folder / "log.txt").read_text()
            time.sleep(0.05)
        return found

    def scale(self, count, **variables):
        """Kill the newest workers or start more, and wait until the scheduler knows."""
        while len(self.workers) > count:
            kill(self.workers.pop())
        options = ["--no-nanny", "--nthreads", "2", "--local-directory", str(self.folder)]
        while len(self.workers) < count:
            self.workers.append(self._start("worker", self.address, *options, **variables))
        self.wait_for(lambda: len(self.client.nthreads()) == count)

    def close(self):
        if hasattr(self, "client"):
            self.client.close()
        for process in (*self.workers, self.scheduler):
            kill(process)


def kill(process):
    process.kill()
    process.wait()


def running(folder):
    cluster = DaskCluster(folder)
    try:
        cluster.connect()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("dask"))


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.scale(2)
    return shared_cluster


@pytest.fixture
def empty_cluster(tmp_path):
    yield from running(tmp_path)
