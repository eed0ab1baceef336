"""Correctly rounded quotients and roots from a hardware estimate, for a CPU whose divider is slow.

Both work alike, for any estimate within 2^-14. One Newton step, biased downward, leaves a relative error of a known
sign. A second gives a value that is too small in size, by less than an ULP. So the right result is that value rounded,
or the next float, and an exact residual tells which.
"""

import functools
import operator
from collections.abc import Callable, Container

from .specialise import IN_RANGE, RANGE
from .value import Value, fma, lazily, rewrite, select

# Well above the rounding errors, so that they cannot change the error's sign, and with a square well below an ULP.
_BIAS = {"float32": 2.0**-18, "float64": 2.0**-40}


def _next(x: Value) -> Value:
    """The next float away from zero."""
    return (x.bits + 1).view(x.dtype)


def quotient_from(inverse: Value, a: Value, b: Value) -> Value:
    """a / b from an estimate of 1 / b, for operands that are IN_RANGE.

    The first step leaves `inverse` and `rough` too small by about e, up to _BIAS + 2^-28. The second leaves e^2.
    """
    inverse = fma(inverse, fma(-b, inverse, 1 - _BIAS[a.dtype]), inverse)
    rough = a * inverse
    low = fma(fma(-b, rough, a), inverse, rough)
    # Residuals are exact on both sides of the quotient, and never tie.
    return select(abs(fma(-b, _next(low), a)) < abs(fma(-b, low, a)), _next(low), low)


def root_from(inverse: Value, x: Value) -> Value:
    """sqrt(x) from an estimate of its reciprocal, for an x that is IN_RANGE.

    The first step leaves `rough` and `half` too small by about e, up to _BIAS + 1.5 * 2^-28. The second leaves 1.5 e^2.
    """
    rough, half = x * inverse, inverse * 0.5
    step = fma(-rough, half, 0.5 - _BIAS[x.dtype])
    rough, half = fma(rough, step, rough), fma(half, step, half)
    low = fma(fma(-rough, rough, x), half, rough)
    # Tuckerman's test: no float lies between the product of two neighbours and the square of their midpoint.
    return select(fma(-low, _next(low), x) > 0.0, _next(low), low)


def _out_of_range(x: Value) -> Value:
    """In one comparison, which a negative x or a NaN fails too."""
    lowest, highest = (x.format.encode(RANGE[x.dtype] ** power) for power in (-1, 1))
    return x.bits - lowest > highest - lowest


def refined(formula: Value, ops: Container[str], applies: Callable[[str], bool]) -> Value:
    """With these of `div` and `sqrt` refined from an `estimate` node, in the types to which it applies.

    Where a lane's range is not proved and turns out to be extreme, the divider still does the work.
    """

    def rule(node: Value) -> Value:
        if node.op not in ops or node.dtype not in RANGE or not applies(node.dtype):
            return node
        estimate = Value("estimate", node.dtype, node.args[-1:], node.op)
        result = (root_from if node.op == "sqrt" else quotient_from)(estimate, *node.args)
        if node.payload == IN_RANGE:
            return result
        limit = RANGE[node.dtype]
        unknown = [x for x in node.args if not (x.op == "constant" and 1 / limit <= x.payload <= limit)]
        extreme = [_out_of_range(x if node.op == "sqrt" else abs(x)) for x in unknown]
        return lazily(functools.reduce(operator.or_, extreme), node, result) if extreme else node

    return rewrite(formula, rule)
