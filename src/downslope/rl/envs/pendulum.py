"""A pendulum with a motor too weak to lift it, which must be swung up and then held there."""

from math import cos, floor, pi, sin
from typing import Any

import numpy as np
from gymnasium import spaces

from downslope import checks
from downslope.engine import Array
from downslope.rl.envs.canvas import INK, ORANGE, Canvas
from downslope.rl.envs.environment import Environment

TOP_SPEED, TOP_TORQUE, DT = 8.0, 2.0, 0.05


def reset(state: Array, noise: Array, settings: Any) -> None:
    state[0], state[1] = pi * (2 * noise[0] - 1), 2 * noise[1] - 1


def step(state: Array, action: Array, noise: Array, settings: Any) -> tuple[float, bool]:
    theta, speed, torque = state[0], state[1], min(max(action[0], -TOP_TORQUE), TOP_TORQUE)
    from_the_top = theta - 2 * pi * floor(theta / (2 * pi) + 0.5)
    state[1] = min(max(speed + (1.5 * settings.g * sin(theta) + 3 * torque) * DT, -TOP_SPEED), TOP_SPEED)
    state[0] = theta + state[1] * DT
    return -(from_the_top**2 + 0.1 * speed**2 + 0.001 * torque**2), False


def observe(state: Array, observation: Array, settings: Any) -> None:
    observation[0], observation[1], observation[2] = cos(state[0]), sin(state[0]), state[1]


def draw(state: Array, settings: Any) -> Array:
    canvas, tip = Canvas((320, 320), left=-1.3, right=1.3, bottom=-1.3), (-sin(state[0]), cos(state[0]))
    canvas.line([(0, 0), tip], ORANGE, 0.16)
    canvas.disc(*tip, 0.08, ORANGE)
    canvas.disc(0, 0, 0.1, INK)
    return canvas.pixels()


class Pendulum(Environment):
    """Gymnasium's Pendulum-v1. The state is (θ, θ̇), with θ = 0 upright; the action is a torque from −2 to 2."""

    name = "Pendulum-v1"
    _gymnasium_names = "max_speed", "max_torque", "dt", "g", "m", "l", "screen_dim", "last_u"
    metadata = {**Environment.metadata, "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        *,
        g: float = 10.0,
        max_steps: int | None = 200,
        reward_threshold: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        high = np.array([1, 1, TOP_SPEED], np.float32)
        super().__init__(
            reset,
            step,
            n_state=2,
            action_space=spaces.Box(-TOP_TORQUE, TOP_TORQUE, (1,)),
            observe=observe,
            observation_space=spaces.Box(-high, high),
            draw=draw,
            settings={"g": checks.number("g", g)},
            n_noise=2,
            max_steps=max_steps,
            reward_threshold=reward_threshold,
            render_mode=render_mode,
        )

    def arguments(self) -> dict[str, Any]:
        return {**self.settings._asdict(), **super().arguments()}

    def _start_bounds(self, options: dict[str, Any] | None) -> tuple[Any, Any] | None:
        if not options:
            return None
        high = np.array([options.get("x_init", pi), options.get("y_init", 1)], float)
        return -high, high
