import json
import re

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
    "a missing layer": ('{"do": "edit", "layer": 9, "unit": 1, "input": 1, "value": 0}', "no such weight"),
    "no step to go to": ('{"do": "go", "step": ""}', "The update must be a whole number from 0"),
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
            assert re.match("[A-Z][^_]* (must|cannot) be ", page.notice["text"])
            assert len(page.notice["text"]) < 300
            assert page.scene["settings"] == before


@pytest.mark.parametrize("view", VIEWS)
def test_every_choice_on_offer_works_and_survives_in_the_link(visit, view):
    page = visit(view)
    for name, about in page.scene["controls"].items():
        is_switch = isinstance(about["default"], bool)
        for value in about.get("labels") or (not about["default"],) * is_switch or about.get("stops", [])[::3]:
            if value not in ("file", "drawn", "best"):
                page.send(do="open", link=f"{view}?")
                page.set(**{name: value})
                page.send(do="reset")
                page.send(do="step")
                assert (page.notice, page.frame["steps"], page.scene["settings"][name]) == (None, 1, value)
                assert visit(page.frame["link"].partition("at=")[0]).scene["settings"] == page.scene["settings"]


def test_a_view_is_as_it_was_left(visit):
    page = visit("network?data=blobs")
    page.take(5)
    page.send(do="open", link="landscape")
    page.send(do="open", link="network")
    assert (page.scene["settings"]["data"], page.frame["steps"]) == ("blobs", 5)


def test_a_view_that_was_left_before_a_reload_is_followed_when_it_is_opened(visit):
    page = visit("network")
    page.send(do="open", link="landscape", saved="landscape?turn=30&at=7")
    assert (page.scene["settings"]["turn"], page.frame["steps"], page.left) == (30, 7, None)


def test_a_run_that_was_ended_comes_back_without_being_run_again(visit):
    page = visit("network?at=30")
    run = page.tab.view.run
    page.set(layers=[3])
    page.open(page.left["link"])
    assert (page.tab.view.run, page.frame["steps"]) == (run, 30)


def test_what_is_only_on_show_and_the_rest_of_a_drag_are_not_undone_one_by_one(visit):
    page = visit("network?at=3")
    page.set(speed=1, panel="backpropagation")
    assert page.left is None
    page.send(do="set", settings={"noise": 0.1}, by="drag")
    assert page.left is None


def test_a_control_of_the_view_that_is_being_left_does_not_reach_the_next(visit):
    page = visit("network")
    page.raw('{"do": "open", "link": "reinforcement"}', '{"do": "set", "view": "network", "settings": {"seed": 5}}')
    assert (page.notice, page.scene["settings"]["seed"]) == (None, 0)


def test_a_pause_ends_the_way_to_a_far_update(visit):
    page = visit("network")
    page.tab.work([json.dumps({"do": "go", "step": 10**9})])
    page.send(do="pause")
    assert (page.frame["isPlaying"], page.left["link"]) == (False, "network?at=1000000000")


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
        page.tab.view.run.steps += most

    monkeypatch.setattr(tab_module, "perf_counter", lambda: now)
    page = visit("network?speed=1000000000")
    monkeypatch.setattr(page.tab.view, "advance", advance)
    page.send(do="play")
    for _ in range(150):
        now += 0.02
        page.raw()
    assert 300 < min(calls[-10:]) <= max(calls) < 2000
