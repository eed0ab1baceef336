"""The logarithm and the ratio of I_-v = I_v + (2 / pi) sin(pi v) K_v, by Debye's expansion.

Either term may be far out of range, so each formula starts from the larger one, and takes the other as a share of it.
The ratio is the derivative of the logarithm by x, plus v / x.
"""

import functools
import itertools
import math

from ....scalar.double_word import DoubleWord
from ....scalar.fits import pi
from ....scalar.formats import Grade
from ....scalar.forward import derivatives
from ....scalar.value import Value, fma, select
from ....scalar.whole_numbers import is_odd, round_nonnegative
from .debye_point import Point, exponential_factor
from .i_near_zero import one_plus
from .parts import DOUBLE, EXPONENT_LIMIT, Quantity, normal_exp, normal_log, power_slope, reciprocal_gamma, times_exp

PRECISE_BITS = 49  # terms of the expansion below 2^-49 / w add up to a few ULP
_OVERWHELMING = 2.0**400


def sines(v: Value, times: int, grade: Grade) -> list[Value]:
    """(2 / pi) sin(pi v), and so many of its derivatives."""
    whole = round_nonnegative(v)
    found = derivatives(lambda mu: [mu * reciprocal_gamma(mu, grade).sinc], v - whole, times)
    return [sine * select(is_odd(whole), -2.0, whole.like(2.0)) for (sine,) in found]


class _Terms:
    """The term of K over that of I is `share` = weights[0] e^gap. The other weights are derivatives of the first."""

    def __init__(self, v: Value, x: Value, by_v: int, lanes: Value) -> None:
        self.point, self.lanes = Point(v, x, DOUBLE), lanes
        of_i, of_k = (self.point.correction(sign, bits=PRECISE_BITS) for sign in (1, -1))
        eta = self.point.precise_eta(0, (of_i - of_k) * 0.5)
        self.gap = DoubleWord(eta.high * -2.0, eta.low * -2.0)
        self.weights = [sine * pi() for sine in sines(v, by_v, DOUBLE)]
        self.share = times_exp(self.weights[0], self.gap, DOUBLE)
        self.even = (of_i + of_k) * 0.5
        self.product = normal_exp(DOUBLE)(of_i + of_k) * self.point.u * 0.5  # of I and K

    def logarithm(self) -> Value:
        point, share, log = self.point, self.share, normal_log(DOUBLE)
        only_k = abs(share) > _OVERWHELMING
        total = select(only_k, self.weights[0], one_plus(share, point.order, point.argument, self.product, self.lanes))
        result = fma(self.gap.high, select(only_k, 0.5, share.like(-0.5)), log(point.amplitude(1) * total))
        return select(total > 0.0, result + self.even, select(total < 0.0, math.nan, share.like(-math.inf)))

    def ratio(self) -> Value:
        v, x, share = self.point.order, self.point.argument, self.share
        of_i, of_k = self.point.ratio(1, 0, 0) + (v + v) / x, self.point.ratio(-1, 0, 0)
        # The numerator is I of order 1 - v. Its share has the other sign, so only one of the two can cancel.
        above, is_above = share * (of_k / of_i), share > 0.0
        product = select(is_above, self.product * of_i * -of_k, self.product)
        total = one_plus(select(is_above, above, share), select(is_above, v - 1.0, v), x, product, self.lanes)
        quotient = select(is_above, total, above + 1.0) / select(is_above, share + 1.0, total)
        return select(abs(share) > _OVERWHELMING, of_k, of_i * quotient)

    def derivative(self, is_ratio: bool, by_v: int, by_x: int) -> Value:
        point, weights, one = self.point, self.weights, self.share.like(1.0)
        k_leads, units = abs(self.share) > 1.0, [one] + [one.like(0.0)] * by_v
        # I_-v over the larger function is `larger` + `smaller` e^exponent.
        larger = [select(k_leads, a, b) for a, b in zip(weights, units, strict=True)]
        smaller = [select(k_leads, b, a) for a, b in zip(weights, units, strict=True)]
        exponent, direction = DoubleWord.select(k_leads, -self.gap, self.gap), select(k_leads, -1.0, one)

        @functools.cache
        def of_exponent(i: int, j: int) -> Value:
            return (point.log_derivative(-1, 0, i, j) - point.log_derivative(1, 0, i, j)) * direction

        @functools.cache
        def of_sum(i: int, j: int) -> Value:
            factors = [exponential_factor(of_exponent, i - k, j) for k in range(i + 1)]
            terms = [smaller[k] * (one if each is None else each) * math.comb(i, k) for k, each in enumerate(factors)]
            found = select(exponent.high > -EXPONENT_LIMIT, times_exp(sum(terms[1:], terms[0]), exponent, DOUBLE), 0.0)
            return found if j else found + larger[i]

        @functools.cache
        def of_logarithm(i: int, j: int) -> Value:
            """Leibniz's rule on f' = f (log f)', solved for the highest."""
            total, (first_v, first_x) = of_sum(i, j), (1, 0) if i else (0, 1)
            for m, n in itertools.product(range(i - first_v + 1), range(j - first_x + 1)):
                if m + n:
                    total = fma(of_logarithm(i - m, j - n), of_sum(m, n) * -math.comb(j - first_x, n), total)
            return total / of_sum(0, 0)

        if is_ratio:
            of_i, of_k = (point.ratio(sign, by_v, by_x) for sign in (1, -1))
            of_i = fma(power_slope(point.order, point.argument, by_v, by_x), 2.0, of_i)
        else:
            of_i, of_k = (point.log_derivative(sign, 0, by_v, by_x) for sign in (1, -1))
        result = select(k_leads, of_k, of_i) + of_logarithm(by_v, by_x + is_ratio)
        return result if is_ratio else select(self.share < -1.0, math.nan, result)


def log_of_reflected(quantity: Quantity, v: Value, x: Value, lanes: Value) -> Value:
    """The logarithm or the ratio at the order -v, in the `lanes` that need it."""
    terms, (_, form, by_v, by_x) = _Terms(v, x, quantity.by_v, lanes), quantity
    if by_v + by_x == 0:
        return terms.ratio() if form == "ratio" else terms.logarithm()
    result = terms.derivative(form == "ratio", by_v, by_x)
    return -result if by_v % 2 else result
