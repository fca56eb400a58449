"""How far apart two cores are. In a virtual machine that changes, and with it what a second thread is worth."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.timing import seconds
from downslope.engine.language.machine import load, pause, store
from downslope.engine.language.words import Part, View
from downslope.engine.runtime.buffers import aligned_zeros
from downslope.engine.runtime.plan import Plan

_N_PASSES = 100_000


def _play(part: Part, word: View, first: int) -> None:
    for turn in range(first, _N_PASSES, 2):
        while load(word.address) != turn:
            pause()
        store(word.address, turn + 1)


def core_delay() -> float:
    """The seconds until one thread sees what another has written. It needs two cores."""
    word, players = aligned_zeros((1,), np.int64), [Plan(), Plan()]
    for first, plan in enumerate(players):
        plan.once(_play, word, first)
        plan.seal()
    with ThreadPoolExecutor(2) as pool:
        return seconds(lambda: list(pool.map(Plan.run, players))) / _N_PASSES
