"""Exact values, from each operator's definition in Arb's ball arithmetic."""

import math
from collections.abc import Iterable

import numpy as np
from flint import arb, ctx

from ..abi.errors import TvmopsError
from ..ops import Elementwise
from ..ops.registry import Ball
from .conventions import with_conventions

_SIGNIFICAND_BITS = 64
_TIGHT_BITS = _SIGNIFICAND_BITS + 6
_FIRST_PRECISION = 112
_LAST_PRECISION = 1 << 16
# exp(1e300) fits no type. This is far outside float64, and well inside long double.
_LARGEST_EXPONENT = 8000


def _tight(x: Ball, value: Ball, first: Ball, second: Ball, third: Ball) -> bool:
    # The third derivative only sets the size of a local ULP, so it matters only beside the second.
    return min(ball.rel_accuracy_bits() for ball in (value, first, second)) >= _TIGHT_BITS and bool(
        third.rel_accuracy_bits() >= 30 or third.rad() * abs(x).min(1) * 2**30 <= abs(second)
    )


def tight_balls(operator: Elementwise, x: Ball) -> tuple[Ball, ...]:
    """The value and three derivatives at an exact x, at whatever precision that takes."""
    # Phases, exponentials and the derivatives of scaled forms all lose as many bits as x has before its point.
    precision = _FIRST_PRECISION + max(0, math.frexp(float(x))[1])
    while precision <= _LAST_PRECISION:
        with ctx.workprec(precision):
            balls = operator.exact(x)
            if _tight(x, *balls):
                return balls
        precision *= 2
    raise TvmopsError(f"Arb found no tight enclosure of {operator.name} at {float(x)!r}")


def long_doubles(balls: Iterable[Ball]) -> np.ndarray:
    """The midpoints, rounded toward zero so that each stays in its binade."""
    if np.finfo(np.longdouble).nmant + 1 < _SIGNIFICAND_BITS:
        raise TvmopsError("measuring errors needs a long double that is wider than float64")
    negative, significands, exponents = [], [], []
    for ball in balls:
        significand, exponent = map(int, ball.mid().man_exp())
        excess = max(0, significand.bit_length() - _SIGNIFICAND_BITS)
        negative.append(significand < 0)
        significands.append(abs(significand) >> excess)
        exponents.append(max(-_LARGEST_EXPONENT, min(exponent + excess, _LARGEST_EXPONENT)))
    sizes = np.ldexp(np.array(significands, np.uint64).astype(np.longdouble), np.array(exponents, np.intc))
    return np.where(negative, -sizes, sizes)


def evaluate(operator: Elementwise, points: Iterable[int | float | Ball]) -> np.ndarray:
    """The reference at points where `operator.exact` applies."""
    return long_doubles(ball for x in points for ball in tight_balls(operator, arb(x))).reshape(-1, 4).T


def exact_reference(operator: Elementwise, x: np.ndarray) -> np.ndarray:
    """The reference at any floats or integers. Its 64 bits hold the whole part of any int64 result."""
    return with_conventions(operator, x, lambda points: evaluate(operator, points.tolist()))
