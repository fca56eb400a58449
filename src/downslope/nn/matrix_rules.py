"""The side of an optimizer that sees whole matrices: which ones, the shapes of its memory, and its traced rule."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, ClassVar

from downslope import checks
from downslope.engine.tracing import Parameter, Value, spelled
from downslope.errors import InputError
from downslope.nn.matrices import whole
from downslope.nn.operations import broadcast


class MatrixRule:
    name: ClassVar[str]
    matrix_rule: Callable[..., Any]  # if a subclass writes one

    def has_matrix_rule_only(self) -> bool:
        return hasattr(self, "matrix_rule") and not hasattr(self, "rule")

    def memory_names(self) -> tuple[str, ...]:
        """Those of the rule for one weight."""
        raise NotImplementedError

    def takes_whole(self, parameter: Parameter) -> bool:
        """Whether this parameter follows `matrix_rule`, and not `rule`."""
        return hasattr(self, "matrix_rule") and (len(parameter.shape) == 2 or not hasattr(self, "rule"))

    def memory_shapes(self, n_rows: int, n_columns: int) -> dict[str, tuple[int, int] | None]:
        """By name, those of `matrix_rule` that are not shaped like W. For None, the rule gets and returns None."""
        return {}

    def memory_layout(self, parameters: Iterable[Parameter]) -> dict[str, list[Parameter] | None]:
        """For each memory, None if it is shaped like the parameters, or else its tensors, which bear their names.

        Both rules share a memory of the same name.
        """
        layout: dict[str, Any] = dict.fromkeys(self.memory_names())
        for parameter in filter(self.takes_whole, parameters) if hasattr(self, "matrix_rule") else ():
            own = self._checked_shapes(*(1, *parameter.shape)[-2:])
            for name in memory_in(self.matrix_rule):
                if name not in own:
                    layout.setdefault(name, None)
                elif shape := own[name]:
                    layout.setdefault(name, []).append(Parameter(parameter.name, shape, is_learned=False))
        return layout

    def _checked_shapes(self, *shape: int) -> dict[str, tuple[int, int] | None]:
        names = set(memory_in(self.matrix_rule)) - set(self.memory_names())
        shapes = self.memory_shapes(*shape)
        if shapes.keys() != self.memory_shapes(1, 1).keys():
            raise InputError(f"{self.name}.memory_shapes must give the same names for every matrix.")
        for name, sides in shapes.items():
            if name not in names:
                raise InputError(f'{self.name}.memory_shapes names "{name}", which is no memory of matrix_rule alone.')
            if sides is not None and not (isinstance(sides, tuple) and len(sides) == 2):
                raise InputError(f'The shape of {self.name}\'s memory "{name}" must be two numbers, not {sides!r}.')
            for side in sides or ():
                checks.whole(f'A side of {self.name}\'s memory "{name}"', side)
        return shapes

    def traced(self, *shape: int) -> tuple[dict[str, Value], dict[Value, Value]]:
        """`matrix_rule` for a matrix of this shape: what it is given, by name, and what W and each memory become."""
        twin: Any = copy(self)
        names, own = memory_in(twin.matrix_rule), self._checked_shapes(*shape)
        given = {name: whole(setting=(1, 1)) for name in ("t", "learning_rate", "weight_decay")}
        vars(twin).update({name: given[name] for name in ("learning_rate", "weight_decay") if hasattr(self, name)})
        shapes = {"W": shape, "G": shape, **{f"memory.{name}": own.get(name, shape) for name in names}}
        given |= {name: whole(setting=sides) for name, sides in shapes.items() if sides}
        W, G, *memory = map(given.get, shapes)
        results = twin.matrix_rule(W, G, given["t"], *memory)
        results = results if isinstance(results, tuple | list) else [results]
        if len(results) != 1 + len(names):
            raise InputError(f"{self.name}.matrix_rule must return the new {', '.join(['W', *names])}.")
        changes = {}
        for name, old, new in zip(["W", *names], [W, *memory], results, strict=True):
            if old is not None:
                if not isinstance(new, Value) or any(new.shape[axis] not in (1, old.shape[axis]) for axis in (0, 1)):
                    wanted = f"a traced value of shape {spelled(old.shape)}"
                    raise InputError(f"{self.name}.matrix_rule must return {wanted} for {name}, not {new!r:.60}.")
                changes[old] = broadcast(new, setting=old.shape)
        return given, changes


def memory_in(rule: Callable[..., Any]) -> tuple[str, ...]:
    code = rule.__code__
    if code.co_argcount < 4:
        raise InputError(f"{rule.__qualname__} must take self, the weights, their gradient and t, and then its memory.")
    return code.co_varnames[4 : code.co_argcount]
