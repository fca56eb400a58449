"""`dqn`, and the commands that use its agent."""

import csv
import json
import signal
import sys
from itertools import count
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from PIL import Image

import downslope as ds
from downslope.cli import main

AGENT = "agent.safetensors"
QUICK = ["--steps", "600", "--set", "warmup=100", "--set", "hidden=8,8", "--set", "score_episodes=10"]
MODULE = """
import gymnasium
import numpy

gymnasium.register("Short-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=5)

def make():
    return gymnasium.make("Short-v0")

def with_goal():
    env = make()
    env.unwrapped.reward_threshold = numpy.float32(4)
    return env

def normalized():
    return gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1")))

def broken():
    return gymnasium.wrappers.TransformReward(make(), lambda reward: reward / 0)
"""


@pytest.fixture
def downslope(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with a module of environments. Returns stdout, or after an error stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("my_envs.py").write_text(MODULE)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit, match=f"^{code}$"):
            main(arguments)
        return capsys.readouterr()[code]

    yield run
    sys.modules.pop("my_envs", None)
    gymnasium.registry.pop("Short-v0", None)


def test_learn_play_and_export(downslope):
    assert "Solved after" in downslope("dqn", "CartPole-v1")
    played, agent = json.loads(downslope("play", AGENT, "--json", "--episodes", "20")), ds.load(AGENT)
    assert played["mean"] == np.mean(played["returns"]) == agent.evaluate(20).mean > 450
    downslope("export", AGENT, "agent.onnx")
    observations = np.random.default_rng(0).normal(0, 0.1, (50, 4)).astype(np.float32)
    q, actions = onnxruntime.InferenceSession("agent.onnx").run(None, {"observation": observations})
    assert q == pytest.approx(agent.q_values(observations), abs=1e-3)
    assert actions.tolist() == list(map(agent.act, observations))


@pytest.mark.parametrize(("name", "other"), [("ppo", "sac"), ("sac", "ppo")])
def test_the_actors_learn_resume_and_play(downslope, name, other):
    quick = "--set", "rollout=50" if name == "ppo" else "warmup=50", "--set", "score_episodes=2", "--set", "n_envs=1"
    downslope(name, "Pendulum-v1", "--steps", "100", "--tensorboard", "board", *quick)
    assert f"downslope {name} --resume" in downslope(other, "--resume", AGENT, code=1)
    downslope(name, "--resume", AGENT, "--steps", "100")
    played = json.loads(downslope("play", AGENT, "--json", "--episodes", "2", "--gif", "swing.gif"))
    assert (ds.load(AGENT).steps, played["mean"]) == (200, ds.load(AGENT).evaluate(2).mean)
    assert Image.open("swing.gif").n_frames > 10
    assert len([*Path("board").glob("**/events.*")]) == 1


def test_a_maze_file_is_learned_and_recorded_without_the_file(downslope):
    Path("map.txt").write_text("S.#\n#.G\n")
    downslope("dqn", "map.txt")
    Path("map.txt").unlink()
    assert "3.00 ± 0.00" in downslope("play", AGENT, "--gif", "maze.gif")
    with Image.open("maze.gif") as gif:
        assert gif.n_frames == 4


def test_a_recording_named_as_another_format_is_refused_first(downslope):
    assert "end the name in .gif" in downslope("play", "absent.safetensors", "--gif", "x.mp4", code=1)
    with pytest.raises(ds.OutputError, match="it would be a GIF"):
        ds.DQN("CartPole-v1").record("x.mp4")
    assert not Path("x.mp4").exists()


def test_many_seeds_give_a_table_a_plot_and_one_log(downslope):
    lines = downslope("dqn", "CartPole-v1", "--seeds", "3", "--seed", "5", "--log", "log.csv", *QUICK).splitlines()
    scores = {int(line.split()[0]): float(line.split()[1]) for line in lines[1:4]}
    assert (list(scores), ds.load(AGENT).seed) == ([5, 6, 7], max(scores, key=scores.get))
    assert {row["seed"] for row in csv.DictReader(Path("log.csv").read_text().splitlines())} == {"5", "6", "7"}
    assert Path("agent.png").read_bytes().startswith(b"\x89PNG")


def test_resuming_equals_one_run(downslope):
    downslope("dqn", "Acrobot-v1", *QUICK)
    resumed = json.loads(downslope("dqn", "--resume", AGENT, "--steps", "400", "--json"))
    downslope("dqn", "Acrobot-v1", *QUICK, "--steps", "1000", "--out", "whole")
    assert (resumed["runs"][0]["steps"], resumed["settings"]["hidden"]) == (1000, [8, 8])
    assert np.array_equal(ds.load(AGENT)._learner.online.flat, ds.load("whole")._learner.online.flat)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP.")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_leaves_a_last_checkpoint_also_when_it_comes_twice(downslope, monkeypatch, name):
    number, step, save, n_steps = getattr(signal, name), CartPoleEnv.step, ds.DQN.save, count(1)

    def interrupted(env, action):
        if next(n_steps) == 250:
            signal.raise_signal(number)
        return step(env, action)

    monkeypatch.setattr(CartPoleEnv, "step", interrupted)
    monkeypatch.setattr(ds.DQN, "save", lambda *arguments: (signal.raise_signal(number), save(*arguments)))
    with pytest.raises(SystemExit, match=f"^{128 + number}$"):
        main(["dqn", "my_envs:make", *QUICK, "--checkpoint", "last.safetensors"])
    assert ds.load("last.safetensors").steps == 249


def test_play_uses_the_statistics_of_the_saved_policy(downslope):
    downslope("dqn", "my_envs:normalized", *QUICK)
    played = json.loads(downslope("play", AGENT, "--env", "my_envs:normalized", "--json", "--episodes", "5"))
    agent = ds.DQN(sys.modules["my_envs"].normalized, budget=600, warmup=100, hidden=(8, 8), score_episodes=10).learn()
    assert played["returns"] == played["lengths"] == agent.evaluate(5).returns.tolist()
    assert "Wrap it as that one was" in downslope("play", AGENT, "--env", "CartPole-v1", code=1)


def test_a_threshold_from_numpy_goes_into_json(downslope):
    found = json.loads(downslope("dqn", "my_envs:with_goal", *QUICK, "--json"))
    assert (found["goal"], found["runs"][0]["solved"]) == (4, True)


def test_counts_can_be_written_with_exponents(downslope):
    shown = downslope("dqn", "CartPole-v1", *QUICK, "--set", "epsilon=1,0.1,1e4", "--set", "memory=1e3", "--json")
    settings = json.loads(shown)["settings"]
    assert (settings["epsilon"], settings["memory"]) == ([1, 0.1, 10_000], 1000)


@pytest.mark.parametrize("name", ["my_envs:make", "my_envs.py:make", "my_envs:Short-v0"])
def test_an_environment_from_a_module(downslope, name):
    assert "scores 5.00" in downslope("dqn", name, *QUICK)
    del gymnasium.registry["Short-v0"], sys.modules["my_envs"]
    assert "with --env" in downslope("play", AGENT, code=1)
    assert "5.00 ± 0.00" in downslope("play", AGENT, "--env", name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dqn", "Name an environment"),
        ("dqn CartPole-v9", "v9"),
        ("dqn Pendulum-v1", "continuous"),
        ("dqn lost.txt", "Cannot read lost.txt"),
        ("dqn nowhere:make", 'Cannot import "nowhere"'),
        ("dqn my_envs:mak", 'Did you mean "make"'),
        ("dqn my_envs.py", "my_envs.py:make"),
        ("dqn old.safetensors", "--resume old.safetensors"),
        ("dqn my_envs:broken", "ZeroDivisionError"),
        ("dqn my_envs:make --out my_envs.py", "also an input"),
        ("dqn CartPole-v1 --set gamma", "--set takes"),
        ("dqn CartPole-v1 --set gamma=high", "gamma must be"),
        ("dqn CartPole-v1 --out no/agent", "does not exist"),
        ("dqn CartPole-v1 --log agent.safetensors", "two things"),
        ("dqn CartPole-v1 --plot plot.doc", ".png"),
        ("dqn CartPole-v1 --seeds 2 --checkpoint run", "cannot go with --seeds"),
        ("play my_envs.py", "not a model file"),
    ],
)
def test_bad_input_ends_in_one_line(downslope, arguments, message):
    lines = [line for line in downslope(*arguments.split(), code=1).splitlines() if not line.startswith("Note")]
    assert (len(lines), message in lines[0], Path(AGENT).exists()) == (1, True, False)
