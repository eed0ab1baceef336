"""sin, cos and sincos, with full relative accuracy at their zeros, up to the largest float."""

from math import inf, nan, pi

from ..scalar.elementary import sine_tail
from ..scalar.fits import fit_tail
from ..scalar.formats import Grade, width
from ..scalar.polynomial import Polynomial, either
from ..scalar.reduction import QUADRANT_BITS, Quadrant, quadrant_huge, quadrant_moderate
from ..scalar.value import Primitive, Value, flip_sign, fma, rarely, select
from .registry import Elementwise, General, register
from .signature import Array, Overload, Result, Signature
from .spec import Spec, ulps

REACH = 0.79  # pi / 4, and what a misrounded quadrant adds
EDGES = (pi / 4, *(2.0**bits for bits in QUADRANT_BITS.values()))


def cosine_tail(square: Value, grade: Grade) -> Polynomial:
    """(cos(r) - 1) / r^2 for |r| <= REACH, from the square of r."""
    return fit_tail("cos", grade, square, REACH**2, lambda r: r.cos())


def _wave(size: Value, quarters: int, grade: Grade) -> Value:
    """sin(size + quarters * pi / 2)."""

    def finish(quadrant: Quadrant) -> Value:
        r, k = quadrant.r, quadrant.k + quarters if quarters else quadrant.k
        square, is_sine = r * r, (k & 1).equals(0)
        tail = either(is_sine, sine_tail(square, REACH, grade), cosine_tail(square, grade))
        first = select(is_sine, r, 1.0)
        return flip_sign(fma(first * square, tail, first), k << (width(size.dtype) - 2))

    huge = select(size < inf, finish(quadrant_huge(size)), nan)
    return rarely(size > 2.0 ** QUADRANT_BITS[size.dtype], huge, finish(quadrant_moderate(size)))


sin: Primitive = Primitive("sin", lambda x, grade: flip_sign(_wave(abs(x), 0, grade), x.bits), lambda x: cos(x))
cos: Primitive = Primitive("cos", lambda x, grade: _wave(abs(x), 1, grade), lambda x: -sin(x))

register(
    Elementwise(
        "sin",
        "The sine of an angle in radians.",
        sin,
        exact=lambda x: (x.sin(), x.cos(), -x.sin(), -x.cos()),
        symmetry="odd",
        at_zero=(0.0, 1.0, 0.0),
        at_infinity=(nan, nan, nan),
        ulps=2,
        oscillates=True,
        relative_at_zeros=True,
        edges=EDGES,
    )
)
register(
    Elementwise(
        "cos",
        "The cosine of an angle in radians.",
        cos,
        exact=lambda x: (x.cos(), -x.sin(), -x.cos(), x.sin()),
        symmetry="even",
        at_zero=(1.0, 0.0, -1.0),
        at_infinity=(nan, nan, nan),
        ulps=2,
        oscillates=True,
        relative_at_zeros=True,
        edges=EDGES,
    )
)
register(
    General(
        "sincos",
        "sin(x) and cos(x), with the same bits as those, from one reduction of the angle.",
        Signature(
            (Array("x"),),
            Overload((sin, cos), derivatives=1, spec=Spec(lambda x: x.sin_cos(), ulps(2), edges=lambda: EDGES)),
            results=(Result("sin"), Result("cos")),
        ),
    )
)
