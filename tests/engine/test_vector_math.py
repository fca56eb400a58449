import math

import numpy as np
import pytest
from scipy import special, stats

from downslope.engine.language.random import below, random_key, uniform
from downslope.engine.language.vector_math import VECTOR_FORMS
from downslope.engine.language.words import simd
from downslope.engine.runtime.plan import Job, Plan

SPECIAL = [0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 1e30, -1e30]


def each(part, function, x):
    for i in simd(part.size):
        x[i] = function(x[i])


def computed(name, values, dtype):
    x = np.resize(values, -(-len(values) // 16) * 16).astype(dtype)
    plan, job = Plan(dtype), Job(len(x), len(x))
    job.call(each, VECTOR_FORMS[name], x)
    plan.add(job)
    plan.run()
    return x[: len(values)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", VECTOR_FORMS)
def test_vector_forms_match_the_library_within_a_few_units_in_the_last_place(name, dtype):
    rng, oracle, is_wave = np.random.default_rng(0), getattr(np, name, special.erf), name in ("sin", "cos")
    largest = {"float32": 1e4, "float64": 1e7}[dtype] if is_wave else 1e30
    sizes = np.exp(rng.uniform(math.log(1e-25), math.log(largest), 20_000))
    ranges = [sizes, -sizes, rng.uniform(-7, 7, 20_000), rng.uniform(-750, 750, 20_000), SPECIAL[: 6 if is_wave else 8]]
    x = np.concatenate(ranges).astype(dtype)
    with np.errstate(all="ignore"):
        expected = oracle(x.astype(np.float64)).astype(dtype)
    about = np.finfo(dtype)
    atol = about.eps if is_wave else 3 * about.tiny
    np.testing.assert_allclose(computed(name, x, dtype), expected, rtol=4 * about.eps, atol=atol)


def draw(part, seed, stream, step, fractions, integers):
    key = random_key(seed, stream, step)
    for i in range(fractions.shape[0]):
        fractions[i], integers[i] = uniform(key, i), below(key, i, 7)


def drawn(*key):
    plan, fractions, integers = Plan(), np.zeros(100_000), np.zeros(100_000, np.int64)
    plan.once(draw, *key, fractions, integers)
    plan.run()
    return fractions, integers


def test_random_numbers_are_uniform_and_independent_across_index_seed_stream_and_step():
    fractions, integers = drawn(0, 0, 0)
    np.testing.assert_array_equal(fractions, drawn(0, 0, 0)[0])
    assert stats.kstest(fractions, "uniform").pvalue > 0.001
    assert len(np.bincount(integers)) == 7
    assert stats.chisquare(np.bincount(integers)).pvalue > 0.001
    others = [np.roll(fractions, lag) for lag in (1, 2, 64)] + [drawn(*key)[0] for key in np.eye(3, dtype=int)]
    assert max(abs(np.corrcoef(fractions, other)[0, 1]) for other in others) < 0.015
