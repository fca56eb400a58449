"""Work is not lost, stops are explained, links say all, and the page is neither dead nor covered."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from downslope.playground import start

ORANGE = [0xD5, 0x5E, 0x00]


def test_a_race_goes_on_when_one_has_diverged_and_anothers_rate_changes(page):
    page.open("network?optimizers=adam,sgd:100")
    page.play_until("SGD diverged")
    assert page.ink("#losses", ORANGE) > 10
    page.play_past(50)
    steps = page.steps()
    page.choose("Learning rate 1", "0.003")
    assert page.steps() == steps
    page.choose("Learning rate 2", "0.3")
    assert (page.steps(), page.locator(".failure").all_inner_texts()) == (steps, ["", ""])


def test_edits_outlast_a_change_of_optimizer_and_revive_a_stalled_network(page):
    page.open("network?layers=1")
    page.edit_bias("-9")
    page.choose("Optimizer 1", "SGD")
    expect(page.control("bias", "spinbutton")).to_have_value("-9")
    page.play_until("What was set by hand at update 0")
    steps = page.steps()
    page.edit_bias("1")
    page.press("Step")
    assert page.steps() == steps + 1
    expect(page.notice).to_be_empty()


def test_undo_goes_back_over_a_link_a_clear_and_a_whole_stroke(page):
    page.open("network?data=drawn")
    box = page.locator("#plane").bounding_box()
    page.mouse.move(box["x"] + 80, box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 160, box["y"] + 80, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile(r"drawn=(-?\d+,){14}0$"))
    mine = page.page.url
    page.open("network?data=drawn&drawn=1,2,1")
    page.press("Clear")
    for button, link in [("Undo", "drawn=1,2,1"), ("Undo", mine), ("Undo", "?data=drawn"), ("Redo", mine)]:
        page.press(button)
        page.wait_for_url(re.compile(f"{re.escape(link)}$"))


def test_back_and_a_reload_keep_every_view(page):
    page.open("landscape?turn=30&at=20")
    page.press("Network")
    page.enter("Go to update", "40")
    before = page.standings()
    page.choose("Activation", "Tanh")
    expect(page.notice).to_have_text("Undo returns to the run of 40 updates.")
    page.act(page.go_back)
    assert (page.steps(), page.standings()) == (40, before)
    page.play_past(41)
    steps, before = page.steps(), page.standings()
    page.act(page.reload)
    assert (page.steps(), page.standings()) == (steps, before)
    page.press("Landscape")
    assert (page.steps(), "turned by 30°" in page.inner_text("#formula")) == (20, True)


def test_the_runs_being_compared_outlast_reset_another_world_and_stubs(page):
    page.open("reinforcement?at=3000")
    page.press("Reset")
    for rate in ("0.001", "0.01", "0.03", "0.1"):
        page.choose("Learning rate", rate)
        page.enter("Go to step", "250")
    page.press("Maze")
    page.press("Cart-pole")
    assert page.steps() == 250
    expect(page.locator("#runs span").last).to_contain_text("earlier: replay, target, rate 0.003")


def test_a_rate_raised_during_a_run_is_caught_and_taken_back(page):
    page.open("network?at=300")
    page.choose("Learning rate 1", "10")
    page.play_until(re.compile("diverged by update 30.*rate of 10 is too high"))
    page.press("Go back to a rate of 0.01")
    expect(page.control("Learning rate 1", "combobox")).to_have_value("0.01")
    expect(page.locator("#counter")).to_contain_text(re.compile("^[4-9]"))
    expect(page.notice).to_be_empty()


def test_a_penalty_that_flattens_the_network_is_named_and_lifted(page):
    page.open("network?l1=0.1&at=300")
    expect(page.notice).to_contain_text(re.compile("stalled.*The penalty has pulled"))
    page.press("Run again without the penalty")
    expect(page.control("L1", "combobox")).to_have_value("0")
    expect(page.control("Pause")).to_be_visible()


def test_a_copied_link_repeats_a_run_with_its_changes_in_another_tab(page, server):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.open("network?data=circles&optimizers=sgd,adam&nois=1")
    expect(page.notice).to_contain_text('Did you mean "noise"?')
    page.enter("Go to update", "20")
    page.choose("Learning rate 2", "0.1")
    page.edit_bias("2")
    page.play_past(40)
    page.press("Copy link")
    expect(page.notice).to_contain_text("copied")
    link = page.evaluate("navigator.clipboard.readText()")
    with page.context.new_page() as tab:
        other = type(page)(tab, server.url)
        other.open(link.removeprefix(f"{server.url}#"))
        assert (other.steps(), other.standings()) == (page.steps(), page.standings())


def test_the_page_waits_for_a_stopped_server_and_goes_on_where_it_was(page):
    with start(port=0) as first:
        page.url = first.url
        page.open("network?at=30")
        before = page.standings()
    expect(page.notice).to_contain_text("server has stopped")
    assert (page.notice.get_by_role("button").count(), page.locator("[inert] #play").count()) == (0, 1)
    with start(urlsplit(first.url).port):
        expect(page.notice).to_be_empty()
        page.settle()
        assert page.standings() == before
        page.press("Step")
        assert page.steps() == 31


COVERED = """controls => controls.filter((control) => {
    control.focus();
    const { x, y, width, height } = control.getBoundingClientRect();
    return !control.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}).map((control) => control.outerHTML)"""


@pytest.mark.parametrize(
    "link", ["network?optimizers=sgd:100,adam&panel=backpropagation&at=5", "landscape?rates=1&at=5", "reinforcement?x"]
)
def test_with_a_message_on_show_no_control_is_covered_at_any_width(page, link):
    page.open(link)
    expect(page.notice).not_to_be_empty()
    for width in (400, 700, 1024, 1400):
        page.set_viewport_size({"width": width, "height": 700})
        overflow = "all => all.map((part) => part.scrollWidth - part.clientWidth)"
        assert page.locator("html, main:visible").evaluate_all(overflow) == [0, 0]
        assert page.locator(":is(button, select, input):visible:enabled").evaluate_all(COVERED) == []
