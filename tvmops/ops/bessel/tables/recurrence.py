"""The recurrence in the order, in the direction in which it is stable (Gautschi, SIAM Rev. 9 (1967), 24).

As the order's size grows, every function is the sum of two solutions of its recurrence (DLMF 10.6.1 and 10.29.1):

rising     a multiple of Y or K, which is stable upward, from two seeds
falling    a multiple of J or I, which is stable downward. It starts at the top with any factor (Miller's algorithm),
           and the seeds at the bottom then give the factor.

Either may be absent. Negative orders are taken by their size, with the weights of the reflection formulas. A table
is cut into segments that have their own seeds, so that errors do not grow with its length.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.value import Value, at_least, at_most, flip_sign, fma, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, power_of_two
from ..complex.arithmetic import from_real, multiply_add, norm, reciprocal
from ..complex.recurrence import cube_root_or_more
from .wide import Number, Wide, clamped, each_part, either, exponent_of, from_parts, parts_of, size_of

STEPS_IN_RANGE = 16
"""A step multiplies by less than 2^40, so a mantissa needs normalising only after so many."""
_LONGEST_MARGIN = 200  # of Miller's algorithm. Beyond it, seeds at the top cost less.
_TINY = -16.0  # below this power of two, z's goes into the exponent
_EXPONENT_OF_ZERO = -4096.0
_LARGEST_GAP = 250.0  # between the exponents of neighbours


class Request(NamedTuple):
    """What a segment is asked for."""

    function: Value
    """Its place in `Family.functions`."""
    size: Value
    """Of the order that is nearest to zero."""
    sign: Value
    """Of the orders: 1 or -1."""
    z: Number

    def is_among(self, names: Sequence[str], functions: Sequence[str]) -> Value:
        first, *others = (self.function.equals(functions.index(name)) for name in names)
        for other in others:
            first |= other
        return first


class Seeds(NamedTuple):
    """Each solution at an order's size, and at the next."""

    falling: Sequence[Wide]
    rising: Sequence[Wide]


class Equation(NamedTuple):
    """f(size + 1) = of_this * 2 (size + shift) / z * f(size) + of_previous * f(size - 1). The factors are 1 or -1."""

    of_this: Value
    of_previous: Value
    shift: Value


def fraction_of(v: Value) -> Value:
    return v - nearest_integer(v)


def rows_of_one_fraction(request: Request, start: Value, row: Value, most: int = 128, lowest: float = 128.0) -> Value:
    """A segment ends where start + row is rounded to another fraction, which happens only at a power of two.

    Below the `lowest` order, that rounding is negligible.
    """
    size = request.size

    def next_power(rows: Value) -> Value:
        return power_of_two(exponent_of(at_least(size + rows, 0.5)) + 1.0) - nearest_integer(size - 0.5)

    def is_negligible(rows: Value) -> Value:
        is_same = abs(fraction_of(start + (row + rows))).equals(abs(fraction_of(size)))
        return is_same | (request.sign < 0.0) | (size + rows < lowest)

    first = select(is_negligible(size.like(most - 1)), most, at_least(next_power(size.like(0.0)), 1.0))
    (rows,) = repeat("powers", 9, [first], lambda n: (n < most) & is_negligible(n), lambda n: [next_power(n)])
    return at_most(rows, most)


class Family(NamedTuple):
    """The functions that share a kernel."""

    name: str
    functions: tuple[str, ...]
    seeds: Callable[[Request, Value], Seeds]
    """Also given the lanes that need them. Where the function has no value, `rising` is NaN and `falling` is 0."""
    equation: Callable[[Request], Equation]
    rows: Callable[[Request, Value, Value], Value] = rows_of_one_fraction
    """The most in a segment, given the table's first order and the number of the segment's row that is nearest 0."""
    is_complex: bool = False
    """If so, the seeds are those for z or its conjugate in the upper half-plane."""


def at_two_orders(request: Request, lanes: Value, terms: Callable[[Request], Sequence[Wide]]) -> Seeds:
    """From a formula for the falling and the rising solution at one order. It is compiled only once."""
    count = len(parts_of(request.z)) + 1

    def turn(size: Value, *earlier: Value) -> list[Value]:
        found = [x for term in terms(request._replace(size=size)) for x in (*parts_of(term.mantissa), term.exponent)]
        return [size + 1.0, *earlier[2 * count :], *found]

    initial = [request.size, *[request.size.like(0.0)] * (4 * count)]
    _, *ends = repeat("two_orders", 2, initial, lambda *_: lanes, turn)
    found = [Wide(from_parts(ends[at : at + count - 1]), ends[at + count - 1]) for at in range(0, len(ends), count)]
    return Seeds(found[::2], found[1::2])


class Steps(NamedTuple):
    """A recurrence in one direction, for mantissas: next = (gain + correction) * order * here + weight * behind."""

    gain: Number
    correction: Number
    """For the rounding of the gain, which every step would repeat."""
    weight: Value
    growth: Value
    """Of the exponent, with each step. A tiny z's power of two goes here, and not into the gain."""
    direction: Value


class State(NamedTuple):
    """`here` is at `order`, over 2^exponent. `behind` is over the power that it had a step ago."""

    behind: Number
    here: Number
    exponent: Value
    order: Value


def steps_of(family: Family, request: Request, direction: int) -> Steps:
    equation, one = family.equation(request), request.size.like(1.0)
    z = each_part(lambda part: clamped(part, sys.float_info.max), request.z)
    z = Complex(z.real, abs(z.imag)) if family.is_complex else z
    is_zero = size_of(z).equals(0.0)
    u, exponent = Wide(z, one.like(0.0)).normalised.normalised  # twice, for a subnormal z
    unit = from_real(one) if family.is_complex else one
    u = either(is_zero, unit, u)
    growth = select(is_zero, -_EXPONENT_OF_ZERO, select(exponent < _TINY, -exponent, 0.0))
    sign = equation.of_this if direction > 0 else -(equation.of_this * equation.of_previous)
    factor = sign * 2.0 * power_of_two(select(exponent < _TINY, 0.0, -clamped(exponent, 1022.0)))
    inverse = _inverse(u)
    correction = _multiply_add(-u, inverse, unit) * inverse * factor
    scale = power_of_two(-clamped(growth, 1022.0))
    return Steps(inverse * factor, correction, equation.of_previous * scale * scale, growth, one.like(direction))


def _inverse(x: Number) -> Number:
    return reciprocal(x) if isinstance(x, Complex) else 1.0 / x


def _multiply_add(a: Number, b: Number, c: Number) -> Number:
    return multiply_add(a, b, c) if isinstance(a, Complex) else fma(a, b, c)


def step(steps: Steps, state: State) -> State:
    """The caller adds `steps.growth` to the exponent, since that is nearly always zero."""
    behind, here, exponent, order = state
    gain = _multiply_add(steps.gain, order, steps.correction * order)
    following = _multiply_add(gain, here, behind * steps.weight)
    return State(here, following, exponent, order + steps.direction)


def normalised(state: State) -> State:
    shift = exponent_of(size_of(state.behind, state.here))
    factor = power_of_two(-shift)
    return State(state.behind * factor, state.here * factor, state.exponent + shift, state.order)


def _aligned(behind: Wide, here: Wide, growth: Value, order: Value) -> State:
    """The limit applies only where both have long overflowed or underflowed, and just their signs count."""
    behind, here = behind.normalised, here.normalised
    shift = clamped(behind.exponent + growth - here.exponent, _LARGEST_GAP)
    return State(behind.mantissa * power_of_two(shift), here.mantissa, here.exponent, order)


def is_present(solution: Sequence[Wide]) -> Value:
    return ~size_of(*(each.mantissa for each in solution)).equals(0.0)


def rising_start(family: Family, request: Request, steps: Steps, seeds: Sequence[Wide]) -> State:
    """At the segment's second row."""
    return _aligned(seeds[0], seeds[1], steps.growth, request.size + family.equation(request).shift + 1.0)


def _margin(top: Request) -> Value:
    """How far above the top Miller's algorithm must start, to forget its start to the last bit."""
    modulus = square_root(norm(top.z)) if isinstance(top.z, Complex) else abs(top.z)
    margin = fma(cube_root_or_more(modulus), 8.0, at_least(modulus - top.size, 0.0))
    return nearest_integer(fma(margin, 0.25, 1.5)) * 4.0


def needs_top_seeds(top: Request) -> Value:
    return ~(_margin(top) <= _LONGEST_MARGIN)


def falling_start(family: Family, top: Request, steps: Steps, seeds: Sequence[Wide], lanes: Value) -> State:
    """At the top row, but for a factor. The `seeds` are read only where it `needs_top_seeds`."""
    order, is_seeded = top.size + family.equation(top).shift, needs_top_seeds(top)
    zero, count = order.like(0.0), len(parts_of(top.z))

    def turn(above: Value, *parts: Value) -> list[Value]:
        state = State(from_parts(list(parts[:count])), from_parts(list(parts[count:])), zero, order + above)
        for _ in range(4):
            state = step(steps, state)
        behind, here, *_ = normalised(state)
        return [above - 4.0, *parts_of(behind), *parts_of(here)]

    initial = [_margin(top), *[zero] * count, order.like(1.0), *[zero] * (count - 1)]
    _, *ends = repeat("margin", _LONGEST_MARGIN // 4, initial, lambda n, *_: lanes & ~is_seeded & (n > 0.0), turn)
    seeded = _aligned(seeds[1], seeds[0], steps.growth, order)
    behind, here = from_parts(ends[:count]), from_parts(ends[count:])
    return State(either(is_seeded, seeded.behind, behind), either(is_seeded, seeded.here, here), zero, order)


def missing_factor(steps: Steps, bottom: State, seeds: Sequence[Wide]) -> Wide:
    """What a run from `falling_start` lacks: from the value, or near a zero from the derivative.

    The next order would not do, since near the turning point its zeros are nearly the same.
    """
    known, half_gain = _aligned(seeds[1], seeds[0], steps.growth, bottom.order), steps.gain * (bottom.order * 0.5)
    slope, known_slope = (_multiply_add(half_gain, x.here, x.behind * steps.weight) for x in (bottom, known))
    # This is the square of the derivative's amplitude over the value's.
    ratio = size_of(half_gain * half_gain + steps.weight)
    by_slope = size_of(slope * slope) > ratio * size_of(bottom.here * bottom.here) * 3.0
    factor = either(by_slope, known_slope, known.here) * _inverse(either(by_slope, slope, bottom.here))
    return Wide(factor, known.exponent - bottom.exponent)


def entry(z: Number, mantissa: Number, factors: Sequence[Value]) -> Number:
    """As the table holds it. A zero imaginary part takes the sign of z's, so that conjugates agree in every bit."""
    result: Number = math.prod(factors, start=mantissa)
    return Complex(result.real, flip_sign(result.imag + 0.0, z.imag.bits)) if isinstance(z, Complex) else result
