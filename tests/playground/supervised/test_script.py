import pytest

HOSTILE = '"a\nraise SystemExit","b\r\'\'\'",y\n' + "".join(
    f'{i * 0.37},{i * i % 7 - 0.5},"{"AB"[i % 2]}\nraise SystemExit"\n' for i in range(30)
)


def run(page):
    """The losses that the exported code prints."""
    printed = []
    exec(page.download("code").decode("ascii"), {"print": lambda _, value: printed.append(value)})
    return printed


def shown(page):
    return [loss for loss in page.frame["racers"][page.frame["racer"]]["losses"] if loss is not None]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "data=regions&classes=4&noise=0.1&seed=7&dropout=0.2&features=x2,product,sin_x1&loss=squared_error",
        "data=bumps&test_share=0&initializer=constant&activation=tanh&optimizers=sgd,nesterov&rates=0.1,0.03&racer=1",
        "data=drawn&drawn=10,-20,0,35,40,1,-70,5,2,-1,99,1&optimizers=adamw",
    ],
)
def test_the_code_gives_the_pages_loss_after_any_changes(visit, query):
    page = visit(f"network?{query}")
    assert run(page) == shown(page)
    page.take(53)
    page.set(rates=[0.003] * len(page.frame["racers"]), batch_size=20, l1=0.001, l2=0.01)
    page.take(31)
    page.send(do="edit", layer=2, unit=3, input=1, value=-0.7)
    page.send(do="edit", layer=1, unit=2, input=0, value=0.1)
    assert run(page) == shown(page)
    page.take(17)
    assert run(page) == shown(page)
    assert page.download("code").count(b"ds.train(") == 3


def test_the_code_of_a_diverged_run_ends_where_the_page_does(visit):
    page = visit("network?data=bumps&optimizers=sgd&rates=3&speed=1000000000")
    page.play_until_paused()
    assert run(page) == shown(page)


def test_a_files_text_stays_text(visit):
    page = visit("network")
    page.upload(HOSTILE)
    page.take(20)
    assert "raise SystemExit" in page.scene["classes"][0]
    assert run(page) == shown(page)
