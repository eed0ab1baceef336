"""K where hypot(v, x) is small: by recurrence from the orders mu and mu + 1, where |mu| <= 1/2.

Those two come from Temme's series below x = 1, and from polynomials in mu^2 and a root of x above it.
"""

import functools
import math
import operator
from fractions import Fraction
from typing import NamedTuple

from ....scalar.fits import Ball, fit
from ....scalar.formats import Grade
from ....scalar.forward import derivatives
from ....scalar.polynomial import horner
from ....scalar.value import Value, at_least, fma, lazily, repeat, select, square_root
from ....scalar.whole_numbers import round_nonnegative
from ..equation import by_bessels_equation
from .parts import (
    DOUBLE,
    RADIUS,
    Quantity,
    log_of_half,
    normal_exp,
    normal_log,
    precise_log,
    reciprocal_gamma,
    times_exp,
    times_exponential,
)

SERIES_BELOW = 1.0


class _Start(NamedTuple):
    """y_0 and y_1, where y_k is K_(mu+k) times a factor, and y_(k+1) = gain (mu + k) y_k + weight y_(k-1)."""

    first: Value
    second: Value
    gain: Value
    weight: Value
    fall: Value
    """-x K_mu', with the factor of y_0. It is built from mu^2, as y_0 is."""


def _temme(every_bit: bool, mu: Value, x: Value, grade: Grade) -> _Start:
    """y_k = K_(mu+k) (x / 2)^k. y_0 is built from mu^2, so that its derivative does not cancel near mu = 0."""
    log, square, quarter_square = -log_of_half(x, grade), mu * mu, x * x * 0.25
    sigma, gamma = mu * log, reciprocal_gamma(mu, grade)
    growth, near_zero = normal_exp(grade)(sigma), abs(sigma) < 0.5
    if every_bit:
        long_sigma = precise_log(x, 1) * -mu
        log, sigma, growth = -precise_log(x, 1).high, long_sigma.high, normal_exp(grade)(long_sigma.high)
        growth, near_zero = fma(growth, long_sigma.low, growth), abs(sigma) < 0.5

    def taylor(start: int) -> Value:
        return horner(sigma * sigma, [Fraction(1, math.factorial(n)) for n in range(start, 16, 2)])

    cosh = select(near_zero, taylor(0), (growth + 1.0 / growth) * 0.5)
    sinh_over_mu = select(near_zero, taylor(1) * log, (growth - 1.0 / growth) * 0.5 / mu)
    # In Temme's letters: f, p, and the sum of p and q.
    f = fma(sinh_over_mu, gamma.even, -(cosh * gamma.odd)) / gamma.sinc
    both = fma(cosh, gamma.even, -(square * sinh_over_mu * gamma.odd)) / gamma.sinc
    p = growth * 0.5 / gamma.value

    def step(k: Value, size: Value, f: Value, both: Value, p: Value, *sums: Value) -> list[Value]:
        weight = quarter_square / (k * fma(k, k, -square))
        f, both, p = fma(k, f, both) * weight, fma(k, both, square * f) * weight, p * (k + mu) * weight
        terms = f, fma(-k, f, p), fma(k * -2.0, f, both)
        return [k + 1.0, size * quarter_square / (k * k), f, both, p, *map(operator.add, sums, terms)]

    one = x.like(1.0)
    *_, first, second, fall = repeat(
        "temme", 11, [one, one, f, both, p, f, p, both], lambda _, size, *__: size > grade.tolerance, step
    )
    return _Start(first, second, one, quarter_square, fall)


def _in_powers_of_mu(slope: bool, count: int, root: Ball) -> list[Ball]:
    """sqrt(x) e^x K_mu(x), or -sqrt(x) x (e^x K_mu)', as a polynomial in mu^2 - 1/8 through Chebyshev's nodes."""
    x, one = 1 / root**4, root**0
    nodes = [(one * (2 * i + 1) / (2 * count)).cos_pi() / 8 for i in range(count)]
    values = []
    for node in nodes:
        mu = (node + one / 8).sqrt()
        k = x.bessel_k(mu, scaled=True)
        values.append(x.sqrt() * (x * x.bessel_k(mu + 1, scaled=True) - (mu + x) * k if slope else k))
    for level in range(1, count):  # divided differences, and then from Newton's form to powers
        for i in reversed(range(level, count)):
            values[i] = (values[i] - values[i - 1]) / (nodes[i] - nodes[i - level])
    for level in reversed(range(count - 1)):
        for i in range(level, count - 1):
            values[i] -= nodes[level] * values[i + 1]
    return values


def _fitted(mu: Value, x: Value, grade: Grade) -> _Start:
    """y_k = K_(mu+k) e^x."""
    inverse, count = 1.0 / x, 8 if grade == DOUBLE else 5
    root = square_root(inverse)
    span = (RADIUS[grade] ** -0.25 - 0.001, 1.0)

    def surface(slope: bool) -> Value:
        known: dict[tuple[str, str], list[Ball]] = {}

        def target(degree: int, t: Ball) -> tuple[Ball, Ball]:
            if (key := (str(t.mid().man_exp()), str((t / 3).rad()))) not in known:  # by the node and the precision
                known[key] = _in_powers_of_mu(slope, count, t)
            return known[key][degree], 4 * 8**degree

        name = "kv.slope" if slope else "kv.value"
        rows = [
            fit(f"{name}{degree}", grade, square_root(root), span, functools.partial(target, degree), centre=0.75).value
            for degree in range(count)
        ]
        return horner(fma(mu, mu, -0.125), rows)

    value, slope = surface(False), surface(True)
    second = fma(fma(mu, value, slope), inverse, value)
    return _Start(value * root, second * root, inverse + inverse, x.like(1.0), fma(x, value, slope) * root)


def _high_derivative(wanted: Quantity, x: Value, square: Value, y: Value, fall: Value) -> Value:
    """x^n times the n-th derivative by x, where `square` is v^2 + x^2."""
    plain = by_bessels_equation(y, -fall, wanted.by_x, square, x * x, x.like(1.0))
    if wanted.form != "log":
        return times_exponential(plain, x) if wanted.form == "scaled" else plain[-1]
    logs: list[Value] = []
    for m, each in enumerate(plain[1:]):  # Leibniz's rule on K' = K (log K)', solved for the highest
        logs.append(sum((log * plain[m - k] * -math.comb(m, k) for k, log in enumerate(logs)), each) / y)
    return logs[-1]


def _from_start(
    wanted: Quantity,
    v: Value,
    x: Value,
    grade: Grade,
    by_series: bool,
) -> Value:
    whole, scaled, by_x = round_nonnegative(v), wanted.form == "scaled", wanted.by_x
    every_bit = wanted.needs_every_bit(grade)

    def amplitude(mu: Value) -> list[Value]:
        first, second, gain, weight, first_fall = (
            _temme(every_bit, mu, x, grade) if by_series else _fitted(mu, x, grade)
        )

        def step(k: Value, y: Value, above: Value) -> tuple[Value, Value, Value]:
            next_y = fma((mu + k) * gain, above, weight * y)
            return k + 2.0, next_y, fma((mu + (k + 1.0)) * gain, next_y, weight * above)

        # Two steps to a turn. An odd order ends one step short, so the last step is taken here.
        k, y, above = repeat(
            "upward", int(RADIUS[grade]) // 2, [x.like(1.0), first, second], lambda k, *_: k < whole, step
        )
        short = k.equals(whole)
        y, above = select(short, above, y), select(short, step(k, y, above)[1], above)
        v = mu + whole
        if every_bit and not by_series:  # all was computed from 1 / x, whose rounding each step has magnified
            return [fma(fma(x, above - y, -v * y), fma(gain * -0.5, x, 1.0), y)]
        fall = fma(-v, y, above * 2.0 / gain)  # -x K'
        if wanted.by_v:  # whose derivative by v would cancel toward v = 0
            fall = select(whole.equals(0.0), first_fall, fall)
        square = fma(v, v, x * x)
        if by_x > 2:
            return [_high_derivative(wanted, x, square, y, fall)]
        if wanted.form == "log":
            rate = fall / y
            return [[normal_log(grade)(y), -rate, fma(-rate, rate, square) + rate][by_x]]
        if scaled:
            return [[y, fma(x, y, -fall), fma(fma(x, y, -2.0 * fall), x, fma(square, y, fall))][by_x]]
        return [[y, -fall, fma(square, y, fall)][by_x]]

    (result,) = derivatives(amplitude, v - whole, wanted.by_v)[-1]
    for _ in range(by_x):
        result = result / x
    exponent = -whole * log_of_half(x, grade) if by_series else -x
    if wanted.form == "log":
        return result if wanted.by_v + by_x else result + exponent
    if scaled and not by_series:
        return result
    if every_bit and by_series:
        power = precise_log(x, 1) * -whole
        return times_exp(result, power + x if scaled else power, grade)
    return times_exp(result, exponent + x if scaled else exponent, grade)


def small_k(wanted: Quantity, v: Value, x: Value, within: Value, grade: Grade, otherwise: Value) -> Value:
    """For v >= 0 and x >= 0 where `within` says that they are within the radius, and `otherwise` elsewhere."""
    low, high = within & (x < SERIES_BELOW), within & (x >= SERIES_BELOW)
    if (wanted.form, wanted.by_v) == ("log", 2):  # it has long reached its limit, and the powers of log x would cancel
        x = select(v > 0.5, at_least(x, 2.0**-70), x)
    # The other lanes get arguments that end the loops at once.
    series = _from_start(wanted, select(low, v, 0.0), select(low, x, 0.0), grade, by_series=True)
    fitted = _from_start(wanted, select(high, v, 0.0), x, grade, by_series=False)
    return lazily(low, series, lazily(high, fitted, otherwise))
