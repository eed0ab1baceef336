"""exp, expm1, log and log1p. None has a slow path, because masked data is full of zeros and infinities."""

from math import inf

from ..scalar.elementary import (
    ReducedExponent,
    binade,
    exp_of_either_sign,
    exp_tail,
    log_anywhere,
    log_factors,
    log_from_parts,
    reduce_exponent,
    unusual_for_log,
    with_log_limits,
)
from ..scalar.formats import Grade
from ..scalar.monomial import monomial_derivative, reciprocal
from ..scalar.value import Primitive, Value, at_least, at_most, fma, lazily, select
from .complex_elementary import COMPLEX_EXP, COMPLEX_LOG
from .registry import Elementwise, register

SATURATED = -40.0  # e^-40 is below the last bit of 1
OVERFLOWN = {"float32": 89.0, "float64": 710.0}
LINEAR = 2.0**-60  # below this, expm1 is x
HALF_LN2 = 0.34657359027997264  # where the reduction first takes out a power of two


def _exp(x: Value, grade: Grade) -> Value:
    def mantissa(parts: ReducedExponent) -> Value:
        r = parts.remainder(grade)
        return fma(fma(r, exp_tail(r, grade), 1.0), r, 1.0)

    return exp_of_either_sign(x, mantissa)


def _expm1(x: Value, grade: Grade) -> Value:
    # Half the result is computed, because 2^k may overflow where the result does not.
    parts = reduce_exponent(at_most(at_least(x, SATURATED), OVERFLOWN[x.dtype]), offset=-1)
    r = parts.remainder(grade)
    tail = fma(r * r, exp_tail(r, grade), parts.k * parts.rest_per_k)
    half = fma(parts.power, tail, fma(parts.power, parts.rest, parts.power - 0.5))
    return select(abs(x) < LINEAR, x, half + half)


def _log1p(x: Value, grade: Grade) -> Value:
    # With 1 + f from 3/4 to 3/2, f = x 2^-k - (1 - 2^-k) is exact, though 1 + x is not.
    k, _, shift = binade(x + 1.0, start=0.75)
    scaled, four_scaled = ((value.bits - shift).view(x.dtype) for value in (x, x.like(4.0)))
    f = scaled + fma(four_scaled, 0.25, -1.0)
    result = log_from_parts(k, f, *log_factors(f, grade, "log1p", reach=0.0401))
    result = (result.bits | (x.bits & x.format.sign_mask)).view(x.dtype)  # for -0
    return lazily(unusual_for_log(x + 1.0), with_log_limits(x + 1.0, result), result)


exp: Primitive = Primitive("exp", _exp, lambda x: exp(x))
expm1 = Primitive("expm1", _expm1, exp)
log_slope = Primitive("log_slope", lambda x, _: reciprocal(x), monomial_derivative("log_slope", 1.0, root=False))
log = Primitive("log", log_anywhere, log_slope)
log1p = Primitive("log1p", _log1p, lambda x: log_slope(x + 1.0))

register(
    Elementwise(
        "exp",
        "The exponential.",
        exp,
        exact=lambda x: (x.exp(),) * 4,
        symmetry="none",
        at_zero=(1.0, 1.0, 1.0),
        at_infinity=(inf, inf, inf),
        at_negative_infinity=(0.0, 0.0, 0.0),
        ulps=2,
        edges=(HALF_LN2,),
        complex=COMPLEX_EXP,
    )
)
register(
    Elementwise(
        "expm1",
        "exp(x) - 1, accurate also where x is small.",
        expm1,
        exact=lambda x: (x.expm1(), x.exp(), x.exp(), x.exp()),
        symmetry="none",
        at_zero=(0.0, 1.0, 1.0),
        at_negative_zero=-0.0,
        at_infinity=(inf, inf, inf),
        at_negative_infinity=(-1.0, 0.0, 0.0),
        ulps=2,
        edges=(SATURATED, LINEAR, HALF_LN2),
    )
)
register(
    Elementwise(
        "log",
        "The natural logarithm.",
        log,
        exact=lambda x: (x.log(), 1 / x, -1 / (x * x), 2 / x**3),
        symmetry="undefined",
        at_zero=(-inf, inf, -inf),
        at_infinity=(inf, 0.0, 0.0),
        ulps=2,
        edges=(0.5**0.5, 2**0.5),
        complex=COMPLEX_LOG,
    )
)
register(
    Elementwise(
        "log1p",
        "log(1 + x), accurate also where x is small.",
        log1p,
        exact=lambda x: (x.log1p(), 1 / (1 + x), -1 / (1 + x) ** 2, 2 / (1 + x) ** 3),
        symmetry="none",
        at_zero=(0.0, 1.0, -1.0),
        at_negative_zero=-0.0,
        at_infinity=(inf, 0.0, 0.0),
        lowest=-1.0,
        at_lowest=(-inf, inf, -inf),
        ulps=2,
        edges=(-0.25, 0.5),
    )
)
