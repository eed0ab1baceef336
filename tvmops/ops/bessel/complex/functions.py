"""Each function as a combination of I and K at a point w of the first quadrant (DLMF 10.4, 10.27, 10.34 and 10.47).

I, K and their kin      z or its conjugate is w, or on the left w e^(-i pi)
J, Y and their kin      z or its conjugate is -i w, or on the left i w

So the sign of Im z decides only whether the result is conjugated, which puts each zero on its own side of the cut.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.intervals import with_intervals
from ....scalar.value import Value, flip_sign, is_nan, select
from ....scalar.whole_numbers import nearest_integer
from .arithmetic import choose, from_real, unit_circle
from .core import Scale, Weights, combination, regions
from .point import Point

HIGHEST_ORDER = 1e6
STEEP_FROM = 0.25  # Im w / Re w


@dataclass(frozen=True)
class Place:
    """Where z lies, with the factors that the connection formulas need."""

    point: Point
    is_left: Value
    is_upper: Value
    is_negative_order: Value

    @property
    def one(self) -> Complex:
        return from_real(self.point.order.like(1.0))

    @property
    def zero(self) -> Complex:
        return from_real(self.point.order.like(0.0))

    @property
    def quarter_turn(self) -> Complex:
        """i^|order|."""
        return unit_circle(quarter_turns=self.point.order)

    @property
    def half_turn(self) -> Complex:
        """e^(i pi |order|). Squaring the quarter turn would lose the digits of a small cosine."""
        return unit_circle(quarter_turns=self.point.order * 2.0)

    @property
    def reflection(self) -> Complex:
        """The half turn at a negative order, and otherwise 1."""
        return choose(self.is_negative_order, self.half_turn, self.one)

    @property
    def side(self) -> Value:
        """For J and Y, z is side * i w."""
        return select(self.is_left, 1.0, self.point.order.like(-1.0))

    def times_side_i(self, z: Complex) -> Complex:
        return z.times_i() * self.side

    @property
    def turn_of_j(self) -> Complex:
        """J over the term of I, at the order's size."""
        steep = choose(self.is_left, self.half_turn, self.one)
        return choose(self.point.is_steep, steep, Complex(self.quarter_turn.real, self.quarter_turn.imag * self.side))

    @property
    def turn_of_i(self) -> Complex:
        """I over its own term, at the order's size."""
        left = choose(self.point.is_steep, self.quarter_turn, self.half_turn).conjugate()
        return choose(self.is_left, left, _turn_across_cut(self))


def _j_and_y(place: Place, of_j: Value, of_y: Value) -> Weights:
    """of_j J + of_y Y, at the order's size."""
    turn = place.turn_of_j
    return Weights(turn * Complex(of_j, of_y * place.side), turn.conjugate() * -of_y)


def bessel_j(place: Place) -> Weights:
    return _j_and_y(place, place.reflection.real, -place.reflection.imag)


def bessel_y(place: Place) -> Weights:
    return _j_and_y(place, place.reflection.imag, place.reflection.real)


def _hankel(place: Place, decays: Value) -> Weights:
    """The Hankel function that decays away from the real axis is a multiple of K. The other is 2 J less that one."""
    turn, sign = place.turn_of_j, select(decays, place.side, -place.side)
    weights = Weights(choose(decays, place.zero, turn * 2.0), turn.conjugate().times_i() * -sign)
    return weights.times(Complex(place.reflection.real, place.reflection.imag * sign))


def hankel_1(place: Place) -> Weights:
    return _hankel(place, place.is_upper)


def hankel_2(place: Place) -> Weights:
    return _hankel(place, ~place.is_upper)


def bessel_i(place: Place) -> Weights:
    turn = place.turn_of_i
    reflected = choose(place.is_left, _turn_across_cut(place) * place.half_turn, turn)
    return Weights(choose(place.is_negative_order, reflected, turn), turn.conjugate() * place.reflection.imag)


def _turn_across_cut(place: Place) -> Complex:
    """I at w, over its term."""
    return choose(place.point.is_steep, place.quarter_turn, place.one)


def bessel_k(place: Place) -> Weights:
    across = choose(place.is_left, _turn_across_cut(place).times_i() * math.pi, place.zero)
    return Weights(across, place.turn_of_i.conjugate() * (math.pi / 2))


def _without_steep_turn(place: Place, weight: Complex) -> Complex:
    """The term of the spherical k has one more factor i where w is steep."""
    return choose(place.point.is_steep, -weight.times_i(), weight)


def spherical_j(place: Place) -> Weights:
    return Weights(place.turn_of_j, place.zero)


def spherical_y(place: Place) -> Weights:
    turn = place.turn_of_j
    return Weights(place.times_side_i(turn), place.times_side_i(_without_steep_turn(place, turn.conjugate())))


def spherical_i(place: Place) -> Weights:
    return Weights(place.turn_of_i, place.zero)


def spherical_k(place: Place) -> Weights:
    across = choose(place.is_left, _turn_across_cut(place) * -math.pi, place.zero)
    return Weights(across, _without_steep_turn(place, place.turn_of_i.conjugate()) * (place.side * (-math.pi / 2)))


def by_growth(place: Place) -> Scale:
    """e^-|Im z| for J and Y, and e^-|Re z| for I."""
    return Scale(place.one.real.like(-1.0), is_holomorphic=False)


def _by_exponential(decays: Value, place: Place) -> Scale:
    return Scale(select(decays, 1.0, -place.one.real), is_holomorphic=True)


def by_exp_minus_iz(place: Place) -> Scale:
    return _by_exponential(place.is_upper, place)


def by_exp_iz(place: Place) -> Scale:
    return _by_exponential(~place.is_upper, place)


def by_exp_z(place: Place) -> Scale:
    return _by_exponential(~place.is_left, place)


class Function(NamedTuple):
    weights: Callable[[Place], Weights]
    scale: Callable[[Place], Scale] | None = None
    modified: bool = False
    """Whether it is of the kin of I and K."""
    spherical: bool = False

    def derivative(self, by_real: int, by_imag: int, order: Value, z: Complex) -> Complex:
        """Taken so many times by each part of z."""
        is_defined = (abs(order) <= HIGHEST_ORDER) & ~is_nan(abs(z.real) + abs(z.imag))
        if self.spherical:
            is_defined &= (order >= 0.0) & nearest_integer(order).equals(order)
        x, y = abs(z.real), abs(z.imag)
        w = Complex(x, y) if self.modified else Complex(y, x)
        # At z = 0, the limit is taken along the positive real axis.
        is_steep = w.imag > w.real * STEEP_FROM if self.modified else w.imag >= w.real * STEEP_FROM
        point = Point(select(is_defined, abs(order), 0.0), w, is_steep, self.spherical, by_real + by_imag)
        place = Place(point, z.real < 0.0, (z.imag.bits >> 63).equals(0), order < 0.0)

        scale = self.scale(place) if self.scale else None
        result = combination(point, self.weights(place), scale, by_imag if self.modified else by_real)
        if by_real % 2:
            result = choose(place.is_left, -result, result)
        # This is the conjugate's imaginary part if z is in the lower half-plane. Adding 0 makes a zero positive.
        imag = select(place.is_left if self.modified else ~place.is_left, -result.imag, result.imag) + 0.0
        result = Complex(result.real, imag)
        if not scale:  # where both parts of z are infinite, an infinite result has no phase, and so no signs
            has_no_phase = x.equals(math.inf) & y.equals(math.inf)
            result = choose(has_no_phase, Complex(abs(result.real), abs(result.imag)), result)
        result = Complex(result.real, flip_sign(result.imag, z.imag.bits))
        if by_imag % 2:
            result = choose(place.is_upper, result, -result)
        parts = (select(is_defined, part, math.nan) for part in (result.real, result.imag))
        return Complex(*(with_intervals(part, regions(point)) for part in parts))


FUNCTIONS = {
    "jv": Function(bessel_j),
    "yv": Function(bessel_y),
    "jve": Function(bessel_j, by_growth),
    "yve": Function(bessel_y, by_growth),
    "hankel1": Function(hankel_1),
    "hankel2": Function(hankel_2),
    "hankel1e": Function(hankel_1, by_exp_minus_iz),
    "hankel2e": Function(hankel_2, by_exp_iz),
    "iv": Function(bessel_i, modified=True),
    "ive": Function(bessel_i, by_growth, modified=True),
    "kv": Function(bessel_k, modified=True),
    "kve": Function(bessel_k, by_exp_z, modified=True),
    "spherical_jn": Function(spherical_j, spherical=True),
    "spherical_yn": Function(spherical_y, spherical=True),
    "spherical_in": Function(spherical_i, modified=True, spherical=True),
    "spherical_kn": Function(spherical_k, modified=True, spherical=True),
}
