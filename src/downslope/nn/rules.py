"""What activations, losses, optimizers and initializers share: they are frozen settings with a name."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, wraps
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar

from downslope.engine.compiler.fingerprint import is_ours
from downslope.errors import InputError, ModelFileError, suggestion
from downslope.nn.formulas import Formula
from downslope.pickling import PubliclyNamed

Rules = Iterable[Any] | Mapping[str, Any]
"""Users' own rules for `load`: classes, instances, or either by the name in the file."""

M = TypeVar("M", bound=Callable[..., Any])
_IN_OTHER_LIBRARIES = {"linear": "identity", "swish": "silu", "mse": "squared_error", "mae": "absolute_error"}
_HOW_TO_DECLARE = "Decorate it with @dataclass(frozen=True), and declare each setting as in `beta: float = 0.9`."


def worked_out_once(method: M) -> M:
    """For a method of a rule whose result nobody changes. A user's class may be edited, or have no hash."""
    cached = lru_cache(maxsize=256, typed=True)(method)

    @wraps(method)
    def either(self: Any, *arguments: Any) -> Any:
        return (cached if self.is_built_in else method)(self, *arguments)

    return either  # type: ignore[return-value]


class _Frozen:
    """A dataclass guards only its own fields. Compiled code holds a copy of every setting, so none may change."""

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"Cannot assign to {name}: settings are fixed. Make a new object.")


@dataclasses.dataclass(frozen=True)
class Rule(_Frozen, PubliclyNamed):
    """A subclass writes its equation as a method: `forward` on traced values, or `rule` on scalars, which is compiled.

    In a `rule`, `self` holds the numeric attributes and nothing else. It can call plain functions, and `math`.
    """

    built_in: ClassVar[dict[str, type[Any]]]  # each family has its own, and its own `needs`
    needs: ClassVar[str]  # the method that a subclass must write
    name: ClassVar[str]
    is_built_in: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.is_built_in = is_ours(cls)
        if is_ours(cls) and isinstance(vars(cls).get("name"), str):
            cls.built_in[cls.name] = cls
        elif not is_ours(cls):
            cls.name = cls.__name__
            if "__init__" in vars(cls):  # A dataclass gets its own later.
                raise InputError(
                    f"{cls.name} cannot have an __init__, or its settings could not be saved. {_HOW_TO_DECLARE}"
                )

    @classmethod
    def resolve(cls, given: Any) -> Self:
        """The rule that a user means by a name, a class or an instance."""
        if isinstance(given, cls) and given.is_built_in:
            return given
        family = cls.__name__.lower()
        if isinstance(given, str):
            if given not in cls.built_in:
                meant = _IN_OTHER_LIBRARIES.get(given.lower(), given.lower())
                raise InputError(f'There is no {family} "{given}". {suggestion(meant, cls.built_in)}')
            return _built_in(cls.built_in[given])  # type: ignore[no-any-return]
        if isinstance(given, type) and issubclass(given, cls):
            given = given()
        if callable(given) and not isinstance(given, Rule | type):
            given = cls.of_function(given)
        if not isinstance(given, cls):
            raise InputError(f"The {family} must be a name or a subclass of downslope.{cls.__name__}, not {given!r}.")
        methods = cls.needs.partition("(")[0], "forward", "matrix_rule"
        if cls in type(given).__bases__ and not is_ours(type(given)) and vars(type(given)).keys().isdisjoint(methods):
            raise InputError(f"The {family} {given.name} needs a method {cls.needs}.")
        for field in dataclasses.fields(given):
            if field.default is not dataclasses.MISSING and getattr(type(given), field.name) != field.default:
                raise InputError(f"{given.name}.{field.name} would be ignored. {_HOW_TO_DECLARE}")
        return given

    @classmethod
    def of_function(cls, function: Any) -> Any:
        """In a family that takes plain functions, the rule for one."""
        return function

    def has_scalar_rule(self) -> bool:
        """Whether `rule` is its equation. A subclass's `rule` takes the place of its parent's `forward`."""
        return next(("rule" in vars(kind) for kind in type(self).__mro__ if {"rule", "forward"} & {*vars(kind)}), False)

    @worked_out_once
    def numbers(self) -> dict[str, float]:
        """The attributes that the compiled method can read."""
        names = (name for name in dir(self) if not name.startswith("_") and name != "is_built_in")
        return {name: float(value) for name in names if isinstance(value := getattr(self, name), Real)}

    @worked_out_once
    def describe(self) -> dict[str, Any]:
        """Its name and settings, for a model file. A user's rule is stored without its code."""
        values = self.numbers() | {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        settings = {
            name: value if isinstance(value, bool | int | str) else float(value)
            for name, value in values.items()
            if isinstance(value, Real | str)
        }
        return {"name": self.name, "settings": settings, "custom": not self.is_built_in}

    @classmethod
    def restore(cls, description: Mapping[str, Any], rules: Rules = ()) -> Self:
        if "formula" in description:
            return cls.resolve(Formula.restore(description["formula"]))
        name, settings = description["name"], description["settings"]
        if not description["custom"]:
            return _built_in(cls.built_in[name], **settings)  # type: ignore[no-any-return]
        by_name = rules if isinstance(rules, Mapping) else {getattr(rule, "name", None): rule for rule in rules}
        if name not in by_name:
            raise ModelFileError(
                f'It needs the {cls.__name__.lower()} "{name}", which is not built in. Pass its class, '
                f"as in downslope.load(path, rules=[{name}])."
            )
        rule: Any = by_name[name]
        if not issubclass(rule if isinstance(rule, type) else type(rule), cls):
            raise ModelFileError(f'"{name}" must be a subclass of downslope.{cls.__name__}, not {rule!r}.')
        fields = {field.name: settings[field.name] for field in dataclasses.fields(rule) if field.name in settings}
        restored = cls.resolve(rule(**fields) if isinstance(rule, type) else dataclasses.replace(rule, **fields))
        if (found := restored.describe()["settings"]) != settings:
            raise ModelFileError(f'Its "{name}" had the settings {settings}, and the one that was passed has {found}.')
        return restored


_built_in: Callable[..., Any] = lru_cache(maxsize=256, typed=True)(lambda kind, **settings: kind(**settings))
