import numpy as np
import pandas as pd
import pytest

import downslope as ds

SMALL = {"epochs": [4, 8], "width": [8, 16], "layers": [1, 2], "activation": "relu", "optimizer": "adam", "dropout": 0}


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 240))
    return pd.DataFrame({"a": a, "b": b, "y": 100 + 10 * (a * b + a) + generator.normal(size=240)})


@pytest.fixture
def sweep(frame):
    """`ds.sweep` with small networks, by default on `frame`."""

    def sweep(data=frame, target="y", space=(), **changes):
        settings = {"trials": 4, "folds": 2, "ensemble": 2, "round_size": 4} | changes
        return ds.sweep(data, target, space=SMALL | dict(space), **settings)

    return sweep


@pytest.fixture
def trace(frame):
    """All of a sweep that must be repeatable."""
    return lambda found: (
        [row | {"seconds": 0} for row in found.leaderboard],
        found.metrics,
        found.model.predict(frame).tolist(),
    )
