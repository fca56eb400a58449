"""A DQN agent's policy in ONNX."""

import numpy as np

from downslope.export.graph import Graph
from downslope.export.networks import through
from downslope.rl.agent import DQN


def write_policy(graph: Graph, agent: DQN) -> None:
    """From flattened observations to Q-values, and the number of the greedy action, counted from 0."""
    network = agent.network
    q = through(network, graph.input("observation", np.float32, network.n_inputs))
    graph.output("q_values", q, network.n_outputs)
    graph.output("action", q.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0))
