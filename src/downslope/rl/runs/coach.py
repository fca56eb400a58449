"""Runs a learner in its environment, evaluates it now and then, and decides which policy to keep and when to stop."""

import warnings
from collections.abc import Callable
from time import perf_counter

import numpy as np

from downslope.errors import DivergedError, InputError
from downslope.nn.parameters import Tensors
from downslope.rl import turns
from downslope.rl.envs import sources
from downslope.rl.envs.environment import Environment
from downslope.rl.envs.spaces import Actions, describe
from downslope.rl.envs.worlds import CompiledWorld, Env, derived_seed, is_compiled, world_for
from downslope.rl.evaluation import SURE, Candidate, Goal, Score, Scorer, challenge, rescored
from downslope.rl.learner import Learner
from downslope.rl.records import Evaluation, Result
from downslope.rl.settings import DQNSettings

_TRAINING, _SELECTION, _FRESH, _ON_REQUEST = range(4)  # Each has episodes of its own.


class Arena:
    """An agent's environments: the one it learns in, and a spare for evaluation."""

    def __init__(self, given: sources.EnvLike, env: Env, learner: Learner, actions: Actions) -> None:
        self.given, self.env, self._network, self._actions = given, env, learner.network, actions
        expected = {"observation": learner.network.observations.description, "action": actions.description}
        for role, description in expected.items():
            if describe(space := getattr(env, f"{role}_space"), role) != description:
                raise InputError(f"The agent was made for another {role} space than this environment's {space}.")
        self.world = world_for(env, learner.exchange, learner.network.observations, actions, seed_all=False)
        self._scorer: Scorer | None = None

    def scorer(self) -> Scorer:
        """A copy is made anew each time, so that it follows changes to the original, such as a wrapper's statistics."""
        if self._scorer is None:
            self._scorer = Scorer(self._network, self._actions, sources.make_spare(self.given, self.env))
        elif self.given is self.env or is_compiled(self.env):
            self._scorer.world.env = sources.make_spare(self.given, self.env)
        return self._scorer

    def goal(self, stop_at: float | str | None) -> Goal:
        if isinstance(stop_at, float):
            return Goal(stop_at)
        return Goal(sources.threshold_of(self.env), getattr(self.env.unwrapped, "length_threshold", None))


class Coach:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.policy = learner.online.copy()
        """What the agent follows: the best that evaluation has found, or without evaluation the latest."""
        self.best: Candidate | None = None
        """The best at the regular evaluations. Where a call happens to end has no say in it."""
        self.evaluations: list[Evaluation] = []
        self.paused_state: np.ndarray | None = None
        """Of a compiled environment, from a checkpoint."""

    def enter(self, arena: Arena) -> None:
        """Go on with the episode under way where its state is known, and else start a new one."""
        env, state, turn = arena.env, self.paused_state, self.learner.exchange.turn
        if isinstance(env, Environment) and is_compiled(env):
            env.reset(seed=self.learner.seed)  # so that there is something to draw before the first step
        if isinstance(arena.world, CompiledWorld) and state is not None and state.shape == arena.world.env.state.shape:
            arena.world.env.state[:] = state
        else:
            turn.is_playing = 0
        self.paused_state = None
        arena.world.seed = derived_seed(self.learner.seed, _TRAINING)

    def run(self, arena: Arena, terms: DQNSettings, n_episodes: int | None, watch: Callable[[], bool]) -> Result:
        """Learn for `terms.budget` more steps. `watch` is called about every 50 ms, and stops the run with True."""
        learner, turn, every = self.learner, self.learner.exchange.turn, terms.evaluate_every
        goal, first_step = arena.goal(terms.stop_at), turn.steps
        if every:
            arena.scorer()  # An environment that cannot be copied should fail now.
        else:
            self.best = None
        arena.world.prepare(learner.plan())
        began, last_step = perf_counter(), min(turn.steps + terms.budget, turns.NO_LIMIT)
        last_episode = turns.NO_LIMIT if n_episodes is None else turn.episodes + n_episodes
        if self.best:  # The environment may have changed, and a score from an easier one could never be beaten.
            self.best = rescored(self._start_race(arena, self.best.values), self.best, terms.score_episodes)
        stopped_by = None
        while stopped_by is None:
            before = turn.steps
            self._play(arena, min(last_step, (before // every + 1) * every) if every else last_step, last_episode)
            is_due = every and turn.steps > before and turn.steps % every == 0
            is_there = is_due and self._evaluate(arena, terms, goal) and terms.stop_at is not None
            self._follow(self.best.values if self.best else learner.online)
            reasons = {"goal": is_there, "callback": watch(), "steps": turn.steps >= last_step}
            reasons["episodes"] = turn.episodes >= last_episode
            stopped_by = next((reason for reason, holds in reasons.items() if holds), None)
        if first_step == 0 and learner.progress.updates == 0 and stopped_by != "callback":
            warnings.warn(
                f"Nothing was learned: these {turn.steps:,} steps ended before the first update, which follows a "
                f"warm-up of {terms.warmup:,}. Learn for more steps, or lower warmup.",
                stacklevel=3,
            )
        step, score = self._conclude(arena, terms, goal) if every else (turn.steps, None)
        solved = score is not None and goal.is_met(score)
        effort = turn.steps, turn.steps - first_step, perf_counter() - began
        return Result(stopped_by, *effort, step, score, goal.mean, solved)

    def score(self, arena: Arena, n_episodes: int, seed: int, stream: int = _ON_REQUEST) -> Score:
        scorer = arena.scorer()
        scorer.start(self.policy, derived_seed(seed, stream))
        score = scorer.play(n_episodes)
        if score.n_capped:
            warnings.warn(
                f"The environment has no time limit, and {score.n_capped} of {n_episodes} evaluation episodes were "
                f"cut off at episode_cap ({score.lengths.max():,} steps).",
                stacklevel=3 if stream == _ON_REQUEST else 5,
            )
        return score

    def _play(self, arena: Arena, last_step: int, last_episode: int) -> None:
        learner = self.learner
        if learner.exchange.limits.fault != turns.DIVERGED:
            arena.world.play(last_step, last_episode)
        if learner.exchange.limits.fault == turns.DIVERGED:
            raise DivergedError(
                f"The Q-values became infinite or NaN at step {learner.exchange.turn.steps:,}. Lower learning_rate "
                f'(now {learner.network.settings.optimizer.learning_rate:g}), use loss="huber", or scale the rewards.'
            )

    def _follow(self, values: Tensors) -> None:
        self.policy.flat[:] = values.flat

    def _start_race(self, arena: Arena, values: Tensors) -> Scorer:
        scorer = arena.scorer()
        scorer.start(values, derived_seed(self.learner.seed, _SELECTION))
        return scorer

    def _contest(self, arena: Arena, terms: DQNSettings, goal: Goal) -> Candidate | None:
        """Evaluate the latest policy, and return it if it beats the best."""
        online, step = self.learner.online, self.learner.exchange.turn.steps
        scorer = self._start_race(arena, online)
        quick, full = challenge(scorer, self.best, goal, terms.evaluation_episodes, terms.score_episodes)
        self.evaluations.append(Evaluation(step, quick.mean, len(quick.returns)))
        return None if full is None else Candidate(online.copy(), step, full)

    def _evaluate(self, arena: Arena, terms: DQNSettings, goal: Goal) -> bool:
        """Returns whether the goal has now been reached."""
        winner = self._contest(arena, terms, goal)
        self.best = winner or self.best
        is_held = self.best is not None and goal.is_met(self.best.score, SURE)
        return is_held and (winner is not None or self.evaluations[-1].mean >= (goal.mean or 0))

    def _conclude(self, arena: Arena, terms: DQNSettings, goal: Goal) -> tuple[int, Score]:
        """Give the last policy its chance, and score the winner on new episodes, since winning takes some luck."""
        steps, winner = self.learner.exchange.turn.steps, self.best
        if winner is None or not self.evaluations or self.evaluations[-1].step != steps:
            winner = self._contest(arena, terms, goal) or winner
        assert winner is not None
        self._follow(winner.values)
        return winner.step, self.score(arena, terms.score_episodes, derived_seed(self.learner.seed, steps), _FRESH)
