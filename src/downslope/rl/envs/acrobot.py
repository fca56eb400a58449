"""Two links that hang in a chain, with a motor between them, whose tip must be swung above a line."""

from math import cos, floor, pi, sin
from typing import Any

import numpy as np
from gymnasium import spaces

from downslope.engine import Array
from downslope.rl.envs.canvas import BLUE, GREY, INK, ORANGE, Canvas
from downslope.rl.envs.environment import Environment

DT, GRAVITY = 0.2, 9.8
TOP_SPEEDS = 4 * pi, 9 * pi
Four = tuple[float, float, float, float]  # θ₁, θ₂ and their speeds; or the rates of change of those


def _rates(s: Four, torque: float) -> Four:
    """Sutton and Barto's equations, for links of length, mass and inertia 1 with their centres of mass halfway."""
    theta1, theta2, speed1, speed2 = s
    d1, d2 = 3.5 + cos(theta2), 1.25 + 0.5 * cos(theta2)
    phi2 = 0.5 * GRAVITY * sin(theta1 + theta2)
    phi1 = -(0.5 * speed2 + speed1) * speed2 * sin(theta2) + 1.5 * GRAVITY * sin(theta1) + phi2
    acceleration2 = (torque + d2 / d1 * phi1 - 0.5 * speed1**2 * sin(theta2) - phi2) / (1.25 - d2**2 / d1)
    return speed1, speed2, -(d2 * acceleration2 + phi1) / d1, acceleration2


def _moved(s: Four, rates: Four, dt: float) -> Four:
    return s[0] + dt * rates[0], s[1] + dt * rates[1], s[2] + dt * rates[2], s[3] + dt * rates[3]


def reset(state: Array, noise: Array, settings: Any) -> None:
    for i in range(4):
        state[i] = 0.2 * noise[i] - 0.1


def step(state: Array, action: int, noise: Array, settings: Any) -> tuple[float, bool]:
    """One step of the fourth-order Runge-Kutta method."""
    s, torque = (state[0], state[1], state[2], state[3]), action - 1.0
    k1 = _rates(s, torque)
    k2 = _rates(_moved(s, k1, DT / 2), torque)
    k3 = _rates(_moved(s, k2, DT / 2), torque)
    k4 = _rates(_moved(s, k3, DT), torque)
    for i in range(4):
        state[i] += DT / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
    for link in range(2):
        state[link] -= 2 * pi * floor(state[link] / (2 * pi) + 0.5)
        state[2 + link] = min(max(state[2 + link], -TOP_SPEEDS[link]), TOP_SPEEDS[link])
    is_up = -cos(state[0]) - cos(state[0] + state[1]) > 1
    return 0.0 if is_up else -1.0, is_up


def observe(state: Array, observation: Array, settings: Any) -> None:
    for link in range(2):
        observation[2 * link], observation[2 * link + 1] = cos(state[link]), sin(state[link])
        observation[4 + link] = state[2 + link]


def draw(state: Array, settings: Any) -> Array:
    canvas = Canvas((320, 320), left=-2.2, right=2.2, bottom=-2.2)
    elbow = sin(state[0]), -cos(state[0])
    tip = elbow[0] + sin(state[0] + state[1]), elbow[1] - cos(state[0] + state[1])
    canvas.line([(-2.2, 1), (2.2, 1)], GREY, 0.03)
    canvas.line([(0, 0), elbow, tip], BLUE, 0.14)
    for (x, y), colour in (((0.0, 0.0), INK), (elbow, INK), (tip, ORANGE)):
        canvas.disc(x, y, 0.1, colour)
    return canvas.pixels()


class Acrobot(Environment):
    """Gymnasium's Acrobot-v1. The state is (θ₁, θ₂, θ̇₁, θ̇₂), and the actions are torques of −1, 0 and 1."""

    name = "Acrobot-v1"
    _start_range = -0.1, 0.1
    _gymnasium_names = (
        *("LINK_LENGTH_1", "LINK_LENGTH_2", "LINK_MASS_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_COM_POS_2"),
        *("LINK_MOI", "MAX_VEL_1", "MAX_VEL_2", "AVAIL_TORQUE", "torque_noise_max", "dt", "book_or_nips", "SCREEN_DIM"),
    )
    metadata = {**Environment.metadata, "render_fps": 15}  # noqa: RUF012

    def __init__(
        self, *, max_steps: int | None = 500, reward_threshold: float | None = -100, render_mode: str | None = None
    ) -> None:
        high = np.array([1, 1, 1, 1, *TOP_SPEEDS], np.float32)
        super().__init__(
            reset,
            step,
            n_state=4,
            n_actions=3,
            observe=observe,
            observation_space=spaces.Box(-high, high),
            draw=draw,
            n_noise=4,
            max_steps=max_steps,
            reward_threshold=reward_threshold,
            render_mode=render_mode,
        )
