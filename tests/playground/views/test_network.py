import numpy as np
import pytest

import downslope as ds
from downslope.playground.supervised import race

RACE = "network?optimizers=sgd,momentum,rmsprop,adam&rates=0.3,0.03,0.01,0.01"


def losses(page):
    return [racer["losses"] for racer in page.frame["racers"]]


def model(page, tmp_path):
    (tmp_path / "model").write_bytes(page.download("model"))
    return ds.load(tmp_path / "model")


def test_racers_start_alike_and_each_runs_as_it_would_alone(visit):
    page, alone = visit(RACE), visit("network?optimizers=rmsprop")
    page.send(do="edit", layer=2, unit=3, input=4, value=2)
    alone.send(do="edit", layer=2, unit=3, input=4, value=2)
    assert losses(page) == losses(alone) * 4
    page.take(40)
    alone.take(40)
    assert len({train for train, _ in losses(page)}) == 4
    assert losses(page)[2] == losses(alone)[0]


def test_the_rate_changes_a_run_and_the_layers_restart_it(visit):
    page = visit("network")
    page.take(10)
    page.set(rates=[0.1], batch_size=10, l2=0.01)
    assert page.frame["steps"] == 10
    page.set(layers=[4])
    assert page.frame["steps"] == 0


def test_an_edit_reaches_the_weight_that_it_names(visit, tmp_path):
    page = visit("network?layer=2&unit=3")
    page.send(do="edit", layer=2, unit=3, input=5, value=-7.5)
    page.send(do="edit", layer=2, unit=3, input=0, value=0.25)
    net = model(page, tmp_path)
    assert (net.weights[1][4, 2], net.biases[1][2]) == (-7.5, 0.25)
    assert (page.frame["chosen"]["weights"][4], page.frame["chosen"]["bias"]) == (-7.5, 0.25)
    assert page.frame["links"][1][-3:].tolist() == [4, 2, -7.5]


def test_the_surface_is_an_image_of_the_prediction(visit):
    page = visit("network?data=plane&layers=")
    for source, value in enumerate((0, 0.25, 0.75)):
        page.send(do="edit", layer=1, unit=1, input=source, value=value)
    shades = page.frame["racers"][0]["surface"]["shades"].reshape(100, 100) / 127.5 - 1
    corners = [shades[0, 0], shades[0, -1], shades[-1, 0], shades[-1, -1]]
    assert corners == pytest.approx([0.5, 1, -1, -0.5], abs=0.02)


def test_the_backpropagation_step_follows_the_equations(visit, tmp_path):
    page = visit("network?layers=3&activation=tanh&panel=backpropagation&point=7&unit=2")
    page.take(30)
    trace, net = page.frame["trace"], model(page, tmp_path)
    *x, y = page.scene["train"].reshape(-1, 3)[6]
    z = x @ net.weights[0] + net.biases[0]
    delta_out = 1 / (1 + np.exp(-(np.tanh(z) @ net.weights[1] + net.biases[1]))) - y
    delta = net.weights[1] @ delta_out * (1 - np.tanh(z) ** 2)
    hidden = trace["layers"][0]
    expected = {"z": z, "a": np.tanh(z), "delta": delta, "gradients": np.outer(delta, x)}
    for name, values in expected.items():
        np.testing.assert_allclose(hidden[name], values, rtol=1e-4, atol=1e-6)
    assert trace["outgoing"] @ trace["layers"][1]["delta"] * trace["slope"] == pytest.approx(delta[1], rel=1e-4)


@pytest.mark.parametrize("query", ["data=bumps", "data=spirals", "data=plane&activation=selu&panel=backpropagation"])
def test_divergence_pauses_and_the_others_can_go_on(visit, query):
    page = visit(f"network?{query}&optimizers=sgd,adam&rates=100,0.01&speed=1000000000")
    page.play_until_paused()
    assert "SGD diverged" in page.notice["text"]
    steps = page.frame["steps"]
    page.send(do="step")
    assert [racer["failure"] for racer in page.frame["racers"]] == ["diverged", None]
    assert (page.notice, page.frame["steps"], page.frame["leader"]) == (None, steps + 1, 1)
    page.set(rates=[0.01, 0.01])
    assert losses(page) == losses(visit(f"network?{query}&optimizers=sgd:0.01,adam&at={steps + 1}"))


def test_edits_at_the_start_outlast_other_changes_and_one_reset(visit):
    page = visit("network?layer=2&unit=3&w2.3.0=0.25&at=5&w2.3.1=7&at=9")
    page.set(optimizers=["sgd", "adam"], seed=3)
    page.take(2)
    page.send(do="reset")
    assert (page.frame["chosen"]["bias"], page.frame["nEdits"]) == (0.25, 1)
    page.send(do="reset")
    assert (page.frame["chosen"]["bias"], page.frame["nEdits"]) == (0, 0)


@pytest.mark.parametrize(
    "query", ["l2=0.1&rates=1", "initializer=small_random&layers=8,8,8,8,8&activation=tanh&rates=0.1"]
)
def test_a_flat_answer_from_a_penalty_or_from_tiny_weights_is_no_stall(visit, query):
    page = visit(f"network?optimizers=sgd&{query}")
    page.take(2000)
    assert np.ptp(page.frame["racers"][0]["surface"]["shades"]) == 0


def test_a_run_ends_at_its_limit(visit, monkeypatch):
    monkeypatch.setattr(race, "MAX_EPOCHS", 5)
    page = visit("network?speed=1000000000")
    page.play_until_paused()
    assert "limit of 5 epochs" in page.notice["text"]


def test_drawing_starts_from_no_points(visit):
    page = visit("network?data=drawn&panel=backpropagation")
    page.send(do="play")
    assert "no points" in page.notice["text"]
    page.set(drawn=[50, -25, 3])
    page.send(do="step")
    assert (page.notice, page.scene["train"].tolist(), page.scene["sizes"][-1]) == (None, [0.5, -0.25, 3], 4)
