import gymnasium
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import bootstrap

import downslope as ds

QUICK = {"hidden": (16,), "warmup": 20, "batch_size": 16, "preset": False}


@pytest.fixture
def registered():
    """An id that only this process knows."""
    gymnasium.register("ShortPole-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=30)
    yield
    del gymnasium.registry["ShortPole-v0"]


@pytest.mark.usefixtures("registered")
@pytest.mark.parametrize(
    "make", [lambda: "CartPole-v1", lambda: "ShortPole-v0", lambda: gymnasium.make("ShortPole-v0")]
)
def test_seeds_at_once_equal_seeds_one_by_one(trace, make):
    settings = {**QUICK, "budget": 400, "evaluate_every": 200, "score_episodes": 10}
    runs = ds.learn_seeds(make(), [3, 1, 2], workers=2, **settings)
    alone = [ds.DQN(make(), seed=seed, **settings).learn() for seed in (3, 1, 2)]
    assert list(map(trace, runs.agents)) == list(map(trace, alone))
    assert [row["score"] for row in runs.rows] == [agent.result.score.mean for agent in alone]
    assert runs.best.result.score.mean == max(row["score"] for row in runs.rows)
    greedy = runs.plot(Figure().add_subplot()).lines[1]
    assert greedy.get_ydata()[0] == np.median([agent.evaluations[0].mean for agent in alone])


def test_a_failing_seed_is_named():
    with pytest.raises(ds.DivergedError, match=r"Seed \d: "):
        ds.learn_seeds("CartPole-v1", 3, optimizer=ds.SGD(1e6), **QUICK)


def test_variants_get_equal_budgets_and_bootstrap_intervals():
    variants = {"full": {}, "same": {}, "naive": {"memory": None, "target_every": None, "epsilon": 0}}
    found = ds.compare("CartPole-v1", variants, steps=2500, evaluate_every=1000, seeds=12, learning_rate=0.01, **QUICK)
    assert [(row["variant"], row["step"]) for row in found.rows] == [
        (v, s) for v in variants for s in (1000, 2000, 2500)
    ]
    last = {v: [run["return"] for run in found.runs if (run["variant"], run["step"]) == (v, 2500)] for v in variants}
    assert last["full"] == last["same"] != last["naive"]
    row, interval = found.rows[2], bootstrap([last["full"]], np.mean, method="percentile", rng=1).confidence_interval
    assert (row["mean"], row["n_seeds"]) == (pytest.approx(np.mean(last["full"])), 12)
    assert (row["low"], row["high"]) == pytest.approx(interval, abs=0.05 * (interval.high - interval.low))
    assert [line.get_label() for line in found.plot(Figure().add_subplot()).lines] == list(variants)


def test_a_diverging_variant_does_not_end_a_comparison():
    with pytest.warns(UserWarning, match="2 runs diverged"):
        found = ds.compare("CartPole-v1", {"wild": {"optimizer": ds.SGD(1e6)}, "tame": {}}, steps=500, seeds=2, **QUICK)
    assert [row["n_seeds"] for row in found.rows if row["step"] == 500] == [0, 2]


@pytest.mark.parametrize(
    ("variants", "message"),
    [({}, "must map names"), ({"a": {"budget": 5}}, "keeps equal"), ({"a": {}, "b": {"gama": 1}}, 'Variant "b": DQN')],
)
def test_bad_variants_are_refused_before_any_run(variants, message):
    with pytest.raises(ds.InputError, match=message):
        ds.compare("CartPole-v1", variants, steps=10**9)
