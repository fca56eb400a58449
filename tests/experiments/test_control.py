from types import SimpleNamespace

import numpy as np

from downslope.experiments.control import largest_fall, recent_lengths


def test_recent_lengths_cover_ten_episodes_and_a_long_one_under_way():
    lengths = np.array([100, *[10] * 10])
    episodes = SimpleNamespace(steps=np.cumsum(lengths))
    assert recent_lengths(episodes, np.array([50, 110, 205, 1200])).tolist() == [50, 55, 10, 100]


def test_a_fall_counts_in_the_second_half_from_any_earlier_high():
    assert largest_fall(np.array([[8, 1, 6, 2], [4, 1, 5, 6]])).tolist() == [0.75, 0]
