"""The main flows in stock Firefox, through Mozilla's own driver. Unlike headless Chromium, it can hide a tab."""

import time

import pytest
from marionette_driver import By, Keys, Wait
from marionette_driver.marionette import Marionette

from downslope.playground import app
from downslope.playground.tab import Tab


class Firefox:
    def __init__(self, driver, url):
        self.driver, self.url = driver, url

    def find(self, selector):
        return self.driver.find_element(By.XPATH if selector.startswith("/") else By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).get_property("innerText")

    def wait(self, is_done):
        Wait(self.driver, timeout=120).until(lambda _: is_done())

    def settle(self):
        self.wait(lambda: self.find("body").get_attribute("aria-busy") == "false")

    def open(self, link):
        self.driver.navigate("about:blank")
        self.driver.navigate(f"{self.url}#{link}")
        self.settle()

    def press(self, name):
        self.find(f"//button[text()='{name}']").click()
        self.settle()

    def go_to(self, step):
        self.find("#go").clear()
        self.find("#go").send_keys(str(step), Keys.ENTER)
        self.settle()

    def steps(self):
        return int(self.text("#counter").split()[0].replace(",", ""))


@pytest.fixture(scope="module")
def firefox(find_browser, server, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("firefox"))
    binary = find_browser("firefox-esr", "firefox")
    driver = Marionette(bin=binary, port=0, headless=True, workspace=folder, gecko_log=folder, startup_timeout=300)
    try:
        driver.start_session({"strictFileInteractability": False})
        driver.set_window_rect(width=1280, height=800)
        yield Firefox(driver, server.url)
    finally:
        driver.quit(in_app=False, clean=True)


def test_a_race_is_stopped_mended_undone_and_reloaded(firefox):
    firefox.open("network?optimizers=adam,sgd:100")
    firefox.press("Play")
    firefox.wait(lambda: "SGD diverged" in firefox.text("#notices"))
    firefox.press("Run again at a rate of 0.3")
    firefox.wait(lambda: firefox.steps() > 20)
    firefox.press("Pause")
    before = firefox.text("#network-racers")
    firefox.press("Reset")
    assert firefox.text("#network-racers") != before
    firefox.press("Undo")
    assert firefox.text("#network-racers") == before
    firefox.driver.refresh()
    firefox.settle()
    assert firefox.text("#network-racers") == before
    firefox.press("Backpropagation")
    assert "z = Σ w x + b" in firefox.text("#trace")


def test_points_are_drawn_and_a_file_is_learned(firefox, tmp_path):
    firefox.open("network?data=drawn")
    firefox.find("#plane").click()
    firefox.wait(lambda: "drawn=" in firefox.driver.get_url())
    (tmp_path / "mine.csv").write_text(
        "a,b,kind\n" + "".join(f"{i / 7},{i % 5 / 2},{'UV'[i > 20]}\n" for i in range(40))
    )
    firefox.find("#file").send_keys(str(tmp_path / "mine.csv"))
    firefox.wait(lambda: "V" in firefox.text("#legend"))
    firefox.go_to(300)
    assert "100%" in firefox.text("#network-racers")


def test_the_landscape_and_the_maze_are_run_and_back_returns(firefox):
    firefox.open("landscape?turn=45&at=50")
    assert "Leads" in firefox.text("#landscape-racers")
    firefox.press("Reinforcement")
    firefox.press("Maze")
    firefox.go_to(4000)
    assert "The arrows reach the goal" in firefox.text("#stage-verdict")
    firefox.driver.go_back()
    firefox.wait(lambda: firefox.steps() == 0)


def test_a_hidden_tab_rests_and_goes_on_when_it_is_shown(firefox, monkeypatch):
    driver, tab = firefox.driver, Tab()
    monkeypatch.setattr(app, "Tab", lambda _: tab)
    firefox.open("network?")
    firefox.press("Play")
    mine = driver.current_window_handle
    driver.open(type="tab", focus=True)
    driver.switch_to_window(mine, focus=False)
    firefox.wait(lambda: driver.execute_script("return document.hidden"))

    def is_resting():
        steps = tab.view.run.steps
        time.sleep(0.5)
        return tab.view.run.steps == steps

    firefox.wait(is_resting)
    rested = tab.view.run.steps
    assert firefox.text("#play") == "Pause"
    driver.switch_to_window(mine)
    firefox.wait(lambda: firefox.steps() > rested + 50)
