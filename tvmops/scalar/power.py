"""x^y as e^(y log x), with the special cases of C's pow.

The exponent is carried in two floats, and the result is less than half an ULP off before its one rounding wherever
it could be exact. So a power that is a float, such as 3^2 or x^1, comes out as that float.
"""

import math
from fractions import Fraction

from .elementary import (
    EXP_LIMIT,
    ReducedExponent,
    any_binade,
    exp_of_either_sign,
    exp_tail,
    ln2,
    log_anywhere,
    with_log_limits,
)
from .errorless import fast_two_sum, two_product, two_sum
from .fits import Ball, fit
from .formats import Grade, width
from .value import Value, flip_sign, fma, is_nan, select, with_all_partials


def _precise_logarithm(x: Value, grade: Grade) -> tuple[Value, Value]:
    """log x in two floats. y may magnify its error by the largest exponent, so it has that many more bits."""
    format = x.format
    extra = width(x.dtype) - format.precision
    k, f = any_binade(x)
    # log(1 + f) = 2 atanh(u / 2) = u + u^3 / 12 + ..., where u = f / (1 + f / 2)
    half = f * 0.5
    inverse = 1.0 / (half + 1.0)
    u = f * inverse
    u_low = fma(-u, half, f - u) * inverse
    square, square_low = two_product(u, u)
    cube, cube_low = two_product(square, u)

    def tail(square: Ball) -> tuple[Ball, Ball]:
        u = square.sqrt()
        return (2 * (u / 2).atanh() / u - 1 - square / 12) / square**2, 1 / (square**2 * 2**extra)

    twelfth, twelfth_low = format.split(Fraction(1, 12))
    rest = fma(square, fit("power.log", grade, square, (0.0, 0.118), tail).value, twelfth_low)
    weight, weight_low = fast_two_sum(x.like(twelfth), rest)
    term, term_low = two_product(cube, weight)
    low = fma(fma(square_low, u, cube_low), weight, fma(cube, weight_low, term_low))
    low = fma(fma(fma(square, 1 / 16, 0.25), square, 1.0), u_low, low)

    step, step_low = format.split(ln2(), format.precision - extra)  # so short that its product with k is exact
    leading, leading_low = fast_two_sum(k * step, u)
    high, high_low = fast_two_sum(leading, term)
    return with_log_limits(x, high), fma(k, step_low, low + (leading_low + high_low))


def _precise_exponential(high: Value, low: Value, grade: Grade) -> Value:
    low = select(abs(high) < EXP_LIMIT[high.dtype], low, 0.0)

    def mantissa(parts: ReducedExponent) -> Value:
        r, r_low = fast_two_sum(parts.rest, fma(parts.k, parts.rest_per_k, low))
        leading, leading_low = fast_two_sum(r.like(1.0), r)
        return leading + fma(r * r, exp_tail(r, grade), fma(r_low, leading, leading_low))

    return exp_of_either_sign(high, mantissa)


def _is_whole(y: Value) -> Value:
    size, all_whole = abs(y), 2.0**y.format.fraction_bits
    return (size >= all_whole) | ((size + all_whole) - all_whole).equals(size)


def _lowered_power(x: Value, y: Value, drop: int, grade: Grade) -> Value:
    """x^(y - drop), without rounding y - drop."""
    log, log_low = _precise_logarithm(abs(x), grade)
    exponent, exponent_low = two_sum(y, y.like(-drop)) if drop else (y, None)
    high, low = two_product(exponent, log)
    low = fma(exponent, log_low, low if exponent_low is None else fma(exponent_low, log, low))
    size = select(exponent.equals(0.0) | abs(x).equals(1.0), 1.0, _precise_exponential(high, low, grade))
    whole, even = _is_whole(y), _is_whole(y * 0.5)
    odd = whole & ((even & (abs(y) < math.inf)) if drop % 2 else ~even)
    signed = select(odd, flip_sign(size, x.bits), size)
    return select((x < 0.0) & (x > -math.inf) & ~whole, math.nan, signed)


def _product(a: Value, b: Value) -> Value:
    """a * b, where zero wins over infinity: a power outgrows its logarithm, and a constant has no slope."""
    return select(is_nan(a * b) & ~is_nan(a) & ~is_nan(b), 0.0, a * b)


def _derivative(by_x: int, by_y: int, x: Value, y: Value, grade: Grade) -> Value:
    """Leibniz's rule for y (y - 1) ... (y - by_x + 1) x^(y - by_x), differentiated `by_y` times by y."""
    lowered = _lowered_power(x, y, by_x, grade)
    if not by_x and not by_y:
        return lowered
    taylor = [y.like(1.0)]  # the coefficients of that falling factorial, around y
    for i in range(by_x):
        scaled = [_product(term, y - i) if i else y for term in taylor]
        taylor = [scaled[0], *(a + b for a, b in zip(scaled[1:], taylor, strict=False)), taylor[-1]]
    factor, log = taylor[0], log_anywhere(x, grade)
    for j in range(1, by_y + 1):
        factor = _product(factor, log) + (taylor[j] * math.perm(by_y, j) if j <= by_x else 0.0)
    result = _product(factor, lowered)
    # As in PyTorch, 0^y counts as flat in y at y = 0, where it jumps.
    return result if by_x else select(x.equals(0.0) & y.equals(0.0), 0.0, result)


power = with_all_partials("power", _derivative)
