"""`load`: opens a model file of any kind."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from downslope.errors import ModelFileError
from downslope.files import PathLike
from downslope.model_file import read_model
from downslope.nn.rules import Rules

# Each class has `from_file(file, rules)`. They are named here and imported on demand, never named by the file.
KINDS = {
    "dqn": "downslope.rl.dqn.agent:DQN",
    "model": "downslope.models.model:Model",
    "network": "downslope.models.network:Network",
    "playground": "downslope.playground.model:PlaygroundModel",
    "ppo": "downslope.rl.ppo.agent:PPO",
    "sac": "downslope.rl.sac.agent:SAC",
    "table": "downslope.tables.fit.model:TabularModel",
}


def load(path: PathLike, rules: Rules = ()) -> Any:
    """Open a saved model. `rules` supplies the classes of any activations or other rules of your own that it uses."""
    supplied = rules if isinstance(rules, Mapping) else list(rules)
    with read_model(path) as file:
        if file.kind not in KINDS:
            raise ModelFileError(f'It holds a kind of model, "{file.kind}", that is new to this release. Upgrade.')
        return resolve_name(KINDS[file.kind]).from_file(file, supplied)
