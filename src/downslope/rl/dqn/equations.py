"""What deep Q-learning computes. A network gives each action a value Q(s, a), and is trained on the action taken."""

from collections.abc import Callable
from typing import NamedTuple

from downslope.engine.tracing import Value
from downslope.ops import argmax, constant, mean, pick

Q = Callable[[Value], Value]
"""A network: from states to a value for each action."""


class Batch(NamedTuple):
    """Transitions from the replay memory, one in each row."""

    state: Value
    action: Value
    reward: Value  # With n steps, their discounted sum.
    discount: Value  # γⁿ, or 0 where the episode has terminated
    next_state: Value
    allowed: Value  # For each action, 1 if the next state allows it.


def bellman_target(batch: Batch, online: Q, target: Q) -> Value:
    """y = r + γ maxₐ Q⁻(s′, a)"""
    later = target(batch.next_state)
    return batch.reward + batch.discount * pick(later, argmax(later, where=batch.allowed))


def double_target(batch: Batch, online: Q, target: Q) -> Value:
    """A maximum of noisy values is too high. So one network picks the action, and the other says what it is worth."""
    best = argmax(online(batch.next_state), where=batch.allowed)
    return batch.reward + batch.discount * pick(target(batch.next_state), best)


def loss_and_error(batch: Batch, online: Q, y: Value, loss: Callable[[Value, Value], Value]) -> tuple[Value, Value]:
    """The target y is held still: only the value of the action taken moves toward it."""
    taken = pick(online(batch.state), batch.action)
    return loss(taken, constant(y)), taken - y


def dueling(z: Value) -> Value:
    """Q = V + A − mean(A). The last unit is the state's value V, and the others are the actions' advantages A."""
    advantages, value = z[:, :-1], z[:, -1:]
    return advantages + (value - mean(advantages))
