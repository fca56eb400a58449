"""Opens the pickles of release 0.1.0, which name classes by private paths and hold their attributes.

A name that is gone resolves to the public class or to a stand-in that only keeps what the pickle gives it. When the
public object at the top gets its state, `as_version_1` turns that into model data for the ordinary loader. A class
that is still at its old path is used as it is, so it must accept its old state.
"""

import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from importlib.machinery import PathFinder
from struct import unpack
from types import ModuleType
from typing import Any

_PUBLIC = {
    "estimators.classifier": "MLPClassifier",
    "estimators.regressor": "MLPRegressor",
    "estimators.tabular": "TabularClassifier TabularRegressor",
    "nn.history": "History",
    "nn.network": "Network",
    "nn.schedules": "ConstantRate CosineDecay StepDecay",
    "rl.agent": "DQN",
    "rl.comparison": "Comparison",
    "rl.envs.acrobot": "Acrobot",
    "rl.envs.cart_pole": "CartPole CartPole:CartPole-v1",
    "rl.envs.environment": "Environment",
    "rl.envs.maze": "Maze",
    "rl.envs.mountain_car": "MountainCar",
    "rl.seeds": "Seeds",
    "rl.settings": "DQNSettings",
    "search.results": "Sweep",
    "tables.model": "TabularModel",
    "nn.activations": "LeakyReLU Sine Activation:exp Activation:gelu Activation:identity Activation:relu "
    "Activation:selu Activation:sigmoid Activation:silu Activation:softmax Activation:softplus Activation:tanh",
    "nn.initializers": "Constant SmallRandom Initializer:glorot Initializer:he Initializer:lecun",
    "nn.losses": "CrossEntropy Huber Quantile Loss:absolute_error Loss:poisson Loss:squared_error",
    "nn.optimizers": "AdaGrad Adam AdamW RMSProp SGD",
}
"""By old module, today's names as `unpickle` takes them. Their last parts spell the old names."""

_PRIVATE = {
    "estimators.stopping": "SolverState",
    "nn.architecture": "Architecture",
    "nn.embedding": "Embedding _FirstRampOnly",
    "nn.layer_norm": "LayerNorm",
    "nn.layers": "ActivationLayer Dense Dropout ReLULayer SoftmaxLayer",
    "nn.loop": "Progress",
    "nn.parameters": "Parameter Tensors",
    "nn.run": "Run",
    "nn.stack": "Stack",
    "rl.envs.acrobot": "draw observe reset step",
    "rl.envs.cart_pole": "draw reset step",
    "rl.envs.environment": "_observe_state",
    "rl.envs.maze": "draw reset step",
    "rl.envs.mountain_car": "draw reset step",
    "rl.evaluation": "Score",
    "rl.records": "Evaluation Result",
    "search.results": "Trial",
    "search.trials": "Outcome",
    "tables.calibration": "Spread",
    "tables.columns": "Column",
    "tables.dataset": "Schema",
    "tables.encoding": "Encoder Indicator Lookup Scaled Seen",
    "tables.evaluation": "Evaluation",
    "tables.fitting": "Fit",
    "tables.heads": "ClassHead NumberHead",
    "tables.inference": "LeftOut",
    "tables.members": "Member _ScaledDense",
}
_MODULES = _PUBLIC.keys() | _PRIVATE.keys()
_PACKAGES = {path.rpartition(".")[0] for path in _MODULES}


# Old names


def answer_to_old_names(package: ModuleType) -> None:
    """Put a stand-in in `sys.modules` for each old module that is gone. The others are seen to as they are imported."""
    package.__class__ = _Package
    for path in _MODULES | _PACKAGES:
        *folders, last = path.split(".")
        spec = PathFinder.find_spec(last, [os.path.join(package.__path__[0], *folders)])
        if spec is None or spec.origin is None:  # An empty folder has no origin.
            sys.modules[f"downslope.{path}"] = ModuleType(f"downslope.{path}")
        _teach(sys.modules.get(f"downslope.{path}"))


def _teach(module: Any) -> None:
    path = module.__name__.removeprefix("downslope.") if isinstance(module, ModuleType) else None
    if path in _MODULES:
        vars(module).setdefault("__getattr__", partial(_old_name, path))
    elif path in _PACKAGES:
        module.__class__ = _Package


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """The import system hands each package its modules in this way."""
        super().__setattr__(name, value)
        _teach(value)

    def __reduce__(self) -> tuple[Any, ...]:
        """joblib and Dask pickle the modules that a function mentions, and know only plain ones."""
        return import_module, (self.__name__,)


@cache
def _old_name(path: str, name: str) -> type:
    if name in _PRIVATE.get(path, "").split():
        return type(name, (_StandIn,), {})
    for public in _PUBLIC.get(path, "").split():
        if "".join(filter(str.isalnum, public.split(":")[-1])).lower() == name.lower():
            return type(sys.modules["downslope"].unpickle(public))
    raise AttributeError(f"module 'downslope.{path}' has no attribute {name!r}")


class _StandIn:
    def __new__(cls, *items: Any) -> Any:
        return items if items else super().__new__(cls)  # Only a named tuple is made with arguments.

    def __setstate__(self, state: Any, memory: bytes = b"") -> None:
        """A ctypes structure also gives its memory."""
        vars(self).update({"_state": memory or state} if memory or not isinstance(state, dict) else state)

    def __getstate__(self) -> Any:
        return vars(self)["_state"]

    def __bytes__(self) -> bytes:
        return bytes(self.__getstate__())


# Old attributes

State = dict[str, Any]


def as_version_1(name: str, state: Any) -> State:
    """The state of a new pickle, from the old one of an instance of this public class."""
    return _CONVERTERS[name](dict(state) if isinstance(state, dict) else state)


def _state(attributes: State, kind: str, model: State, tensors: Any = (), rules: Any = (), **objects: Any) -> State:
    data = {"version": 1, "kind": kind, "model": _plain(model), "tensors": dict(tensors), "rules": list(rules)}
    return attributes | {"downslope": data | {"objects": objects}}


def _plain(value: Any) -> Any:
    """As JSON holds it. A rule gives its description, and any other object its fields."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "built_in"):
        return _plain(value.describe())
    if not hasattr(value, "__dict__"):
        return value
    return {name: _plain(item) for name, item in vars(value).items() if name[0] != "_" and name != "missing_numbers"}


def _tensors(tensors: Any, prefix: str = "") -> State:
    return {prefix + name: array for name, array in tensors.__getstate__()[2].items()}


def _architecture(shape: Any) -> tuple[State, list[Any]]:
    """Its description, and the rules in that."""
    description = {("activation" if name == "activations" else name): value for name, value in vars(shape).items()}
    return description, [*shape.activations, shape.output, shape.initializer]


def _run(run: Any) -> tuple[State, State]:
    names = "epoch update position loss_sum validation_sum best_loss best_epoch loss_to_beat n_stale"
    progress = dict(zip(names.split(), unpack("=qqqdddqdq", bytes(run.progress)), strict=True))
    sets = {f"memory.{name}": tensors for name, tensors in run.memory.items()}
    sets |= {name: vars(run)[name] for name in ("best", "latest") if vars(run)[name] is not None}
    tensors = {name: array for role in sets for name, array in _tensors(sets[role], f"run.{role}.").items()}
    tensors["run.epoch_log"] = run.epoch_log[: progress["epoch"]]
    tensors["run.update_log"] = run.update_log[: progress["update"]]
    fields = "optimizer", "seed", "n_rows", "n_validation", "remembered", "seconds", "stopped_by"
    description = {name: vars(run)[name] for name in fields}
    return description | {"progress": {name: repr(n) for name, n in progress.items()}, "sets": list(sets)}, tensors


def _network(old: State) -> State:
    description, rules = _architecture(old.pop("architecture"))
    description |= {"dtype": old.pop("dtype").name, "seed": old.pop("seed")}
    tensors = _tensors(old.pop("parameters"))
    if (run := old.pop("run")) is not None:
        description["run"], of_run = _run(run)
        tensors |= of_run
    for name in ("n_inputs", "n_outputs", "layers", "output", "_idle"):
        del old[name]
    return _state(old, "network", description, tensors, rules)


def _table(old: State) -> State:
    description: State = {name: old.pop(name) for name in ("schema", "encoder", "head")} | {"members": []}
    tensors: State = {}
    rules = []
    for index, member in enumerate(old.pop("members")):
        shape, own_rules = _architecture(member.architecture)
        description["members"].append(
            {"design": member.design, "coefficient": member.coefficient, "architecture": shape}
        )
        tensors |= {f"member{index}.ramps": member.ramps, f"member{index}.curves": member.curves}
        tensors |= _tensors(member.stack.parameters, f"member{index}.")
        rules += own_rules
    return _state(old, "table", description, tensors, rules)


def _sweep(old: State) -> State:
    fit, test = old["fit"], old["fit"].evaluation
    description = {name: old[name] for name in ("trials", "n_folds", "n_resumed")}
    description |= {"shares": list(old["shares"].items()), "split": fit.split}
    held_out = {name: array for name in ("values", "y", "weights") if (array := getattr(test, name, None)) is not None}
    return _state({}, "sweep", description, held_out, final=fit.model, tested=test and test.model)


def _tabular(old: State) -> State:
    old |= {"loss": "squared_error", "quantile": None, "power": None, "exposure": None, "text": ()}
    old |= {"compact": False, "precision": None}
    return _state(old, "tabular", {"is_flat": old.pop("_is_flat", None)})


def _mlp(old: State) -> State:
    description = {"has_sparse_labels": old.pop("_has_sparse_labels", False)}
    tensors: State = {}
    if (solver := old.pop("_solver_state", None)) is not None:
        description["solver"] = {"rate_factor": solver.rate_factor, "n_stale": solver.n_stale}
        if solver.run is not None:
            description["run"], tensors = _run(solver.run)
    return _state(old, "mlp", description, tensors)


def _agent(old: Any) -> State:
    (description, tensors), settings, env, result = old
    rules = settings.activation, settings.optimizer, settings.loss
    return _state({}, "dqn", description | {"result": result}, tensors, rules, env=env)


def _environment(old: State) -> State:
    roles = "reset_rule", "step_rule", "observe_rule", "mask_rule", "draw"
    ours = [role for role in roles if str(getattr(old[role], "__module__", "")).startswith("downslope.")]
    description = {"functions": {role: old.pop(role).__name__ for role in ours}, "length": old.pop("_length")}
    settings = old.pop("_settings")
    return _state(old, "environment", description, settings=settings)


_CONVERTERS: dict[str, Callable[[Any], State]] = {
    "DQN": _agent,
    "Network": _network,
    "Sweep": _sweep,
    "TabularModel": _table,
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), _mlp),
    **dict.fromkeys(("TabularClassifier", "TabularRegressor"), _tabular),
    **dict.fromkeys(("Acrobot", "CartPole", "Environment", "Maze", "MountainCar"), _environment),
}
