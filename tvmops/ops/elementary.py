"""sqrt, rsqrt and cosh."""

from math import inf

from ..scalar.elementary import exponential, within_exp_limit
from ..scalar.fits import Ball, fit
from ..scalar.formats import Grade
from ..scalar.value import Primitive, Value, flip_sign, fma, select, square_root
from .registry import Elementwise, register


def _half_exponentials(size: Value, sign: float, grade: Grade) -> Value:
    """(e^size + sign * e^-size) / 2, halved before it can overflow."""
    half = exponential(within_exp_limit(size), 1, grade).times(1.0, factor=0.5)
    return half + sign / 4 / half


def _sinh(x: Value, grade: Grade) -> Value:
    def series(square: Ball) -> tuple[Ball, Ball]:
        ratio = square.sqrt().sinh() / square.sqrt()
        return (ratio - 1) / square, ratio / square

    size = abs(x)
    square = x * x
    near = fma(size * square, fit("sinh", grade, square, (0.0, 0.25), series).value, size)
    return flip_sign(select(size < 0.5, near, _half_exponentials(size, -1.0, grade)), x.bits)


# Adding zero turns -0 into +0, where the slope of sqrt is +inf.
sqrt: Primitive = Primitive("sqrt", lambda x, _: square_root(x), lambda x: 0.5 / sqrt(x + 0.0))
rsqrt: Primitive = Primitive("rsqrt", lambda x, _: 1.0 / square_root(x), lambda x: -0.5 * rsqrt(x) / x)
cosh: Primitive = Primitive("cosh", lambda x, grade: _half_exponentials(abs(x), 1.0, grade), lambda x: sinh(x))
sinh: Primitive = Primitive("sinh", _sinh, cosh)

register(
    Elementwise(
        "sqrt",
        "The square root.",
        sqrt,
        exact=lambda x: (x.sqrt(), x.rsqrt() / 2, -x.rsqrt() / (4 * x)),
        symmetry="undefined",
        at_zero=(0.0, inf),
        at_negative_zero=-0.0,
        at_infinity=(inf, 0.0),
        ulps=0.5,
    )
)
register(
    Elementwise(
        "rsqrt",
        "The reciprocal of the square root.",
        rsqrt,
        exact=lambda x: (x.rsqrt(), -x.rsqrt() / (2 * x), 3 * x.rsqrt() / (4 * x * x)),
        symmetry="undefined",
        at_zero=(inf, -inf),
        at_negative_zero=-inf,
        at_infinity=(0.0, 0.0),
        ulps=2,
    )
)
register(
    Elementwise(
        "cosh",
        "The hyperbolic cosine.",
        cosh,
        exact=lambda x: (x.cosh(), x.sinh(), x.cosh()),
        symmetry="even",
        at_zero=(1.0, 0.0),
        at_infinity=(inf, inf),
        ulps=2,
        edges=(0.5,),
    )
)
