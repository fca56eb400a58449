"""The version of the model data in files and pickles, and the way to it from each earlier one."""

from collections.abc import Callable
from typing import Any

Content = tuple[dict[str, Any], dict[str, Any]]
"""A description, and tensors by name."""

UPGRADES: list[dict[str, Callable[[dict[str, Any], dict[str, Any]], Content]]] = []
"""For each step, from version 1 to 2 on, a function for each kind of model that the step changes.

Each is pure, changes neither argument, and uses no other code of the package, so it never has to be edited.
"""

FORMAT_VERSION = len(UPGRADES) + 1


def upgraded(kind: str, version: int, description: dict[str, Any], tensors: dict[str, Any]) -> Content:
    for step in UPGRADES[version - 1 :]:
        if kind in step:
            description, tensors = step[kind](description, tensors)
    return description, tensors
