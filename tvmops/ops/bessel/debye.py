"""The polynomials of Debye's expansions, as exact rationals (DLMF 10.41.9 and 10.41.11).

The k-th is t^k times a polynomial in t^2, and is given as the latter's coefficients, lowest degree first.
"""

import functools
from fractions import Fraction


@functools.cache
def debye_u(k: int) -> tuple[Fraction, ...]:
    """U_k, which the functions themselves have."""
    if k == 0:
        return (Fraction(1),)
    terms = [Fraction(0)] * (k + 1)
    for i, coefficient in enumerate(debye_u(k - 1)):
        degree = k - 1 + 2 * i
        terms[i] += coefficient * (Fraction(degree, 2) + Fraction(1, 8 * (degree + 1)))
        terms[i + 1] -= coefficient * (Fraction(degree, 2) + Fraction(5, 8 * (degree + 3)))
    return tuple(terms)


def debye_v(k: int) -> tuple[Fraction, ...]:
    """V_k, which their derivatives in x have."""
    terms = list(debye_u(k))
    for i, coefficient in enumerate(debye_u(k - 1) if k else ()):
        share = coefficient * (k + 2 * i - Fraction(1, 2))
        terms[i] -= share
        terms[i + 1] += share
    return tuple(terms)
