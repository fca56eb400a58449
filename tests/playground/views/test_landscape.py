from itertools import product

import numpy as np
import pytest

import downslope as ds
from downslope.playground.line_up import OPTIMIZERS


def test_sgd_takes_the_path_of_the_closed_form(visit):
    page = visit("landscape?optimizers=sgd&rates=0.18&start=-3,1")
    page.take(130)
    expected = np.array([-3, 1]) * np.array([1 - 0.018, 1 - 1.8]) ** np.arange(131)[:, None]
    np.testing.assert_allclose(page.frame["racers"][0]["points"].reshape(-1, 2), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["canyon", "saddle", "rosenbrock"])
def test_every_optimizer_gets_down_at_its_usual_rate_and_is_safe_from_the_highest_corners(visit, name):
    page, landscape = visit(f"landscape?landscape={name}"), getattr(ds.landscapes, name)
    for optimizer, rate in page.scene["usualRates"].items():
        page.open(f"landscape?landscape={name}&optimizers={optimizer}&at=2000")
        values = page.frame["racers"][0]["values"]
        assert "2,000 steps" in page.notice["text"]
        assert values[-1] < values[0] / 100
        for corner in product(landscape.bounds[:2], landscape.bounds[2:]):
            assert landscape.descend(OPTIMIZERS[optimizer].make(rate), 100, corner).values[-1] < landscape(corner)


def test_a_path_that_diverges_ends_and_the_others_go_on(visit):
    page = visit("landscape?landscape=rosenbrock&optimizers=sgd,adam&rates=1,0.1")
    page.take(60)
    assert [racer["diverged"] for racer in page.frame["racers"]] == [True, False]
    assert page.frame["leader"] == 1


def test_a_path_ends_when_it_leaves_the_map_for_good_and_the_remedy_keeps_it_there(visit):
    page = visit("landscape?optimizers=sgd:0.3&at=500")
    assert (page.frame["steps"], "SGD diverged by step 2" in page.notice["text"]) == (2, True)  # y is 1.2, −2.4, 4.8
    page.open(page.notice["remedy"]["link"] + "&at=2000")
    assert page.frame["racers"][0]["values"][-1] < 1e-6


def test_a_wide_swing_that_comes_back_is_no_divergence(visit):
    [adam] = visit("landscape?optimizers=adam:10&at=300").frame["racers"]
    assert (adam["values"].max() > 300, adam["diverged"]) == (True, False)


def test_a_link_keeps_values_that_are_usual_only_elsewhere(visit):
    page = visit("landscape")
    start = page.scene["settings"]["start"]
    page.set(landscape="saddle")
    assert page.scene["settings"]["start"] != start
    page.set(start=start)
    assert visit(page.frame["link"]).scene["settings"] == page.scene["settings"]
