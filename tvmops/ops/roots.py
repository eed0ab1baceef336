"""sqrt and rsqrt."""

from math import inf

from ..scalar.monomial import monomial_derivative
from ..scalar.value import Primitive, square_root
from .complex_elementary import COMPLEX_SQRT
from .registry import Elementwise, register

_sqrt_second = monomial_derivative("sqrt_slope", 0.5, root=True)
_rsqrt_second = monomial_derivative("rsqrt", 1.0, root=True, times=2)
# Adding zero turns -0 into +0, where the slope of sqrt is +inf.
_sqrt_slope = Primitive("sqrt_slope", lambda x, _: 0.5 / sqrt(x + 0.0), _sqrt_second)
_rsqrt_slope = Primitive("rsqrt_slope", lambda x, _: -0.5 * rsqrt(x) / x, _rsqrt_second)
sqrt: Primitive = Primitive("sqrt", lambda x, _: square_root(x), _sqrt_slope)
rsqrt: Primitive = Primitive("rsqrt", lambda x, _: 1.0 / square_root(x), _rsqrt_slope)

register(
    Elementwise(
        "sqrt",
        "The square root.",
        sqrt,
        exact=lambda x: (x.sqrt(), x.rsqrt() / 2, -x.rsqrt() / (4 * x), 3 * x.rsqrt() / (8 * x * x)),
        symmetry="undefined",
        at_zero=(0.0, inf, -inf),
        at_negative_zero=-0.0,
        at_infinity=(inf, 0.0, 0.0),
        ulps=0.5,
        complex=COMPLEX_SQRT,
    )
)
register(
    Elementwise(
        "rsqrt",
        "The reciprocal of the square root.",
        rsqrt,
        exact=lambda x: (x.rsqrt(), -x.rsqrt() / (2 * x), 3 * x.rsqrt() / (4 * x * x), -15 * x.rsqrt() / (8 * x**3)),
        symmetry="undefined",
        at_zero=(inf, -inf, inf),
        at_negative_zero=-inf,
        at_infinity=(0.0, 0.0, 0.0),
        ulps=2,
    )
)
