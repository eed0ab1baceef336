"""The absolute value."""

from math import inf

from ..scalar.formats import COMPLEX
from ..scalar.value import Primitive, Value, is_nan, select
from .hypot import hypot
from .registry import Elementwise, register
from .signature import Overload, Result
from .spec import Spec, ulps


def _sign(x: Value) -> Value:
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, abs(x)))


curvature: Primitive = Primitive("abs_curvature", lambda x, _: select(is_nan(x), x, 0.0), lambda x: curvature(x))
sign = Primitive("abs_slope", lambda x, _: _sign(x), curvature)
absolute = Primitive("abs", lambda x, _: abs(x), sign)

register(
    Elementwise(
        "abs",
        "The absolute value, which is exact, or the modulus of a complex number.",
        absolute,
        exact=lambda x: (x, 0 * x + 1, 0 * x, 0 * x),
        symmetry="even",
        at_zero=(0.0, 0.0, 0.0),
        at_infinity=(inf, 1.0, 0.0),
        ulps=0.5,
        complex=Overload((hypot,), COMPLEX, derivatives=1, is_holomorphic=False, spec=Spec(abs, ulps(2))),
        result=Result(kind="real"),
    )
)
