"""scikit-learn's row order: each epoch shuffles the order of the one before with `RandomState.shuffle`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from downslope.engine import Array
from downslope.engine.language.words import Part, View
from downslope.training.recipe import Shuffler

_N_WORDS, _LAG = 624, 397  # of the Mersenne Twister, MT19937
_PICKS, _USED = _N_WORDS, 2 * _N_WORDS  # In the state, its words are followed by scratch, and by how many are used.


class Reshuffle:
    """For `Recipe.shuffle`, with any generator."""

    def restart(self, generator: np.random.RandomState, n_rows: int) -> None:
        self._generator, self._order = generator, np.arange(n_rows)

    def __call__(self, epoch: int) -> Array:
        self._generator.shuffle(self._order)
        return self._order


class TwisterShuffle(Shuffler):
    """The same orders without a return to Python, which costs as much as a whole epoch of a small table."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.kernel, self.state = _shuffle, np.zeros(_USED + 1, np.int64)
        self.state[:_N_WORDS], self.state[_USED] = state["key"], state["pos"]


@contextmanager
def orders_from(generator: np.random.RandomState, n_rows: int) -> Iterator[Reshuffle | TwisterShuffle]:
    """The quickest shuffle for a fit. Afterwards the generator is as far on as if it had drawn the orders itself."""
    before: Any = generator.get_state(legacy=False)
    if before["bit_generator"] != "MT19937" or n_rows > 2**32:
        plain = Reshuffle()
        plain.restart(generator, n_rows)
        yield plain
        return
    twister = TwisterShuffle(before["state"])
    try:
        yield twister
    finally:
        now: Any = generator.get_state(legacy=False)
        # If a callback or another thread has drawn from it meanwhile, setting it could repeat their numbers.
        if all(np.array_equal(now["state"][name], before["state"][name]) for name in ("key", "pos")):
            now["state"] = {"key": twister.state[:_N_WORDS].astype(np.uint32), "pos": int(twister.state[_USED])}
            generator.set_state(now)


def _shuffle(part: Part, words: View, order: View) -> None:
    """From the last place down, swap place i with one from 0 to i. A draw is cut to i's bits, and dropped if above."""
    i, at, mask = order.shape[0] - 1, words[_USED], 0xFFFFFFFF
    while i > 0:
        if at == _N_WORDS:
            _twist(words)
            at = 0
        while mask >> 1 >= i:
            mask >>= 1
        top = i
        while at < _N_WORDS and i > mask >> 1:  # Which draws are dropped cannot be foreseen, so this has no branch.
            pick = words[_PICKS + top - i] = _temper(words[at]) & mask
            i -= pick <= i
            at += 1
        for k in range(top - i):
            pick = words[_PICKS + k]
            order[top - k], order[pick] = order[pick], order[top - k]
    words[_USED] = at


def _twist(words: View) -> None:
    for k in range(_N_WORDS - _LAG):
        words[k] = _next_word(words[k], words[k + 1], words[k + _LAG])
    for k in range(_N_WORDS - _LAG, _N_WORDS - 1):
        words[k] = _next_word(words[k], words[k + 1], words[k + _LAG - _N_WORDS])
    words[_N_WORDS - 1] = _next_word(words[_N_WORDS - 1], words[0], words[_LAG - 1])


def _next_word(word: int, following: int, lagged: int) -> int:
    joined = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return lagged ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF)


def _temper(word: int) -> int:
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)
