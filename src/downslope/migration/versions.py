"""The version of the model data in files and pickles, and the way to it from each earlier one."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

Content = tuple[dict[str, Any], dict[str, Any]]
"""A description, and tensors by name."""


def _agent_2(description: dict[str, Any], tensors: dict[str, Any]) -> Content:
    """Version 2 has the wrappers' statistics, the forms of actions and masks, own rules, counters as numbers, and
    room for many environments."""
    no_statistics = {"counts": {}, "is_scaled": False}
    new: dict[str, Any] = description | {
        "statistics": no_statistics,
        "action_dtypes": [],
        "mask_key": None,
        "masks_by_part": False,
    }
    new["settings"] = description["settings"] | {"own_rewards": True, "target": None, "explore": None}
    new["settings"] |= {"n_envs": 1, "processes": False, "schedule": None, "precision": "full"}
    tensors = {name: array for name, array in tensors.items() if name not in ("run.observation", "run.allowed")}
    if "run" in description:
        run = new["run"] = description["run"] | {"statistics": no_statistics}
        run["best"] = run["best"] and run["best"] | {"statistics": no_statistics}
        for block in ("turn", "progress", "ring"):
            kept = {
                name: run[block][name] for name in run[block].keys() - {"reward", "terminated", "truncated", "n_stale"}
            }
            run[block] = {name: json.loads(text) if text[-1].isdigit() else 0.0 for name, text in kept.items()}
        turn = run["turn"]
        own = {name: turn.pop(name) for name in ("length", "n_updates", "total", "loss_sum", "is_playing")}
        run["seats"] = [own | {"episodes": turn["episodes"]}]
        tensors["run.actions"] = np.full((2, 1, 1), turn.pop("action"), np.float64)
        tensors["run.memory.heads"] = np.array([run["ring"].pop("head")], np.int64)
        tensors["run.memory.actions"] = tensors["run.memory.actions"][:, None]
        tensors |= {name: tensors[name][None] for name in tensors.keys() & {"run.state"}}
    return new, tensors


def _table_2(description: dict[str, Any], tensors: dict[str, Any]) -> Content:
    """Version 2 stores the century of two-digit years, and the values that explanations start from.

    Version 1 took the century nearest to the day, when released in 2027, and started from one typical row.
    """
    features = [column | {"last_year": 2076} for column in description["schema"]["features"]]
    typical = np.array([[seen["typical"] for seen in description["encoder"]["seen"]]], np.float32)
    return description | {"schema": description["schema"] | {"features": features}}, tensors | {"marginals": typical}


UPGRADES: list[dict[str, Callable[[dict[str, Any], dict[str, Any]], Content]]] = [{"dqn": _agent_2, "table": _table_2}]
"""For each step, from version 1 to 2 on, a function for each kind of model that the step changes.

Each is pure, changes neither argument, and uses no other code of the package, so it never has to be edited.
"""

FORMAT_VERSION = len(UPGRADES) + 1


def upgraded(kind: str, version: int, description: dict[str, Any], tensors: dict[str, Any]) -> Content:
    for step in UPGRADES[version - 1 :]:
        if kind in step:
            description, tensors = step[kind](description, tensors)
    return description, tensors
