"""An agent's environments: the one it learns in, and the spares and others in which it is scored."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from downslope.errors import InputError
from downslope.rl.envs import sources
from downslope.rl.envs.copies import copy_of
from downslope.rl.envs.sources import EnvLike, Lease
from downslope.rl.envs.spaces import Description, describe
from downslope.rl.envs.worlds import world_for
from downslope.rl.envs.wrappers import Env
from downslope.rl.runs.evaluation import Goal, Scorer
from downslope.rl.runs.policy import Learner, Policy, Terms


class Arena:
    def __init__(self, given: EnvLike, lease: Lease, learner: Learner, terms: Terms) -> None:
        self.given, self.lease, self.env = given, lease, lease.env
        self._learner, self._terms = learner, terms
        self.world = world_for(self.env, learner.exchange, learner.observations, terms.own_rewards, seed_all=False)
        self._spare: Lease | None = None
        self._scorer: Scorer | None = None
        lease.use.learners.add(self)

    def new_spare(self) -> Lease:
        return sources.make_spare(self.given, self.lease, self)

    def spare(self) -> Lease:
        """A copy is made anew each time, so that it follows changes to the original."""
        if self._spare is None or self._spare.is_copy:
            self._spare = self.new_spare()
        return self._spare

    @contextmanager
    def scoring(self, policy: Policy, seed: int) -> Iterator[Scorer]:
        if self._scorer is None:
            self._scorer = Scorer(self._learner, self._terms)
        with self._scorer.playing(self.spare().env, policy, seed):
            yield self._scorer

    def goal(self, stop_at: float | str | None) -> Goal:
        if isinstance(stop_at, float):
            return Goal(stop_at)
        return Goal(sources.threshold_of(self.env), getattr(self.env.unwrapped, "length_threshold", None))

    def close(self) -> None:
        """Only what was made for the agent is closed."""
        spare, self._spare = self._spare, None
        with ExitStack() as stack:
            for lease in filter(None, (spare, self.lease)):
                stack.callback(lease.close)


@contextmanager
def visiting(given: EnvLike, holder: object) -> Iterator[Env]:
    """An environment to be scored in once. If an agent is learning in it, that is a copy, where one can be made."""
    lease = sources.make(given)
    with ExitStack() as stack:
        stack.callback(lease.close)
        if lease.use.learners:
            with suppress(InputError):
                lease = Lease(copy_of(lease.env, holder), is_copy=True)
        with lease.use.claimed(holder):
            yield lease.env


def check_spaces(env: Env, observations: Description, actions: Description) -> None:
    for role, description in {"observation": observations, "action": actions}.items():
        if describe(space := getattr(env, f"{role}_space"), role) != description:
            raise InputError(f"The agent was made for another {role} space than this environment's {space}.")
