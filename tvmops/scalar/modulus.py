"""The modulus of a point (x, y), its logarithm and its angle, with no needless overflow or underflow."""

from math import inf
from typing import NamedTuple

from .elementary import binade, log_factors, log_from_parts
from .errorless import fast_two_sum, two_product, two_sum
from .fits import fit_tail, pi
from .formats import Grade
from .value import Value, at_least, at_most, flip_sign, fma, select, square_root


class ScaledPoint(NamedTuple):
    """A point in units of a power of four, which brings its larger coordinate near 1 and so keeps squares in range."""

    x: Value
    y: Value
    unit: Value
    inverse_unit: Value

    @property
    def sizes(self) -> tuple[Value, Value]:
        """The larger and the smaller of |x| and |y|."""
        a, b = abs(self.x), abs(self.y)
        return select(a < b, b, a), select(a < b, a, b)

    @property
    def square(self) -> Value:
        """x^2 + y^2, with the same bits if x and y are swapped."""
        larger, smaller = self.sizes
        return fma(larger, larger, smaller * smaller)

    @property
    def root_of_unit(self) -> Value:
        return ((self.unit.bits + self.unit.like(1.0).bits) >> 1).view(self.unit.dtype)


def scaled_point(x: Value, y: Value) -> ScaledPoint:
    format = x.format
    larger = at_most(at_least(abs(x), abs(y)), 1 / format.smallest_normal)
    # The bias is odd, so setting the exponent's last bit gives a power of four, which is normal.
    unit = (larger.bits & format.encode(inf)) | format.encode(format.smallest_normal)
    inverse = (2 * format.encode(1.0) - unit).view(x.dtype)
    return ScaledPoint(x * inverse, y * inverse, unit.view(x.dtype), inverse)


def is_infinite_point(x: Value, y: Value) -> Value:
    return abs(x).equals(inf) | abs(y).equals(inf)


def direction(x: Value, y: Value) -> ScaledPoint:
    """Like `scaled_point`, but a point at infinity becomes a finite one of its angle, and its inverse unit is 0."""
    point, is_infinite = scaled_point(x, y), is_infinite_point(x, y)

    def coordinate(scaled: Value) -> Value:
        limit = select(abs(scaled).equals(inf), flip_sign(scaled.like(1.0), scaled.bits), scaled * 0.0)
        return select(is_infinite, limit, scaled)

    inverse_unit = select(is_infinite, 0.0, point.inverse_unit)
    return ScaledPoint(coordinate(point.x), coordinate(point.y), point.unit, inverse_unit)


def modulus(x: Value, y: Value) -> Value:
    """C's hypot, within 1.3 ULP. An infinity outweighs a NaN."""
    point = scaled_point(x, y)
    return select(is_infinite_point(x, y), inf, square_root(point.square) * point.unit)


def log_modulus(x: Value, y: Value, grade: Grade) -> Value:
    """Within 3 ULP even beside the unit circle, because x^2 + y^2 - 1 is summed from exact parts."""
    point = scaled_point(x, y)
    (larger, larger_low), (smaller, smaller_low) = (two_product(size, size) for size in point.sizes)
    square, square_low = fast_two_sum(larger, smaller)
    k, _, shift = binade(square)
    one = x.like(1.0).bits
    power, inverse_power = (one + shift).view(x.dtype), (one - shift).view(x.dtype)
    (excess, excess_low), (low, lower) = two_sum(square - power, square_low), two_sum(larger_low, smaller_low)
    f = ((excess + low) + (excess_low + lower)) * inverse_power
    log = log_from_parts(fma(binade(point.unit).k, 2.0, k), f, *log_factors(f, grade)) * 0.5
    return select(is_infinite_point(x, y), inf, select(square.equals(0.0), -inf, log))


def atan_tail(square: Value, grade: Grade) -> Value:
    """(atan(t) / t - 1) / t^2 for |t| <= 1/2, from the square of t."""
    return fit_tail("atan", grade, square, 0.25, lambda t: t.atan() / t).value


def angle(x: Value, y: Value, grade: Grade) -> Value:
    """C's atan2(y, x), within 2 ULP. It is a whole number of eighths of a turn, plus atan(t) with |t| <= 1/2."""
    point = direction(x, y)
    larger, smaller = point.sizes
    near_diagonal = smaller + smaller > larger
    denominator = select(near_diagonal, smaller + larger, select(larger.equals(0.0), 1.0, larger))
    t, eighths = select(near_diagonal, smaller - larger, smaller) / denominator, select(near_diagonal, 1.0, x.like(0.0))
    # Undo the reflections in the diagonal and in the y axis.
    for is_reflected, total in ((abs(point.x) < abs(point.y), 2.0), (x.bits >= x.format.sign_mask, 4.0)):
        t, eighths = select(is_reflected, -t, t), select(is_reflected, total - eighths, eighths)
    tail = atan_tail(t * t, grade)
    high, low = x.format.split(pi() / 4)
    return flip_sign(fma(eighths, high, t + fma(t * (t * t), tail, eighths * low)), y.bits)
