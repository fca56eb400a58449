"""The playground at full speed in headless Chromium: frames a second, the delay of controls, and the spirals."""

import shutil
import sys
from statistics import median

from bench.timing import machine, print_table
from downslope.playground import start
from downslope.playground.controls import FULL_SPEED

CASES = {
    "spirals, 8-8-8": ("network?", {"l2": [0.001, 0], "noise": [0.1, 0]}),
    "a race of four": ("network?optimizers=adam,sgd,momentum,rmsprop&rates=0.01,0.3,0.03,0.01", {"noise": [0.1, 0]}),
    "backpropagation": ("network?panel=backpropagation", {"point": [2, 1]}),
    "128-128": ("network?layers=128,128", {"l2": [0.001, 0], "noise": [0.1, 0]}),
    "six layers of 128": ("network?layers=128,128,128,128,128,128&rates=0.001", {"noise": [0.1, 0]}),
    "landscape": ("landscape?", {"landscape": ["saddle", "canyon"]}),
    "cart-pole": ("reinforcement?", {"replay": [False, True]}),
    "maze": ("reinforcement?world=maze", {"target": [False, True]}),
}

# These run in the page. A frame counts once the page has drawn it.
WAIT = """
    const { session } = await import("/session.js");
    const drawn = (isWanted) => new Promise((resolve) => {
        const listen = ({ detail }) => {
            if (!isWanted(detail)) return;
            session.removeEventListener("frame", listen);
            resolve(detail);
        };
        session.addEventListener("frame", listen);
    });
    const current = () => drawn((frame) => session.isCurrent(frame));
"""
PACE = f"""async () => {{ {WAIT}
    session.send({{ do: "reset" }});
    session.send({{ do: "play" }});
    let [frame, nFrames] = [await current(), 0];
    const began = performance.now();
    for (; frame.isPlaying && performance.now() < began + 2500; nFrames++) {{
        const last = frame;
        frame = await drawn((next) => next !== last);
    }}
    return [nFrames, frame.steps].map((count) => (1000 * count) / (performance.now() - began));
}}"""
DELAY = f"""async (changes) => {{ {WAIT}
    session.send({{ do: "play" }});
    await current();
    await new Promise((resolve) => setTimeout(resolve, 60 * Math.random()));
    const began = performance.now();
    session.set(changes);
    await current();
    return performance.now() - began;
}}"""
SOLVE = f"""async (seed) => {{ {WAIT}
    session.send({{ do: "pause" }});
    session.set({{ seed }});
    await current();
    const began = performance.now();
    session.send({{ do: "play" }});
    const isSolved = (frame) => frame.racers[0].accuracies.every((share) => share > 0.95);
    await drawn((frame) => isSolved(frame) || !frame.isPlaying || performance.now() > began + 5000);
    return isSolved(session.frame) ? (performance.now() - began) / 1000 : Infinity;
}}"""


def visit(page, url: str, link: str) -> None:
    page.goto("about:blank")
    page.goto(f"{url}#{link}&speed={FULL_SPEED}")
    page.click("#step")  # It compiles, if need be.
    page.wait_for_selector("body[aria-busy=false]", timeout=300_000)


def row(page, url: str, name: str) -> list[str]:
    link, controls = CASES[name]
    visit(page, url, link)
    changes = [{setting: value} for setting, values in controls.items() for value in values]
    delays = [page.evaluate(DELAY, changes[turn % len(changes)]) for turn in range(len(changes) + 12)][len(changes) :]
    frames, steps = page.evaluate(PACE)
    return [name, f"{frames:.0f}", f"{steps:,.0f}", f"{median(delays):.0f}", f"{max(delays):.0f}"]


def main() -> None:
    if not (path := shutil.which("chromium")):
        print("Skipped: it needs chromium on the PATH.")
        return
    from playwright.sync_api import sync_playwright

    print(f"{machine()}. Chromium draws without a GPU, on the same cores.\n")
    with start(port=0) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 660})
        header = ["view", "frames a second", "steps a second", "control: median ms", "control: worst ms"]
        print_table(header, (row(page, server.url, name) for name in sys.argv[1:] or CASES))
        visit(page, server.url, "network?")
        seconds = [page.evaluate(SOLVE, seed) for seed in range(1, 21)]
    print(
        f"\nFrom Play until the page shows Adam above 95% on training and test spirals, over 20 seeds: "
        f"median {median(seconds):.2f} s, worst {max(seconds):.2f} s"
    )


if __name__ == "__main__":
    main()
