"""The settings of the reinforcement view, and the world and the agent that they stand for."""

from dataclasses import dataclass
from typing import Any

import downslope as ds
from downslope.playground.controls import RATES, SEEDS, Choice, Settings, Switch, among, control, speed_control

_WORLDS = Choice({"cart_pole": "Cart-pole", "maze": "Maze", "random_maze": "Random maze"})
_POLICIES = Choice({"latest": "Latest policy", "best": "Best so far"})


@dataclass(frozen=True)
class ReinforcementSettings(Settings):
    world: str = control("cart_pole", _WORLDS, "The world")
    replay: bool = control(True, Switch(), "Replay")
    memory: int = control(2000, among(200, 2000, 20_000), "The steps kept")
    target: bool = control(True, Switch(), "The target network")
    target_every: int = control(300, among(30, 100, 300, 1000, 3000), "The steps between copies")
    epsilon: float = control(0.1, among(0, 0.01, 0.05, 0.1, 0.3, 1), "Exploration ε")
    gamma: float = control(0.95, among(0, 0.5, 0.9, 0.95, 0.99, 1), "The discount γ")
    rate: float = control(0.003, RATES, "The learning rate")
    seed: int = control(0, SEEDS, "The seed")
    speed: int = speed_control(1000)
    watch: str = control("latest", _POLICIES, "The policy to watch", "show")

    def environment(self) -> Any:
        if self.world == "cart_pole":
            return ds.CartPole(max_steps=500)
        return ds.Maze() if self.world == "maze" else ds.Maze.random(9, 9, walls=0.35, seed=self.seed)

    def agent(self) -> ds.DQN:
        """Plain DQN, so that the switches are all that steadies it."""
        return ds.DQN(
            self.environment(),
            seed=self.seed,
            preset=False,
            hidden=(16, 16),
            optimizer=ds.Adam(self.rate),
            gamma=self.gamma,
            epsilon=self.epsilon,
            memory=self.memory if self.replay else None,
            target_every=self.target_every if self.target else None,
            batch_size=128,
            warmup=128,
            train_every=1,
            n_step=1,
            double=False,
            dueling=False,
        )
