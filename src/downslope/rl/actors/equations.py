"""What a policy gives for a state: a distribution π over actions."""

from collections.abc import Callable, Sequence
from math import log as ln
from math import pi
from typing import NamedTuple

import numpy as np

from downslope import ops
from downslope.engine.tracing import Value
from downslope.ops import clip, cos, exp, log, log_softmax, maximum, softplus, sqrt, tanh, where

Noise = Callable[[Value], Value]
"""Gives new uniform numbers in [0, 1), in the shape of its argument, as `ops.random` does."""
_NEVER = -1e9  # the logit of a forbidden action


def standard_normal(noise: Noise, like: Value) -> Value:
    """Box and Muller's"""
    return sqrt(maximum(-2 * log(1 - noise(like)), 0)) * cos(2 * pi * noise(like))


def gumbel(noise: Noise, like: Value) -> Value:
    """Add this to logits, and the largest sum is a draw from their softmax."""
    return -log(-log(maximum(noise(like), 2.0**-25)))


class Gaussian(NamedTuple):
    """Independent in each dimension. ε counts standard deviations from the mean."""

    mean: Value
    log_std: Value

    def at(self, epsilon: Value) -> Value:
        return self.mean + exp(self.log_std) * epsilon

    def log_density_at(self, epsilon: Value) -> Value:
        return ops.sum(-0.5 * epsilon**2 - self.log_std - 0.5 * ln(2 * pi))

    def log_probability(self, action: Value) -> Value:
        return self.log_density_at((action - self.mean) * exp(-self.log_std))

    def entropy(self) -> Value:
        return ops.sum(self.log_std + 0.5 * ln(2 * pi) + 0.5)

    def squashed(self, epsilon: Value) -> tuple[Value, Value]:
        """a = tanh u, and log π(a). Where tanh is flat, log(1 − a²) is written so that it stays finite."""
        u = self.at(epsilon)
        return tanh(u), self.log_density_at(epsilon) - ops.sum(2 * (ln(2) - u - softplus(-2 * u)))


class Categorical(NamedTuple):
    """Independent choices, one for each part of an action."""

    log_p: Value  # for each value of each part

    @classmethod
    def of(cls, logits: Value, allowed: Value, sizes: Sequence[int]) -> "Categorical":
        if len(sizes) == 1:
            return cls(log_softmax(where(allowed, logits, _NEVER)))
        in_part = np.repeat(np.eye(len(sizes)), sizes, axis=0)  # A product with it sums within each part.
        z = where(allowed, clip(logits, -30, 30), _NEVER)
        return cls(z - log(exp(z) @ in_part) @ in_part.T)

    def log_probability(self, is_taken: Value) -> Value:
        return ops.sum(where(is_taken, self.log_p, 0))

    def entropy(self) -> Value:
        return -ops.sum(exp(self.log_p) * self.log_p)
