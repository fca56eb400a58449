import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from downslope.options import advice, as_argument, as_flag, only, option, spelling


@pytest.mark.parametrize(
    ("name", "value", "flag", "argument"),
    [
        ("drop", None, "--drop", "drop="),
        ("task", "regression", "--task regression", 'task="regression"'),
        ("header", False, "--no-header", "header=False"),
        ("missing", -200, "--missing=-200", "missing=-200"),
        ("time_limit", 5, "--time-limit 5", "time_limit=5"),
    ],
)
def test_each_interface_spells_its_own_options(name, value, flag, argument):
    with spelling(as_flag), ThreadPoolExecutor(1) as other_thread:
        assert option(name, value) == flag
        assert other_thread.submit(option, name, value).result() == argument
    assert option(name, value) == argument


def test_a_value_can_be_pasted():
    name = 'it\'s "$(date)" {0}'
    assert shlex.split(advice("{}", as_flag("drop", name))) == ["--drop", name]
    assert eval(f"dict({as_argument('drop', name)})") == {"drop": name}


def test_advice_needs_the_options_that_it_names():
    with spelling(only({"group": "groups"})):
        assert advice("Give {}.", option("group")) == " Give groups=."
        assert advice("Give {} or {}.", option("group"), option("task")) == ""
        assert advice("Give {}.", option("task"), otherwise="Mend it.") == " Mend it."
