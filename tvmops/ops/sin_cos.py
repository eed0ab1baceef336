"""sin and cos, with full relative accuracy at their zeros, up to the largest float."""

from math import inf, nan, pi

from ..scalar.elementary import sine_tail
from ..scalar.fits import Ball, fit
from ..scalar.formats import Grade, width
from ..scalar.polynomial import either
from ..scalar.reduction import QUADRANT_BITS, Quadrant, quadrant_huge, quadrant_moderate
from ..scalar.value import Primitive, Value, flip_sign, fma, rarely, select
from .bessel.common import Derivatives
from .registry import Elementwise, register

REACH = 0.79  # pi / 4, and what a misrounded quadrant adds


def _cosine_curve(square: Ball) -> tuple[Ball, Ball]:
    return (square.sqrt().cos() - 1) / square, square.sqrt().cos() / square


def _wave(size: Value, quarters: int, grade: Grade) -> Value:
    """sin(size + quarters * pi / 2)."""

    def finish(quadrant: Quadrant) -> Value:
        r, k = quadrant.r, quadrant.k + quarters if quarters else quadrant.k
        square, steep = r * r, (k & 1).equals(0)
        cosine_curve = fit("cos", grade, square, (0.0, REACH**2), _cosine_curve)
        curve, first = either(steep, sine_tail(square, REACH, grade), cosine_curve), select(steep, r, 1.0)
        return flip_sign(fma(first * square, curve, first), k << (width(size.dtype) - 2))

    huge = select(size < inf, finish(quadrant_huge(size)), nan)
    return rarely(size > 2.0 ** QUADRANT_BITS[size.dtype], huge, finish(quadrant_moderate(size)))


sin: Primitive = Primitive("sin", lambda x, grade: flip_sign(_wave(abs(x), 0, grade), x.bits), lambda x: cos(x))
cos: Primitive = Primitive("cos", lambda x, grade: _wave(abs(x), 1, grade), lambda x: -sin(x))


def _register(primitive: Primitive, summary: str, exact: Derivatives, odd: bool) -> None:
    register(
        Elementwise(
            primitive.name,
            summary,
            primitive,
            exact=exact,
            symmetry="odd" if odd else "even",
            at_zero=(0.0, 1.0, 0.0) if odd else (1.0, 0.0, -1.0),
            at_infinity=(nan, nan, nan),
            ulps=2,
            oscillates=True,
            relative_at_zeros=True,
            edges=(pi / 4, *(2.0**bits for bits in QUADRANT_BITS.values())),
        )
    )


_register(sin, "The sine of an angle in radians.", lambda x: (x.sin(), x.cos(), -x.sin(), -x.cos()), odd=True)
_register(cos, "The cosine of an angle in radians.", lambda x: (x.cos(), -x.sin(), -x.cos(), x.sin()), odd=False)
