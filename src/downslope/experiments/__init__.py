"""The classic experiments of gradient descent and deep Q-learning, run over many seeds and judged by the data."""

from downslope.experiments.findings import Check, Finding
from downslope.experiments.suite import EXPERIMENTS, reproduce

__all__ = ["EXPERIMENTS", "Check", "Finding", "reproduce"]
