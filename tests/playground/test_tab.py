import json

import pytest

from downslope.playground import tab as tab_module
from downslope.playground.views import VIEWS

MALFORMED = {
    "not JSON": ("{", "not valid JSON"),
    "empty": (b"", "not valid JSON"),
    "not text": (b"\x02\0\0\0\xff\xfe", "not valid JSON"),
    "deeply nested": ("[" * 50_000, "not valid JSON"),
    "too long": (" " * 200_000, "over the limit"),
    "a list": ("[1]", "not a JSON object"),
    "no command": ("{}", 'no command "None"'),
    "an odd command": ('{"do": ["play"]}', "no command"),
    "no settings": ('{"do": "set"}', "must be a JSON object"),
    "an unknown view": ('{"do": "open", "link": "netwrk"}', 'Did you mean "network"'),
    "an unknown download": ('{"do": "download", "what": {}}', "A download cannot be"),
    "a missing layer": ('{"do": "edit", "layer": 9, "unit": 1, "input": 1, "value": 0}', "from 1 to 4, not 9"),
    "a weight of NaN": ('{"do": "edit", "layer": 1, "unit": 1, "input": 1, "value": NaN}', "A weight must be"),
}


@pytest.mark.parametrize(("message", "cause"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_message_is_explained_and_the_run_goes_on(visit, message, cause):
    page = visit("network")
    page.send(do="step")
    page.raw(message)
    assert cause in page.notice["text"]
    page.send(do="step")
    assert (page.notice, page.frame["steps"]) == (None, 2)


@pytest.mark.parametrize("view", VIEWS)
def test_every_setting_refuses_every_wrong_kind_of_value(visit, view):
    page = visit(view)
    before = page.scene["settings"]
    for name in before:
        for value in (None, "", "x" * 999, -1e9, 10**400, float("nan"), {}, [[]], [None] * 3):
            page.set(**{name: value})
            assert name in page.notice["text"]
            assert len(page.notice["text"]) < 300
            assert page.scene["settings"] == before


@pytest.mark.parametrize("view", VIEWS)
def test_every_choice_on_offer_works_and_survives_in_the_link(visit, view):
    page = visit(view)
    for name, about in page.scene["controls"].items():
        is_switch = isinstance(about["default"], bool)
        for value in about.get("labels") or (not about["default"],) * is_switch or about.get("stops", [])[::3]:
            if value not in ("file", "drawn"):
                page.send(do="open", link=f"{view}?")
                page.set(**{name: value})
                page.send(do="reset")
                page.send(do="step")
                assert (page.notice, page.frame["steps"], page.scene["settings"][name]) == (None, 1, value)
                assert visit(page.scene["link"]).scene["settings"] == page.scene["settings"]


def test_a_link_holds_only_what_was_changed(visit):
    page = visit("network")
    page.set(layers=[], noise=0.15, optimizers=["sgd", "adam"], rates=[1e-5, 0.02])
    assert page.scene["link"] == "network?noise=0.15&layers=&optimizers=sgd,adam&rates=1e-05,0.02"
    assert visit(page.scene["link"]).scene["sizes"] == [2, 1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("layers=129", "from 1 to 128, not 129"),
        ("layers=1,1,1,1,1,1,1", "from 0 to 6 values"),
        ("nois=0.1", 'Did you mean "noise"'),
        ("optimizers=sgd,adam", "one learning rate for each"),
        ("drawn=1,2", "x, y and a class"),
    ],
)
def test_a_bad_link_is_explained_and_opens_the_defaults(visit, query, cause):
    page = visit(f"network?{query}")
    assert cause in page.notice["text"]
    assert page.scene["link"] == "network?"


def test_a_view_is_as_it_was_left(visit):
    page = visit("network?data=blobs")
    page.take(5)
    page.send(do="open", link="landscape")
    page.send(do="open", link="network")
    assert (page.scene["settings"]["data"], page.frame["steps"]) == ("blobs", 5)


@pytest.mark.parametrize("speed", [1, 30, 3000])
def test_the_speed_is_steps_a_second(visit, monkeypatch, speed):
    now = 0.0
    monkeypatch.setattr(tab_module, "perf_counter", lambda: now)
    page = visit(f"network?speed={speed}")
    page.send(do="play")
    for _ in range(100):
        now += 0.02
        page.raw()
    assert page.frame["steps"] == pytest.approx(1 + 2 * speed, rel=0.03, abs=0.5)


def test_training_rests_while_the_page_draws_nothing(visit):
    tab = visit("network?speed=1000000000").tab
    tab.work([json.dumps({"do": "play"})])
    while tab.idle_seconds() is not None:
        tab.work([])
    assert tab.work([]) == []
    tab.work([json.dumps({"do": "seen"})] * 2)
    assert tab.idle_seconds() is not None


@pytest.mark.parametrize(("first_call", "overheads"), [(0.001, [0.012]), (5, [0.012]), (0.003, [0.003, 0.02, 0.03])])
def test_full_speed_is_found_after_compiling_and_on_a_busy_machine(visit, monkeypatch, first_call, overheads):
    """Each call after the first costs one of the overheads, and 10 µs a step."""
    now, calls = 0.0, []

    def advance(most):
        nonlocal now
        now += overheads[len(calls) % len(overheads)] + 1e-5 * most if calls else first_call
        calls.append(most)
        return most

    monkeypatch.setattr(tab_module, "perf_counter", lambda: now)
    page = visit("network?speed=1000000000")
    monkeypatch.setattr(page.tab.view, "advance", advance)
    page.send(do="play")
    for _ in range(150):
        now += 0.02
        page.raw()
    assert 300 < min(calls[-10:]) <= max(calls) < 2000
