"""Every derivative of c / x and c / sqrt(x) for x >= 0, which are the slopes of logarithms and roots."""

from math import nan, prod

from .formats import Grade
from .value import Primitive, Value, select, square_root


def reciprocal(x: Value) -> Value:
    """1 / x, but +inf at either zero and NaN below."""
    return select(x < 0.0, nan, 1.0 / abs(x))


def monomial_derivative(name: str, factor: float, root: bool, times: int = 1) -> Primitive:
    def formula(x: Value, grade: Grade) -> Value:
        inverse = reciprocal(x)
        value, power = (square_root(inverse), -0.5) if root else (inverse, -1.0)
        # Each constant goes with one 1 / x, so that nothing overflows or underflows before the result does.
        return prod((inverse * (power - k) for k in range(times)), start=value * factor)

    return Primitive(
        f"{name}_derivative{times}", formula, lambda x: monomial_derivative(name, factor, root, times + 1)(x)
    )
