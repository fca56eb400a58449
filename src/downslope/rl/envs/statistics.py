"""The running means and variances that wrappers such as `NormalizeObservation` keep. They are part of a policy."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from gymnasium import wrappers

from downslope.engine import Array
from downslope.errors import InputError
from downslope.rl.envs.wrappers import Env, is_gymnasiums, layers

_OF_OBSERVATIONS = "obs_rms."
_REARRANGE = wrappers.FlattenObservation, wrappers.ReshapeObservation
_CHANGE_OBSERVATIONS = (
    *(gymnasium.ObservationWrapper, wrappers.FrameStackObservation),
    *(wrappers.MaxAndSkipObservation, wrappers.AtariPreprocessing),
)


class Moments(NamedTuple):
    mean: Array
    var: Array
    n_samples: float

    def is_sound(self) -> bool:
        return all(np.isfinite(part).all() for part in self) and bool((self.var >= 0).all())


@dataclass(frozen=True, eq=False)
class Statistics:
    """As they stood at one moment."""

    moments: dict[str, Moments] = field(default_factory=dict)
    """By the wrapper's attribute and, as there may be several, its place from the inside: "obs_rms.0"."""
    scaling: Array | None = None
    """Two rows, such that the flattened observation is (x − first) / second, where x is what it would be without
    `NormalizeObservation`. None if there is no such wrapper, or a later one does more than to rearrange numbers."""

    @classmethod
    def of(cls, env: Env) -> Self:
        found = {name: getattr(*place) for name, place in _places(env).items()}
        moments = {name: Moments(np.array(s.mean), np.array(s.var), float(s.count)) for name, s in found.items()}
        for name, one in moments.items():
            if not one.is_sound():
                raise InputError(
                    f"A wrapper's running statistics ({name}) are no longer finite. Scale its inputs down."
                )
        return cls(moments, _scaling(env) if moments else None)

    @property
    def normalizes_observations(self) -> bool:
        return any(name.startswith(_OF_OBSERVATIONS) for name in self.moments)

    def check_fit(self, env: Env) -> None:
        found = {name: getattr(*place) for name, place in _places(env).items()}
        for name, moments in self.moments.items():
            if name not in found and not name.startswith(_OF_OBSERVATIONS):
                continue
            if name not in found or np.shape(found[name].mean) != moments.mean.shape:
                raise InputError(
                    f"The agent learned behind NormalizeObservation or its like, on observations of shape "
                    f"{moments.mean.shape}, and this environment has no such wrapper. Wrap it as that one was: the "
                    "agent supplies the statistics."
                )

    def lacks_any_of(self, env: Env) -> bool:
        return any(name.startswith(_OF_OBSERVATIONS) and name not in self.moments for name in _places(env))

    def put_into(self, env: Env) -> None:
        for name, place in _places(env).items():
            if name in self.moments:
                _assign(getattr(*place), self.moments[name])

    @contextmanager
    def frozen_in(self, env: Env) -> Iterator[None]:
        """Within the block the wrappers use these statistics and add nothing to them. Then they get their own back."""
        self.check_fit(env)
        with ExitStack() as stack:
            for name, (layer, attribute) in _places(env).items():
                if name in self.moments:
                    frozen = copy.copy(own := getattr(layer, attribute))
                    _assign(frozen, self.moments[name])
                    frozen.update = frozen.update_from_moments = lambda *_, **__: None
                    stack.callback(setattr, layer, attribute, own)
                    setattr(layer, attribute, frozen)
            yield


def pool(env: Env, other: Env) -> None:
    """From now on the wrappers of the other use and add to the statistics of this one's."""
    places = _places(env)
    for name, place in _places(other).items():
        if name in places:
            setattr(*place, getattr(*places[name]))


def _places(env: Env) -> dict[str, tuple[object, str]]:
    """Each wrapper's attributes that are like Gymnasium's `RunningMeanStd`, which many have copied."""
    places, seen = dict[str, tuple[object, str]](), Counter[str]()
    for layer in (one for outer in reversed(layers(env)[:-1]) for one in getattr(outer, "vector_wrappers", [outer])):
        # Asking an object for its dict slows its attributes down for good, so it is done only where there is a need.
        is_known = type(layer).__module__.startswith("gymnasium.")
        for attribute in ("obs_rms", "return_rms") if is_known else list(vars(layer)):
            name, value = f"{attribute}.{seen[attribute]}", getattr(layer, attribute, None)
            if _is_running(value):
                places[name] = layer, attribute
            elif type(value) is dict and value and all(map(_is_running, value.values())):  # VecNormalize, of a Dict
                places |= {f"{name}.{key}": (_Entries(value), key) for key in value if isinstance(key, str)}
            else:
                continue
            seen[attribute] += 1
    return places


class _Entries:
    """Those of a dict, as attributes."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self.__dict__ = entries


def _is_running(value: Any) -> bool:
    mean, var, count = (getattr(value, name, None) for name in ("mean", "var", "count"))
    are_arrays = all(isinstance(one, np.ndarray | np.floating | float) for one in (mean, var))
    return are_arrays and isinstance(count, Real) and np.asarray(mean).dtype.kind == np.asarray(var).dtype.kind == "f"


def _assign(running: Any, moments: Moments) -> None:
    running.mean, running.var, running.count = moments.mean.copy(), moments.var.copy(), moments.n_samples


def _scaling(env: Env) -> Array | None:
    scaling = None
    for layer in reversed(layers(env)):
        if type(layer) is wrappers.NormalizeObservation:
            mean, spread = np.ravel(layer.obs_rms.mean), np.sqrt(np.ravel(layer.obs_rms.var) + layer.epsilon)
            shift, scale = (0.0, 1.0) if scaling is None else scaling
            scaling = np.array([shift + mean * scale, scale * spread], float)
        elif scaling is None or type(layer) in _REARRANGE:
            continue
        elif type(layer) is wrappers.FrameStackObservation and layer.padding_type == "reset":
            scaling = np.tile(scaling, layer.stack_size)
        elif isinstance(layer, _CHANGE_OBSERVATIONS) or not is_gymnasiums(layer):
            return None
    return scaling
