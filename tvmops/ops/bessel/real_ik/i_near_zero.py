"""I_-v close to the zero that it has for v in (1, 2), (3, 4) and so on, where Debye's expansion serves.

There I_-v = I_v (1 + share), and the share of K is nearly -1. So that sum is found anew, in two floats.
"""

import math
from fractions import Fraction

from ....scalar.double_word import DoubleWord
from ....scalar.elementary import binade, ln2
from ....scalar.fits import pi
from ....scalar.polynomial import horner
from ....scalar.value import Value, fma, lazily, repeat, select
from ....scalar.whole_numbers import round_nonnegative
from .debye_logarithm import logarithm_series
from .debye_point import Point
from .parts import DOUBLE

SERIES_UNTIL = 1024.0  # the terms fall by about 2^(v / 2) on their way, and must not underflow
CLOSE_WITHIN = 3.0  # the factor between the two terms
_TERMS_PER_ORDER, _FURTHER_TERMS = 1.5, 50.0


def _product_series(v: Value, x: Value, lanes: Value) -> Value:
    """I_v I_-v over sin(pi v) / (pi v) (DLMF 10.31.3). Unlike the series of I_-v, it cancels only at the zero."""
    square, zero, one = DoubleWord.product(x, x), x.like(0.0), x.like(1.0)

    def step(k: Value, high: Value, low: Value) -> tuple[Value, Value, Value]:
        quotient = square * (k - 0.5) / (DoubleWord.sum(k, v) * DoubleWord.sum(k, -v) * k)
        total = (DoubleWord(high, low) * quotient + one).normalised
        return k - 1.0, total.high, total.low

    terms = select(lanes, round_nonnegative(fma(v, _TERMS_PER_ORDER, _FURTHER_TERMS)), 0.0)
    most = math.ceil(_FURTHER_TERMS + _TERMS_PER_ORDER * SERIES_UNTIL)
    return repeat("product", most, [terms, one, zero], lambda k, *_: k > 0.0, step)[1]


def _logarithm(x: DoubleWord) -> DoubleWord:
    k, _, shift = binade(x.high)
    power = (shift + x.high.format.encode(1.0)).view(k.dtype)
    s, zero = (x + -power).normalised / (x + power).normalised, k.like(0.0)

    def step(odd: Value, high: Value, low: Value) -> tuple[Value, Value, Value]:
        total = DoubleWord(high, low) * (s * s) + DoubleWord(k.like(2.0), zero) / DoubleWord(odd, zero)
        return odd - 2.0, total.high, total.low

    _, high, low = repeat("atanh", 21, [k.like(41.0), zero, zero], lambda odd, *_: odd > 0.0, step)
    return DoubleWord.of(ln2(), k) * k + DoubleWord(high, low) * s


def _sine(angle: DoubleWord) -> DoubleWord:
    """Up to pi / 2."""
    zero, one = angle.high.like(0.0), angle.high.like(1.0)

    def step(n: Value, high: Value, low: Value) -> tuple[Value, Value, Value]:
        total = DoubleWord(high, low) * (angle * angle / DoubleWord(-n * (n + 1.0), zero)) + one
        return n - 2.0, total.high, total.low

    _, high, low = repeat("sine", 17, [one.like(34.0), one, zero], lambda n, *_: n > 0.0, step)
    return DoubleWord(high, low) * angle


def _log_of_share(v: Value, x: Value) -> Value:
    """log(2 |sin(pi v)|) - 2 eta, less twice the odd terms of the expansion."""
    zero, w = x.like(0.0), Point(v, x, DOUBLE).precise_w
    u = DoubleWord(x.like(1.0), zero) / w
    u_square, p_square, series = u * u, u * u * v * v, logarithm_series(7)
    odd = DoubleWord(zero, zero)
    for k in (7, 5, 3, 1):
        coefficients = [series[2 * j, 0, k] for j in range(k + 1)]
        term = DoubleWord(horner(p_square.high, coefficients[4 * (k < 5) :] or [0]), zero)
        for coefficient in reversed(coefficients[: 4 * (k < 5)]):  # only the first two terms need two floats
            term = term * p_square + DoubleWord.of(coefficient, x)
        odd = odd * u_square + term
    eta = _logarithm((w + v) / DoubleWord(x, zero)) * -v + w + odd * u
    sine = _sine(DoubleWord.of(pi(), x) * abs(v - round_nonnegative(v))) * x.like(2.0)
    return (_logarithm(sine.normalised) + eta * x.like(-2.0)).rounded


def one_plus(share: Value, v: Value, x: Value, product: Value, lanes: Value) -> Value:
    """1 + share, with a relative error, in the given lanes. `product` is I_v K_v."""
    close, is_low = lanes & (share > -CLOSE_WITHIN) & (share < -1 / CLOSE_WITHIN), v <= SERIES_UNTIL
    by_series = share * _product_series(v, x, close & is_low) / ((v + v) * product)
    log = _log_of_share(v, x)
    by_expansion = -log * horner(log, [Fraction(1, math.factorial(n)) for n in range(1, 20)])
    return lazily(close, lazily(close & ~is_low, by_expansion, by_series), share + 1.0)
