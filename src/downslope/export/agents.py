"""An agent's policy."""

import numpy as np

from downslope import ops
from downslope.engine.tracing import Value
from downslope.export.networks import through
from downslope.export.operations import first_largest, units_of
from downslope.export.statement import Export
from downslope.rl.dqn.agent import DQN
from downslope.rl.envs.statistics import Statistics


def state_dqn(export: Export, agent: DQN) -> None:
    """From flattened observations to Q-values, and the greedy action."""
    with agent.paused():
        network, statistics = agent.network, agent.statistics
    x = observations(export, statistics, network.n_inputs)
    q = through(network, x)
    export.output("q_values", q, np.float32)
    for columns in agent.mask_columns:
        q = ops.where(units_of(x, columns) == 0, -np.inf, q)
    export.choice("action", first_largest(q), note="the number of the best one, counted from 0")


def observations(export: Export, statistics: Statistics, n_units: int) -> Value:
    """Declare an agent's input, and return it as its network takes it."""
    if statistics.moments:
        moments = statistics.moments.items()
        export.metadata["statistics"] = {name: {"mean": m.mean.tolist(), "var": m.var.tolist()} for name, m in moments}
    if statistics.normalizes_observations and statistics.scaling is None:
        return export.input("normalized_observation", n_units, np.float32, note="flattened, from all the wrappers")
    x = export.input("observation", n_units, np.float32, note="flattened, and not normalized")
    return x if statistics.scaling is None else (x - statistics.scaling[0]) / statistics.scaling[1]
