"""I and K at a moderate w and order, from K at an order mu with |mu| <= 1/2.

Hankel's series for K diverges there, but Weniger's delta transformation sums it, in far fewer steps than a continued
fraction would take (DLMF 3.9.14; E. J. Weniger, Comput. Phys. Rep. 10 (1989), 189, section 8).
"""

from ....scalar.complex import Complex
from ....scalar.intervals import ALWAYS
from ....scalar.value import Value, fma
from ....scalar.whole_numbers import nearest_integer
from .arithmetic import from_real, iterate, multiply_add, reciprocal
from .derivatives import by_equation, by_higher_orders, times_powers
from .point import Point, Solutions, Term
from .recurrence import Plain, i_downward, k_upward, steps_for_i

_TERMS = 16  # good to 3e-14 on the ellipse where Temme's series ends


def _summed(mu: Value, inverse: Complex, lanes: Value) -> list[Complex]:
    """K e^w sqrt(2 w / pi), at the orders mu and mu + 1.

    The transformation is a mean of the partial sums. That of the terms up to a_j has the weight
    (-1)^j binomial(n, j) (j + 3)_(n - 1) / a_(j + 1). So each term counts with the total of the weights from its own
    on, and Horner's rule can gather the terms, and their derivatives, from the last one down.
    """

    def ratio(j: Value) -> Complex:
        """a_j / a_(j - 1)."""
        return inverse * (fma(1.0 - j, j, fma(mu, mu, -0.25)) / (j + j))

    def step(
        j: Value, above: Complex, weight: Complex, total: Complex, value: Complex, moment: Complex
    ) -> list[Complex]:
        weight = weight * above * (j * (j + 2.0) / fma(j, j, -((_TERMS + 1) ** 2)))
        total, this = total + weight, ratio(j)
        return [this, weight, total, multiply_add(this, value, total), this * (moment + value)]

    last, one = mu.like(_TERMS), from_real(mu.like(1.0))
    initial = [ratio(last + 1.0), one, one, one, from_real(mu.like(0.0))]
    *_, total, value, moment = iterate("weniger", _TERMS, (last, -1), lambda _: lanes, step, initial)
    above = multiply_add(multiply_add(value, mu + 0.5, moment), inverse, value)  # DLMF 10.29.2
    return [value * reciprocal(total), above * reciprocal(total)]


def by_recurrence(point: Point, lanes: Value) -> Solutions:
    w, zero, inverse = point.w, point.order.like(0.0), reciprocal(point.w)
    recurrence, whole = Plain(inverse * 2.0), nearest_integer(point.order)
    mu = point.v - whole
    start = [from_real(zero.like(1.0)), inverse + 1.0] if point.spherical else _summed(mu, inverse, lanes)
    k = k_upward(recurrence, mu, whole, start, lanes)
    i = i_downward(recurrence, point.v, steps_for_i(point), k, point.times + 1, lanes)

    of_i = by_higher_orders(point, lambda n, m: times_powers([i[n]] * (m + 1), inverse)[-1])
    of_k = times_powers(by_equation(point, k[0], multiply_add(k[0], point.order, -(w * k[1]))), inverse)
    i_factor, k_factor = point.amplitudes(w, inverse)
    return Solutions(
        Term([each * (i_factor * 2.0) for each in of_i], zero),
        Term([each * k_factor for each in of_k], zero),
        is_split=ALWAYS,
        removed_rate=zero,
        lacks_k=~ALWAYS,
    )
