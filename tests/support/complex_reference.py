"""Exact values of the Bessel functions of a complex argument: from Arb, and at large orders from Debye's expansions."""

import functools
import math

from flint import acb, acb_poly, arb, ctx, fmpq

from tvmops.ops.bessel.complex.exact import exact
from tvmops.ops.bessel.debye import debye_u

_MIRRORED = str.maketrans("12", "21")


def by_arb(name, v, z, times=0):
    """Of an unscaled function: a derivative, and the size that its error is counted against."""
    if math.copysign(1, z.imag) < 0:
        value, size = by_arb(name.translate(_MIRRORED), v, z.conjugate(), times)
        return value.conjugate(), size
    reach = min(1, abs(z) / max(1, abs(v)))
    for precision in (128, 512, 2048, 8192):
        with ctx.workprec(precision):
            value, slope = (_derivative(name, arb(v), acb(z), times + more) for more in (0, 1))
            size = abs(value).mid().max(abs(slope).mid() * reach)
            # However small a part is beside the other, it must be known whether it overflows.
            is_settled = all(part.rad() < abs(part).mid().max(1e300) / 1000 for part in (value.real, value.imag))
            if is_settled and value.rad() + slope.rad() * reach < size * 1e-18:
                return complex(value), float(size)
    raise ArithmeticError(f"Arb settles nothing for {name}({v}, {z})")


def _derivative(name, v, z, times):
    """By DLMF 10.6.2, 10.29.2, 10.51.2 and 10.51.5, as a sum of weight * f(v + k) / z^(times - k)."""
    sign, weights = 1 if name in ("iv", "spherical_in") else -1, [1]
    for j in range(times):
        weights = [
            (v + 2 * k - j) * a + sign * b for k, (a, b) in enumerate(zip([*weights, 0], [0, *weights], strict=True))
        ]
    return sum(weight * exact(name, v + k, z) / z ** (times - k) for k, weight in enumerate(weights))


@functools.cache
def _debye_polynomials():
    return [acb_poly([acb(fmpq(c.numerator, c.denominator)) for c in debye_u(k)]) for k in range(26)]


def _debye(v, w):
    s = (v * v + w * w).mid().sqrt()
    eta, terms = s - v * ((v + s) / w).log(), [u((v / s) ** 2) / s**k for k, u in enumerate(_debye_polynomials())]
    k = (arb.pi() / (2 * s)).sqrt() * (-eta).exp() * (sum(terms[::2]) - sum(terms[1::2]))
    i = eta.exp() / (2 * arb.pi() * s).sqrt() * sum(terms)
    return (i + acb(v).exp_pi_i() * k * 1j / arb.pi() if eta.imag > v * arb.pi() / 2 + 1 else i), k


def at_large_order(v, z):
    """J and Y, each with its derivative, for v >= 400 and z in the fourth quadrant. Arb itself would take minutes.

    Near the turning point it recurs from distant orders. The Wronskian vouches for the result.
    """
    with ctx.workprec(300):
        reach, v, w = v ** (1 / 3), arb(v), acb(z) * 1j
        steps = 0 if abs(w - acb(0, v)) > 21 * reach else int(42 * reach)
        (i, _), (i_above, _) = _debye(v + steps, w), _debye(v + steps + 1, w)
        (_, k), (_, k_above) = _debye(v - steps, w), _debye(v - steps + 1, w)
        for left in reversed(range(steps)):
            k, k_above = k_above, (k + 2 * (v - left) / w * k_above).mid()
            i, i_above = (i_above + 2 * (v + left + 1) / w * i).mid(), i
        assert abs((i * k_above + i_above * k) * w - 1) < 1e-20
        turn = acb(v / 2).exp_pi_i()
        j = [each / turn for each in (i, (v * i / w + i_above) * 1j)]
        h = [each * turn * 2j / arb.pi() for each in (k, (v * k / w - k_above) * 1j)]
        return {"jv": list(map(complex, j)), "yv": [complex((b - a) * 1j) for a, b in zip(j, h, strict=True)]}
