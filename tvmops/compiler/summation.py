"""Compensated summation. A partial sum is one value, or two of which the second collects the rounding errors."""

import math
from collections.abc import Sequence

from ..scalar.errorless import two_sum
from ..scalar.value import Value, select


def plus(partial: Sequence[Value], term: Value, term_error: Value | None = None) -> list[Value]:
    if len(partial) == 1:
        return [partial[0] + term]
    total, error = two_sum(partial[0], term)
    return [total, partial[1] + (error if term_error is None else error + term_error)]


def corrected(total: Value, error: Value) -> Value:
    return select(abs(error) < math.inf, total + error, total)  # an infinite term leaves NaN in the error
