"""High derivatives of a Bessel function of any order, by differentiating its equation."""

import math

from ...scalar.value import Value, fma

MOST_DERIVATIVES = 16  # each derivative of I or J magnifies the errors of the first two


def by_bessels_equation(
    value: Value, slope: Value, times: int, square: Value, x_square: Value, unit: Value, spherical: bool = False
) -> list[Value]:
    """Given f and h x f', the list of (h x)^n f^(n) for n up to `times`. h is `unit`, which keeps them finite.

    `x_square` is (h x)^2 for I and K, and its negative for J and Y. `square` is that plus (h v)^2, or for a spherical
    function plus h^2 v (v + 1). For I and J this cancels unless v or x is about as large as `times`.
    """
    found = [value, slope]
    for m in range(times - 1):
        lower = value.like(0.0)
        for k in range(min(m, 2), 0, -1):
            lower = (lower + found[m - k] * (math.perm(m, k) * 2 / k)) * unit
        same = fma(fma(unit * unit, -m * (m + spherical), square), found[m], x_square * lower)
        found.append(fma(found[m + 1], unit * -(2 * m + 1 + spherical), same))
    return found
