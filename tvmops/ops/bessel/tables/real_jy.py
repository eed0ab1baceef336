"""The seeds of J, Y and their spherical forms at a real x."""

import math

from ....scalar.value import Value, at_least, flip_sign, lazily, select, square_root
from ....scalar.whole_numbers import nearest_integer, odd_bit
from ...sin_cos import cos, sin
from ..jy import j0, j1, y0, y1
from ..real_jy.angles import half_turns
from ..real_jy.neighbours import SMALLEST_SCALE, Order
from ..real_jy.real_order import MILLER_UP_TO, Method, by_method
from .recurrence import Equation, Family, Request, Seeds
from .wide import INFINITE, Wide

_FUNCTIONS = ("jv", "yv", "spherical_jn", "spherical_yn")


def _is_spherical(request: Request) -> Value:
    return request.is_among(("spherical_jn", "spherical_yn"), _FUNCTIONS)


def _equation(request: Request) -> Equation:
    one = request.size.like(1.0)
    return Equation(request.sign, -one, select(_is_spherical(request), 0.5, one.like(0.0)))


def _j_and_y(request: Request, x: Value, lanes: Value) -> list[Wide]:
    """J at the order's size and at the next, and then Y. Most tables start at 0, which has quicker formulas."""
    is_spherical, zero = _is_spherical(request), x.like(0.0)
    v = request.size + _equation(request).shift
    root = select(is_spherical, math.sqrt(math.pi / 2) / square_root(at_least(x, math.ulp(0.0))), 1.0)

    def results(method: Method) -> list[Value]:
        argument, j, y = method(Order(v, v))
        exponents = j.exponent, j.exponent + argument.exponent, y.exponent, y.exponent - argument.exponent
        found = [Wide(*each).normalised.times(root) for each in zip((*j[:2], *y[:2]), exponents, strict=True)]
        return [part for each in found for part in each]

    is_first = request.size.equals(0.0) & (x > SMALLEST_SCALE) & (x < MILLER_UP_TO)
    found, inverse = by_method(v, x, lanes & ~is_first, results), 1.0 / x
    j, y = sin(x) * inverse, -cos(x) * inverse
    spherical = [j, j * inverse + y, y, y * inverse - j]  # j_1 cancels at a small x, where it is never read
    for is_own, own in ((is_spherical, spherical), (~is_spherical, [j0(x), j1(x), y0(x), y1(x)])):
        parts = [part for each in own for part in (each, zero)]
        found = [lazily(lanes & is_first & is_own, a, b) for a, b in zip(parts, found, strict=True)]
    return list(map(Wide, found[::2], found[1::2]))


def _seeds(request: Request, lanes: Value) -> Seeds:
    _, size, sign, x = request
    one, zero = x.like(1.0), x.like(0.0)
    is_y, is_left = request.is_among(("yv", "spherical_yn"), _FUNCTIONS), x < 0.0
    is_real = (x >= 0.0) | is_left & (_is_spherical(request) | ~is_y & nearest_integer(size).equals(size))
    is_finite = is_real & (abs(x) < math.inf)
    j, next_j, y, next_y = _j_and_y(request, select(is_finite, abs(x), 1.0), lanes)
    j = j.unless(x.equals(0.0), Wide(one, select(size > 0.0, -INFINITE, zero)))
    y, next_y = (each.unless(x.equals(0.0), Wide(-one, x.like(INFINITE))) for each in (y, next_y))

    # The reflection formulas (DLMF 10.4.7 and 10.4.8), and at a negative x the parity.
    turn = half_turns(Order(*[select(sign < 0.0, size, 0.0)] * 2))
    parity = select(is_left, flip_sign(one, odd_bit(size + select(is_y, 1.0, zero))), 1.0)
    of_j = select(is_finite, select(is_y, turn.imag, turn.real) * parity, 0.0)
    of_y = select(is_finite, select(is_y, turn.real, -turn.imag) * parity, select(is_real, zero, math.nan))
    onward = select(is_left, -sign, sign)
    return Seeds([j.times(of_j), next_j.times(of_j * onward)], [y.times(of_y), next_y.times(of_y * onward)])


FAMILY = Family("real_jy", _FUNCTIONS, _seeds, _equation)
