"""Python code that repeats a racer's run, with every change that was made along the way."""

import json
import textwrap
from dataclasses import fields
from typing import Any

import downslope as ds
from downslope.playground.supervised.points import Points
from downslope.playground.supervised.race import Edit, Racer
from downslope.playground.supervised.settings import NetworkSettings


def script(racer: Racer, settings: NetworkSettings) -> str:
    task, features = racer.task, _literal(list(settings.features))
    lines = [
        '"""Repeats a run from the Downslope playground."""',
        "",
        *([] if task.points.maker else ["import numpy as np", ""]),
        "import downslope as ds",
        "",
        *_data(task.points),
        f"X_train, X_test, y_train, y_test = ds.datasets.split(X, y, {settings.test_share}, seed={settings.seed})",
        f"X_train = ds.datasets.features(X_train, {features})",
        f"X_test = ds.datasets.features(X_test, {features})",
        "",
        f"net = ds.Network({_keywords(task.network_arguments)})",
        *_training(racer),
        "",
    ]
    for label, part, y in (("training", "train", task.train[1]), ("test", "test", task.test[1])):
        if len(y):
            lines.append(f'print("{label} loss:", net.loss(X_{part}, y_{part}, "{task.loss}"))')
    return "\n".join(lines) + "\n"


def _data(points: Points) -> list[str]:
    if points.maker:
        return [f"X, y = ds.datasets.{points.maker[0]}({_keywords(points.maker[1])})"]
    scaled = list(zip(points.names, points.ranges, strict=True))[: 2 if points.classes else 3]
    # Names come from a user's file. `ascii` keeps each on its line, inside the comment.
    notes = [f"# {name!a}: -1 stands for {low:.9g} and 1 for {high:.9g}." for name, (low, high) in scaled]
    notes += [f"# The classes, from 0: {points.classes!a}"] if points.classes else []
    rows = " ".join(f"({x1},{x2},{y})," for (x1, x2), y in zip(points.X.tolist(), points.y.tolist(), strict=True))
    return [
        *(notes if points.names != Points.names else []),
        "points = np.array([",
        *textwrap.wrap(rows, 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False),
        "]).reshape(-1, 3)",
        f"X, y = points[:, :2], points[:, 2]{'.astype(int)' if points.classes else ''}",
    ]


def _training(racer: Racer) -> list[str]:
    lines, has_trained = [], False
    for entry in racer.journal:
        if isinstance(entry, Edit):
            array = "weights" if len(entry.index) == 2 else "biases"
            lines.append(f"net.{array}[{entry.layer}]{list(entry.index)} = {entry.value!r}")
        else:
            given = {**entry.arguments, "updates": entry.updates, "resume": has_trained}
            lines.append(f"ds.train(net, X_train, y_train, {_keywords({k: v for k, v in given.items() if v})})")
            has_trained = True
    return lines


def _keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_literal(value)}" for name, value in arguments.items())


def _literal(value: Any) -> str:
    if isinstance(value, ds.Optimizer | ds.Initializer):
        first, *others = fields(value)
        unusual = {about.name: vars(value)[about.name] for about in others if vars(value)[about.name] != about.default}
        return f"ds.{type(value).__name__}({_keywords({first.name: vars(value)[first.name], **unusual})})"
    return json.dumps(value) if isinstance(value, str | list) else repr(value)
