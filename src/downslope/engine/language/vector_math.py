"""exp, log, tanh, sin and their kin as polynomials without calls or tables, so that loops over them vectorize.

The compiler uses these wherever a kernel or a user's rule calls the function of that name in `math` or NumPy.
Each is within a few units in the last place. `exp` flushes results below about 2e-38 (4e-308 in float64) to 0, and
`sin` and `cos` are accurate for |x| up to 1e4 (1e7 in float64) and only stay within [−1, 1] beyond.
"""

import math
from math import factorial

from downslope.engine.language.machine import by_precision, negate_if_odd, polynomial, power_of_two, split_exponent
from downslope.engine.language.words import Real

# Taylor coefficients, for float32 and for float64, of (eʳ − 1) / r in r, of 2 atanh(s) / s in s², of sin(r) / r in r²
# and of erf(x) / x in x².
_EXP = tuple(1 / factorial(k + 1) for k in range(13))
_LOG = tuple(2 / (2 * k + 1) for k in range(11))
_SIN = tuple((-1) ** k / factorial(2 * k + 1) for k in range(11))
_ERF = tuple((-1) ** k * 2 / (math.sqrt(math.pi) * factorial(k) * (2 * k + 1)) for k in range(12))
_EXP_32, _LOG_32, _SIN_32, _ERF_32 = _EXP[:7], _LOG[:5], _SIN[:7], _ERF[:6]

# Chebyshev fits of erfc(x) exp(x²) in 2 / (2 + x) − ½, for x from ½ to where erf rounds to 1.
# fmt: off
_ERFC_32 = (
    0.2553956157569676, 0.8543707728818773, 0.9666632799591326, 0.6319324687010315, 0.057234089021748556,
    -0.22329319491872332, 0.0007821615273526922,
)
_ERFC = (
    0.2553956763105059, 0.8543716948279164, 0.9666327769694834, 0.6318286481264134, 0.059726278590378636,
    -0.2239187758475245, -0.054217182719692204, 0.12569308638195031, 0.011151109257439928, -0.08927476771260888,
    0.028157557873800313, 0.056551769440924715, -0.05669273231093547, -0.012779840343726328, 0.05704223161202954,
    -0.02458598945389884, -0.014218027139619793,
)
# fmt: on
COEFFICIENTS = {"exp": (_EXP_32, _EXP), "log": (_LOG_32, _LOG), "sin": (_SIN_32, _SIN)}
COEFFICIENTS |= {"erf": (_ERF_32, _ERF), "erfc": (_ERFC_32, _ERFC)}
"""For exported C."""


def _clamp(x: Real, low: Real, high: Real) -> Real:
    """Written with comparisons that NaN fails, so that NaN comes through."""
    x = low if x < low else x
    return high if x > high else x


def _rounder(x: Real) -> Real:
    """Adding this rounds a number to an integer and leaves that integer in the lowest bits of the sum."""
    return by_precision(x, 1.5 * 2.0**23, 1.5 * 2.0**52)


def _exp_parts(x: Real) -> tuple[Real, Real]:
    """2ⁿ⁻¹ and eʳ − 1, where x = n ln 2 + r. ln 2 comes in two parts, the first of which multiplies exactly."""
    x = _clamp(x, by_precision(x, -86.9, -708.0), by_precision(x, 89.0, 710.0))
    shifted = x * 1.4426950408889634 + _rounder(x)
    n = shifted - _rounder(x)
    r = x - n * by_precision(x, 0.693359375, 0.6931471803691238)
    r = r - n * by_precision(x, -0.00021219444005469057, 1.9082149292705877e-10)
    return power_of_two(shifted - 1), r * polynomial(r, _EXP_32, _EXP)


def exp(x: Real) -> Real:
    half_scale, rest = _exp_parts(x)
    result = half_scale * (2 * rest + 2)
    return 0.0 if x < by_precision(x, -86.9, -708.0) else result


def expm1(x: Real) -> Real:
    half_scale, rest = _exp_parts(x)
    return 2 * (half_scale * rest + (half_scale - 0.5))


def tanh(x: Real) -> Real:
    e = expm1(2 * _clamp(x, -20.0, 20.0))
    return e / (e + 2)


def _log(x: Real, less_one: Real) -> Real:
    """log x = n ln 2 + 2 atanh((m − 1) / (m + 1)). Near 1 it uses `less_one`, which may be more exact than x − 1."""
    m, n = split_exponent(x)
    f = less_one if n == 0 else m - 1
    s = f / (f + 2)
    special = x if x > 0 else -math.inf if x == 0 else math.nan
    return n * 0.6931471805599453 + s * polynomial(s * s, _LOG_32, _LOG) if (x > 0) & (x < math.inf) else special


def log(x: Real) -> Real:
    return _log(x, x - 1)


def log1p(x: Real) -> Real:
    return _log(1 + x, x)


def power(x: Real, y: Real) -> Real:
    """xʸ. Its error grows with |y log x|, which is small wherever the result is near 1."""
    size, rounded = exp(y * log(abs(x))), y + _rounder(y)
    signed = negate_if_odd(size, rounded) if rounded - _rounder(y) == y else math.nan
    return 1.0 if y == 0 else signed if x < 0 else size


def _sin_less_turns(x: Real, n: Real) -> Real:
    """sin(x − n π), for x within π/2 of n π. π comes in three parts, the first two of which multiply exactly."""
    r = x - n * by_precision(x, 3.140625, 3.141592651605606)
    r = r - n * by_precision(x, 9.67502593994140625e-4, 1.9841871583270443e-09)
    r = r - n * by_precision(x, 1.5099579909783765e-07, 1.034036596358821e-18)
    r = _clamp(r, -2.0, 2.0)
    return _clamp(r * polynomial(r * r, _SIN_32, _SIN), -1.0, 1.0)


def sin(x: Real) -> Real:
    shifted = x * 0.3183098861837907 + _rounder(x)
    return negate_if_odd(_sin_less_turns(x, shifted - _rounder(x)), shifted)


def cos(x: Real) -> Real:
    shifted = (x * 0.3183098861837907 + 0.5) + _rounder(x)
    return negate_if_odd(_sin_less_turns(x, (shifted - _rounder(x)) - 0.5), shifted)


def erf(x: Real) -> Real:
    size = _clamp(abs(x), 0.0, by_precision(x, 4.0, 6.0))
    near = size * polynomial(size * size, _ERF_32, _ERF)
    far = 1 - exp(-size * size) * polynomial(2 / (2 + size) - 0.5, _ERFC_32, _ERFC)
    return math.copysign(near if size < 0.5 else far, x)


VECTOR_FORMS = {function.__name__: function for function in (exp, expm1, tanh, log, log1p, sin, cos, erf)}
