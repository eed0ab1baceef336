"""The scaled exponential linear unit: SCALE * x above zero, and DEPTH * (e^x - 1) below."""

from fractions import Fraction
from math import inf

from ..scalar.elementary import exponential, within_exp_limit
from ..scalar.fits import Ball
from ..scalar.formats import Grade, width
from ..scalar.value import Primitive, Value, at_most, fma, select
from .registry import Elementwise, register

SCALE = Fraction("1.0507009873554804934193349852946")
ALPHA = Fraction("1.6732632423543772848170429916717")
DEPTH = SCALE * ALPHA
SATURATED = 40.0  # e^-40 is below the last bit of 1


def _selu(x: Value, grade: Grade) -> Value:
    r, tail, power, _ = parts = exponential(at_most(-x, SATURATED), -1, grade, normal=True)
    high, low = x.format.split(DEPTH)
    excess = parts.excess * high if grade.coarse else fma(r, high, r * fma(r * high, tail, low))
    below = fma(excess, power, fma(power, high, -high))
    return select(x >= 0.0, fma(x, SCALE - 1, x), below)


def _slope(x: Value, grade: Grade) -> Value:
    return select(x > 0.0, SCALE, exponential(within_exp_limit(-x), -1, grade).times(DEPTH))


def _times_fraction(x: Value, fraction: Fraction, limbs: int) -> Value:
    """floor(x * fraction) for an x of so many 32-bit limbs. The fraction gets enough bits that none is ever off."""
    places, mask = 2 * limbs + 1, 2**32 - 1
    digits = int(fraction * 2 ** (32 * places))
    product = [x.like(0)] * places
    for i in range(limbs):
        carry = x.like(0)
        for j in range(places):
            total = (x >> (32 * i) & mask) * (digits >> (32 * j) & mask) + product[i + j] + carry
            product[i + j], carry = total & mask, total >> 32
        product.append(carry)
    return sum((limb << (32 * i) for i, limb in enumerate(product[places:])), x.like(0))


def _selu_of_integer(x: Value) -> Value:
    largest = 2 ** (width(x.dtype) - 1) - 1
    size = x.astype("int64").view("uint64")
    above = size + _times_fraction(size, SCALE - 1, limbs=2 if x.dtype == "int64" else 1)
    # Every negative integer gives a value between -1.76 and -1.11.
    return select(x < 0, -1, select(above > largest, largest, above).astype(x.dtype))


def _exact(x: Ball) -> tuple[Ball, Ball, Ball, Ball]:
    scale, depth = ((0 * x + number.numerator) / number.denominator for number in (SCALE, DEPTH))
    if x > 0:
        return scale * x, scale, 0 * x, 0 * x
    slope = depth * x.exp()
    return depth * x.expm1(), slope, slope, slope


selu_slope: Primitive = Primitive("selu_slope", _slope, lambda x: select(x > 0.0, 0.0, selu_slope(x)))
selu = Primitive("selu", _selu, selu_slope)

register(
    Elementwise(
        "selu",
        "The scaled exponential linear unit. A signed integer keeps its type, truncating toward zero and saturating.",
        selu,
        exact=_exact,
        symmetry="none",
        at_zero=(0.0, float(DEPTH), float(DEPTH)),
        at_negative_zero=-0.0,
        at_infinity=(inf, float(SCALE), 0.0),
        at_negative_infinity=(-float(DEPTH), 0.0, 0.0),
        ulps=2,
        edges=(-SATURATED,),
        integer_formula=_selu_of_integer,
    )
)
