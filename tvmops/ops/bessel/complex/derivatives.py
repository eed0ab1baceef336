"""Derivatives by w, as lists that start with the function itself."""

import itertools
from collections.abc import Callable, Sequence

from ....scalar.complex import Complex
from ....scalar.value import Value, fma
from .arithmetic import multiply_add
from .point import Point


def by_equation(point: Point, value: Complex, slope: Complex, rate: Value | None = None) -> list[Complex]:
    """From h and w h', each derivative of h times w as often, by differentiating Bessel's equation.

    h is I or K, divided by e^(rate w) if a rate is given. For I, this cancels unless |w| or the order is large.
    """
    w, order, c = point.w, point.order, 1 + point.spherical
    rate = order.like(0.0) if rate is None else rate
    constant = order * (order + 1.0 if point.spherical else order)
    linear, quadratic = w * rate, w * w * fma(rate, rate, -1.0)
    found = [value, slope]
    for m in range(point.times - 1):
        weights = [
            linear * 2.0 + (2 * m + c),
            linear * (4 * m + c) + quadratic + (m * (m - 1 + c) - constant),
            (linear * (2 * m - 2 + c) + quadratic * 2.0) * m,
            quadratic * (m * (m - 1)),
        ]
        terms = [weight * lower for weight, lower in zip(weights, reversed(found), strict=False)]
        found.append(-sum(terms[1:], terms[0]))
    return found[: point.times + 1]


def times_powers(terms: Sequence[Complex], factor: Complex) -> list[Complex]:
    """Each term, times the factor as often as its index says."""
    powers = itertools.accumulate([factor] * (len(terms) - 1), Complex.__mul__)
    return [terms[0], *(term * power for term, power in zip(terms[1:], powers, strict=True))]


def over_one_power(terms: Sequence[Complex], w: Complex) -> list[Complex]:
    """From what `by_equation` gives, each derivative times the same power of w: that of the last."""
    return times_powers(terms[::-1], w)[::-1]


def by_higher_orders(point: Point, term: Callable[[int, int], Complex]) -> list[Complex]:
    """The derivatives of I, given `term(k, m)`, which is I of the order + k, over w^m.

    Each follows from I' = I_(order+1) + order I / w. Nothing cancels at a small w: at a whole order, the weight of
    every term that has a pole is exactly zero.
    """
    weights, found = [point.order.like(1.0)], [term(0, 0)]
    for j in range(point.times):
        kept = [weight * (point.order + (2 * k - j)) for k, weight in enumerate(weights)]
        weights = [kept[0], *(a + b for a, b in zip(kept[1:], weights, strict=False)), weights[-1]]
        total = term(j + 1, 0)
        for k in reversed(range(j + 1)):
            total = multiply_add(term(k, j + 1 - k), weights[k], total)
        found.append(total)
    return found


def differentiated(derivatives: Sequence[Complex], rate: Value) -> list[Complex]:
    """From the derivatives of h, those of h' + rate h, which is (e^(rate w) h)' / e^(rate w). There is one fewer."""
    return [multiply_add(lower, rate, higher) for lower, higher in itertools.pairwise(derivatives)]
