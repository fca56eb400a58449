import pytest

STOPS = {
    "at=1500&rates=10&at=1600": ("diverged by update 1,50", "rate of 10 is too high", "Go back to a rate of 0.01"),
    "data=plane&optimizers=sgd:100&at=9": ("diverged by update 1.", "rate of 100 is too high", "rate of 0.3"),
    "l2=0.00001&rates=1&at=99": ("stalled", "rate of 1 is too high", "rate of 0.01"),
    "w1.1.1=0.5&rates=10&at=9": ("diverged", "rate of 10 is too high", "rate of 0.01"),
    "layers=8,1,8&at=99": ("stalled", "From layer 2 on", "Widen layer 2"),
    "layers=8,1&at=99": ("stalled", "luck of the initial weights", "Widen layer 2"),
    "layers=1&at=5&w1.1.0=-9&at=99": ("stalled", "set by hand at update 5", "Take that edit back"),
    "data=plane&optimizers=sgd&at=99&w3.1.0=20&at=200": ("diverged", "set by hand", "Take that edit back"),
    "data=bumps&layers=2&optimizers=sgd:1&l2=0.1&at=5000": ("stalled", "penalty", "without the penalty"),
    "optimizers=adam:10,adam:100&at=9": ("Adam and Adam diverged", "too high", "a rate of 0.01"),
    "l1=0.1&at=300": ("stalled", "penalty", "without the penalty"),
    "l2=0.1&at=300": ("stalled", "penalty", "without the penalty"),
    "optimizers=sgd&at=50&l1=0.1&at=300": ("stalled", "penalty", "without the penalty"),
    "data=circles&initializer=constant&at=99": ("stalled", "begin equal stay equal", "random weights"),
    "data=circles&layers=1&seed=2&at=150": ("stalled", "Even at a usual rate", "Widen layer 1"),
    "layers=8,1&at=99&batch_size=10&at=200": ("stalled by update 21", "luck of the initial weights", "Widen layer 2"),
}


@pytest.mark.parametrize("query", STOPS)
def test_a_stop_names_its_cause_and_the_remedy_works_at_once(visit, query):
    page, (symptom, cause, remedy) = visit(f"network?{query}"), STOPS[query]
    assert symptom in page.notice["text"]
    assert cause in page.notice["text"]
    assert remedy in page.notice["remedy"]["label"]
    end = page.frame["steps"] + 1000
    page.open(f"{page.notice['remedy']['link']}&at={end}")
    assert (page.notice, page.frame["steps"]) == (None, end)


@pytest.mark.parametrize("query", ["data=plane&w4.1.0=20", "data=plane&at=50&w4.1.0=20", "at=50&w4.1.0=1000"])
def test_the_loss_that_an_edit_makes_is_no_divergence(visit, query):
    page = visit(f"network?{query}&at=150")
    assert (page.notice, page.frame["steps"]) == (None, 150)


@pytest.mark.parametrize("query", ["l2=0.01", "activation=sigmoid&l2=0.0001", "data=regions&layers=&l2=0.01"])
def test_a_penalty_that_leaves_a_plateau_is_no_stall(visit, query):
    page = visit(f"network?{query}&at=1000")
    assert (page.notice, page.frame["steps"]) == (None, 1000)


def test_a_stopped_run_is_explained_again_and_never_restarted_by_play_or_step(visit):
    page = visit("network?layers=8,1&at=99")
    steps = page.frame["steps"]
    for command in ("step", "play"):
        page.send(do=command)
        assert (page.frame["steps"], page.frame["isPlaying"], "stalled" in page.notice["text"]) == (steps, False, True)
