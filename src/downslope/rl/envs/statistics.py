"""The running means and variances that wrappers such as `NormalizeObservation` keep. They are part of a policy."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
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
        return cls(moments, _scaling(env) if moments else None)

    @property
    def normalizes_observations(self) -> bool:
        return any(name.startswith(_OF_OBSERVATIONS) for name in self.moments)

    def check_fit(self, env: Env) -> None:
        shapes = {name: np.shape(getattr(*place).mean) for name, place in _places(env).items()}
        for name, moments in self.moments.items():
            if (
                shapes.get(name, None if name.startswith(_OF_OBSERVATIONS) else moments.mean.shape)
                != moments.mean.shape
            ):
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


def _places(env: Env) -> dict[str, tuple[Env, str]]:
    """Each wrapper's attributes that are like Gymnasium's `RunningMeanStd`, which many have copied."""
    places, seen = {}, Counter[str]()
    for layer in reversed(layers(env)[:-1]):
        for attribute, value in vars(layer).items():
            parts = getattr(value, "__dict__", {})
            if "mean" in parts and "var" in parts and "count" in parts and _are_floats(value.mean, value.var):
                places[f"{attribute}.{seen[attribute]}"] = layer, attribute
                seen[attribute] += 1
    return places


def _are_floats(*values: object) -> bool:
    return all(isinstance(v, np.ndarray | np.floating | float) and np.asarray(v).dtype.kind == "f" for v in values)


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
