"""A policy: what an agent follows."""

from typing import NamedTuple

from downslope.engine import Array
from downslope.rl.envs.statistics import Statistics


class Policy(NamedTuple):
    """As it was at one moment. Nothing changes it, so threads can share it."""

    weights: Array
    statistics: Statistics
