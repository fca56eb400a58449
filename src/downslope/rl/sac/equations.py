"""What soft actor-critic computes. Its actor earns rewards, and also α times the entropy of its actions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from downslope.engine.tracing import Value
from downslope.ops import constant, exp, minimum

Actor = Callable[[Value], tuple[Value, Value]]
"""From states to actions that are drawn from π, and their log π. Slopes pass through both."""
Critic = Callable[[Value, Value], Value]
"""From states and actions to Q."""


class Batch(NamedTuple):
    """Transitions from the replay memory, one in each row."""

    state: Value
    action: Value
    reward: Value  # With n steps, their discounted sum.
    discount: Value  # γⁿ, or 0 where the episode has terminated
    next_state: Value


def soft_value(state: Value, actor: Actor, critics: Sequence[Critic], log_alpha: Value) -> tuple[Value, Value]:
    """min Q − α log π for an action that the actor draws, and that log π. The lower Q makes up for luck in either."""
    action, log_pi = actor(state)
    first, second = (critic(state, action) for critic in critics)
    return minimum(first, second) - constant(exp(log_alpha)) * log_pi, log_pi


def critic_loss(
    batch: Batch, actor: Actor, critics: Sequence[Critic], targets: Sequence[Critic], log_alpha: Value
) -> tuple[Value, Value]:
    """Both learn y = r + γ (min Q⁻(s′, a′) − α log π(a′|s′)). Returns their loss, and y."""
    y = constant(batch.reward + batch.discount * soft_value(batch.next_state, actor, targets, log_alpha)[0])
    first, second = (critic(batch.state, batch.action) for critic in critics)
    return 0.5 * ((first - y) ** 2 + (second - y) ** 2), y


def actor_losses(
    state: Value, actor: Actor, critics: Sequence[Critic], log_alpha: Value, target_entropy: float
) -> tuple[Value, Value, Value]:
    """The actor's loss; that of α, which grows while the entropy is below its target; and the entropy."""
    value, log_pi = soft_value(state, actor, critics, log_alpha)
    return -value, log_alpha * constant(-log_pi - target_entropy), -log_pi
