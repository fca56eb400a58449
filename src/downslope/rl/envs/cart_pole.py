"""A pole hinged on a cart, to be kept upright by pushing the cart left or right."""

from math import cos, radians, sin
from typing import Any

import numpy as np
from gymnasium import spaces

from downslope import checks
from downslope.engine import Array
from downslope.rl.envs.canvas import BLUE, INK, ORANGE, Canvas
from downslope.rl.envs.environment import Environment


def reset(state: Array, noise: Array, p: Any) -> None:
    for i in range(4):
        state[i] = 0.1 * noise[i] - 0.05


def step(state: Array, action: int, noise: Array, p: Any) -> tuple[float, bool]:
    x, x_dot, theta, theta_dot = state[0], state[1], state[2], state[3]
    force, mass = p.force if action == 1 else -p.force, p.cart_mass + p.pole_mass
    push = (force + p.pole_mass * p.half_length * theta_dot**2 * sin(theta)) / mass
    inertia = p.half_length * (4 / 3 - p.pole_mass * cos(theta) ** 2 / mass)
    theta_acc = (p.gravity * sin(theta) - cos(theta) * push) / inertia
    x_acc = push - p.pole_mass * p.half_length * theta_acc * cos(theta) / mass
    state[1], state[3] = x_dot + p.dt * x_acc, theta_dot + p.dt * theta_acc
    if p.symplectic:  # Positions move with the new velocities.
        x_dot, theta_dot = state[1], state[3]
    state[0], state[2] = x + p.dt * x_dot, theta + p.dt * theta_dot
    has_fallen = abs(state[0]) > p.x_limit or abs(state[2]) > p.theta_limit
    return p.last_reward if has_fallen else 1.0, has_fallen


def draw(state: Array, p: Any) -> Array:
    x, theta, pole = state[0], state[2], 2 * p.half_length
    reach = max(p.x_limit + 0.4, 1.5 * pole)
    canvas = Canvas((480, 240), left=-reach, right=reach, bottom=-0.25 * reach)
    canvas.line([(-p.x_limit, 0), (p.x_limit, 0)], INK, 0.02)
    canvas.box(x - 0.25, -0.12, x + 0.25, 0.12, BLUE)
    canvas.line([(x, 0.08), (x + pole * sin(theta), 0.08 + pole * cos(theta))], ORANGE, 0.08)
    canvas.disc(x, 0.08, 0.04, INK)
    return canvas.pixels()


class CartPole(Environment):
    """The classic cart-pole. The state is (x, ẋ, θ, θ̇), in metres and radians; action 0 pushes left and 1 right.

    Each step pays 1, except the one on which the cart passes `x_limit` or the pole `theta_limit`.
    """

    name = "downslope/CartPole-v0"
    _start_range = -0.05, 0.05
    _gymnasium_names = (
        *("gravity", "masscart", "masspole", "total_mass", "length", "polemass_length", "force_mag", "tau"),
        *("kinematics_integrator", "x_threshold", "theta_threshold_radians", "screen_width", "screen_height"),
    )

    def __init__(
        self,
        *,
        gravity: float = 9.8,
        cart_mass: float = 1.0,
        pole_mass: float = 0.1,
        half_length: float = 0.5,
        force: float = 10.0,
        dt: float = 0.02,
        x_limit: float = 2.4,
        theta_limit: float = radians(12),
        symplectic: bool = True,
        last_reward: float = 0.0,
        max_steps: int | None = None,
        reward_threshold: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        sizes = {"cart_mass": cart_mass, "pole_mass": pole_mass, "half_length": half_length, "force": force}
        sizes |= {"dt": dt, "x_limit": x_limit, "theta_limit": theta_limit}
        physics = {name: checks.number(name, value, above=0) for name, value in sizes.items()}
        physics |= {"gravity": checks.number("gravity", gravity), "symplectic": bool(symplectic)}
        physics |= {"last_reward": checks.number("last_reward", last_reward)}
        largest = np.finfo(np.float32).max
        high = np.array([2 * x_limit, largest, 2 * theta_limit, largest], np.float32)
        super().__init__(
            reset,
            step,
            n_state=4,
            n_actions=2,
            observation_space=spaces.Box(-high, high),
            draw=draw,
            settings=physics,
            n_noise=4,
            max_steps=max_steps,
            reward_threshold=reward_threshold,
            render_mode=render_mode,
        )

    def arguments(self) -> dict[str, Any]:
        return {**self.settings._asdict(), **super().arguments()}


class CartPoleV1(CartPole):
    """Gymnasium's CartPole-v1: explicit Euler, a reward for the last step too, and 500 steps at most."""

    name = "CartPole-v1"

    def __init__(self, **changes: Any) -> None:
        usual: dict[str, Any] = {"symplectic": False, "last_reward": 1, "max_steps": 500, "reward_threshold": 475}
        super().__init__(**usual | changes)
