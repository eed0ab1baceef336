"""K where hypot(v, x) is small: by recurrence from the orders mu and mu + 1, where |mu| <= 1/2.

Those two come from Temme's series below x = 1, and from polynomials in mu^2 and a root of x above it.
"""

import functools
import math
import operator
from collections.abc import Callable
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
    descent: Value
    """-x K_mu', with the factor of y_0. It is built from mu^2, as y_0 is."""


def _power(mu: Value, x: Value, grade: Grade) -> tuple[Value, Value, Value]:
    """log(2 / x), its product with mu, and (2 / x)^mu."""
    log = -log_of_half(x, grade)
    return log, mu * log, normal_exp(grade)(mu * log)


def _precise_power(mu: Value, x: Value, grade: Grade) -> tuple[Value, Value, Value]:
    sigma = precise_log(x, 1) * -mu
    growth = normal_exp(grade)(sigma.high)
    return -precise_log(x, 1).high, sigma.high, fma(growth, sigma.low, growth)


def temme_first_terms(mu: Value, log: Value, sigma: Value, growth: Value, grade: Grade) -> tuple[Value, Value, Value]:
    """In Temme's letters: f, p + q and p. They come from log(2 / x), sigma = mu log(2 / x) and e^sigma."""
    square, gamma, near_zero = mu * mu, reciprocal_gamma(mu, grade), abs(sigma) < 0.5

    def taylor(start: int) -> Value:
        return horner(sigma * sigma, [Fraction(1, math.factorial(n)) for n in range(start, 16, 2)])

    cosh = select(near_zero, taylor(0), (growth + 1.0 / growth) * 0.5)
    sinh_over_mu = select(near_zero, taylor(1) * log, (growth - 1.0 / growth) * 0.5 / mu)
    f = fma(sinh_over_mu, gamma.even, -(cosh * gamma.odd)) / gamma.sinc
    both = fma(cosh, gamma.even, -(square * sinh_over_mu * gamma.odd)) / gamma.sinc
    return f, both, growth * 0.5 / gamma.value


def _temme(mu: Value, x: Value, log: Value, sigma: Value, growth: Value, grade: Grade) -> _Start:
    """y_k = K_(mu+k) (x / 2)^k. y_0 is built from mu^2, so that its derivative does not cancel near mu = 0."""
    square, quarter_square = mu * mu, x * x * 0.25
    f, both, p = temme_first_terms(mu, log, sigma, growth, grade)

    def step(k: Value, size: Value, f: Value, both: Value, p: Value, *sums: Value) -> list[Value]:
        weight = quarter_square / (k * fma(k, k, -square))
        f, both, p = fma(k, f, both) * weight, fma(k, both, square * f) * weight, p * (k + mu) * weight
        terms = f, fma(-k, f, p), fma(k * -2.0, f, both)
        return [k + 1.0, size * quarter_square / (k * k), f, both, p, *map(operator.add, sums, terms)]

    one = x.like(1.0)
    *_, first, second, descent = repeat(
        "temme", 11, [one, one, f, both, p, f, p, both], lambda _, size, *__: size > grade.tolerance, step
    )
    return _Start(first, second, one, quarter_square, descent)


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


def _high_derivative(quantity: Quantity, x: Value, square: Value, y: Value, descent: Value) -> Value:
    """x^n times the n-th derivative by x, where `square` is v^2 + x^2."""
    plain = by_bessels_equation(y, -descent, quantity.by_x, square, x * x, x.like(1.0))
    if quantity.form != "log":
        return times_exponential(plain, x) if quantity.form == "scaled" else plain[-1]
    logs: list[Value] = []
    for m, each in enumerate(plain[1:]):  # Leibniz's rule on K' = K (log K)', solved for the highest
        logs.append(sum((log * plain[m - k] * -math.comb(m, k) for k, log in enumerate(logs)), each) / y)
    return logs[-1]


def _upward(start: _Start, mu: Value, whole: Value, grade: Grade) -> tuple[Value, Value]:
    """y at the orders mu + whole and the next."""

    def step(k: Value, y: Value, above: Value) -> tuple[Value, Value, Value]:
        next_y = fma((mu + k) * start.gain, above, start.weight * y)
        return k + 2.0, next_y, fma((mu + (k + 1.0)) * start.gain, next_y, start.weight * above)

    initial = [mu.like(1.0), start.first, start.second]
    k, y, above = repeat("upward", int(RADIUS[grade]) // 2, initial, lambda k, *_: k < whole, step)
    # Each turn takes two steps. An odd order ends one step short, so its last step is taken here.
    is_short = k.equals(whole)
    return select(is_short, above, y), select(is_short, step(k, y, above)[1], above)


def _derivative_by_x(quantity: Quantity, start: _Start, mu: Value, whole: Value, x: Value, grade: Grade) -> Value:
    """x^n times the n-th one, for any n. It has the factor that y has."""
    (y, above), v = _upward(start, mu, whole, grade), mu + whole
    descent, square = fma(-v, y, above * 2.0 / start.gain), fma(v, v, x * x)  # the first is -x K'
    if quantity.by_v:  # that formula's derivative by v would cancel toward v = 0
        descent = select(whole.equals(0.0), start.descent, descent)
    if quantity.by_x > 2:
        return _high_derivative(quantity, x, square, y, descent)
    rate, second = descent / y, fma(square, y, descent)
    return {
        "plain": [y, -descent, second],
        "scaled": [y, fma(x, y, -descent), fma(fma(x, y, -2.0 * descent), x, second)],
        "log": [normal_log(grade)(y), -rate, fma(-rate, rate, square) + rate],
    }[quantity.form][quantity.by_x]


def _amplitude(quantity: Quantity, start_at: Callable[[Value], _Start], v: Value, x: Value, grade: Grade) -> Value:
    """The quantity, with the factor that y has."""
    whole = round_nonnegative(v)
    (result,) = derivatives(
        lambda mu: [_derivative_by_x(quantity, start_at(mu), mu, whole, x, grade)], v - whole, quantity.by_v
    )[-1]
    for _ in range(quantity.by_x):
        result = result / x
    return result


def _by_series(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    power = _precise_power if quantity.is_precise(grade) else _power
    amplitude = _amplitude(quantity, lambda mu: _temme(mu, x, *power(mu, x, grade), grade), v, x, grade)
    whole = round_nonnegative(v)
    if quantity.form == "log":
        return amplitude if quantity.by_v + quantity.by_x else amplitude + -whole * log_of_half(x, grade)
    exponent = precise_log(x, 1) * -whole if quantity.is_precise(grade) else -whole * log_of_half(x, grade)
    return times_exp(amplitude, exponent + x if quantity.form == "scaled" else exponent, grade)


def _precise_scaled_value(v: Value, x: Value, grade: Grade) -> Value:
    """The recurrence runs on 1 / x, and each step magnifies its rounding. A step along the slope undoes that."""
    whole = round_nonnegative(v)
    mu = v - whole
    start = _fitted(mu, x, grade)
    y, above = _upward(start, mu, whole, grade)
    return fma(fma(x, above - y, -(mu + whole) * y), fma(start.gain * -0.5, x, 1.0), y)


def _by_fits(quantity: Quantity, v: Value, x: Value, grade: Grade) -> Value:
    if quantity.is_precise(grade):
        amplitude = _precise_scaled_value(v, x, grade)
    else:
        amplitude = _amplitude(quantity, lambda mu: _fitted(mu, x, grade), v, x, grade)
    if quantity.form == "log":
        return amplitude if quantity.by_v + quantity.by_x else amplitude + -x
    return amplitude if quantity.form == "scaled" else times_exp(amplitude, -x, grade)


def small_k(quantity: Quantity, v: Value, x: Value, within: Value, grade: Grade, otherwise: Value) -> Value:
    """For v >= 0 and x >= 0 where `within` says that they are within the radius, and `otherwise` elsewhere."""
    low, high = within & (x < SERIES_BELOW), within & (x >= SERIES_BELOW)
    if quantity.form == "log" and quantity.by_v == 2:
        # It has long reached its limit, and the powers of log x would cancel.
        x = select(v > 0.5, at_least(x, 2.0**-70), x)
    # The other lanes get arguments that end the loops at once.
    series = _by_series(quantity, select(low, v, 0.0), select(low, x, 0.0), grade)
    fitted = _by_fits(quantity, select(high, v, 0.0), x, grade)
    return lazily(low, series, lazily(high, fitted, otherwise))
