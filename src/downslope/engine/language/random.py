"""Random numbers for kernels. Each is a function of (seed, stream, step, index), so threads and pauses change none."""

import numpy as np

from downslope.engine.language.machine import hash32
from downslope.engine.language.words import Real, real

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
_HALF, _LOWER = np.uint64(32), np.uint64(0xFFFFFFFF)


def _split_mix(key: int, index: int) -> int:
    """Output number `index` of the SplitMix64 generator that starts from `key`."""
    x = np.uint64(key) + (np.uint64(index) + np.uint64(1)) * _GOLDEN
    x = (x ^ (x >> np.uint64(30))) * _FIRST
    x = (x ^ (x >> np.uint64(27))) * _SECOND
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


def random_key(seed: int, stream: int, step: int) -> int:
    """The key to the numbers of one step of one stream."""
    return _split_mix(_split_mix(_split_mix(seed, 0), stream), step)


def uniform(key: int, index: int) -> Real:
    """A multiple of 2⁻²⁴ in [0, 1), the same in both precisions. It vectorizes."""
    return real(hash32(key, index)) * 2.0**-24


def below(key: int, index: int, n: int) -> int:
    """An integer in [0, n): the upper half of a 128-bit product, less one carry, from parts that vectorize."""
    x, size = np.uint64(_split_mix(key, index)), np.uint64(n)
    high, low = x >> _HALF, x & _LOWER
    result = (high * (size & _LOWER) + (low * (size & _LOWER) >> _HALF) >> _HALF) + high * (size >> _HALF)
    return np.int64(result + (low * (size >> _HALF) >> _HALF))  # type: ignore[return-value]
