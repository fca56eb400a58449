"""What the commands for agents share: environments by name, and their errors and warnings as short messages."""

import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from downslope.cli.frame import warnings_as_notices
from downslope.errors import DownslopeError, InputError, suggestion

if TYPE_CHECKING:
    from downslope.rl.envs.sources import EnvLike
    from downslope.rl.runs.agent import Agent

HELP = "A Gymnasium id, a text file with a maze, or module:function for a function that makes an environment."
_GYMNASIUMS_MARKUP = re.compile(r"\x1b\[\d+m(WARN: )?")


def environment(text: str) -> "EnvLike":
    if os.path.isfile(text) or text.lower().endswith(".txt"):
        from downslope.rl.envs.maze import Maze

        return Maze.read(text)
    module_name, colon, name = text.rpartition(":")
    if not colon:
        return text
    folder, file = os.path.split(module_name) if module_name.endswith(".py") else ("", module_name)
    sys.path.insert(0, os.path.abspath(folder))
    try:
        module = import_module(file.removesuffix(".py"))
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f'Cannot import "{module_name}": {error}.') from error
    if not name.isidentifier():  # Gymnasium's own form, module:Id-v0, where the module registers the id
        return name
    if not hasattr(module, name):
        public = [one for one in vars(module) if not one.startswith("_")]
        raise InputError(f'{module_name} has no "{name}". {suggestion(name, public)}')
    found: EnvLike = getattr(module, name)
    return found


def files_of(text: str | None) -> list[str]:
    """Those that `environment` may read."""
    module = (text or "").rpartition(":")[0]
    return [path for path in (text or "", module, f"{module}.py") if os.path.isfile(path)]


def load_agent(path: Path) -> "Agent":
    from downslope.loading import load
    from downslope.rl.runs.agent import Agent

    if not isinstance(agent := load(path), Agent):
        raise InputError(
            f"{path} holds a {type(agent).__name__}, not an agent. `downslope dqn`, `ppo` or `sac` makes one."
        )
    return agent


@contextmanager
def plain_messages() -> Iterator[None]:
    """Within the block a warning is a notice, said once, and an exception in an environment is one line."""
    with warnings_as_notices():
        say = warnings.showwarning
        warnings.showwarning = lambda message, *rest: say(_GYMNASIUMS_MARKUP.sub("", str(message)), *rest)
        try:
            yield
        except (DownslopeError, OSError, MemoryError):
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            is_local = Path(frame.filename).parent.name not in ("engine", "joblib")  # Those only pass it on.
            place = getattr(error, "__notes__", [f"{frame.filename}, line {frame.lineno}"] * is_local)
            cause = " ".join([f"{type(error).__name__}: {error}", *(f"({note})" for note in place)])
            raise InputError(f"The environment failed with {cause}") from error
