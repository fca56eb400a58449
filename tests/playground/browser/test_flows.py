import re

import pytest
from playwright.sync_api import expect

import downslope as ds

FULL = "speed=1000000000"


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
    page.choose("Optimizer 3", "SOAP")
    page.choose("Optimizer 4", "Muon")
    page.enter("Go to update", "600")
    adam, crawler, *others = page.standings()
    is_leading = [badge.is_visible() for badge in page.locator("#network-racers .lead").all()]
    assert is_leading == [racer == min(adam, *others) for racer in (adam, crawler, *others)]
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


def test_the_page_asks_how_to_read_a_file_and_keeps_it_over_another_set_and_a_reload(page):
    page.open("")
    page.upload(
        "Größe.csv", "Größe;Tiefe;Preis\n" + "".join(f"{i},353;{i % 7 + 1},382;{i * i}03\n" for i in range(1, 30))
    )
    expect(page.notice).to_contain_text("could have a decimal mark or a thousands separator")
    page.press("Decimal comma")
    legend = ["Preis = 103", "Preis = 84,103", "test point"]
    expect(page.locator("#legend span")).to_have_text(legend)
    page.press("Circles")
    page.press("CSV")
    page.enter("Go to update", "300")
    before = page.standings()
    page.act(page.reload)
    expect(page.locator("#counter")).to_contain_text("300 updates")
    assert str(page.standings()) == str(before)
    model = ds.load(page.download("Model"))
    assert model.predict({"Größe": [20.353], "Tiefe": [7.382]}) == pytest.approx([40003], rel=0.1)


def test_the_address_restores_the_settings_and_the_drawn_points(page):
    page.open("")
    page.press("Draw")
    page.locator("#plane").click(position={"x": 100, "y": 100})
    page.press("Draw class 1")
    for key in ("ArrowRight", "ArrowRight", "ArrowDown", "Enter"):
        page.locator("#plane").press(key)
    page.press("x₁x₂")
    page.choose("Activation", "SiLU")
    page.enter("Units in layer 2", "128")
    page.wait_for_url(re.compile(r"drawn=-\d+,\d+,0,20,-10,1&features=x1,x2,product&layers=8,128,8&activation=silu"))
    page.press("Step")
    before = page.standings()[0][:2]
    page.act(page.reload)
    assert (page.steps(), page.standings()[0][:2]) == (1, before)
    expect(page.control("Activation", "combobox")).to_have_value("silu")
    expect(page.control("x₁x₂")).to_have_attribute("aria-pressed", "true")


def test_a_weight_is_edited_and_shows_in_the_backpropagation_step(page):
    page.open("network?layers=1&features=x1")
    box = page.locator("#diagram").bounding_box()
    page.locator("#diagram").click(position={"x": 0.3 * box["width"], "y": box["height"] / 2})  # on the first line
    expect(page.control("from x₁", "spinbutton")).to_be_focused()
    page.keyboard.type("-2.5\n")
    page.keyboard.press("Shift+Tab")
    expect(page.control("bias", "spinbutton")).to_be_focused()
    page.press("Backpropagation")
    expect(page.locator("#trace")).to_contain_text("z = Σ w x + b = (−2.50) ×")
    page.locator("#trace tbody").last.get_by_role("button").click()
    expect(page.locator("#trace")).to_contain_text("δ⁽²⁾ = ∂J/∂z = a⁽²⁾ − y")


def test_bad_input_gets_a_message_and_the_page_goes_on(page):
    page.open("")
    page.evaluate("async () => (await import('/session.js')).session.send({ do: 'fly' })")
    expect(page.notice).to_contain_text('no command "fly"')
    page.enter("Units in layer 1", "999")
    expect(page.notice).to_contain_text("A layer's width must be a whole number from 1 to 128, not 999.")
    expect(page.control("Units in layer 1", "spinbutton")).to_have_value("8")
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


def test_the_canyon_is_turned_off_its_axes(page):
    page.open("landscape?optimizers=sgd,adam&at=100")
    straight = page.locator(".standing:visible").all_inner_texts()
    expect(page.locator("#landscape .racer:has(.lead:visible) select").first).to_have_value("adam")
    for _ in range(4):
        page.get_by_role("slider", name="Turn").press("ArrowRight")
    page.enter("Go to step", "100")
    expect(page.locator("#formula")).to_contain_text("turned by 45°")
    assert page.locator(".standing:visible").first.inner_text() == straight[0]
    expect(page.locator("#landscape .racer:has(.lead:visible) select").first).to_have_value("sgd")


def test_the_agents_learn_and_a_switch_starts_a_run_beside_the_last(page):
    page.open("")
    page.press("Reinforcement")
    page.get_by_role("slider", name="Speed").press("ArrowRight")
    page.play_past(1000)
    page.control("Replay memory", "checkbox").uncheck()
    expect(page.locator("#runs span")).to_contain_text(["now: no replay, target", "earlier: replay, target"])
    assert page.steps() == 0


def test_the_maze_says_when_its_path_is_shortest(page):
    page.open("reinforcement?world=maze")
    expect(page.locator("#stage-verdict")).to_contain_text("From the start, the arrows lead")
    page.enter("Go to step", "6000")
    expect(page.locator("#stage-verdict")).to_contain_text(f"in {ds.Maze().shortest} steps. That is a shortest path.")


def test_step_moves_the_cart_and_the_best_policy_can_be_watched(page):
    page.open("reinforcement?at=3000")
    expect(page.locator("#world-lesson")).to_contain_text("Expect the agent to forget")
    page.play_past(3001)
    pictures = set()
    for _ in range(3):
        page.press("Step")
        pictures.add(page.locator("#stage").evaluate("canvas => canvas.toDataURL()"))
    assert len(pictures) == 3
    steps = page.steps()
    page.press("Best so far")
    page.press("Play")
    expect(page.locator("#stage-caption")).to_contain_text(re.compile(r"The policy of step .* Return \d\d"))
    assert page.steps() == steps
    assert ds.load(page.download("Download the policy")).sizes == (4, 16, 16, 2)


def test_the_working_of_backpropagation_adds_up_as_it_is_written(page):
    page.open("network?data=blobs&layers=&panel=backpropagation&w1.1.1=12&w1.1.2=12")
    for point in "12":
        page.enter("Training point", point)
        point, activation, _, backward, _ = page.locator("#trace dd").all_inner_texts()
        a, y, delta = (
            float(text.replace("−", "-")) for text in re.search(r"= (\S+) − (\d) = (\S+)$", backward).groups()
        )
        assert 0 < abs(delta) < 0.01
        assert a - y == pytest.approx(delta, rel=0.06)
        assert f"J = −ln{' a⁽¹⁾' if y else '(1 − a⁽¹⁾)'} =" in point
        assert "σ′(z) = σ(z) (1 − σ(z))" in activation
    page.choose("Classes", "3")
    point = page.locator("#trace dd").first.inner_text()
    y, unit = re.search(r"y = \((\d, \d, \d)\).* of unit (\d)", point).groups()
    assert y.split(", ").index("1") + 1 == int(unit)
    formulas = page.request.get(f"{page.url}network/working.js").text()
    for option in page.control("Activation", "combobox").locator("option").all():
        assert f"  {option.get_attribute('value')}: [" in formulas


@pytest.mark.parametrize(
    "link",
    ["network?optimizers=sgd,sgd,sgd,sgd&rates=1,1,1,1&classes=6", "network?data=drawn", "landscape", "reinforcement"],
)
def test_each_view_fits_a_projector_and_a_laptop_and_its_controls_are_named_and_in_the_tab_order(page, link):
    page.open(link)
    for width, height in [(1024, 680), (1280, 640)]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator("main:visible").evaluate("main => main.scrollHeight - main.clientHeight") == 0
    roles = re.findall(
        r"- '?(?:button|combobox|slider|spinbutton|checkbox|img)(.?.?)", page.locator("body").aria_snapshot()
    )
    assert set(roles) == {' "'}
    controls = page.locator(":is(button, select, input):visible:enabled")
    controls.evaluate_all("all => all.forEach(each => each.addEventListener('focus', () => each.dataset.reached = 1))")
    for _ in range(controls.count() + 3):
        page.keyboard.press("Tab")
    assert page.locator("[data-reached]").count() == controls.count() > 10
