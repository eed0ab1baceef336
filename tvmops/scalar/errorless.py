"""Error-free transformations: a sum or a product, and its rounding error, which is a float too."""

from .value import Value, fma


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def fast_two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Half the work of `two_sum`. It needs an a that is a multiple of the ULP of b, as it is if |a| >= |b|."""
    total = a + b
    return total, (a - total) + b


def two_product(a: Value, b: Value) -> tuple[Value, Value]:
    product = a * b
    return product, fma(a, b, -product)
