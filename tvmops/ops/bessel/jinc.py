"""jinc(x) = 2 J1(x) / x, the amplitude of the diffraction pattern of a disc. Within 5 ULP, which in float64 is local.

                near the origin          farther out
the value       1, below FLAT            2 J1(x) / x
derivatives     the series (DLMF 10.2)   from J0 and J1, by the equation x f'' + 3 f' + x f = 0
"""

import itertools
from fractions import Fraction
from math import factorial, perm

from ...scalar.fits import Ball
from ...scalar.formats import Grade
from ...scalar.reduction import MODERATE
from ...scalar.value import Value, fma, select
from ..registry import General, register
from ..signature import Array, Overload, Signature
from ..spec import Spec, ulps
from .derivatives import differentiable, power_series, with_parity
from .jy import FLAT, j0, j1


def _series_end(times: int) -> int:
    """Where the series and the equation lose about as much."""
    return 3 + times // 3


def _by_series(times: int, x: Value) -> Value:
    def coefficient(k: int) -> Fraction:
        return Fraction((-1) ** k * perm(2 * k, times), 4**k * factorial(k) * factorial(k + 1))

    total = power_series(x * x, _series_end(times) ** 2, map(coefficient, itertools.count((times + 1) // 2)))
    return total * x if times % 2 else total


def _by_equation(times: int, x: Value) -> Value:
    value = j1(x) * 2.0 / x
    found = [value, (j0(x) - value) * 2.0 / x]
    for n in range(times - 1):
        lower = found[n + 1] * (n + 3)
        found.append(-(found[n] + (fma(found[n - 1], n, lower) if n else lower) / x))
    return found[times]


def _derivative(times: int, x: Value) -> Value:
    size = abs(x)
    return with_parity(select(size < _series_end(times), _by_series(times, size), _by_equation(times, size)), x, times)


def _jinc(times: int, x: Value, grade: Grade) -> Value:
    return _derivative(times, x) if times else select(abs(x) < FLAT, 1.0, _by_equation(0, abs(x)))


def _exact(x: Ball) -> tuple[Ball, Ball, Ball]:
    """From (J_n / x^n)' = -J_(n+1) / x^n, which does not cancel at 0."""
    f1, f2, f3 = (2 * x.bessel_j(n) / x for n in (1, 2, 3))
    return f1, -f2, f3 - f2 / x


jinc = differentiable("jinc", _jinc, _derivative)

_SPEC = Spec(
    lambda x: 2 * x.bessel_j(1) / x,
    ulps(5, local=True)._replace(note="The value's ULP is local only in float64."),
    derivatives=_exact,
    edges=lambda: (FLAT, _series_end(1), *MODERATE.values()),
    typical=(0.0, 30.0),
)
# Its derivatives contain both J0 and J1, so few of its kernels are precompiled.
_OVERLOAD = Overload((jinc,), kernel_dtypes=("float32", "float64"), derivatives=1, spec=_SPEC)
register(General("jinc", "2 J1(x) / x, which is 1 at 0.", Signature((Array("x"),), _OVERLOAD)))
