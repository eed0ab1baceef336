"""The elementary functions that the methods share, in float64.

Next to an axis, the smaller part of each result is right relative to its own size. So it can be scaled up without
overflowing falsely. To that end, an angle's whole eighths of a turn are kept apart from its radians.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ....scalar.complex import Complex
from ....scalar.elementary import sine_tail
from ....scalar.fits import pi
from ....scalar.formats import GRADES
from ....scalar.modulus import atan_tail
from ....scalar.value import Operand, Value, at_least, at_most, flip_sign, fma, repeat, select, square_root
from ...sin_cos import REACH, cosine_tail
from ..real_ik.parts import EXPONENT_LIMIT, normal_exp

DOUBLE = GRADES["float64"]
_TAN_OF_SIXTEENTH_TURN = math.sqrt(2) - 1


def from_real(x: Value) -> Complex:
    return Complex(x, x.like(0.0))


def choose(condition: Value, chosen: Complex, otherwise: Complex) -> Complex:
    return Complex(select(condition, chosen.real, otherwise.real), select(condition, chosen.imag, otherwise.imag))


def multiply_add(a: Complex, b: Complex | Value, c: Complex) -> Complex:
    """a * b + c."""
    if isinstance(b, Value):
        return Complex(fma(a.real, b, c.real), fma(a.imag, b, c.imag))
    return Complex(fma(a.real, b.real, fma(-a.imag, b.imag, c.real)), fma(a.real, b.imag, fma(a.imag, b.real, c.imag)))


def iterate(
    name: str,
    limit: int,
    counts: tuple[Value, int],
    going: Callable[[Value], Value],
    step: Callable[..., Sequence[Complex]],
    initial: Sequence[Complex],
) -> list[Complex]:
    """The state after `state = step(count, *state)` while `going(count)`. `counts` are the first, and their stride."""

    def parts(numbers: Sequence[Complex]) -> list[Value]:
        return [part for number in numbers for part in (number.real, number.imag)]

    def numbers(parts: Sequence[Value]) -> list[Complex]:
        return list(map(Complex, parts[::2], parts[1::2]))

    def turn(count: Value, *state: Value) -> list[Value]:
        return [count + counts[1], *parts(step(count, *numbers(state)))]

    return numbers(repeat(name, limit, [counts[0], *parts(initial)], lambda count, *_: going(count), turn)[1:])


def norm(z: Complex) -> Value:
    """The square of the modulus."""
    return fma(z.real, z.real, z.imag * z.imag)


def reciprocal(z: Complex) -> Complex:
    return z.conjugate() * (1.0 / norm(z))


def upper_root(z: Complex) -> Complex:
    """The square root of a z in the upper half-plane."""
    larger = square_root((square_root(norm(z)) + abs(z.real)) * 0.5)
    smaller = z.imag / (larger + larger)
    return choose(z.real < 0.0, Complex(smaller, larger), Complex(larger, smaller))


def reciprocal_root(z: Complex, factor: float) -> Complex:
    """factor / sqrt(z), for a z in the right half-plane."""
    modulus = square_root(norm(z))
    total = modulus + z.real
    return Complex(total, -z.imag) * (factor * math.sqrt(0.5) / (square_root(total) * modulus))


def polynomial(t: Complex, coefficients: Sequence[Operand]) -> Complex:
    """Of real coefficients, lowest degree first, in two operations for each (Knuth, TAOCP 4.6.4)."""
    if len(coefficients) == 1:
        return from_real(t.real.like(coefficients[0]))
    trace, determinant = t.real + t.real, -norm(t)
    linear, constant = coefficients[-1], coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        linear, constant = fma(trace, linear, constant), fma(determinant, linear, coefficient)
    return Complex(fma(t.real, linear, constant), t.imag * linear)


def unit_circle(radians: Value | None = None, quarter_turns: Value | None = None) -> Complex:
    """e^(i radians) i^quarter_turns. Each must be below 2^44 in size."""
    if radians is None:
        assert quarter_turns is not None
        turns = quarter_turns
    else:
        turns = radians * (2 / pi()) if quarter_turns is None else fma(radians, 2 / pi(), quarter_turns)
    shifted = turns + turns.format.integer_shifter
    whole = shifted - turns.format.integer_shifter
    rest = -whole if quarter_turns is None else quarter_turns - whole
    high, low = turns.format.split(pi() / 2)
    r = rest * high if radians is None else fma(rest, low, fma(rest, high, radians))
    square = r * r
    sine = fma(r * square, sine_tail(square, REACH, DOUBLE).value, r)
    cosine = fma(square, cosine_tail(square, DOUBLE).value, 1.0)
    k = shifted.bits
    turned = choose((k & 1).equals(0), Complex(cosine, sine), Complex(sine, cosine))
    return Complex(flip_sign(turned.real, (k << 62) ^ (k << 63)), flip_sign(turned.imag, k << 62))


class Angle(NamedTuple):
    """The sum of its two parts."""

    quarter_turns: Value
    radians: Value


def angle(z: Complex) -> Angle:
    """Of a z in the first quadrant: 0, 1/2 or 1 quarter turn, and at most pi / 8 radians either way."""
    x, y = z.real, z.imag
    is_low, is_high = y < x * _TAN_OF_SIXTEENTH_TURN, x < y * _TAN_OF_SIXTEENTH_TURN
    turned = choose(is_low, z, choose(is_high, Complex(y, -x), Complex(x + y, y - x)))
    t = turned.imag / turned.real
    tail = atan_tail(t * t, DOUBLE)
    return Angle(select(is_low, 0.0, select(is_high, 1.0, x.like(0.5))), fma(t * (t * t), tail, t))


def times_exp(z: Complex, exponent: Value) -> Complex:
    """z e^exponent. Each part overflows or underflows only if the product does, and a zero stays zero."""
    limit = 2 * EXPONENT_LIMIT
    root = normal_exp(DOUBLE)(at_most(at_least(exponent, -limit), limit) * 0.25)
    return z * root * root * root * root
