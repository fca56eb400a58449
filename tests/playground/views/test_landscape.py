import numpy as np
import pytest


def test_sgd_takes_the_path_of_the_closed_form(visit):
    page = visit("landscape?optimizers=sgd&rates=0.18&start=-3,1")
    page.take(130)
    expected = np.array([-3, 1]) * np.array([1 - 0.018, 1 - 1.8]) ** np.arange(131)[:, None]
    np.testing.assert_allclose(page.frame["racers"][0]["points"].reshape(-1, 2), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["canyon", "saddle", "rosenbrock"])
def test_every_optimizer_gets_down_at_its_usual_rate(visit, name):
    page = visit(f"landscape?landscape={name}&speed=1000000000")
    for optimizer, rate in page.scene["usualRates"].items():
        page.set(optimizers=[optimizer], rates=[rate])
        page.play_until_paused()
        values = page.frame["racers"][0]["values"]
        assert "2,000 steps" in page.notice["text"]
        assert values[-1] < values[0] / 100


def test_a_path_that_diverges_ends_and_the_others_go_on(visit):
    page = visit("landscape?landscape=rosenbrock&optimizers=sgd,adam&rates=1,0.1")
    page.take(60)
    assert [racer["diverged"] for racer in page.frame["racers"]] == [True, False]


def test_a_link_keeps_values_that_are_usual_only_elsewhere(visit):
    page = visit("landscape")
    start = page.scene["settings"]["start"]
    page.set(landscape="saddle")
    assert page.scene["settings"]["start"] != start
    page.set(start=start)
    assert visit(page.scene["link"]).scene["settings"] == page.scene["settings"]
