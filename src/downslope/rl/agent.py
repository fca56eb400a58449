"""`DQN`: a deep Q-learning agent."""

import dataclasses
import threading
from collections.abc import Mapping
from types import EllipsisType
from typing import Any, Self

import numpy as np

from downslope import checks
from downslope.engine import Array
from downslope.engine.runtime.plan import Plan
from downslope.errors import DivergedError, InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.nn.network import Network
from downslope.nn.parameters import Tensors
from downslope.nn.rules import Rules
from downslope.pickling import ModelData, PickledAsData
from downslope.rl import checkpoint as checkpoints
from downslope.rl import loop, turns
from downslope.rl.envs import sources
from downslope.rl.envs.sources import EnvLike
from downslope.rl.envs.spaces import Actions, Observations, describe
from downslope.rl.envs.worlds import CompiledWorld, Env
from downslope.rl.evaluation import Candidate, Score
from downslope.rl.learner import Learner
from downslope.rl.qnetwork import QNetwork
from downslope.rl.records import Episodes, Evaluation, Result
from downslope.rl.runs.coach import Arena, Coach
from downslope.rl.runs.gif import write_gif
from downslope.rl.runs.reporting import Callback, Reporter
from downslope.rl.settings import PRESETS, DQNSettings, count


class DQN(PickledAsData):
    """An agent that learns the value of each action by deep Q-learning.

    Args:
        env: A Gymnasium id, an environment, or a function that makes one. Its actions must be discrete.
        seed: For the weights, exploration, replay and the environment.
        preset: Whether to start from this environment's entry in `PRESETS`, if it has one.
        settings: Any of the fields of `DQNSettings`, or `learning_rate`.
    """

    def __init__(self, env: EnvLike, *, seed: int = 0, preset: bool = True, **settings: Any) -> None:
        made = sources.make(env)
        actions = Actions(describe(made.action_space, "action"))
        observations = Observations(describe(made.observation_space, "observation"))
        chosen = DQNSettings.of(settings, PRESETS.get(sources.name_of(made), {}) if preset else {})
        self._build(QNetwork(observations, actions.n, chosen), actions, seed)
        self._enter(env, made)

    def _build(self, network: QNetwork, actions: Actions, seed: int) -> None:
        self.settings, self.seed = network.settings, checks.whole("seed", seed, least=0)
        self.result: Result | None = None
        """How the last call of `learn` ended."""
        self._actions, self._learner = actions, Learner(network, self.seed)
        self._coach = Coach(self._learner)
        self._arena: Arena | None = None
        self._source: EnvLike | None = None  # that of a pickled agent, until it is needed
        self._row, self._lock = np.zeros(network.observations.n_columns, np.float32), threading.Lock()
        self._forward: tuple[Plan, Array] | None = None

    def _enter(self, given: EnvLike, env: Env) -> Arena:
        self._arena = Arena(given, env, self._learner, self._actions)
        self._coach.enter(self._arena)
        self.env_name, self._recipe = sources.name_of(env), sources.recipe_of(given, env)
        return self._arena

    def _own_arena(self) -> Arena:
        """A loaded agent makes its environment only when it needs one."""
        if self._arena is not None:
            return self._arena
        given = sources.from_recipe(self._recipe, self.env_name) if self._source is None else self._source
        return self._enter(given, sources.make(given))

    def attach(self, env: EnvLike) -> Self:
        """Go on in another environment with the same spaces, or give a loaded agent one that its file cannot make."""
        made = sources.make(env)
        if (sources.name_of(made), sources.recipe_of(env, made)) != (self.env_name, self._recipe):
            self._coach.paused_state = None
        self._enter(env, made)
        return self

    @property
    def env(self) -> Env:
        """The environment that it learns in, as the last step left it."""
        return self._own_arena().env

    @property
    def steps(self) -> int:
        return self._learner.exchange.turn.steps

    @property
    def updates(self) -> int:
        return self._learner.progress.updates

    @property
    def epsilon(self) -> float:
        return float(loop.epsilon_at(self.steps, self._learner.rules))

    @property
    def episodes(self) -> Episodes:
        return Episodes.of(self._learner)

    @property
    def evaluations(self) -> list[Evaluation]:
        return list(self._coach.evaluations)

    @property
    def replay_bytes(self) -> int:
        """The size of the replay memory once it is full."""
        return self._learner.memory.nbytes

    @property
    def network(self) -> Network:
        """A copy of the policy as a plain network, from `gymnasium.spaces.flatten(space, observation)` to Q-values."""
        return self._learner.network.as_network(self._coach.policy)

    def __repr__(self) -> str:
        return f"DQN({self.env_name}, {self.steps:,} steps{f': {self.result}' if self.result else ''})"

    # Learning

    def learn(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        evaluate_every: int | EllipsisType | None = ...,
        stop_at: float | str | EllipsisType | None = ...,
        callback: Callback | None = None,
        progress: bool = False,
        log: PathLike | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn on from where the last call ended, until the task is solved or the steps are spent.

        Args:
            steps: The most further steps; by default the setting `budget`.
            episodes: The most further episodes.
            evaluate_every: Overrides that setting. With None, all the steps are taken and the last policy is kept.
            stop_at: Overrides that setting. With None, all the steps are taken and the best policy is kept.
            callback: Gets the agent about every 50 ms and after each evaluation. It stops the run by returning True.
            progress: Show a progress bar on stderr.
            log: A CSV file for every episode and evaluation.
            checkpoint: A file to save to every 30 seconds and at the end, also after Ctrl-C.
        """
        given: dict[str, Any] = {"evaluate_every": evaluate_every, "stop_at": stop_at}
        changes = {name: value for name, value in given.items() if value is not ...}
        changes |= {} if steps is None else {"budget": count("steps", steps)}
        terms = dataclasses.replace(self.settings, **changes)
        if isinstance(changes.get("stop_at"), int | float) and terms.evaluate_every is None:
            raise InputError("stop_at needs evaluation, and evaluate_every is None.")
        n_episodes = None if episodes is None else checks.whole("episodes", episodes)
        arena, self.result = self._own_arena(), None
        with Reporter(self, callback) as reporter:
            if checkpoint:
                reporter.keep_checkpoint(checkpoint)
            if log:
                reporter.keep_log(log)
            if progress:
                reporter.show_progress(terms.budget)
            self.result = self._coach.run(arena, terms, n_episodes, reporter.watch)
        return self

    # Acting

    def q_values(self, observation: Any) -> Array:
        """One value for each action. Unless the space is a Tuple or Dict, an array of observations gives a row each."""
        space = self._learner.network.observations
        if space.is_answer(observation):
            raise InputError("Pass the observation alone, as from: observation, info = env.reset()")
        if space.is_batch(observation):
            return np.array([self.q_values(one) for one in observation], np.float32).reshape(-1, self._actions.n)
        with self._lock, np.errstate(over="ignore"):
            space.write(observation, self._row)
            if fault := space.fault(self._row):
                raise InputError(f"The observation {fault}.")
            if self._forward is None or self._forward[0].is_stale:
                self._forward = self._learner.network.one_row(self._coach.policy, self._row)
            plan, q = self._forward
            plan.run()
            return q[:, 0].copy()

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action, as the environment takes it. Pass `info["action_mask"]` if the environment gives one."""
        q = self.q_values(observation)
        if q.ndim > 1:
            raise InputError(f"act takes one observation, and this is an array of {len(q)}.")
        if action_mask is None:
            return self._actions[int(q.argmax())]
        allowed = np.flatnonzero(self._actions.flat_mask(action_mask))
        if len(allowed) == 0:
            raise InputError("The action mask allows no action.")
        return self._actions[int(allowed[q[allowed].argmax()])]

    def evaluate(self, episodes: int = 100, *, seed: int = 0, env: EnvLike | None = None) -> Score:
        """Play greedy episodes, in `env` if it is given. This changes nothing about learning."""
        arena = self._own_arena() if env is None else Arena(env, sources.make(env), self._learner, self._actions)
        return self._coach.score(arena, checks.whole("episodes", episodes), checks.whole("seed", seed, least=0))

    def record(self, path: PathLike, *, seed: int = 0) -> None:
        """Write a greedy episode, up to its first 1,000 steps, as a GIF."""
        arena = self._own_arena()
        write_gif(path, sources.make_spare(arena.given, arena.env), self.act, checks.whole("seed", seed, least=0))

    # Files

    def save(self, path: PathLike, *, checkpoint: bool = True) -> None:
        """Write a file for `downslope.load`. Without `checkpoint` it holds the policy alone, and is far smaller."""
        if checkpoint and self._learner.exchange.limits.fault == turns.DIVERGED:
            raise DivergedError("This run has diverged, so it cannot resume. Save its policy with checkpoint=False.")
        write_model(path, "dqn", *self._pack(checkpoint))

    def _pack(self, checkpoint: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        description = {
            "env_name": self.env_name,
            "env": self._recipe if self._arena is None else sources.recipe_of(self._arena.given, self._arena.env),
            "observations": self._learner.network.observations.description,
            "actions": self._actions.description,
            "settings": self.settings.describe(),
            "seed": self.seed,
        }
        tensors = {f"policy.{name}": array for name, array in self._coach.policy.items()}
        if checkpoint:
            world = self._arena and self._arena.world
            state = world.env.state if isinstance(world, CompiledWorld) else self._coach.paused_state
            description["run"], run = checkpoints.pack(self._coach, state)
            tensors |= run
        return description, tensors

    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        agent = cls.__new__(cls)
        agent._unpack(file, DQNSettings.restore(file.description["settings"], rules))
        return agent

    def _unpack(self, file: ModelFile, settings: DQNSettings) -> None:
        description = file.description
        actions = Actions(description["actions"])
        network = QNetwork(Observations(description["observations"]), actions.n, settings)
        policy = Tensors.from_file(file, network.parameters, np.float32, "policy.")
        self._build(network, actions, description["seed"])
        self.env_name, self._recipe = str(description["env_name"]), description["env"] and dict(description["env"])
        self._coach.policy.assign(policy)
        if "run" in description:
            checkpoints.unpack(self._coach, description["run"], file)
        else:  # Learning would start over from these weights, with the inputs scaled as they are.
            self._learner.online.assign(policy)
            self._learner.target.assign(policy)
            self._learner.progress.scale_at = 0
            self._coach.best = Candidate.unscored(self._coach.policy.copy())

    def _to_data(self) -> ModelData:
        """An agent travels as its checkpoint, with its last result and its environment."""
        arena, settings = self._arena, self.settings
        env = self._source if arena is None else arena.env if isinstance(arena.world, CompiledWorld) else arena.given
        description, tensors = self._pack(checkpoint=True)
        description["result"] = self.result and dataclasses.asdict(self.result)
        rules = settings.activation, settings.optimizer, settings.loss
        return ModelData("dqn", description, tensors, rules, {"env": env})

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        self._unpack(file, DQNSettings.restore(file.description["settings"], rules))
        self._source, result = objects["env"], file.description["result"]
        self.result = result and Result(**result | {"score": result["score"] and Score.restore(result["score"])})
