"""A DQN agent learning the cart-pole or a maze, beside the runs that came before it."""

from dataclasses import replace
from typing import Any

import downslope as ds
from downslope.datasets import Array
from downslope.playground import wire
from downslope.playground.controls import Number
from downslope.playground.links import Leg, Route
from downslope.playground.reinforcement.rehearsal import MAP_REACH, Rehearsal, q_map, q_values, way_through
from downslope.playground.reinforcement.run import MAX_STEPS, Run, kept
from downslope.playground.reinforcement.settings import ReinforcementSettings
from downslope.playground.views.view import Stop, View
from downslope.playground.wire import Message

_LIVE_SPEED = 100  # Beyond it the eye cannot follow training, so a rehearsal is shown instead.


class ReinforcementView(View[ReinforcementSettings]):
    run: Run

    def __init__(self) -> None:
        self._others: list[Run] = []
        """In all the worlds, from the newest to the oldest."""
        self._is_afresh = True
        super().__init__(ReinforcementSettings())

    def begin(self) -> None:
        """The run that ends here is kept. A return to the settings of a kept run takes that run up again."""
        runs = self._others if self._is_afresh else [self.run, *self._others]
        is_reset = self._is_afresh or self.settings.can_follow(self.run.settings)
        same = [] if is_reset else [run for run in runs if self.settings.can_follow(run.settings)]
        self.run, self._is_afresh = same[0] if same else Run(self.settings), False
        self._others = kept([run for run in runs if run is not self.run], self.run)
        self._rehearsal, self._maze = Rehearsal(self.settings), self.settings.environment()
        self._is_rehearsing = False

    def open(self, route: Route[ReinforcementSettings]) -> None:
        self._others, self._is_afresh = [], True
        super().open(route)

    def route(self) -> Route[ReinforcementSettings]:
        earlier = [] if self.is_travelling else reversed(self._others)
        return (*(Leg(run.settings, end=run.steps) for run in earlier), *super().route())

    def _earlier(self) -> list[Run]:
        return [run for run in self._others if run.settings.world == self.settings.world]

    def act(self, message: Message) -> list[Message]:
        match message.get("do"):
            case "forget":
                position = Number(0, len(self._earlier()) - 1, whole=True).checked("The run", message.get("run"))
                self.halt()
                self._others = [run for run in self._others if run is not self._earlier()[int(position)]]
                return []
            case "download":
                return [wire.saved("policy.safetensors", self._network().save)]
        return super().act(message)

    # Time

    def advance(self, most: int) -> None:
        if self.settings.watch == "best" and not self.is_travelling:  # A new run must not rest at its first test.
            self.settings = self.settings.changed({"watch": "latest"})
        self.run.learn(most)
        self.has_stopped |= self.run.is_over
        self._others = [run for run in self._others if not self.run.covers(run)]

    @property
    def is_watching(self) -> bool:
        return self.settings.watch == "best" and self.run.best is not None

    def _network(self) -> ds.Network:
        return self.run.best.network if self.run.best and self.is_watching else self.run.agent.network

    def _policy(self, env: Any) -> Array:
        """The agent answers for one state faster than a new copy of its network would."""
        return q_values(self._network(), env) if self.is_watching else self.run.agent.q_values(env.observation())

    def animate(self, seconds: float) -> bool:
        self._is_rehearsing = self.is_watching or self.settings.speed > _LIVE_SPEED
        if self._is_rehearsing:
            self._rehearsal.play(self._policy, seconds)
        return self._is_rehearsing

    def step(self) -> None:
        """What is on show is what moves."""
        self._is_rehearsing = False
        if self.is_watching:
            self._rehearsal.step(self._policy)
        else:
            self.advance(1)

    def explain(self) -> Stop[ReinforcementSettings]:
        if not self.run.has_diverged:
            return Stop(f"This run has reached the limit of {MAX_STEPS:,} steps. Reset it, or watch its best policy.")
        text = (
            f"The Q-values diverged at step {self.run.steps:,}. Each is trained toward the next, so an error can feed "
            "on itself. A low learning rate, a γ below 1 and the target network hold that back."
        )
        usual = ReinforcementSettings()
        steady = replace(self.settings, rate=usual.rate, gamma=usual.gamma, target=True)
        return Stop(text, ("Start a run with all three", (*self.route(), Leg(steady))))

    # What the page draws

    def scene_key(self) -> object:
        return self.settings, self._others

    def scene(self) -> Message:
        env, earlier = (
            self._rehearsal.env,
            [{"settings": vars(run.settings), **run.curves()} for run in self._earlier()],
        )
        if isinstance(env, ds.Maze):
            return {"earlier": earlier, "maze": env.rows, "most": env.shortest}
        physics = {name: getattr(env.settings, name) for name in ("x_limit", "half_length")}
        return {"earlier": earlier, "physics": physics, "reach": MAP_REACH, "most": env.max_steps}

    def frame(self) -> Message:
        rehearsal, best = self._rehearsal, self.run.best
        is_rehearsing = self._is_rehearsing or self.is_watching
        env: Any = rehearsal.env if is_rehearsing else self.run.agent.env
        values = q_map(self._network(), env)
        return {
            **self.run.dots(),
            **self.run.curves(),
            "best": best and {"return": best.merit[0], "step": best.step, "isOnShow": self.is_watching},
            "rehearsal": {"total": rehearsal.total, "last": rehearsal.last_total} if is_rehearsing else None,
            "state": env.state,
            "q": self._policy(env),
            "qMap": values,
            "way": way_through(self._maze, values) if isinstance(env, ds.Maze) else None,
        }
