import math
from dataclasses import astuple
from itertools import product

import numpy as np
import pytest

from downslope.search.proposals import Proposer
from downslope.search.space import Space, design_of
from downslope.tables.fit.designs import usual_designs

USUAL = usual_designs(1000, 5)


@pytest.mark.parametrize("shape", list(product([20, 1000, 15_000, 1_000_000], [5, 300])))
def test_the_first_trials_are_the_designs_of_fit(shape):
    usual = usual_designs(*shape)
    for point, design in zip(Proposer(Space(usual, {}), 0).propose(len(usual)), usual, strict=True):
        found = design_of(point)
        assert astuple(found.optimizer) == pytest.approx(astuple(design.optimizer), rel=0.005)
        assert vars(found) == vars(design) | {"name": found.name, "optimizer": found.optimizer}


def test_every_optimizer_is_tried_with_its_own_settings():
    points = Proposer(Space(USUAL, {}), 0).propose(40)
    found = {(point["optimizer"], *list(point)[10:]) for point in points}
    decaying = {("adam", "beta2", "weight_decay"), ("soap", "weight_decay"), ("muon", "weight_decay")}
    assert found == {*decaying, ("rmsprop", "rho"), ("sgd", "momentum"), ("adagrad",)}


def test_proposals_stay_in_the_given_space():
    given = {"width": (10, 20), "layers": 7, "learning_rate": (1e-5, 1e-4), "activation": ("tanh", "sine")}
    points = Proposer(Space(USUAL, given | {"dropout": (0, 0.05)}), 0).propose(30)
    assert {point["width"] for point in points} <= set(range(10, 21))
    assert {(point["layers"], point["activation"]) for point in points} == {(7, "tanh"), (7, "sine")}
    assert all(1e-5 <= point["learning_rate"] <= 1e-4 for point in points)
    assert 0 < max(point["dropout"] for point in points) <= 0.05


def test_a_small_space_is_tried_once_and_whole():
    fixed = {"activation": "relu", "bins": 0, "dropout": 0, "epochs": 1, "batch_size": 8, "learning_rate": 0.1}
    fixed |= {"optimizer": "adagrad", "embedding_rate": 0.2}
    proposer = Proposer(Space(USUAL, fixed | {"layers": (1, 3), "width": [4, 8]}), 0)
    assert sorted((point["layers"], point["width"]) for point in proposer.propose(8)) == [*product([1, 2, 3], [4, 8])]
    assert proposer.propose(8) == []


def test_later_rounds_move_towards_low_losses():
    proposer = Proposer(Space(USUAL, {"optimizer": "adam", "learning_rate": (1e-6, 1)}), 0)
    for _ in range(6):
        distances = [abs(math.log10(point["learning_rate"]) + 5) for point in proposer.propose(8)]
        proposer.tell([None if distance > 4 else distance for distance in distances])
    assert np.mean(distances) < 1  # By chance it would be 2.2.
