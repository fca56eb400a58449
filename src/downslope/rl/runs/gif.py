"""One episode as an animated GIF."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from downslope.engine import Array
from downslope.errors import InputError
from downslope.file_kinds import GIF
from downslope.files import PathLike, check_writable, replacing
from downslope.rl.envs.actions import Actions
from downslope.rl.envs.masks import Masks
from downslope.rl.envs.sources import name_of
from downslope.rl.envs.wrappers import Env

MOST_FRAMES = 1000
_LEAST_MS = 20  # Browsers slow anything quicker down to 100 ms.


def write_gif(path: PathLike, env: Env, actions: Actions, act: Callable[[Any, Any], Any], seed: int) -> None:
    """`env` is switched to drawing, so it must be a spare. `act` gets an observation and the allowed actions."""
    from PIL import Image

    check_writable(path, GIF)
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError(f'{name_of(env)} cannot be recorded, since it has no render mode "rgb_array".')
    env.unwrapped.render_mode = "rgb_array"
    try:
        frames = [
            Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE)
            for picture in _pictures(env, actions, act, seed)
        ]
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"Cannot draw {name_of(env)}: {error}") from error
    durations = [max(_LEAST_MS, round(1000 / (env.metadata.get("render_fps") or 30), -1))] * (len(frames) - 1)
    with replacing(path, GIF) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=[*durations, 1000], loop=0)


def _pictures(env: Env, actions: Actions, act: Callable[[Any, Any], Any], seed: int) -> Iterator[Array]:
    masks = Masks(env, actions)
    with ExitStack() as stack:
        for tap in masks.taps:
            stack.enter_context(tap)
        observation, info = env.reset(seed=seed)
        yield np.asarray(env.unwrapped.render())
        for _ in range(MOST_FRAMES - 1):
            observation, _, terminated, truncated, info = env.step(act(observation, masks.allowed(observation, info)))
            yield np.asarray(env.unwrapped.render())
            if terminated or truncated:
                return
