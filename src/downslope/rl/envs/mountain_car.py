"""A car too weak to climb a hill, which must swing back and forth to reach the flag."""

from math import cos
from typing import Any

import numpy as np
from gymnasium import spaces

from downslope.engine import Array
from downslope.rl.envs.canvas import BLUE, INK, ORANGE, Canvas
from downslope.rl.envs.environment import Environment

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.5
FORCE, GRAVITY, TOP_SPEED = 0.001, 0.0025, 0.07
POWER, NEARER_GOAL = 0.0015, 0.45  # of the continuous task


def reset(state: Array, noise: Array, settings: Any) -> None:
    state[0] = -0.6 + 0.2 * noise[0]


def step(state: Array, action: int, noise: Array, settings: Any) -> tuple[float, bool]:
    _drive(state, (action - 1) * FORCE)
    return -1.0, state[0] >= GOAL and state[1] >= 0


def step_continuously(state: Array, action: Array, noise: Array, settings: Any) -> tuple[float, bool]:
    _drive(state, min(max(action[0], -1.0), 1.0) * POWER)
    has_arrived = state[0] >= NEARER_GOAL and state[1] >= 0
    return 100.0 * has_arrived - 0.1 * action[0] ** 2, has_arrived


def _drive(state: Array, push: float) -> None:
    velocity = state[1] + push - GRAVITY * cos(3 * state[0])
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(state[0] + velocity, LEFT), RIGHT)
    if position == LEFT and velocity < 0:
        velocity = 0.0
    state[0], state[1] = position, velocity


def _height(x: Any) -> Any:
    return 0.45 * np.sin(3 * x) + 0.55


def draw(state: Array, settings: Any) -> Array:
    canvas = Canvas((480, 320), left=LEFT - 0.08, right=RIGHT + 0.08, bottom=0)
    road = np.linspace(LEFT, RIGHT, 80)
    canvas.line(list(zip(road, _height(road), strict=True)), INK, 0.01)
    canvas.box(GOAL, _height(GOAL) + 0.1, GOAL + 0.1, _height(GOAL) + 0.17, ORANGE)
    canvas.line([(GOAL, _height(GOAL)), (GOAL, _height(GOAL) + 0.17)], INK, 0.01)
    tilt = np.arctan(1.35 * cos(3 * state[0]))
    canvas.disc(state[0] - 0.05 * np.sin(tilt), _height(state[0]) + 0.05 * np.cos(tilt), 0.045, BLUE)
    return canvas.pixels()


class MountainCar(Environment):
    """Gymnasium's MountainCar-v0. The state is (position, velocity); the actions push left, coast and push right."""

    name = "MountainCar-v0"
    _start_range = -0.6, -0.4
    _gymnasium_names = (
        *("force", "gravity", "max_speed", "min_position", "max_position", "goal_position", "goal_velocity"),
        *("low", "high", "screen_width", "screen_height"),
    )
    metadata = {**Environment.metadata, "render_fps": 30}  # noqa: RUF012

    def __init__(
        self, *, max_steps: int | None = 200, reward_threshold: float | None = -110, render_mode: str | None = None
    ) -> None:
        super().__init__(
            reset,
            step,
            n_actions=3,
            max_steps=max_steps,
            reward_threshold=reward_threshold,
            render_mode=render_mode,
            **_of_both(),
        )


class MountainCarContinuous(Environment):
    """Gymnasium's MountainCarContinuous-v0. The action is a push from −1 to 1, which costs a tenth of its square."""

    name = "MountainCarContinuous-v0"
    _start_range = MountainCar._start_range
    _gymnasium_names = (*MountainCar._gymnasium_names, "power", "min_action", "max_action", "low_state", "high_state")
    metadata = MountainCar.metadata

    def __init__(
        self, *, max_steps: int | None = 999, reward_threshold: float | None = 90, render_mode: str | None = None
    ) -> None:
        super().__init__(
            reset,
            step_continuously,
            action_space=spaces.Box(-1, 1, (1,)),
            max_steps=max_steps,
            reward_threshold=reward_threshold,
            render_mode=render_mode,
            **_of_both(),
        )


def _of_both() -> dict[str, Any]:
    low, high = np.array([[LEFT, -TOP_SPEED], [RIGHT, TOP_SPEED]], np.float32)
    return {"n_state": 2, "observation_space": spaces.Box(low, high), "draw": draw, "n_noise": 1}
