"""No command writes over an input, over a file of another kind, or over one that nobody named and it did not make."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import downslope as ds
from downslope.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, devices and signals")

FIT = "--target y --epochs 1 --hidden 2 --threads 1"
SWEEP = "--target y --trials 1 --folds 2 --try epochs=1 --try width=2 --try bins=0 --try activation=relu --threads 1"
DQN = "maze.txt --steps 20 --set warmup=10 --set hidden=2 --set evaluate_every=None"
# By the file that each makes: the command, with {} for that file. Files that end alike are of one kind.
WRITERS = {
    "fit.table.safetensors": f"fit data.csv {FIT} --out {{}}",
    "fit.report.html": f"fit data.csv {FIT} --out /dev/null --report {{}}",
    "evaluate.report.html": "evaluate fit.table.safetensors data.csv --report {}",
    "predict.predictions.csv": "predict fit.table.safetensors data.csv --copy-all --out {}",
    "export.model.onnx": "export fit.table.safetensors {}",
    "export.source.c": "export python.network.safetensors {}",
    "sweep.table.safetensors": f"sweep data.csv {SWEEP} --journal /dev/null --out {{}}",
    "sweep.journal.jsonl": f"sweep data.csv {SWEEP} --out /dev/null --journal {{}}",
    "dqn.agent.safetensors": f"dqn {DQN} --out {{}}",
    "checkpoint.agent.safetensors": f"dqn {DQN} --out /dev/null --checkpoint {{}}",
    "dqn.log.csv": f"dqn {DQN} --out /dev/null --log {{}}",
    "dqn.plot.png": f"dqn {DQN} --out /dev/null --plot {{}}",
    "play.episode.gif": "play dqn.agent.safetensors --episodes 1 --gif {}",
}
OTHERS = "data.csv", "maze.txt", "python.network.safetensors", "notes.html", "photo.jpg", "main.c"


def run(words):
    with pytest.raises(SystemExit) as ending:
        main(words.split())
    return ending.value.code


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("made")):
        Path("data.csv").write_text("x,y\n" + "".join(f"{i % 7}.5,{i * i % 23}.5\n" for i in range(40)))
        Path("maze.txt").write_text("S.G")
        Path("notes.html").write_text("<!doctype html><title>Notes</title>")
        Path("main.c").write_text("/* Calls net_predict, written by Downslope */")
        Image.new("L", (1, 1)).save("photo.jpg")
        ds.Network([2, 1]).save("python.network.safetensors")
        for name, words in WRITERS.items():
            assert run(words.format(name)) == 0
    return folder


@pytest.fixture
def here(made, tmp_path):
    with chdir(shutil.copytree(made, tmp_path / "here")):
        yield tmp_path / "here"


@contextmanager
def redirected(descriptor, path, mode):
    saved = os.dup(descriptor)
    with open(path, mode) as file:
        os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


def through_a_linked_folder(path, name):
    Path("folder").symlink_to(".")
    return f"folder/folder/{path}"


ROUTES = [
    lambda path, name: path,
    lambda path, name: f"../{Path.cwd().name}/./{path}",
    lambda path, name: os.symlink(path, name) or name,
    lambda path, name: os.link(path, name) or name,
    lambda path, name: shutil.copy(path, name),
    through_a_linked_folder,
]
"""From a file and a new name with a fitting ending, to a path that leads to that content."""


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(WRITERS)), st.sampled_from([*WRITERS, *OTHERS]), st.sampled_from(ROUTES))
def test_a_file_of_another_kind_is_spared(made, tmp_path_factory, writer, victim, route):
    are_exports = writer.startswith("export.") and victim.startswith("export.")  # Then the name chooses the kind.
    if writer.split(".")[1:] != victim.split(".")[1:] and not are_exports:
        with chdir(folder := shutil.copytree(made, tmp_path_factory.mktemp("try") / "here")):
            path = route(victim, f"new{Path(writer).suffix}")
            before = content_of(folder)
            assert run(WRITERS[writer].format(path)) == 1
            assert content_of(folder) == before
        shutil.rmtree(folder)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_of_its_own_kind_is_replaced(writer, here):
    os.utime(writer, (0, 0))
    assert run(WRITERS[writer].format(writer).replace("--trials 1", "--trials 1 --seed 1")) == 0
    assert os.stat(writer).st_mtime > 0


@pytest.mark.parametrize("route", ROUTES[:4] + ROUTES[5:])
@pytest.mark.parametrize("way", ["name", "-", "/dev/stdin", "folder", "stdout"])
def test_an_input_is_spared_however_it_is_reached(way, route, here, capsys):
    table = "predict.predictions.csv"  # It is of the kind that `predict` writes, so only being an input protects it.
    os.mkdir("parts")
    os.link(table, "parts/part.csv")
    path, before = route(table, "new.csv"), content_of(here)
    source = {"name": table, "stdout": table, "folder": "parts"}.get(way, way)
    with redirected(1, path, "ab") if way == "stdout" else redirected(0, table, "rb"):
        code = run(f"predict fit.table.safetensors {source}" + f" --out {path}" * (way != "stdout"))
    assert (code, content_of(here)) == (1, before)
    assert "also an input" in capsys.readouterr().err


def test_an_output_does_not_become_a_part_of_its_input(here):
    os.mkdir("parts")
    shutil.copy("data.csv", "parts")
    assert run("predict fit.table.safetensors parts --out parts/new.csv") == 1
    assert os.listdir("parts") == ["data.csv"]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_appended_to_and_gets_nothing_else(name, here, capsys):
    Path("all").write_bytes(b"earlier")
    with redirected(1, "all", "ab"):
        assert run(f"export fit.table.safetensors {name}") == 0
    assert Path("all").read_bytes() == b"earlier" + Path("export.model.onnx").read_bytes()
    assert capsys.readouterr() == ("", f"Saved {name}.\n")


def test_a_plot_that_nobody_named_replaces_only_our_own(here):
    words = f"dqn {DQN} --seeds 2"
    assert (run(words), run(words)) == (0, 0)
    Image.new("L", (1, 1)).save("agent.png")
    before = content_of(here)
    assert (run(words), content_of(here)) == (1, before)
    assert run(f"{words} --plot agent.png") == 0


@pytest.mark.parametrize(
    ("writer", "name"),
    [("export.model.onnx", "model.h"), ("predict.predictions.csv", "new.xlsx"), ("fit.table.safetensors", "new.onnx")],
)
def test_a_name_does_not_promise_another_format(writer, name, here, capsys):
    assert (run(WRITERS[writer].format(name)), os.path.exists(name)) == (1, False)
    assert f"end the name in {Path(writer).suffix}" in capsys.readouterr().err


def test_python_follows_the_same_rule(here):
    agent, before = ds.load("dqn.agent.safetensors"), content_of(here)
    writers = [agent.save, agent.record, agent.network.save, lambda path: ds.export_onnx(agent, path)]
    writers += [lambda path: agent.learn(1, log=path), lambda path: agent.learn(1, checkpoint=path)]
    writers += [lambda path: ds.sweep("data.csv", "y", journal=path)]
    for write in writers:
        with pytest.raises(ds.OutputError, match="is a table's model, not"):
            write("fit.table.safetensors")
    assert content_of(here) == before


def test_losing_the_terminal_saves_a_last_checkpoint(here):
    words = f"dqn {DQN} --steps 2000000000 --checkpoint last.safetensors --log last.csv".split()
    with subprocess.Popen([sys.executable, "-c", "from downslope.cli import main; main()", *words]) as process:
        while process.poll() is None and not (os.path.exists("last.csv") and os.path.getsize("last.csv") > 100):
            time.sleep(0.05)
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 128 + signal.SIGHUP
    assert ds.load("last.safetensors").steps > 0
