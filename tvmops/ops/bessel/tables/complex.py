"""The seeds of every function at a complex z. They are the two terms that `../complex/core.py` would add."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from ....scalar.complex import Complex
from ....scalar.elementary import ln2
from ....scalar.value import Value, fma, is_nan, lazily, select
from ....scalar.whole_numbers import nearest_integer
from ..complex import debye, hankel, temme, weniger
from ..complex.arithmetic import DOUBLE, choose, from_real, reciprocal_root
from ..complex.core import Scale, Weights, lift_of, regions, wave_of, with_waves
from ..complex.functions import FUNCTIONS, STEEP_FROM, Function, Place, by_growth
from ..complex.point import Point, Solutions
from ..real_ik.parts import normal_exp
from .recurrence import Equation, Family, Request, Seeds, at_two_orders
from .wide import Wide, clamped, size_of

_FUNCTIONS = tuple(FUNCTIONS)


def _is(request: Request, test: Callable[[Function], object]) -> Value:
    return request.is_among([name for name, function in FUNCTIONS.items() if test(function)], _FUNCTIONS)


def _equation(request: Request) -> Equation:
    one, is_modified = request.size.like(1.0), _is(request, lambda f: f.modified)
    is_i = request.is_among(("iv", "ive", "spherical_in"), _FUNCTIONS)
    shift = select(_is(request, lambda f: f.spherical), 0.5, one.like(0.0))
    return Equation(select(is_modified, select(is_i, -one, one), request.sign), select(is_modified, one, -one), shift)


def _by_region(point: Point, first_order: Value, lanes: Value) -> list[Value]:
    """The fields of `Solutions` as floats. A method runs only for the vectors that need it."""

    def fields(found: Solutions) -> list[Value]:
        terms = [x for (value,), exponent in found[:2] for x in (value.real, value.imag, exponent)]
        return [*terms, *(select(flag, 1.0, point.order.like(0.0)) for flag in (found.is_split, found.lacks_k))]

    # Near the turning point, the recurrence would magnify unrelated errors of the two seeds.
    previous = replace(point, order=first_order)
    is_far, is_moderate, is_small = regions(previous)
    is_debye = ~is_far & ~is_moderate & ~is_small
    takes_next = (point.order > first_order) & is_debye & (size_of(point.w) * 2.0 > point.order)
    point = replace(point, order=select(takes_next, previous.order, point.order))
    is_far, is_moderate, is_small = regions(point)
    methods: list[tuple[Value, Callable[[Point, Value], Solutions]]] = [
        (is_far, lambda point, _: hankel.expansion(point)),
        (is_moderate & ~is_far, weniger.by_recurrence),
        (is_small, temme.series),
        (~is_far & ~is_moderate & ~is_small, functools.partial(debye.expansion, takes_next=takes_next)),
    ]
    found = [point.order.like(0.0)] * 8
    for region, method in methods:
        own = fields(method(point, lanes & region))
        found = [lazily(lanes & region, a, b) for a, b in zip(own, found, strict=True)]
    return found


def _weights_and_rate(request: Request, place: Place) -> tuple[Weights, Value]:
    """The rate is that of the function's `Scale`, or 0."""
    weights, rate = Weights(place.zero, place.zero), request.size.like(0.0)
    for formula in dict.fromkeys(function.weights for function in FUNCTIONS.values()):
        is_own = _is(request, lambda f: f.weights is formula)  # noqa: B023 - it is called at once
        weights = Weights(*(choose(is_own, *pair) for pair in zip(formula(place), weights, strict=True)))
    for name, function in FUNCTIONS.items():
        if function.scale:
            rate = select(request.is_among([name], _FUNCTIONS), function.scale(place).rate, rate)
    return weights, rate


def _spherical_factor(point: Point) -> tuple[Complex, Value]:
    """sqrt(pi / (2 w)), where a steep w is first turned toward the real axis. Its logarithm is in part kept apart."""
    w = hankel.finite(point.w)
    near_one, twos = Wide(choose(point.is_steep, -w.times_i(), w), point.order.like(0.0)).normalised
    near_one = choose(point.is_zero, from_real(twos.like(1.0)), near_one)
    return reciprocal_root(near_one, math.sqrt(math.pi / 2)), twos * (ln2() / -2)


def _terms(request: Request, first_size: Value, lanes: Value) -> list[Wide]:
    size, zero = request.size, request.size.like(0.0)
    is_defined = ~is_nan(size_of(request.z))
    z = choose(is_defined, request.z, from_real(size.like(1.0)))
    is_modified, is_spherical = _is(request, lambda f: f.modified), _is(request, lambda f: f.spherical)
    is_holomorphic = _is(request, lambda f: f.scale and f.scale is not by_growth)
    w = choose(is_modified, Complex(abs(z.real), abs(z.imag)), Complex(abs(z.imag), abs(z.real)))
    is_steep = (w.imag > w.real * STEEP_FROM) | ~is_modified & size_of(w).equals(0.0)
    # The weights repeat every four orders. Reducing the order first keeps them from the rounding of first_size + 1.
    reduced = fma(nearest_integer(first_size * 0.25), -4.0, first_size) + select(size > first_size, 1.0, zero)
    place = Place(
        Point(reduced, w, is_steep, False, 0), z.real < 0.0, (z.imag.bits >> 63).equals(0), request.sign < 0.0
    )
    point, x = Point(size + _equation(request).shift, w, is_steep, False, 0), hankel.finite(w).real
    weights, rate = _weights_and_rate(request, place)

    found = _by_region(point, first_size + _equation(request).shift, lanes)
    i, i_exponent, k, k_exponent, split, lacks = Complex(*found[:2]), found[2], Complex(*found[3:5]), *found[5:]
    wave = wave_of(point) * select(rate.equals(0.0), lift_of(point), 1.0)
    plain, scaled = (with_waves(i, k, split > 0.0, wave, each) for each in (None, Scale(rate, True)))
    i, k = (choose(is_holomorphic, *pair) for pair in zip(scaled, plain, strict=True))

    # On the axis the terms are J and Y, as in `combination`. Elsewhere I gets the share of K that it may lack.
    is_on_axis = is_steep & (point.is_zero | ~is_holomorphic & x.equals(0.0))
    share = normal_exp(DOUBLE)(clamped(fma(split * -2.0, x, k_exponent - i_exponent), 700.0)) * 0.5
    i = choose(is_on_axis, Complex(i.real * (lacks + 1.0), zero), choose(lacks > 0.0, i + k.times_i() * share, i))
    i_weight = choose(is_on_axis, weights.i - weights.k.times_i(), weights.i)
    i, k = i * i_weight, choose(is_on_axis, Complex(k.real, zero), k) * weights.k

    factor, log = _spherical_factor(point)
    factor, log = choose(is_spherical, factor, place.one), select(is_spherical, log, 0.0)
    falling = Wide.times_exp(i * factor, fma(rate + split, x, i_exponent + log))
    rising = Wide.times_exp(k * factor, fma(rate - split, x, k_exponent + log))
    falling = falling.unless(point.is_zero & size.equals(0.0), Wide(i_weight, zero))  # there the term is exactly 1

    is_mirrored = is_modified & place.is_left | ~is_modified & ~place.is_left
    fills = place.zero, Complex(zero.like(math.nan), zero.like(math.nan))
    return [
        Wide(choose(is_defined, choose(is_mirrored, mantissa.conjugate(), mantissa), fill), exponent)
        for (mantissa, exponent), fill in zip((falling, rising), fills, strict=True)
    ]


def _seeds(request: Request, lanes: Value) -> Seeds:
    return at_two_orders(request, lanes, lambda each: _terms(each, request.size, lanes))


FAMILY = Family("complex", _FUNCTIONS, _seeds, _equation, is_complex=True)
