"""Asking an agent's policy, about one observation or many. It has a lock of its own, so it never waits for learning."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.lowering.function import Function
from downslope.engine.lowering.program import Program
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.rl.envs.actions import Actions, Choices
from downslope.rl.runs.coach import Coach
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.policy import Policy


class Acting:
    def _act_for(self, learner: Learner) -> None:
        self._learner, self._coach = learner, Coach(learner)
        self._mask_key: str | None = None
        self._masks_by_part = False
        self._acting, self._chance = threading.Lock(), np.random.default_rng(learner.seed)
        self._values = learner.online.zeros()
        self._acted_policy: Policy | None = None
        self._functions: dict[Program, Function] = {}

    @property
    def _actions(self) -> Actions:
        return self._learner.actions

    def act(self, observation: Any, action_mask: Any = None, *, deterministic: bool = True) -> Any:
        """The policy's best action, as the environment takes it, or else one that is drawn as in training.

        Many observations, along a first axis, give as many actions. Pass the mask, or one for each observation, if it
        is outside the observation.
        """
        rows, are_many = self._learner.observations.rows(self._alone(observation))
        if action_mask is None and self._mask_key is not None:
            action_mask = observation[self._mask_key]
            action_mask = [_row_of(action_mask, i) for i in range(len(rows))] if are_many else action_mask
        policy = self._coach.policy
        outputs = self._outputs(rows, policy) if deterministic else self._sampled(rows, policy)
        chosen = self._actions.best(outputs, self._allowed(action_mask if are_many else [action_mask], len(rows)))
        return self._actions.of_rows(chosen) if are_many else self._actions.of_row(chosen[0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """`act` as Stable-Baselines3 has it. It returns the actions, and the state, of which these agents have none."""
        actions = self.act(observation, action_masks, deterministic=deterministic)
        return np.asarray(actions) if isinstance(actions, int) else actions, state

    def _act_by(self, policy: Policy, observation: Any, allowed: Array | None) -> Any:
        outputs = self._outputs(self._learner.observations.rows(observation)[0], policy)
        return self._actions.of_row(self._actions.best(outputs, None if allowed is None else allowed[None])[0])

    def _alone(self, observation: Any) -> Any:
        if self._learner.observations.is_answer(observation):
            raise InputError("Pass the observation alone, as from: observation, info = env.reset()")
        return observation

    def _allowed(self, masks: Any, n_rows: int) -> Array | None:
        actions = self._actions
        if masks is None or n_rows == 0 or (isinstance(masks, list) and masks and masks[0] is None):
            return None
        if not isinstance(actions, Choices):
            raise InputError("A mask is for discrete actions, and this agent's are continuous.")
        if not hasattr(masks, "__len__") or len(masks) != n_rows:
            raise InputError(f"There are {n_rows:,} observations, so action_mask must have a mask for each.")
        return actions.flat_masks(masks, self._masks_by_part)

    def _outputs(self, rows: Array, policy: Policy) -> Array:
        network = self._learner.network
        return self._call(network.greedy, network.x, rows, policy)

    def _sampled(self, rows: Array, policy: Policy) -> Array:
        """Outputs of which the best is an action that is drawn from the policy."""
        program, x = self._learner.network.drawing
        noise = self._chance.random((len(rows), x.n_units - rows.shape[1]), np.float32)
        return self._call(program, x, np.hstack([rows, noise]), policy)

    def _call(self, program: Program, x: Value, rows: Array, policy: Policy) -> Array:
        with self._acting:
            if program not in self._functions:
                self._functions[program] = Function(program, x, self._learner.network.feeds(self._values), np.float32)
            if self._acted_policy is not policy:
                self._values.flat[:], self._acted_policy = policy.weights, policy
            return self._functions[program](rows)


def _row_of(many: Any, i: int) -> Any:
    if isinstance(many, Mapping):
        return {key: _row_of(part, i) for key, part in many.items()}
    return tuple(_row_of(part, i) for part in many) if isinstance(many, tuple) else many[i]
