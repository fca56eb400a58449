"""Runs a learner in its environment, evaluates it now and then, and decides which policy to keep and when to stop."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import NamedTuple

from downslope.engine import Array
from downslope.errors import DivergedError
from downslope.rl import turns
from downslope.rl.common_settings import AgentSettings
from downslope.rl.envs.statistics import Statistics
from downslope.rl.envs.worlds import CompiledWorld, Crew, derived_seed
from downslope.rl.runs.arena import Arena
from downslope.rl.runs.evaluation import SURE, Candidate, Goal, Score, challenge, rescored, warn_of_doubts
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.lock import FairLock
from downslope.rl.runs.policy import Policy
from downslope.rl.runs.records import Evaluation, Result

_TRAINING, _SELECTION, _FRESH, ON_REQUEST = range(4)  # Each has episodes of its own.


class Call(NamedTuple):
    """What belongs to one call of `learn`, and is no setting."""

    n_episodes: int | None
    threads: int | None
    watch: Callable[[], bool]  # It is called about every 50 ms, and stops the run with True.
    stride: int  # the most steps between two such calls


class Coach:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.lock = FairLock()
        """Held while anything here or in the learner changes. A run lets go of it about every 50 ms."""
        self.statistics = Statistics()
        """The latest. Between runs the environment has the policy's, so that its observations suit the policy."""
        self.policy = self.latest()
        """What the agent follows: the best that evaluation has found, or without evaluation the latest."""
        self.best: Candidate | None = None
        """The best at the regular evaluations. Where a call happens to end has no say in it."""
        self.evaluations: list[Evaluation] = []
        self.paused_state: Array | None = None
        """Of the compiled environments, from a checkpoint."""

    def latest(self) -> Policy:
        return Policy(self.learner.weights.copy(), self.statistics)

    def enter(self, arena: Arena) -> None:
        """Go on with the episode under way where its state is known, and else start a new one."""
        world, state, is_resumed = arena.world, self.paused_state, False
        if isinstance(world, CompiledWorld):
            world.env.reset(seed=self.learner.seed)  # so that there is something to draw before the first step
            is_resumed = state is not None and world.resume(state)
        if not is_resumed:
            self.learner.exchange.give_up()
        self.paused_state = None
        world.seed = derived_seed(self.learner.seed, _TRAINING)
        world.take_over()
        self.policy.statistics.put_into(arena.env)

    def run(self, arena: Arena, terms: AgentSettings, call: Call) -> Result:
        """Learn for `terms.budget` more steps."""
        turn, goal = self.learner.exchange.turn, arena.goal(terms.stop_at)
        first_step = turn.steps
        try:
            with ExitStack() as stack:
                with self.lock.held():
                    stack.enter_context((crew := self.learner.crew(call.threads)).team)
                    began = self._begin(arena, terms, crew)
                stopped_by = self._go_on(arena, terms, goal, call)
            with self.lock.held():
                step, score = self._conclude(arena, terms, goal) if terms.evaluate_every else (turn.steps, None)
        finally:
            with self.lock.held():
                if self.policy.statistics is not self.statistics:
                    self.policy.statistics.put_into(arena.env)
        if first_step == 0 and self.learner.updates == 0 and stopped_by != "callback":
            warnings.warn(
                f"Nothing was learned: these {turn.steps:,} steps ended before the first update, which follows "
                f"{terms.before_first_update()}",
                stacklevel=3,
            )
        solved = score is not None and goal.is_met(score)
        effort = turn.steps, turn.steps - first_step, perf_counter() - began
        return Result(stopped_by, *effort, step, score, goal.mean, solved)

    def _begin(self, arena: Arena, terms: AgentSettings, crew: Crew) -> float:
        """Returns the time at which the compiling was done."""
        if self.policy.statistics is not self.statistics:
            self.statistics.put_into(arena.env)
        if terms.evaluate_every:
            arena.spare()  # An environment that cannot be copied should fail now.
        else:
            self.best = None
        arena.world.prepare(self.learner.plan(), crew)
        began = perf_counter()
        if self.best:  # The environment may have changed, and a score from an easier one could never be beaten.
            self._rescore(self.best, arena, terms)
        return began

    def _rescore(self, best: Candidate, arena: Arena, terms: AgentSettings) -> None:
        with arena.scoring(best.policy, derived_seed(self.learner.seed, _SELECTION)) as scorer:
            self.best = rescored(scorer, best, terms.score_episodes)

    def _go_on(self, arena: Arena, terms: AgentSettings, goal: Goal, call: Call) -> str:
        """Returns why it has stopped."""
        turn, every = self.learner.exchange.turn, terms.evaluate_every
        last_step = min(turn.steps + terms.budget, turns.NO_LIMIT)
        last_episode = turns.NO_LIMIT if call.n_episodes is None else turn.episodes + call.n_episodes
        while True:
            with self.lock.held():
                before = turn.steps
                due = (before // every + 1) * every if every else turns.NO_LIMIT
                self._play(arena, min(last_step, due, before + call.stride), last_episode)
                is_due = turn.steps >= due
                is_there = is_due and self._evaluate(arena, terms, goal) and terms.stop_at is not None
                self.policy = self.best.policy if self.best else self.latest()
            reasons = {"goal": is_there, "callback": call.watch(), "steps": turn.steps >= last_step}
            reasons["episodes"] = turn.episodes >= last_episode
            if stopped_by := next((reason for reason, holds in reasons.items() if holds), None):
                return stopped_by

    def _play(self, arena: Arena, last_step: int, last_episode: int) -> None:
        limits = self.learner.exchange.limits
        if limits.fault != turns.DIVERGED:
            arena.world.play(last_step, last_episode)
        if limits.fault == turns.DIVERGED:
            raise DivergedError(self.learner.divergence())
        self.statistics = Statistics.of(arena.env)

    def _contest(self, arena: Arena, terms: AgentSettings, goal: Goal) -> Candidate | None:
        """Evaluate the latest policy, and return it if it beats the best."""
        if self.best and self.best.policy.statistics.lacks_any_of(arena.env):  # It came without, and gets the first.
            adopted = Policy(self.best.policy.weights, self.statistics)
            self._rescore(Candidate(adopted, self.best.step, self.best.score), arena, terms)
        policy, step = self.latest(), self.learner.exchange.turn.steps
        with arena.scoring(policy, derived_seed(self.learner.seed, _SELECTION)) as scorer:
            quick, full = challenge(scorer, self.best, goal, terms.evaluation_episodes, terms.score_episodes)
        self.evaluations.append(Evaluation(step, quick.mean, len(quick.returns)))
        return None if full is None else Candidate(policy, step, full)

    def _evaluate(self, arena: Arena, terms: AgentSettings, goal: Goal) -> bool:
        """Returns whether the goal has now been reached."""
        winner = self._contest(arena, terms, goal)
        self.best = winner or self.best
        is_held = self.best is not None and goal.is_met(self.best.score, SURE)
        return is_held and (winner is not None or self.evaluations[-1].mean >= (goal.mean or 0))

    def _conclude(self, arena: Arena, terms: AgentSettings, goal: Goal) -> tuple[int, Score]:
        """Give the last policy its chance, and score the winner on new episodes, since winning takes some luck."""
        steps, winner = self.learner.exchange.turn.steps, self.best
        if winner is None or not self.evaluations or self.evaluations[-1].step != steps:
            winner = self._contest(arena, terms, goal) or self.best
        assert winner is not None
        self.policy = winner.policy
        with arena.scoring(self.policy, derived_seed(derived_seed(self.learner.seed, steps), _FRESH)) as scorer:
            score = scorer.play(terms.score_episodes)
        warn_of_doubts(score, self.policy, arena.env, stacklevel=5)
        return winner.step, score
