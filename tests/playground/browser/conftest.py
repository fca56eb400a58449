"""The page in Chromium, driven by its visible labels. It waits for states, so a slow machine only slows it."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def find_browser():
    def find(*names):
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        stop = pytest.fail if os.environ.get("DOWNSLOPE_REQUIRE_BROWSER") else pytest.skip
        return stop(f"This test needs {names[0]} on the PATH.")

    return find


@pytest.fixture(scope="package")
def browser(find_browser):
    path = find_browser("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


SETTLED = """() => new Promise((resolve, reject) => {
    const look = () => document.body.getAttribute("aria-busy") === "false" && resolve();
    new MutationObserver(look).observe(document.body, { attributes: true });
    setTimeout(() => reject(new Error("The page stayed busy.")), 120000);
    look();
})"""


class Page:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.notice = page.get_by_role("alert")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def open(self, link):
        self.act(lambda: self.goto(f"{self.url}#{link}"))

    def act(self, navigate):
        """The page hears of a new address only after the browser has moved."""
        self.evaluate("document.body.setAttribute('aria-busy', true)")
        navigate()
        self.settle()

    def settle(self):
        self.evaluate(SETTLED)  # Playwright's own waits poll, and so oversleep.

    def control(self, name, role="button"):
        return self.get_by_role(role, name=name, exact=True)

    def press(self, name):
        self.control(name).click()
        self.settle()

    def choose(self, name, text):
        self.control(name, "combobox").select_option(label=text)
        self.settle()

    def enter(self, name, text):
        self.control(name, "spinbutton").fill(text)
        self.keyboard.press("Enter")
        self.settle()

    def edit_bias(self, text):
        if not self.is_visible("#unit"):
            self.click("#open-unit")
            self.settle()
        self.enter("bias", text)

    def steps(self):
        return int(self.inner_text("#counter").split()[0].replace(",", ""))

    def play_past(self, steps):
        self.press("Play")
        while self.steps() < steps:
            assert self.inner_text("#play") == "Pause", self.notice.inner_text()
            self.wait_for_timeout(100)
        self.press("Pause")

    def play_until(self, notice):
        """A notice shows at once, and the stopped run's numbers only at the next repaint."""
        self.press("Play")
        expect(self.notice).to_contain_text(notice)
        expect(self.locator("#play")).to_have_text("Play")

    def standings(self):
        """For each racer: training loss and accuracy, then test loss and accuracy."""
        texts = self.locator("#network-racers td").all_inner_texts()
        numbers = [float(text.replace("−", "-").replace("–", "nan").rstrip("%")) for text in texts]
        return [numbers[first : first + 4] for first in range(0, len(numbers), 4)]

    def ink(self, canvas, colour):
        """How many pixels have this colour."""
        script = """(c, colour) => {
            const { data } = c.getContext("2d").getImageData(0, 0, c.width, c.height);
            return data.filter((_, i) => i % 4 === 0 && colour.every((value, j) => data[i + j] === value)).length;
        }"""
        return self.locator(canvas).evaluate(script, colour)

    def colour_at(self, canvas, across, down):
        script = "(c, [x, y]) => [...c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data]"
        return self.locator(canvas).evaluate(script, [across, down])

    def download(self, name):
        with self.expect_download() as started:
            self.press(name)
        return Path(started.value.path())

    def upload(self, name, text):
        with self.expect_file_chooser() as chooser:
            self.control("CSV").click()
        chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


@pytest.fixture(scope="package")
def tab(browser):
    """One for all the tests, since a new one is a new process. It comes with a list of what has gone wrong in it."""
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page, faults


@pytest.fixture
def page(tab, server):
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1280, "height": 640})
    yield Page(page, server.url)
    page.evaluate("addEventListener('pagehide', () => sessionStorage.clear())")  # after the page has saved its past
    page.goto("about:blank")
    assert [fault for fault in faults if "net::ERR_" not in str(fault)] == []  # A test stops the server.
