"""I and K where the order or w is large, by Debye's expansions (DLMF 10.41.3 to 10.41.6).

With s = sqrt(v^2 + w^2) and eta = s - v log((v + s) / w), they are e^eta and e^-eta times series in 1 / s.
Those fail near the turning point w = i v. There K comes from a lower order, by recurrence.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from ....scalar.complex import Complex
from ....scalar.elementary import binade, ln2, log_factors, log_from_parts
from ....scalar.value import Value, at_least, fma, select, square_root
from ....scalar.whole_numbers import nearest_integer
from ..debye import debye_u, debye_v
from .arithmetic import (
    DOUBLE,
    Angle,
    angle,
    choose,
    multiply_add,
    norm,
    polynomial,
    reciprocal,
    reciprocal_root,
    unit_circle,
    upper_root,
)
from .derivatives import by_equation, over_one_power
from .point import Point, Solutions, Term
from .recurrence import Plain, cube_root_or_more, i_downward, k_upward, steps_for_i

LEAST_ROOT = 33.0  # of |s|
TURNING_RADIUS = 64.0  # from this |w| on, the expansions converge at some lower order
SPLIT_FROM = 1.5  # times the order. Farther out, eta is so near w that only their difference is computed.
_TERMS = 11
_NEAR_TURNING_POINT, _TERMS_OF_ATANH = 0.15, 18  # |w| is then below SPLIT_FROM times the order


def _square_of_root(v: Value, w: Complex) -> Complex:
    return Complex(fma(v - w.imag, v + w.imag, w.real * w.real), w.real * w.imag * 2.0)


def converges(point: Point) -> Value:
    """Whether the first term that is left out is below 2e-14."""
    square = square_root(norm(_square_of_root(point.v, point.w)))
    return square * (square_root(square) - LEAST_ROOT) > point.v * square_root(norm(point.w)) * 90.0


def _v_less_u(k: int) -> list[Fraction]:
    return [v - u for v, u in zip(debye_v(k), debye_u(k), strict=True)]


def _sums(row: Callable[[int], Sequence[Fraction]], v: Value, inverse: Complex) -> tuple[Complex, Complex]:
    """A series in 1 / s for I, and the same with alternating signs for K."""
    square = inverse * inverse
    terms = [polynomial(square * (v * v), row(k)) for k in range(_TERMS)]
    while len(terms) > 2:
        last = terms.pop()
        terms[-2] = multiply_add(last, square, terms[-2])
    even, odd = terms[0], terms[1] * inverse
    return even + odd, even - odd


def _log_of_modulus(point: Point, v: Value, s: Complex) -> Value:
    """log |(v + s) / w|. It is small next to the imaginary axis, where J and Y have their zeros."""
    x, (near_one, twos) = point.w.real, point.normalised
    difference = fma(v, s.real, (s.real - x) * (s.real + x)) * 2.0  # |v + s|^2 - |w|^2
    k, f, _ = binade((difference + norm(point.w)) / norm(near_one))
    k = fma(twos, -2.0, k)
    f = select(k.equals(0.0), difference / norm(point.w), f)
    return log_from_parts(k, f, *log_factors(f, DOUBLE)) * 0.5


def _eta(point: Point, v: Value, s: Complex, lead: Complex) -> tuple[Value, Angle]:
    """lead - v log((v + s) / w), as its real and imaginary parts. Where w is steep, less v quarter turns."""
    theta = angle((s + v).conjugate() * point.normalised[0])
    eta = Complex(fma(-v, _log_of_modulus(point, v, s), lead.real), fma(v, theta.radians, lead.imag))
    turns = (theta.quarter_turns - point.steepness) * v
    # Toward the turning point those terms cancel. There the logarithm is 2 atanh(u), whose first term takes s away.
    u = s * reciprocal(-point.w.times_i() + v)
    square, is_near = u * u, norm(u) < _NEAR_TURNING_POINT
    tail = polynomial(square, [Fraction(2, 2 * k + 3) for k in range(_TERMS_OF_ATANH)])
    eta = choose(is_near, -(square * multiply_add(u * tail, v, s)), eta)
    return eta.real, Angle(select(is_near, 0.0, turns), eta.imag)


def _exponential(point: Point, sign: int, real: Value, imag: Angle) -> tuple[Complex, Value]:
    """e^(sign eta) / w^times, and for a spherical function times sqrt(pi / (2 w)). Its real exponent is kept apart."""
    if not (point.times or point.spherical):
        phase = unit_circle(imag.radians, imag.quarter_turns)
        return (phase, real) if sign > 0 else (phase.conjugate(), -real)
    (near_one, twos), power = point.normalised, point.times + point.spherical / 2
    theta, inverse = angle(near_one), 1.0 / square_root(norm(near_one))
    turns, size = theta.quarter_turns * -power, math.prod([inverse] * point.times)
    if point.spherical:
        turns, size = fma(point.steepness, 0.5, turns), square_root(inverse * (math.pi / 2)) * size
    phase = unit_circle(fma(imag.radians, sign, theta.radians * -power), fma(imag.quarter_turns, sign, turns))
    return phase * size, fma(real, sign, twos * (-power * ln2()))


def _across_turning_point(
    point: Point, steps: Value, s: Complex, k: Complex, k_slope: Complex, lanes: Value
) -> list[Complex]:
    """From K and w K' at an order so many steps lower, to I, w I', K and w K'. All lack that order's factors."""
    w, inverse, lower = point.w, reciprocal(point.w), point.v - steps
    recurrence = Plain.near_turning_point(point.v, w)
    k_pair = k_upward(recurrence, lower, steps, [k, (k * lower - k_slope) * inverse], lanes)
    i_pair = i_downward(recurrence, point.v, steps_for_i(point), k_pair, 2, lanes)
    (i, i_above), (k, k_above) = (each * (s * inverse * 2.0) for each in i_pair), k_pair
    return [i, multiply_add(i, point.v, w * i_above), k, multiply_add(k, point.v, -(w * k_above))]


def _at_next_order(point: Point, sign: int, value: Complex, slope: Complex, rate: Value) -> Complex:
    """From I or K and w times its derivative, both without a factor e^(sign rate w) (DLMF 10.29.2)."""
    found = multiply_add(multiply_add(value, -point.v, slope), reciprocal(point.w) * sign, value * rate)
    return choose(point.is_steep, found.times_i() * -sign, found)


def expansion(point: Point, lanes: Value, takes_next: Value | None = None) -> Solutions:
    """Where `takes_next` holds, it gives the values at the next order, with the same error in their phase."""
    w, zero = point.w, point.order.like(0.0)
    modulus, is_turning = square_root(norm(w)), ~converges(point)
    # The steps are a multiple of 4, so that i^v is the same at both ends.
    distance = fma(cube_root_or_more(modulus), 11.0, 10.0) + (point.v - modulus)
    steps = select(is_turning, nearest_integer(at_least(distance, 0.0) * 0.25) * 4.0, zero)
    v = point.v - steps

    s, is_split = upper_root(_square_of_root(v, w)), (modulus > v * SPLIT_FROM) & ~is_turning
    lead = choose(is_split, reciprocal(s + w) * (v * v), s)  # s - w, or s

    # Each function, and w times its derivative.
    (i, k), (i_excess, k_excess) = (_sums(row, v, reciprocal(s)) for row in (debye_u, _v_less_u))
    i_slope, k_slope = multiply_add(lead, i, s * i_excess), -multiply_add(lead, k, s * k_excess)
    crossed = _across_turning_point(point, steps, s, k, k_slope, lanes & is_turning)
    i, i_slope, k, k_slope = (choose(is_turning, *both) for both in zip(crossed, (i, i_slope, k, k_slope), strict=True))
    if point.spherical:
        i_slope, k_slope = i_slope - i * 0.5, k_slope - k * 0.5

    amplitude, rate = reciprocal_root(s, math.sqrt(2 / math.pi)), select(is_split, 1.0, zero)
    eta = _eta(point, v, s, lead)

    def term(sign: int, value: Complex, slope: Complex, factor: Complex) -> Term:
        if takes_next is not None:
            value = choose(takes_next, _at_next_order(point, sign, value, slope, rate), value)
        derivatives = over_one_power(by_equation(point, value, slope, rate * sign), w)
        phase, exponent = _exponential(point, sign, *eta)
        return Term([each * (factor * phase) for each in derivatives], exponent)

    return Solutions(
        term(1, i, i_slope, amplitude * 0.5),
        term(-1, k, k_slope, amplitude),
        is_split,
        rate,
        # Between this line and the Stokes line, K is negligible beside I.
        lacks_k=point.is_steep & (w.imag > v) & ~is_turning,
    )
