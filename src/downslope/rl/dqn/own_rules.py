"""A user's own target, exploration rule or schedule. Each is kept as its operations, so it is saved without code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from downslope.engine.tracing import Operation, Value, as_value, mistake, spelled
from downslope.nn import notes
from downslope.nn.formulas import Formula, name_of
from downslope.nn.losses import RowLoss
from downslope.nn.operations import broadcast
from downslope.rl.dqn.equations import Batch, Q
from downslope.rl.settings import DQNSettings

_ROLES = "online", "target"


def _shape_of_q(state: tuple[Any, Any], setting: tuple[str, int, int]) -> tuple[Any, Any]:
    role, n_columns, n_actions = setting
    if role not in _ROLES or state != (None, n_columns):
        raise mistake(f"A network takes states, such as batch.next_state, and not a value of shape {spelled(state)}.")
    return None, n_actions


_q_values = Operation("q_values", shape=_shape_of_q)  # stands for a call of a network, in a formula


@dataclass(frozen=True)
class OwnTarget:
    formula: Formula

    def __call__(self, batch: Batch, online: Q, target: Q) -> Value:
        def call(value: Value, operands: list[Value]) -> Value | None:
            return (online, target)[_ROLES.index(value.setting[0])](*operands) if value.op is _q_values else None

        return self.formula(*batch, change=call)

    @property
    def name(self) -> str:
        return self.formula.name


def traced(settings: DQNSettings, n_columns: int, n_actions: int) -> DQNSettings:
    """The settings, with a formula in the place of each function. One from a file is checked in the same way."""
    changes: dict[str, Any] = {}
    if settings.target is not None:
        rule = OwnTarget(settings.target) if isinstance(settings.target, Formula) else settings.target
        networks = [lambda state, role=role: _q_values(state, setting=(role, n_columns, n_actions)) for role in _ROLES]
        widths = dict(zip(Batch._fields, (n_columns, 1, 1, 1, n_columns, n_actions), strict=True))
        changes["target"] = _formula("target", rule, widths, 1, lambda *columns: rule(Batch(*columns), *networks))
    if settings.explore is not None:
        changes["explore"] = _formula("explore", settings.explore, {"q": n_actions, "step": 1}, n_actions)
    if callable(settings.epsilon):
        changes["epsilon"] = _formula("epsilon", settings.epsilon, {"step": 1}, 1)
    if isinstance(settings.loss, RowLoss):
        changes["loss"] = RowLoss(_formula("loss", settings.loss.function, {"q": 1, "y": 1}, 1))
    return replace(settings, **changes) if changes else settings


def _formula(
    role: str, rule: Any, widths: Mapping[str, int], n_units: int, call: Callable[..., Any] | None = None
) -> Formula:
    inputs = [notes.input_rows(setting=(width, name)) for name, width in widths.items()]
    result = as_value((call or rule)(*inputs))
    if result.shape not in ((None, n_units), (1, n_units), (1, 1)):
        raise mistake(f"{role} must give a value of shape (rows, {n_units}), and gives {spelled(result.shape)}.")
    return Formula.checked(
        name_of(rule), inputs, result if result.shape[0] is None else broadcast(result, setting=(None, n_units))
    )
