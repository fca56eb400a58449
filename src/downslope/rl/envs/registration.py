"""Makes `gymnasium.make` know our environments, without importing Gymnasium, which takes a quarter of a second.

Gymnasium has no plug-in mechanism. So if it has not been imported yet, a hook waits until it is, and then leaves.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

ENTRY_POINTS = {
    "downslope/CartPole-v0": "downslope.rl.envs.cart_pole:CartPole",
    "downslope/Maze-v0": "downslope.rl.envs.maze:Maze",
}


def register_environments() -> None:
    if (gymnasium := sys.modules.get("gymnasium")) is not None:
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register(gymnasium: ModuleType) -> None:
    for name, entry_point in ENTRY_POINTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point)


class _AfterImport:
    """Leaves finding and loading to the usual importers, and only adds a step at the end."""

    _is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)
        # A new list, as another thread may be going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if not isinstance(finder, _AfterImport)]
