"""Running means and variances, by which an agent brings its inputs and its rewards to a usual size."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from downslope.engine import Array
from downslope.engine.language.words import View
from downslope.engine.runtime.tensors import Tensors
from downslope.rl import turns
from downslope.rl.networks import CENTRE, GAIN
from downslope.rl.turns import Exchange

COUNT, MEAN, SQUARES = range(3)  # the last is the sum of squared distances from the mean
_LEAST_VARIANCE = 1e-8
_TRUSTED = 10_000  # as many observations as the scales in a policy's file count for


class Scaler(NamedTuple):
    inputs: Any  # (3, numbers), with no columns if they are not scaled
    returns: Any  # (3, 1), likewise
    so_far: Any  # each environment's discounted return
    gamma: float
    centre: Any  # the policy's own
    gain: Any

    @classmethod
    def of(cls, values: Tensors, settings: Any) -> "Scaler":
        centre, gain = (values.get(name, np.zeros(0, np.float32)) for name in (CENTRE, GAIN))
        inputs, returns = np.zeros((3, len(centre) * settings.scale_inputs)), np.zeros((3, int(settings.scale_rewards)))
        return cls(inputs, returns, np.zeros(settings.n_envs), settings.gamma, centre, gain)

    def arrays(self) -> dict[str, Array]:
        return {"scales.inputs": self.inputs, "scales.returns": self.returns, "scales.so_far": self.so_far}

    def is_sound(self) -> bool:
        are_finite = all((np.abs(array) < 1e100).all() for array in self.arrays().values())
        return are_finite and all((moments[[COUNT, SQUARES]] >= 0).all() for moments in (self.inputs, self.returns))

    def adopt(self) -> None:
        """Go on from the scales that the policy has."""
        if self.inputs.size:
            self.inputs[COUNT], self.inputs[MEAN] = _TRUSTED, self.centre
            self.inputs[SQUARES] = _TRUSTED / np.maximum(self.gain.astype(float) ** 2, 1e-80)


def observe(scaler: Scaler, x: Exchange, i: int) -> None:
    """Take in the answer at seat i."""
    seat = turns.seat_at(x, i)
    for column in range(scaler.inputs.shape[1]):
        _take_in(scaler.inputs, column, x.observations[i, column])
    scaler.so_far[i] = scaler.gamma * scaler.so_far[i] + seat.reward if seat.event == turns.STEP else 0.0
    if seat.event == turns.STEP and scaler.returns.shape[1]:
        _take_in(scaler.returns, 0, scaler.so_far[i])


def _take_in(moments: View, column: int, value: float) -> None:
    """Welford's way"""
    moments[COUNT, column] += 1
    distance = value - moments[MEAN, column]
    moments[MEAN, column] += distance / moments[COUNT, column]
    moments[SQUARES, column] += distance * (value - moments[MEAN, column])


def rescale_inputs(scaler: Scaler) -> None:
    for column in range(scaler.inputs.shape[1]):
        variance = scaler.inputs[SQUARES, column] / max(scaler.inputs[COUNT, column], 1.0)
        scaler.centre[column], scaler.gain[column] = scaler.inputs[MEAN, column], 1 / sqrt(variance + _LEAST_VARIANCE)


def reward_factor(scaler: Scaler) -> float:
    """One over the spread of the returns. A tenth of their mean counts too, in case they are all alike."""
    if scaler.returns.shape[1] == 0:
        return 1.0
    square = scaler.returns[SQUARES, 0] / max(scaler.returns[COUNT, 0], 1.0) + (scaler.returns[MEAN, 0] / 10) ** 2
    return 1 / sqrt(square) if square > 1e-60 else 1.0
