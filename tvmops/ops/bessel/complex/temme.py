"""I and K at a small w, from Temme's series for K at an order mu with |mu| <= 1/2, and at mu + 1.

N. M. Temme, J. Comput. Phys. 19 (1975), 324. Powers of w / 2 are left out until the end, where they join the exponent.
"""

import math
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.elementary import exp_tail, ln2, logarithm, reduce_exponent
from ....scalar.fits import pi
from ....scalar.intervals import ALWAYS
from ....scalar.value import Value, at_least, at_most, fma, select
from ....scalar.whole_numbers import nearest_integer
from ..real_ik.parts import reciprocal_gamma
from .arithmetic import DOUBLE, Angle, angle, choose, from_real, iterate, multiply_add, norm, unit_circle
from .derivatives import by_equation, by_higher_orders, over_one_power
from .point import Point, Solutions, Term
from .recurrence import WithoutPowers, i_downward, k_upward

HEIGHT = 3.3  # of the ellipse within which it serves. That is narrower than high, since the terms cancel for a real w.
HIGHEST_ORDER = 44.0  # from here on, Debye's expansion serves throughout the ellipse
_TERMS = 14
_STEPS_FOR_I = 15.0
_LEAST_MU = 2.0**-100  # stands in for 0 in a quotient whose limit is wanted
# A larger power of 1 / w is only ever multiplied by w^2, which is then zero. This one can still be divided by mu.
_LARGEST_EXPONENT = 600.0


def is_small(w: Complex) -> Value:
    return fma(w.real, w.real, norm(w)) < HEIGHT**2


def _expm1(z: Complex) -> Complex:
    parts = reduce_exponent(at_most(at_least(z.real, -_LARGEST_EXPONENT), _LARGEST_EXPONENT))
    r = parts.remainder(DOUBLE)
    real = fma(fma(r * r, exp_tail(r, DOUBLE), r), parts.power, parts.power - 1.0)
    half = unit_circle(z.imag * 0.5)
    return half.times_i() * (half.imag * fma(real, 2.0, 2.0)) + real


def _series(mu: Value, log: Complex, quarter_square: Complex, lanes: Value) -> list[Complex]:
    """K (w / 2)^order at the orders mu and mu + 1, given log(w / 2). The letters are Temme's."""
    gamma, twice = reciprocal_gamma(mu, DOUBLE), select(abs(mu) < _LEAST_MU, _LEAST_MU, mu) * 2.0
    over_sinc, growth = 1.0 / gamma.sinc, _expm1(log * twice)
    p, gamma_below = fma(-mu, gamma.odd, gamma.even) * over_sinc * 0.5, gamma.value * over_sinc
    q = (growth + 1.0) * (gamma_below * 0.5)
    f = growth * (-gamma_below / twice) - gamma.odd * over_sinc

    def step(k: Value, f: Complex, p: Complex, q: Complex, this: Complex, above: Complex) -> list[Complex]:
        weight = quarter_square * (1.0 / (k * fma(k, k, -(mu * mu))))
        f, p, q = multiply_add(f, k, p + q) * weight, p * (k + mu) * weight, q * (k - mu) * weight
        return [f, p, q, this + f, above + multiply_add(f, -k, p)]

    initial = [f, from_real(p), q, f, from_real(p)]
    return iterate("temme", _TERMS, (mu.like(1.0), 1), lambda _: lanes, step, initial)[-2:]


class _HalfArgument(NamedTuple):
    """w / 2 in polar form."""

    point: Point
    log_size: Value
    angle: Angle

    def phase(self, own: Value, extra: Value | None = None) -> Complex:
        """Of its power own + extra, divided by i^own where w is steep."""
        turns = (self.angle.quarter_turns - self.point.steepness) * own
        if extra is None:
            return unit_circle(own * self.angle.radians, turns)
        return unit_circle((own + extra) * self.angle.radians, fma(self.angle.quarter_turns, extra, turns))


def _term_of_i(half: _HalfArgument, i: list[Complex], factor: float) -> Term:
    """From I / (w / 2)^order, at the order and at those above it."""
    point, order, times = half.point, half.point.order, half.point.times
    derivatives, power, exponent, phase = i[:1], order, order * half.log_size, half.phase(order)
    if times:
        # All are divided by the pole that differentiation adds: w^-times, but at a whole order at most w^-order.
        pole = select(nearest_integer(order).equals(order), at_most(order, times), times)
        powers = [from_real(order.like(1.0))]  # w^(degree - times + pole), where that has any weight
        for degree in range(1, 2 * times + 1):
            powers.append(choose(pole + degree > times, powers[-1] * point.w, powers[-1]))
        derivatives = by_higher_orders(point, lambda k, m: i[k] * powers[k - m + times] * 0.5**k)
        power, phase = order - pole, half.phase(order, -pole)
        exponent = fma(power, half.log_size, pole * -ln2())
    exponent = select(point.is_zero & (power > 0.0), -math.inf, exponent)
    derivatives = [each * (phase * factor) for each in derivatives]
    if point.spherical and not times:  # so that j_0(0) and i_0(0) are exactly 1
        derivatives = [choose(point.is_zero, from_real(order.like(1.0)), derivatives[0])]
    return Term(derivatives, exponent)


def _term_of_k(half: _HalfArgument, k: list[Complex], factor: float) -> Term:
    """From K (w / 2)^order, at the order and at the next."""
    point, order, times = half.point, half.point.order, half.point.times
    power = order + 1.0 if point.spherical else order
    derivatives = over_one_power(by_equation(point, k[0], multiply_add(k[0], order, k[1] * -2.0)), point.w)
    phase = half.phase(power, order.like(times) if times else None).conjugate()
    exponent = select(point.is_zero, math.inf, -(power + times) * half.log_size)
    return Term([each * (phase * (factor * 0.5**times)) for each in derivatives], exponent)


def series(point: Point, lanes: Value) -> Solutions:
    (near_one, twos), zero = point.normalised, point.order.like(0.0)
    half = _HalfArgument(point, fma(twos - 1.0, ln2(), logarithm(norm(near_one), DOUBLE) * 0.5), angle(near_one))
    # The angle in the logarithm adds a multiple of I to K. Where that is negligible, all that would be left of it is
    # its rounding error, which could make the smaller part of K overflow.
    radians = fma(half.angle.quarter_turns, pi() / 2, half.angle.radians)
    log = Complex(half.log_size, select(point.v * half.log_size < -100.0, 0.0, radians))

    whole, recurrence = nearest_integer(point.v), WithoutPowers(point.w * point.w * 0.25)
    mu = point.v - whole
    k = k_upward(recurrence, mu, whole, _series(mu, log, recurrence.quarter_square, lanes), lanes)
    i = i_downward(recurrence, point.v, zero.like(_STEPS_FOR_I), k, point.times + 1, lanes)
    factor = math.sqrt(math.pi) / 2 if point.spherical else 1.0
    return Solutions(
        _term_of_i(half, i, factor * 0.5),
        _term_of_k(half, k, factor * 2 / math.pi),
        is_split=~ALWAYS,
        removed_rate=zero,
        lacks_k=~ALWAYS,
    )
