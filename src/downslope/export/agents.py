"""A DQN agent's policy in ONNX."""

import json

import numpy as np

from downslope.export.graph import Graph
from downslope.export.networks import through
from downslope.rl.dqn.agent import DQN


def write_policy(graph: Graph, agent: DQN) -> None:
    """From flattened observations to Q-values, and the number of the greedy action, counted from 0."""
    with agent.paused():
        network, statistics = agent.network, agent.statistics
    is_normalized = statistics.normalizes_observations and statistics.scaling is None
    x = graph.input("normalized_observation" if is_normalized else "observation", np.float32, network.n_inputs)
    if statistics.moments:
        moments = {name: {"mean": m.mean.tolist(), "var": m.var.tolist()} for name, m in statistics.moments.items()}
        graph.metadata["statistics"] = json.dumps(moments)
    if statistics.scaling is not None:
        x = (x - statistics.scaling[0]) / statistics.scaling[1]
    q = through(network, x)
    graph.output("q_values", q, network.n_outputs)
    for columns in agent.mask_columns:
        q = x.along("Gather", columns, axis=1).apply("Equal", 0, dtype=bool).where(-np.inf, q)
    graph.output("action", q.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0))
