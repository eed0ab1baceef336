"""hypot, which is also the absolute value of a complex number."""

import math
from collections import Counter

from ..scalar.elementary import any_binade, binade
from ..scalar.formats import Grade
from ..scalar.modulus import direction, modulus
from ..scalar.value import Value, select, square_root, with_all_partials
from ..scalar.whole_numbers import times_power_of_two
from .registry import General, register
from .signature import Array, Overload, Signature
from .spec import Spec, ulps


def _terms(by_x: int, by_y: int) -> dict[tuple[int, int], int]:
    """With h = hypot(x, y), the n-th derivative is h^(1 - n) times a polynomial in x / h and y / h.

    These are its coefficients, by the two exponents.
    """
    terms = {(0, 0): 1}
    for n in range(by_x + by_y):
        following: Counter[tuple[int, int]] = Counter()
        for (a, b), coefficient in terms.items():
            if n < by_x:
                following[a - 1, b + 2] += a * coefficient
                following[a + 1, b] -= (b + n - 1) * coefficient
            else:
                following[a + 2, b - 1] += b * coefficient
                following[a, b + 1] -= (a + n - 1) * coefficient
        terms = {exponents: coefficient for exponents, coefficient in following.items() if coefficient}
    return terms


def _derivative(by_x: int, by_y: int, x: Value, y: Value, grade: Grade) -> Value:
    """The value, or a derivative. That is 0 at the origin, as that of abs is."""
    if by_x + by_y == 0:
        return modulus(x, y)
    point, times, terms = direction(x, y), by_x + by_y, _terms(by_x, by_y)
    size = select(point.square.equals(0.0), 1.0, square_root(point.square))
    cosine, sine = point.x / size, point.y / size
    if times == 1:
        return cosine if by_x else sine
    # The powers of x and y that all terms share may underflow, and h^(1 - n) may overflow, where their product does
    # neither. So their exponents are summed apart.
    common_a, common_b = map(min, zip(*terms, strict=True))
    total = x.like(0.0)
    for (a, b), coefficient in terms.items():
        total += math.prod([cosine] * (a - common_a) + [sine] * (b - common_b), start=x.like(coefficient))
    exponent = binade(point.unit).k * (1 - times)
    for coordinate in [point.x] * common_a + [point.y] * common_b:
        k, _ = any_binade(abs(coordinate))
        total, exponent = total * times_power_of_two(coordinate, -k) / size, exponent + k
    for _ in range(times - 1):
        total /= size
    return select(point.inverse_unit.equals(0.0), total * 0.0, times_power_of_two(total, exponent))


hypot = with_all_partials("hypot", _derivative)

_SPEC = Spec(lambda x, y: (x * x + y * y).sqrt(), ulps(2))
register(
    General(
        "hypot",
        "sqrt(x^2 + y^2), with no needless overflow or underflow. Its derivatives are 0 at the origin.",
        Signature((Array("x"), Array("y")), Overload((hypot,), derivatives=1, spec=_SPEC)),
    )
)
