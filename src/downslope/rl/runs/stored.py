"""An agent as a model file or a pickle, and back."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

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
from downslope.rl.envs.spaces import Actions, Observations, WholeType, restored
from downslope.rl.envs.worlds import CompiledWorld
from downslope.rl.runs.agent import Agent
from downslope.rl.runs.checkpoint import pack_policy, pack_run, require, unpack_policy, unpack_run
from downslope.rl.runs.evaluation import Candidate, Score
from downslope.rl.runs.records import Result

_OF_A_RESULT = "stopped_by", "steps", "new_steps", "seconds", "policy_step", "goal", "solved"


def spaces_in(file: ModelFile) -> tuple[Observations, Actions]:
    dtypes = restore(list[WholeType], file.description["action_dtypes"])
    observations, actions = (restored(file.description[role]) for role in ("observations", "actions"))
    return Observations(observations), Actions(actions, dtypes)


class StoredAgent(Agent, PickledAsData):
    _kind: ClassVar[str]
    """As in `downslope.loading.KINDS`."""

    @abstractmethod
    def _pack_learner(self, tensors: dict[str, Array]) -> dict[str, Any]:
        """Add the algorithm's own state to `tensors`, and return its part of the run's description."""

    @abstractmethod
    def _unpack(self, file: ModelFile, rules: Rules) -> None:
        """Build the learner, call `_unpack_agent`, and restore the algorithm's own state."""

    @abstractmethod
    def _rules(self) -> list[Any]:
        """Those in its settings, in their order."""

    def save(self, path: PathLike, *, checkpoint: bool = True) -> None:
        """Write a file for `downslope.load`. Without `checkpoint` it holds the policy alone, and is far smaller."""
        with self.paused():
            if checkpoint and self._coach.learner.exchange.limits.fault == turns.DIVERGED:
                raise DivergedError(
                    "This run has diverged, so it cannot resume. Save its policy with checkpoint=False."
                )
            write_model(path, self._kind, *self._pack(checkpoint))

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
            state = world.env.state if isinstance(world, CompiledWorld) else coach.paused_state
            description["run"] = pack_run(coach, state, tensors) | self._pack_learner(tensors)
        return description, tensors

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
        if self._recipe and "arguments" in self._recipe and not file.is_pickle:
            self._check_built_in_environment()

    def _check_built_in_environment(self) -> None:
        """It costs little to make, and its functions will run on the stored state."""
        env: Any = sources.from_recipe(self._recipe, self.env_name)
        self._check_fit(env)
        learner, state = self._coach.learner, self._coach.paused_state
        if state is not None and learner.exchange.turn.is_playing:
            env.state = state
            with np.errstate(all="ignore"):
                learner.observations.write(env.observation(), self._row)
            require(learner.observations.fault(self._row) is None, "the state of its environment")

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
        return ModelData(self._kind, description, tensors, self._rules(), {"env": env})

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        self._unpack(file, rules)
        self._source, result = objects["env"], file.description["result"]
        self.result = result and Result(**result | {"score": result["score"] and Score.restore(result["score"])})
