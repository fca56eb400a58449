"""All that users can keep: how to make a small sample of each, and what to observe of it, by public names alone.

    python tests/formats/kept.py 2

writes the samples and their observations to the folder `2`. Do so once for each format version, when it is released.
Stored files are never written again. Their pickles name this module, as a user's would name their own.
"""

import json
import math
import pickle
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

import downslope as ds

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Bent(ds.Activation):
    bend: float = 0.5

    def rule(self, z):
        root = math.sqrt(z * z + 1)
        return self.bend * (root - 1) + z, self.bend * z / root + 1


def wave(n_rows, n_columns):
    """Numbers in [-1, 1] that owe nothing to a library's generator."""
    return np.sin(np.arange(1, n_rows * n_columns + 1) ** 2 * 0.37).reshape(n_rows, n_columns).round(4)


X = wave(40, 3)
NUMBERS = np.stack([X[:, 0] * X[:, 1], X[:, 2] - X[:, 0]], axis=1)
CLASSES = X.argmax(axis=1)
WORDS = np.array(["ash", "elm", "oak"])[CLASSES]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


# Networks


def layered_network():
    hidden = [ds.LeakyReLU(0.3), "gelu", ds.Sine(2.0)]
    options = {"dropout": [0.2, 0, 0], "layer_norm": [True, False, True], "initializer": ds.SmallRandom(0.5)}
    net = ds.Network([3, 20, 4, 3, 3], hidden, "softmax", seed=4, **options)
    ds.train(net, X, CLASSES, epochs=3)
    return net


def own_network():
    net = ds.Network([3, 4, 2], Bent(0.25), initializer="he", dtype="float64")
    ds.train(net, X, NUMBERS, epochs=3)
    return net


def of_network(net):
    fresh = net.copy()
    fresh.reset()
    return {
        "repr": repr(net),
        "parameters": dict(net.parameters),
        "predictions": net.predict(X[:4]),
        "first weights": fresh.weights[0],
    }


RESUMED = {
    "validation": (X[30:], -NUMBERS[30:]),  # Its loss rises, so the best weights are not the latest.
    "patience": 100,
    "schedule": ds.CosineDecay(20, warmup=1),
    "record_updates": True,
}


def run_with_best_weights():
    net = ds.Network([3, 5, 2], "tanh", layer_norm=True, dtype="float64")
    ds.train(net, X[:30], NUMBERS[:30], loss=ds.Huber(0.5), optimizer=ds.AdamW(0.05), batch_size=8, epochs=9, **RESUMED)
    assert net.history.best_epoch < 9
    return net


def of_run_with_best_weights(net):
    before = of_network(net) | {"history": of_history(net.history)}
    history = ds.train(net, X[:30], NUMBERS[:30], epochs=3, resume=True, **RESUMED)
    return before | {"resumed": of_history(history), "then": net.predict(X[:4])}


def run_within_an_epoch():
    net = ds.Network([3, 5, 1], "silu", "sigmoid")
    ds.train(net, X, CLASSES == 1, optimizer=ds.SGD(0.1, 0.9, nesterov=True), batch_size=8, updates=7, seed=3)
    return net


def of_run_within_an_epoch(net):
    before = of_network(net) | {"history": of_history(net.history)}
    history = ds.train(net, X, CLASSES == 1, updates=6, resume=True)
    return before | {"resumed": of_history(history), "then": net.predict(X[:4])}


TWO_IN = {"numbers": X, "code": CLASSES[:, None]}
TWO_OUT = {"sizes": NUMBERS, "class": CLASSES}


def composed_model():
    x, code, shared = ds.Input(3), ds.Input(1), ds.Dense(5, "tanh", name="shared")
    h = ds.BatchNorm()(shared(ds.ops.concat([x, ds.Embedding(3, 2)(code)])))
    h = h + shared(h)
    model = ds.Model({"numbers": x, "code": code}, {"sizes": ds.Dense(2)(h), "class": ds.Dense(3, "softmax")(h)})
    ds.train(model, TWO_IN, TWO_OUT, frozen="shared", metrics={"class": "accuracy"}, batch_size=8, epochs=2)
    return model


def of_composed_model(model):
    before = as_json({"parameters": dict(model.parameters), "metrics": model.history.metrics})
    ds.train(model, TWO_IN, TWO_OUT, epochs=1, resume=True)
    return before | {"then": {name: rows[:4] for name, rows in model.predict(TWO_IN).items()}}


def run_of(optimizer):
    net = ds.Network([3, 4, 2], "tanh", dtype="float64")
    ds.train(net, X, NUMBERS, optimizer=getattr(ds, optimizer)(), epochs=3)
    return net


def of_run(net):
    before = as_json(of_network(net))
    return before | {"resumed": of_history(ds.train(net, X, NUMBERS, epochs=2, resume=True))}


def of_history(history):
    names = "loss", "validation_loss", "update_loss", "n_epochs", "n_updates", "best_epoch", "stopped_by"
    return {name: getattr(history, name) for name in names}


# Tables


def table():
    """A column of every kind, with blanks, and with more shops than are given indicators."""
    u = wave(120, 6)
    rows = range(len(u))
    return pd.DataFrame(
        {
            "id": [f"R-{1000 + i}" for i in rows],
            "size": [None if i % 11 == 0 else 50 + 20 * u[i, 0] for i in rows],
            "serial": 1e9 + 100 * u[:, 1],
            "price": [f"${1500 + 900 * u[i, 2]:,.2f}" for i in rows],
            "share": [f"{50 + 40 * u[i, 3]:.1f}%" for i in rows],
            "depth": [f"{5 + 4 * u[i, 4]:.2f}".replace(".", ",") for i in rows],
            "colour": [["red", "green", "blue", None][i % 4] for i in rows],
            "shop": [f"shop {'abcdefghijklmnopqrst'[i % 20]}" for i in rows],
            "member": u[:, 5] > 0,
            "day": [f"{1 + i * 7 % 28:02}/{1 + i % 12:02}/{2020 + i % 3}" for i in rows],
            "stamp": [f"2021-{1 + i * 5 % 12:02}-{1 + i % 28:02} {i * 7 % 24:02}:30:00" for i in rows],
            "hour": [f"{i * 5 % 24:02}:{i * 7 % 60:02}" for i in rows],
        }
    ), pd.DataFrame({"cost": 10 + 3 * u[:, 0] + u[:, 2] + np.arange(120) % 20 / 5, "gain": u[:, 3] - u[:, 5]})


TABLE, TARGETS = table()
GRADES = pd.Series(np.where(TARGETS["cost"] > 13, "high", "low"), name="grade")
SMALL = {"hidden": (3,), "epochs": 4, "random_state": 0}
SPACE = {"layers": 1, "width": [3, 4], "activation": "silu", "bins": 3, "embedding_rate": 0.2, "dropout": 0.1}
SPACE |= {"epochs": 4, "batch_size": 16, "optimizer": "sgd", "learning_rate": 0.05, "momentum": 0.5}


def tabular_classifier():
    return ds.TabularClassifier(holdout=0.2, threshold=0.4, positive="high", **SMALL).fit(TABLE, GRADES)


def tabular_regressor():
    return ds.TabularRegressor(activation="tanh", optimizer=ds.RMSProp(0.01), **SMALL).fit(TABLE, TARGETS)


CLAIMS = pd.DataFrame({"note": [f"a {word} fell on roof {i}" for i, word in enumerate(WORDS)], "years": 2 + X[:, 0]})


def claims_model():
    options = {"loss": "poisson", "exposure": "years", "text": "note", "compact": True, "epochs": 2, "random_state": 0}
    return ds.TabularRegressor(effort="fast", **options).fit(CLAIMS, 2 * CLASSES + (X[:, 0] > 0))


def playground_model():
    """Only the page makes one, so this needs private names."""
    from downslope.playground.model import Meaning
    from downslope.tables.schema.columns import Column

    axes, ranges = (Column("a", "number"), Column("b", "number")), ((-2, 1), (-3, 2), (10, 30))
    meaning = Meaning(axes, "y", ranges, (), tuple(ds.datasets.FEATURES), True, None, None)
    return ds.PlaygroundModel(meaning, "tanh", ds.Network([7, 4, 1], "tanh"))


def sweep(journal=None):
    data = TABLE.assign(cost=TARGETS["cost"])
    return ds.sweep(data, "cost", trials=2, space=SPACE, folds=2, ensemble=2, journal=journal)


def of_table_model(model, rows=TABLE[:5]):
    seen = {"features": model.features, "predictions": model.predict(rows)}
    if seen["predictions"].dtype.kind == "f":
        return seen | {"interval": model.predict_interval(rows, 0.8), "slopes": model.jacobian(rows)[0]}
    return seen | {"classes": model.classes, "probabilities": model.predict_proba(rows)}


def of_tabular(estimator, rows=TABLE[:5]):
    names = "classes_", "n_features_in_", "feature_names_in_", "columns_", "metrics_", "baseline_"
    return {
        **{name: getattr(estimator, name, None) for name in names},
        **{name: repr(getattr(estimator, name)) for name in ("holdout", "hidden", "optimizer", "threshold")},
        "predictions": estimator.predict(rows),
        "model": of_table_model(estimator.model_, rows),
    }


def of_sweep(found):
    names = "leaderboard", "metrics", "baseline"
    return {name: getattr(found, name) for name in names} | {"model": of_table_model(found.model)}


# The MLP estimators


def mlp_classifier():
    options = {"early_stopping": True, "validation_fraction": 0.3, "class_weight": {"ash": 2, "elm": 1, "oak": 1}}
    return ds.MLPClassifier((4,), max_iter=5, random_state=0, **options).fit(FRAME, WORDS)


def mlp_in_steps():
    mlp = ds.MLPClassifier((20, 3), "tanh", batch_size=16, learning_rate_init=0.05, random_state=0)
    for _ in range(3):
        mlp.partial_fit(X, CLASSES, classes=[0, 1, 2])
    return mlp


def mlp_with_a_falling_rate():
    mlp = ds.MLPRegressor(hidden_layer_sizes=4, solver="sgd", learning_rate="invscaling", random_state=0)
    for _ in range(3):
        mlp.set_params(learning_rate_init=0.3).partial_fit(X.astype(np.float32), NUMBERS)
    return mlp


def mlp_with_rules():
    rules = {"solver": ds.Adam(0.02, weight_decay=0.1), "learning_rate": ds.StepDecay(2, 0.5), "loss": ds.Quantile(0.8)}
    mlp = ds.MLPRegressor(hidden_layer_sizes=(4, 3), activation=[ds.LeakyReLU(0.2), Bent()], random_state=0, **rules)
    return mlp.partial_fit(X, NUMBERS).partial_fit(X, NUMBERS)


def of_mlp(mlp, y=None):
    """Given y, it trains on."""
    rows = FRAME if hasattr(mlp, "feature_names_in_") else X
    seen = {name: as_json(value) for name, value in vars(mlp).items() if name.endswith("_")}
    seen |= {"repr": " ".join(repr(mlp).split()), "predictions": mlp.predict(rows[:4])}
    if y is not None:
        seen |= {"then": as_json(mlp.partial_fit(rows, y).partial_fit(rows, y).coefs_), "losses": mlp.loss_curve_}
    return seen


# Agents

QUICK = {"hidden": (4,), "warmup": 100, "batch_size": 8, "target_every": 70, "epsilon": (1.0, 0.2, 400), "seed": 1}
QUICK |= {"preset": False, "evaluate_every": None, "memory": 120}


def agent(env="CartPole-v1", **settings):
    return ds.DQN(env, **QUICK | settings).learn(steps=250)


def evaluated_agent():
    return agent(evaluate_every=100, evaluation_episodes=2, score_episodes=4)


def plain_agent():
    rules = {"loss": ds.Huber(2.0), "optimizer": ds.RMSProp(0.003), "activation": "tanh", "clip_norm": 5.0}
    return agent(ds.CartPole(gravity=1.6), dueling=False, double=False, n_step=1, memory=None, warmup=0, **rules)


def maze_agent():
    return agent(ds.Maze("S..#\n.#..\n...G"), tau=0.1, target_every=1)


def start(state, noise, settings):
    state[0] = noise[0]


def move(state, action, noise, settings):
    state[0] += settings.stride if action == 1 else -settings.stride
    return -abs(state[0]), abs(state[0]) < 0.1


def own_environment():
    return ds.Environment(start, move, n_state=1, n_actions=2, settings={"stride": 0.1}, max_steps=20)


def seeds():
    settings = {name: value for name, value in QUICK.items() if name != "seed"} | {"budget": 150}
    return ds.learn_seeds("MountainCar-v0", seeds=2, **settings)


def of_agent(agent, resume=True):
    def now():
        episodes = {name: getattr(agent.episodes, name) for name in ("returns", "lengths", "steps", "losses")}
        counts = {name: getattr(agent, name) for name in ("steps", "updates", "epsilon", "evaluations")}
        return as_json(counts | episodes | {"q": agent.q_values(observations)})

    shape = agent.env.observation_space.shape
    observations = wave(3, shape[0]) / 10 if shape else np.arange(3)
    names = "hidden", "dueling", "double", "n_step", "memory", "prioritized", "tau", "optimizer", "loss", "activation"
    seen = {"settings": {name: repr(getattr(agent.settings, name)) for name in names}, "before": now()}
    if resume:
        agent.learn(steps=60, evaluate_every=None)
        seen["after"] = now()
    return seen


def actor(kind, env, **settings):
    common = {"hidden": (4,), "batch_size": 8, "n_envs": 2, "preset": False, "evaluate_every": None}
    return getattr(ds, kind)(env, **common | settings).learn(steps=250)


def of_actor(agent):
    def now():
        outputs = agent.network.predict(wave(3, agent.env.observation_space.shape[0]))
        return as_json({"steps": agent.steps, "updates": agent.updates, "outputs": outputs})

    before = now()
    agent.learn(steps=60)
    return {"before": before, "after": now()}


def of_pickled_agent(agent):
    return {"result": str(agent.result)} | of_agent(agent)


# What is stored


class Sample(NamedTuple):
    make: Callable
    observe: Callable
    checkpoint: bool | None = None


SAMPLES = {
    "layered.safetensors": Sample(layered_network, of_network),
    "own-activation.safetensors": Sample(own_network, of_network),
    "best-weights.safetensors": Sample(run_with_best_weights, of_run_with_best_weights, True),
    "within-an-epoch.safetensors": Sample(run_within_an_epoch, of_run_within_an_epoch, True),
    "layered.pickle": Sample(layered_network, of_network),
    "own-activation.pickle": Sample(own_network, of_network),
    "best-weights.pickle": Sample(run_with_best_weights, of_run_with_best_weights),
    "within-an-epoch.joblib": Sample(run_within_an_epoch, of_run_within_an_epoch),
    "composed.safetensors": Sample(composed_model, of_composed_model, True),
    "composed.pickle": Sample(composed_model, of_composed_model),
    "soap.safetensors": Sample(lambda: run_of("SOAP"), of_run, True),
    "lm.safetensors": Sample(lambda: run_of("LevenbergMarquardt"), of_run, True),
    "lbfgs.safetensors": Sample(lambda: run_of("LBFGS"), of_run, True),
    "table-text.safetensors": Sample(claims_model, lambda model: of_table_model(model, CLAIMS[:5])),
    "playground.safetensors": Sample(playground_model, lambda model: model.predict(FRAME[:4])),
    "table-classes.safetensors": Sample(tabular_classifier, of_table_model),
    "table-targets.safetensors": Sample(tabular_regressor, of_table_model),
    "sweep.safetensors": Sample(sweep, of_table_model),
    "table-model.pickle": Sample(lambda: sweep().model, of_table_model),
    "sweep.pickle": Sample(sweep, of_sweep),
    "tabular-classifier.pickle": Sample(tabular_classifier, of_tabular),
    "tabular-regressor.joblib": Sample(tabular_regressor, of_tabular),
    "tabular-arrays.pickle": Sample(
        lambda: ds.TabularClassifier(**SMALL).fit(X, CLASSES * 2), lambda fitted: of_tabular(fitted, X[:5])
    ),
    "tabular-column.pickle": Sample(
        lambda: ds.TabularRegressor(**SMALL).fit(X, NUMBERS[:, :1]), lambda fitted: of_tabular(fitted, X[:5])
    ),
    "unfitted.pickle": Sample(
        lambda: [ds.TabularRegressor(effort="fast"), ds.MLPClassifier((7,), solver=ds.AdaGrad(0.1))], repr
    ),
    "mlp-classifier.pickle": Sample(mlp_classifier, of_mlp),
    "mlp-lbfgs.pickle": Sample(
        lambda: ds.MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", max_iter=5, random_state=0).fit(X, X[:, 0]),
        of_mlp,
    ),
    "mlp-in-steps.joblib": Sample(mlp_in_steps, lambda mlp: of_mlp(mlp, CLASSES)),
    "mlp-falling-rate.pickle": Sample(mlp_with_a_falling_rate, lambda mlp: of_mlp(mlp, NUMBERS)),
    "mlp-rules.pickle": Sample(mlp_with_rules, lambda mlp: of_mlp(mlp, NUMBERS)),
    "agent.safetensors": Sample(evaluated_agent, of_agent, True),
    "agent-policy.safetensors": Sample(evaluated_agent, lambda agent: of_agent(agent, resume=False), False),
    "agent-prioritized.safetensors": Sample(lambda: agent("Acrobot-v1", prioritized=True), of_agent, True),
    "agent-plain.safetensors": Sample(plain_agent, of_agent, True),
    "agent-maze.safetensors": Sample(maze_agent, of_agent, True),
    "ppo.safetensors": Sample(lambda: actor("PPO", "Pendulum-v1", rollout=20, schedule="linear"), of_actor, True),
    "ppo.pickle": Sample(lambda: actor("PPO", "CartPole-v1", rollout=20), of_actor),
    "sac.safetensors": Sample(lambda: actor("SAC", "Pendulum-v1", warmup=100, memory=120), of_actor, True),
    "agent.pickle": Sample(evaluated_agent, of_pickled_agent),
    "agent-plain.pickle": Sample(plain_agent, of_pickled_agent),
    "agent-maze.pickle": Sample(maze_agent, of_pickled_agent),
    "agent-in-python.pickle": Sample(lambda: agent("FrozenLake-v1"), lambda agent: of_agent(agent, resume=False)),
    "agent-own-environment.pickle": Sample(lambda: agent(own_environment()), lambda agent: of_agent(agent, False)),
    "seeds.pickle": Sample(seeds, lambda runs: {"rows": runs.rows, "best": of_agent(runs.best, resume=False)}),
    "history.pickle": Sample(lambda: run_with_best_weights().history, of_history),
}


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def store(sample, path):
    made = sample.make()
    if path.suffix == ".safetensors":
        made.save(path, **{} if sample.checkpoint is None else {"checkpoint": sample.checkpoint})
    elif path.suffix == ".joblib":
        joblib.dump(made, path)
    else:
        path.write_bytes(pickle.dumps(made))


def reopen(path):
    if path.suffix == ".safetensors":
        return ds.load(path, rules=[Bent])
    return joblib.load(path, mmap_mode="r") if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


def write(folder):
    warnings.simplefilter("ignore")
    folder.mkdir(exist_ok=True)
    seen = {"sweep.trials.jsonl": sweep(folder / "sweep.trials.jsonl").leaderboard}
    for name, sample in SAMPLES.items():
        store(sample, folder / name)
        seen[name] = as_json(sample.observe(reopen(folder / name)))
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in seen.items())
    (folder / "observed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    import kept  # so that pickles do not name __main__

    kept.write(FOLDER / sys.argv[1])
