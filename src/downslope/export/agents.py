"""An agent's policy."""

from itertools import accumulate, pairwise

import numpy as np

from downslope import ops
from downslope.engine.tracing import Value
from downslope.export.networks import through
from downslope.export.operations import first_largest, floor, units_of
from downslope.export.statement import Export
from downslope.rl.actors.agent import ActorAgent
from downslope.rl.dqn.agent import DQN
from downslope.rl.envs.statistics import Statistics


def state_dqn(export: Export, agent: DQN) -> None:
    """From flattened observations to Q-values, and the greedy action."""
    x, q = _outputs(export, agent)
    export.output("q_values", q, np.float32)
    _choose(export, agent, x, q)


def state_actor(export: Export, agent: ActorAgent) -> None:
    """From flattened observations to the best action and, if that is discrete, the logits."""
    x, outputs = _outputs(export, agent)
    if agent.choices:
        export.output("logits", outputs, np.float32)
        _choose(export, agent, x, outputs)
    else:
        action = floor(outputs + 0.5) if agent.rounds_actions else outputs
        export.output("action", action, np.float32, note="flattened, and within its bounds")


def _outputs(export: Export, agent: DQN | ActorAgent) -> tuple[Value, Value]:
    with agent.paused():
        network, statistics = agent.network, agent.statistics
    x = observations(export, statistics, network.n_inputs)
    return x, through(network, x)


def _choose(export: Export, agent: DQN | ActorAgent, x: Value, outputs: Value) -> None:
    for columns in agent.mask_columns:
        outputs = ops.where(units_of(x, columns) == 0, -np.inf, outputs)
    best = [first_largest(outputs[:, start:stop]) for start, stop in pairwise([0, *accumulate(agent.choices)])]
    if len(best) == 1:
        export.choice("action", best[0], note="the number of the best one, counted from 0")
    else:
        export.output("action", ops.concat(best), np.float32, "action", note="each part's best value, counted from 0")


def observations(export: Export, statistics: Statistics, n_units: int) -> Value:
    """Declare an agent's input, and return it as its network takes it."""
    if statistics.moments:
        moments = statistics.moments.items()
        export.metadata["statistics"] = {name: {"mean": m.mean.tolist(), "var": m.var.tolist()} for name, m in moments}
    if statistics.normalizes_observations and statistics.scaling is None:
        return export.input("normalized_observation", n_units, np.float32, note="flattened, from all the wrappers")
    x = export.input("observation", n_units, np.float32, note="flattened, and not normalized")
    return x if statistics.scaling is None else (x - statistics.scaling[0]) / statistics.scaling[1]
