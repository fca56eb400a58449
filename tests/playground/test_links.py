import random

import numpy as np
import pytest

from downslope.playground import links
from downslope.playground.views import view

START = {
    "network": "network?data=circles&size=50&layers=3&dropout=0.1&optimizers=sgd,adam",
    "landscape": "landscape?",
    "reinforcement": "reinforcement?",
}
CHANGES = {
    "network": [
        {"rates": [0.1, 0.03]},
        {"rates": [100, 0.01]},
        {"batch_size": 10},
        {"l2": 0.01},
        {"racer": 1},
        {"seed": 4},
        {"optimizers": ["rmsprop", "adam"]},
    ],
    "landscape": [{"landscape": "saddle"}, {"turn": 30}, {"start": [1, 1]}, {"optimizers": ["sgd"], "rates": [0.3]}],
    "reinforcement": [{"world": "maze"}, {"world": "cart_pole"}, {"seed": 1}, {"seed": 0}, {"replay": False}],
}


def numbers(page):
    """All that the run has led to."""
    shown = {key: page.frame.get(key) for key in ("steps", "racers", "chosen", "tests", "dots", "best", "link")}
    return {**shown, "earlier": [run["tests"] for run in page.scene.get("earlier", [])]}


def act_at_random(page, name, chance):
    match chance.choice(["run", "run", "run", "set", "set", "edit", "edit", "step", "back", "reset"]):
        case "run":
            page.send(do="go", step=page.frame["steps"] + chance.randint(*(250, 400) if name[0] == "r" else (1, 25)))
        case "back":
            page.send(do="go", step=chance.randint(0, page.frame["steps"]))
        case "edit" if name == "network":
            page.send(do="edit", layer=1, unit=chance.randint(1, 3), input=chance.randint(0, 2), value=chance.random())
        case "set" | "edit":
            page.set(**chance.choice(CHANGES[name]))
        case command:
            page.send(do=command)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", START)
def test_whatever_is_done_its_link_repeats_it_and_the_link_that_was_left_undoes_it(visit, name, seed):
    page, chance, left = visit(START[name]), random.Random(seed), []
    for _ in range(14):
        before = numbers(page)
        act_at_random(page, name, chance)
        assert not (page.notice or {}).get("isError")
        if page.left:
            left.append((page.left["link"], before))
        else:
            assert page.frame["steps"] >= before["steps"]
    np.testing.assert_equal(numbers(visit(page.frame["link"])), numbers(page))
    for link, before in left[:-5:-1]:
        page.open(link)
        np.testing.assert_equal(numbers(page), before)


def test_a_link_holds_only_what_was_changed_in_the_order_of_the_run(visit):
    page = visit("network")
    page.set(layers=[], noise=0.15, optimizers=["sgd", "adam"], rates=[1e-5, 0.02])
    page.take(4)
    for rate in (0.3, 1):
        page.set(rates=[rate, 0.02], speed=3)
    page.send(do="edit", layer=1, unit=1, input=0, value=-2)
    start = "network?speed=3&noise=0.15&layers=&optimizers=sgd:1e-05,adam:0.02"
    assert page.frame["link"] == f"{start}&at=4&optimizers=sgd:1,adam:0.02&w1.1.0.1=-2&at=4"


@pytest.mark.parametrize(
    ("link", "rates"),
    [
        ("network?data=circles&optimizers=sgd,adam", [0.3, 0.01]),
        ("network?rates=3&optimizers=sgd,adam", [3, 0.01]),
        ("Network?Optimizers=SGD, Adam:.1.", [0.3, 0.1]),
        ("landscape?optimizers=adam,sgd,rmsprop,momentum", [0.1, 0.18, 0.1, 0.03]),
        ("landscape?optimizers=adam,sgd&landscape=rosenbrock", [0.1, 0.001]),
    ],
)
def test_each_optimizer_in_a_link_has_its_own_rate(visit, link, rates):
    page = visit(link)
    assert (page.notice, page.scene["settings"]["rates"]) == (None, rates)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ("layers=129", "A layer's width must be a whole number from 1 to 128, not 129."),
        ("layers=1,1,1,1,1,1,1", "from 0 to 6 hidden layers"),
        ("nois=0.1", 'Did you mean "noise"'),
        ("optimizers=sgd,adamm", 'Did you mean "adam"'),
        ("rates=1,2", "as many learning rates as optimizers"),
        ("drawn=1,2", "x, y and a class"),
        ("w9.1.1=1", "no such weight"),
        ("w1.1.1=nan", "A weight must be"),
        ("at=soon", "The step must be"),
    ],
)
def test_a_bad_part_of_a_link_is_explained_and_the_rest_is_followed(visit, part, cause):
    page = visit(f"network?data=blobs&{part}&at=2")
    assert cause in page.notice["text"]
    assert page.frame["link"] == "network?data=blobs&at=2"


def test_the_changes_in_a_run_have_a_limit_that_its_link_keeps_to(visit, monkeypatch):
    monkeypatch.setattr(view, "MAX_CHANGES", 4)
    monkeypatch.setattr(links, "MAX_CHANGES", 4)
    page = visit("network")
    while not page.notice:
        page.take(1)
        page.send(do="edit", layer=1, unit=1, input=0, value=0.5)
    assert "4 changes, which is the limit" in page.notice["text"]
    np.testing.assert_equal(numbers(visit(page.frame["link"])), numbers(page))
