"""The quotient and the power of complex numbers. Each is two primitives, of the parts of two numbers."""

from collections.abc import Callable

from ..ops import complex_elementary
from ..scalar.complex import Complex
from ..scalar.value import Primitive, Value, fma, rarely, select

Binary = Callable[[Complex, Complex], Complex]

MOST_MULTIPLIED = 100
"""A whole power up to this is made of products, as in NumPy, so that 1j**2 is exactly -1."""


def _holomorphic(name: str, formula: Binary, by_first: Binary, by_second: Binary) -> tuple[Primitive, ...]:
    def part(which: str, function: Binary, times_i: bool = False) -> Callable[..., Value]:
        def of_parts(a: Value, b: Value, c: Value, d: Value, *grade: object) -> Value:
            result = function(Complex(a, b), Complex(c, d))
            return getattr(result.times_i() if times_i else result, which)

        return of_parts

    rules = [(rule, by_imag) for rule in (by_first, by_second) for by_imag in (False, True)]
    return tuple(
        Primitive(f"{name}.{which}", part(which, formula), tuple(part(which, *rule) for rule in rules))
        for which in ("real", "imag")
    )


def _chosen(condition: Value, z: Complex, w: Complex) -> Complex:
    return Complex(select(condition, z.real, w.real), select(condition, z.imag, w.imag))


def _number(like: Complex, real: float, imag: float = 0.0) -> Complex:
    return Complex(like.real.like(real), like.real.like(imag))


def _is_zero(z: Complex) -> Value:
    return z.real.equals(0.0) & z.imag.equals(0.0)


def _safe_scale(z: Complex) -> Value:
    """A power of two that takes it away from both ends of the range, and never rounds a part."""
    form, x, y = z.real.format, abs(z.real), abs(z.imag)
    smaller, larger = select(x < y, x, y), select(x < y, y, x)
    may_overflow = (larger >= 2.0**form.bias) & (smaller > 1.0)
    is_tiny = larger < form.smallest_normal * 2.0**form.precision
    return select(may_overflow, 0.5, select(is_tiny, x.like(4.0**form.precision), 1.0))


def _quotient(z: Complex, w: Complex) -> Complex:
    """Smith's method, with scaling and reordering after Baudin and Smith (2012)."""
    above, below, tiny = _safe_scale(z), _safe_scale(w), z.real.format.smallest_normal
    is_upright = abs(w.real) < abs(w.imag)
    z, w = (_chosen(is_upright, -x.times_i(), x) for x in (z * above, w * below))
    c, d, is_zero = w.real, w.imag, _is_zero(w)
    lift = 4.0**c.format.precision
    ratio = select(is_zero, 0.0, d / c)
    divisor = select(is_zero, 0.0, fma(d, ratio, c))

    def part(a: Value, b: Value) -> Value:
        """(a + b * ratio) / divisor, in another order where the ratio or the product would underflow."""
        ratio_underflows = abs(ratio) < tiny
        term = select(abs(c) < 1.0, b * (1 / lift) / divisor * (d * lift / c), d * (b / c) / divisor)
        careful = a / divisor + select(ratio_underflows, term, b / divisor * ratio)
        underflows = (ratio_underflows | (abs(b * ratio) < tiny)) & ~d.equals(0.0) & ~b.equals(0.0)
        usual = select(d.equals(0.0) & ~(abs(b) < float("inf")), a, fma(b, ratio, a)) / divisor
        return rarely(underflows, careful, usual) * (below / above)

    return Complex(part(z.real, z.imag), part(z.imag, -z.real))


def _called(parts: tuple[Primitive, ...], z: Complex, w: Complex) -> Complex:
    return Complex(*(part(z.real, z.imag, w.real, w.imag) for part in parts))


def _by_squaring(z: Complex, exponent: Value) -> Complex:
    """For a whole exponent of at most MOST_MULTIPLIED in size."""
    one, count = _number(z, 1.0), select(abs(exponent) <= MOST_MULTIPLIED, abs(exponent), 0.0).astype("int32")
    base = _chosen(exponent < 0.0, _quotient(one, z), z)
    result = _chosen((count & 1).equals(0), one, base)
    for bit in range(1, MOST_MULTIPLIED.bit_length()):
        base = base * base
        result = _chosen((count & 1 << bit).equals(0), result, result * base)
    return result


def _power(z: Complex, w: Complex) -> Complex:
    """The principal value, computed in float64, since exp magnifies the rounding of w log z."""
    dtype = z.real.dtype
    z, w = (Complex(x.real.astype("float64"), x.imag.astype("float64")) for x in (z, w))
    shifter = w.real.format.integer_shifter
    is_whole = w.imag.equals(0.0) & (abs(w.real) <= MOST_MULTIPLIED) & ((w.real + shifter) - shifter).equals(w.real)
    logarithm = complex_elementary.log(z)
    general = complex_elementary.exp(_chosen(w.imag.equals(0.0), logarithm * w.real, logarithm * w))
    at_zero = _chosen(w.real > 0.0, _number(z, 0.0), _number(z, float("nan"), float("nan")))
    result = _chosen(_is_zero(z) & ~_is_zero(w), at_zero, _chosen(is_whole, _by_squaring(z, w.real), general))
    return Complex(result.real.astype(dtype), result.imag.astype(dtype))


DIVIDE: tuple[Primitive, ...] = _holomorphic(
    "divide",
    _quotient,
    lambda z, w: _called(DIVIDE, _number(z, 1.0), w),
    lambda z, w: -_called(DIVIDE, _called(DIVIDE, z, w), w),
)
POWER: tuple[Primitive, ...] = _holomorphic(
    "complex_power",
    _power,
    lambda z, w: _chosen(_is_zero(w), _number(z, 0.0), w * _called(POWER, z, w - 1.0)),
    lambda z, w: _chosen(_is_zero(z), _number(z, 0.0), complex_elementary.log(z) * _called(POWER, z, w)),
)
