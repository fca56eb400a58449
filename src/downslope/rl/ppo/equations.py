"""What PPO computes. An actor gives each state a distribution π over actions, and a critic gives it a value V."""

from typing import Any, NamedTuple

from downslope.engine.tracing import Value
from downslope.ops import abs, clip, exp, minimum
from downslope.rl.actors.equations import Categorical, Gaussian


class Batch(NamedTuple):
    """Steps of the last rollout, one in each row."""

    action: Value
    old_log_probability: Value  # of that action, under the policy that took it
    advantage: Value  # A, standardized over the rollout
    value_target: Value  # A + V


class Losses(NamedTuple):
    """For each row. Their means are logged, and that of the first is minimized."""

    loss: Value
    policy_gradient_loss: Value
    value_loss: Value
    entropy: Value
    approx_kl: Value
    clip_fraction: Value
    value: Value


def advantage(reward: float, value: float, next_value: float, next_advantage: float, gamma: float, lam: float) -> float:
    """Aₜ = Σ (γλ)ᵏ δₜ₊ₖ, a step at a time from the end. After a termination, the next value is 0."""
    delta = reward + gamma * next_value - value
    return delta + gamma * lam * next_advantage


def losses(batch: Batch, policy: Gaussian | Categorical, value: Value, settings: Any) -> Losses:
    """An action that did better than expected becomes more likely, but it earns nothing past a factor of 1 + ε."""
    log_ratio = policy.log_probability(batch.action) - batch.old_log_probability
    ratio, A, epsilon = exp(minimum(log_ratio, 20)), batch.advantage, settings.clip_range
    gain = minimum(ratio * A, clip(ratio, 1 - epsilon, 1 + epsilon) * A)
    value_loss, entropy = (value - batch.value_target) ** 2, policy.entropy()
    loss = -gain + settings.value_weight * value_loss - settings.entropy_weight * entropy
    return Losses(loss, -gain, value_loss, entropy, ratio - 1 - log_ratio, abs(ratio - 1) > epsilon, value)
