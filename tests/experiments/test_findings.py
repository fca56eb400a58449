import numpy as np
import pytest

from downslope.experiments.findings import Check, Finding, median_is, mostly


def test_a_number_is_judged_by_its_median():
    check = median_is("small", "loss", [0.1, 0.2, 90], "at most", 0.2)
    assert (check.holds, check.measured) == (True, "0.2 (from 0.1 to 90; met on 2 of 3)")
    assert not median_is("small", "loss", [0.1, 0.2, 90], "below", 0.2).holds
    assert not median_is("large", "loss", [0.1, 0.2, 90], "at least", 1).holds


@pytest.mark.parametrize(("n_wins", "holds"), [(14, False), (15, True)])
def test_a_comparison_needs_15_of_20_seeds_and_a_tie_is_no_win(n_wins, holds):
    ours, theirs = np.where(np.arange(20) < n_wins, 1, np.inf), np.full(20, np.inf)
    check = mostly("sooner", "updates", ours, "below", theirs)
    assert (check.holds, check.measured) == (holds, f"on {n_wins} of 20; medians 1 against never")
    assert mostly("later", "updates", theirs, "above", ours).holds == holds


@pytest.mark.parametrize(
    ("held", "verdict"), [((True, True), "holds"), ((True, False), "holds in part"), ((False,), "does not hold")]
)
def test_the_verdict_follows_the_checks(held, verdict):
    assert Finding("", "", "", [Check("", "", "", holds) for holds in held], None, "", []).verdict == verdict
