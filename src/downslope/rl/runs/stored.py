"""An agent as a model file or a pickle, and back."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from downslope.described import restore
from downslope.engine import Array
from downslope.errors import DivergedError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.nn.rules import Rules
from downslope.pickling import ModelData, PickledAsData
from downslope.rl import turns
from downslope.rl.envs import sources
from downslope.rl.envs.actions import WholeType, actions_from
from downslope.rl.envs.spaces import Observations, restored
from downslope.rl.envs.worlds import CompiledWorld
from downslope.rl.runs.agent import Agent
from downslope.rl.runs.checkpoint import pack_policy, pack_run, unpack_policy, unpack_run
from downslope.rl.runs.evaluation import Candidate, Score
from downslope.rl.runs.learner import require
from downslope.rl.runs.records import Result

_OF_A_RESULT = "stopped_by", "steps", "new_steps", "seconds", "policy_step", "goal", "solved"


class StoredAgent(Agent, PickledAsData):
    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        agent = cls.__new__(cls)
        agent._unpack(file, rules)
        return agent

    def save(self, path: PathLike, *, checkpoint: bool = True) -> None:
        """Write a file for `downslope.load`. Without `checkpoint` it holds the policy alone, and is far smaller."""
        with self.paused():
            if checkpoint and self._coach.learner.exchange.limits.fault == turns.DIVERGED:
                raise DivergedError(
                    "This run has diverged, so it cannot resume. Save its policy with checkpoint=False."
                )
            write_model(path, self._algorithm.name, *self._pack(checkpoint))

    def _pack(self, checkpoint: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        """The tensors are the learner's own, so hold the lock for as long as they are read."""
        coach, arena = self._coach, self._arena
        tensors: dict[str, Array] = {}
        description = {
            "env_name": self.env_name,
            "env": self._recipe if arena is None else sources.recipe_of(arena.given, arena.env),
            "observations": coach.learner.observations.description,
            "actions": self._actions.description,
            "action_dtypes": self._actions.dtypes,
            "mask_key": self._mask_key,
            "masks_by_part": self._masks_by_part,
            "settings": self.settings.describe(),
            "seed": self.seed,
            "statistics": pack_policy(coach.learner, coach.policy, "policy.", tensors),
        }
        if checkpoint:
            world = arena and arena.world
            state = world.states if isinstance(world, CompiledWorld) else coach.paused_state
            description["run"] = pack_run(coach, state, tensors)
        return description, tensors

    def _unpack(self, file: ModelFile, rules: Rules) -> None:
        description, algorithm = file.description, self._algorithm
        observations, actions = (restored(description[role]) for role in ("observations", "actions"))
        dtypes = restore(list[WholeType], description["action_dtypes"])
        network = algorithm.networks(
            Observations(observations),
            actions_from(actions, dtypes, algorithm.has_joint_actions),
            algorithm.settings.restore(description["settings"], rules),
        )
        file.check_parameters(network.parameters, np.float32, "policy.")
        self._build(network, description["seed"])
        self._unpack_agent(file)

    def _unpack_agent(self, file: ModelFile) -> None:
        coach, description = self._coach, file.description
        self.env_name = description["env_name"]
        self._recipe = None if description["env"] is None else restore(dict[str, Any], description["env"])
        require(isinstance(self.env_name, str), "the name of its environment")
        require(self._recipe is None or isinstance(self._recipe["id"], str), "its environment")
        self._mask_key, self._masks_by_part = description["mask_key"], restore(bool, description["masks_by_part"])
        keys = [key for key, _ in coach.learner.observations.description.get("items", ())]
        require(self._mask_key is None or (isinstance(self._mask_key, str) and self._mask_key in keys), "its mask")
        coach.policy = unpack_policy(coach.learner, description["statistics"], "policy.", file)
        if "run" in description:
            unpack_run(coach, description["run"], file)
        else:
            coach.statistics, coach.best = coach.policy.statistics, Candidate.unscored(coach.policy)
            coach.learner.start_from(coach.policy.weights)
        if self._recipe and "arguments" in self._recipe and not file.is_pickle:
            self._check_built_in_environment()

    def _check_built_in_environment(self) -> None:
        """It costs little to make, and its functions will run on the stored state."""
        env: Any = sources.from_recipe(self._recipe, self.env_name)
        self._check_fit(env)
        learner, states = self._learner, self._coach.paused_state
        row = np.zeros(learner.observations.n_columns, np.float32)
        for number, state in enumerate(() if states is None else states):
            if learner.exchange.seat(number).is_playing:
                env.state = state
                with np.errstate(all="ignore"):
                    learner.observations.write(env.observation(), row)
                require(learner.observations.fault(row) is None, "the state of its environment")

    def _to_data(self) -> ModelData:
        """An agent travels as its checkpoint, with its last result and its environment."""
        with self.paused():
            arena, result, env = self._arena, self.result, self._source
            if arena is not None:
                env = sources.make(arena.env).env if isinstance(arena.world, CompiledWorld) else arena.given
            description, tensors = self._pack(checkpoint=True)
            description["result"] = result and {name: getattr(result, name) for name in _OF_A_RESULT}
            if result:
                description["result"]["score"] = result.score and result.score.describe()
            tensors = {name: array.copy() for name, array in tensors.items()}
        return ModelData(self._algorithm.name, description, tensors, self.settings.rules(), {"env": env})

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        self._unpack(file, rules)
        self._source, result = objects["env"], file.description["result"]
        self.result = result and Result(**result | {"score": result["score"] and Score.restore(result["score"])})
