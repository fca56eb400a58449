"""The page in Chromium, driven by its visible labels. It waits for states, so a slow machine only slows it."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import downslope as ds

expect.set_options(timeout=120_000)

FULL = "speed=1000000000"


class Page:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.notice = page.get_by_role("alert")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def open(self, link):
        self.goto(f"{self.url}#{link}")
        self.settle()

    def settle(self):
        self.wait_for_selector("body[aria-busy=false]")

    def control(self, name, role="button"):
        return self.get_by_role(role, name=name, exact=True)

    def press(self, name):
        self.control(name).click()
        self.settle()

    def choose(self, name, text):
        self.control(name, "combobox").select_option(label=text)
        self.settle()

    def steps(self):
        return int(self.inner_text("#counter").split()[0].replace(",", ""))

    def play_past(self, steps):
        self.press("Play")
        while self.steps() < steps:
            assert self.inner_text("#play") == "Pause", self.notice.inner_text()
            self.wait_for_timeout(100)
        self.press("Pause")

    def standings(self):
        """For each racer: training loss and accuracy, then test loss and accuracy."""
        texts = self.locator("#network-racers td").all_inner_texts()
        numbers = [float(text.replace("−", "-").replace("–", "nan").rstrip("%")) for text in texts]
        return [numbers[first : first + 4] for first in range(0, len(numbers), 4)]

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


@pytest.fixture
def page(browser, server):
    with browser.new_context(viewport={"width": 1280, "height": 640}) as context:
        context.set_default_timeout(120_000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        yield Page(page, server.url)
    assert faults == []


def test_the_spirals_are_solved_and_the_downloads_give_the_pages_loss(page):
    page.open("")
    page.get_by_role("slider", name="Speed").press("End")
    for _ in range(5):  # Adam's loss has spikes, and the pause can land on one.
        page.play_past(page.steps() + 5000)
        [(loss, accuracy, _, test_accuracy)] = page.standings()
        if min(accuracy, test_accuracy) > 95:
            break
    assert min(accuracy, test_accuracy) > 95
    net = ds.load(page.download("Model"))
    X, _, y, _ = ds.datasets.split(*ds.datasets.spirals())
    assert net.loss(X, y) == pytest.approx(loss, rel=0.06)
    printed = []
    exec(page.download("Python code").read_text(), {"print": lambda _, value: printed.append(value)})
    assert printed[0] == net.loss(X, y)


def test_four_optimizers_race_from_the_same_start(page):
    page.open(f"network?{FULL}")
    for _ in range(3):
        page.press("+ Race another optimizer")
    expect(page.control("+ Race another optimizer")).to_have_count(0)
    assert page.standings() == page.standings()[:1] * 4
    page.choose("Learning rate 2", "0.00001")
    page.play_past(2000)
    adam, crawler, *_ = page.standings()
    assert adam[0] < crawler[0] / 2
    page.press("Show the network of optimizer 2")
    page.wait_for_url(re.compile("racer=1"))
    page.press("Remove optimizer 2")
    assert (len(page.standings()), page.steps()) == (3, 0)


def test_a_csv_is_learned_and_its_text_stays_text(page):
    page.open(f"network?{FULL}")
    page.upload("bad.csv", "a,b\n1,2\n3,5\n")
    expect(page.notice).to_contain_text("bad.csv needs two columns of numbers")
    page.upload("large.csv", "1" * 5_000_001)
    expect(page.notice).to_contain_text("over the limit of 5 MB")
    rows = [f"{i * 1.5},{i * 7 % 11 / 4},{'<i>low</i>' if i < 30 else 'high'}\n" for i in range(60)]
    page.upload("<i>mine.csv", "<i>size</i>,depth,kind\n" + "".join(rows))
    expect(page.locator("#legend")).to_contain_text("<i>low</i>")
    assert page.locator("i").count() == 0
    page.play_past(500)
    assert page.standings()[0][1] == 100
    left, right = page.colour_at("#plane", 0.2, 0.07), page.colour_at("#plane", 0.9, 0.07)
    assert (left[0] > left[2], right[0] > right[2]) == (True, False)  # orange, and blue
    page.choose("Across", "depth")
    expect(page.control("Up", "combobox")).to_have_value("0")


def test_the_address_restores_the_settings_and_the_drawn_points(page):
    page.open("")
    page.press("Draw")
    page.locator("#plane").click(position={"x": 100, "y": 100})
    page.press("Draw class 1")
    for key in ("ArrowRight", "ArrowRight", "ArrowDown", "Enter"):
        page.locator("#plane").press(key)
    page.press("x₁x₂")
    page.choose("Activation", "SiLU")
    page.control("Units in layer 2", "spinbutton").fill("128")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"drawn=-\d+,\d+,0,20,-10,1&features=x1,x2,product&layers=8,128,8&activation=silu"))
    page.press("Step")
    before = page.standings()[0][:2]
    page.reload()
    page.settle()
    page.press("Step")
    assert page.standings()[0][:2] == before
    expect(page.control("Activation", "combobox")).to_have_value("silu")
    expect(page.control("x₁x₂")).to_have_attribute("aria-pressed", "true")


def test_divergence_pauses_with_an_explanation_and_a_way_back(page):
    page.open(f"network?data=plane&layers=&optimizers=sgd&rates=3&{FULL}")
    page.control("Play").click()
    expect(page.notice).to_contain_text("SGD diverged")
    expect(page.control("Play")).to_be_visible()
    page.press("Start again at a tenth of the rate")
    expect(page.control("Learning rate 1", "combobox")).to_have_value("0.3")
    expect(page.locator("#network-racers td").first).to_have_text(re.compile("^0$|e−"))
    expect(page.notice).to_be_empty()


def test_a_weight_is_edited_and_shows_in_the_backpropagation_step(page):
    page.open("network?layers=1&features=x1")
    box = page.locator("#diagram").bounding_box()
    page.locator("#diagram").click(position={"x": 0.3 * box["width"], "y": box["height"] / 2})  # on the first line
    expect(page.control("from x₁", "spinbutton")).to_be_focused()
    page.keyboard.type("-2.5\n")
    page.keyboard.press("Shift+Tab")
    expect(page.control("bias", "spinbutton")).to_be_focused()
    page.press("Backpropagation")
    expect(page.locator("#trace")).to_contain_text("z = Σ w a + b = (−2.50) ×")
    page.locator("#trace tbody").last.get_by_role("button").click()
    expect(page.locator("#trace")).to_contain_text("δ = a − y")


def test_bad_input_gets_a_message_and_the_page_goes_on(page):
    sockets = []
    page.route_web_socket("**/socket", lambda route: sockets.append(route.connect_to_server()))
    page.open("")
    for message, cause in (("{", "not valid JSON"), (json.dumps({"do": "fly"}), 'no command "fly"')):
        sockets[0].send(message)
        expect(page.notice).to_contain_text(cause)
    width = page.control("Units in layer 1", "spinbutton")
    width.fill("999")
    width.press("Enter")
    expect(page.notice).to_contain_text("from 1 to 128, not 999")
    expect(width).to_have_value("8")
    page.press("Step")
    assert page.steps() == 1


def test_a_click_on_the_landscape_starts_the_optimizers_there(page):
    page.open(f"landscape?{FULL}")
    page.press("Saddle")
    box = page.locator("#map").bounding_box()
    page.locator("#map").click(position={"x": box["width"] / 4, "y": box["height"] / 4})
    expect(page.notice).to_contain_text("2,000 steps")
    start = [float(page.input_value(name)) for name in ("#start-x", "#start-y")]
    assert start == pytest.approx([-1.5, 1], abs=0.03)
    page.settle()
    assert page.colour_at("#map", 1 / 6, 0.5)[:3] == [0xB8, 0x56, 0x9B]  # The last racer lies on the left minimum.


def test_the_agents_learn_and_a_switch_starts_a_run_beside_the_last(page):
    page.open("")
    page.press("Reinforcement")
    for _ in range(2):
        page.get_by_role("slider", name="Speed").press("ArrowRight")
    page.play_past(2000)
    page.control("Replay memory", "checkbox").uncheck()
    expect(page.locator("#runs span")).to_have_text(["now: no replay, target", "earlier: replay, target"])
    assert page.steps() == 0
    page.control("Replay memory", "checkbox").check()
    page.press("Maze")
    page.press("Play")
    expect(page.locator("#stage-caption")).to_contain_text(f"last time {ds.Maze().shortest}.")


@pytest.mark.parametrize(
    "link",
    ["network?optimizers=sgd,sgd,sgd,sgd&rates=1,1,1,1&classes=6", "network?data=drawn", "landscape", "reinforcement"],
)
def test_each_view_fits_a_laptop_and_its_controls_are_named_and_in_the_tab_order(page, link):
    page.open(link)
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [1280, 640]
    roles = re.findall(
        r"- '?(?:button|combobox|slider|spinbutton|checkbox|img)(.?.?)", page.locator("body").aria_snapshot()
    )
    assert set(roles) == {' "'}
    controls = page.locator(":is(button, select, input):visible:enabled")
    controls.evaluate_all("all => all.forEach(each => each.addEventListener('focus', () => each.dataset.reached = 1))")
    for _ in range(controls.count() + 3):
        page.keyboard.press("Tab")
    assert page.locator("[data-reached]").count() == controls.count() > 10
