"""J, Y and the spherical j and y of integer order, and their derivatives in x. All are computed in float64.

order up to 128   the recurrence, upward from orders 0 and 1; for J at x < n downward, then normalised (Miller)
above             `debye_jy.py`

Either gives two neighbouring orders apart from a power of two. Derivatives are made of those, and the power comes last,
so nothing overflows or underflows before the result does.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ....scalar.elementary import binade
from ....scalar.fits import pi
from ....scalar.formats import Grade
from ....scalar.intervals import between, with_intervals
from ....scalar.value import Primitive, Value, at_most, flip_sign, fma, lazily, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, odd_bit, times_power_of_two
from ..equation import MOST_DERIVATIVES, by_bessels_equation
from .debye import FAR, LOWEST_ORDER, Neighbours, large_order, within_range

HIGHEST_ORDER = 10_000
SMALLEST_SCALE = 2.0**-100  # below it, every function is its first term
_MOST_TURNS = LOWEST_ORDER  # of two steps each, which leaves room for the orders that high derivatives add
_SMALLEST_PLAIN, _LARGEST_PLAIN = 2.0**-26, 2.0**27  # between these x, the first two orders need no rare path
_MIDDLE = (1.7, 5.0)  # and on either side of these, J and Y take only one of their own intervals
_FEW_TURNS = 24  # lower orders are an interval of their own, so that they do not wait for higher ones
_MILLER_START = 2.0**-300  # low, since the recurrence may grow by 2^970


class Argument(NamedTuple):
    """x = mantissa * 2^exponent, where x < 1. Each order then has one more or one less such power taken out."""

    mantissa: Value
    exponent: Value
    scale: Value
    """2^exponent, or SMALLEST_SCALE."""

    @classmethod
    def of(cls, x: Value) -> "Argument":
        small = x < 1.0
        k, f, _ = binade(x * 2.0**64, start=1.0)  # zero counts as 2^-1087, which is as good
        clamped = select(x < SMALLEST_SCALE, SMALLEST_SCALE, x)
        scale = select(small, (clamped.bits & x.format.encode(math.inf)).view(x.dtype), 1.0)
        return cls(select(small, f + 1.0, at_most(x, FAR)), select(small, k - 64.0, 0.0), scale)

    def step(self, behind: Value, here: Value, coefficient: Value) -> Value:
        """The next order, up or down, where the coefficient is 2 order / mantissa."""
        return fma(coefficient, here, -(self.scale * self.scale) * behind)

    def recur(self, behind: Value, here: Value, order: Value, steps: Value) -> tuple[Value, Value]:
        """The pair so many orders on, from `here` at `order`. A negated order stands for going down."""
        rate, last = flip_sign(2.0 / self.mantissa, order.bits), order + steps

        def turn(behind: Value, here: Value, at: Value) -> tuple[Value, Value, Value]:
            ahead = self.step(behind, here, at * rate)
            return ahead, self.step(here, ahead, fma(at, rate, rate)), at + 2.0

        behind, here, at = repeat("orders", _MOST_TURNS, [behind, here, order], lambda *s: s[2] < last - 1.0, turn)
        return select(at < last, here, behind), select(at < last, self.step(behind, here, at * rate), here)


@dataclass(frozen=True)
class Family:
    """One of the four functions."""

    name: str
    kind: str
    """Either "j" or "y"."""
    spherical: bool
    seeds: tuple[Callable[[Value], Value], Callable[[Value], Value]]
    """J or Y of orders 0 and 1; for a spherical function, the sine and the cosine."""

    @property
    def shift(self) -> float:
        """The order of J or Y, less n."""
        return self.spherical / 2

    def primitive(self, times: int = 0) -> Primitive:
        """The function, differentiated so many times by x."""
        name = f"{self.name}_derivative{times}" if times else self.name
        rules = (None, (lambda n, x: self.primitive(times + 1)(n, x)) if times < MOST_DERIVATIVES else None)
        return Primitive(name, functools.partial(self._formula, times), rules)

    def _formula(self, times: int, signed_n: Value, signed_x: Value, grade: Grade) -> Value:
        signed_n, signed_x = signed_n.astype("float64"), signed_x.astype("float64")
        n, x = abs(signed_n), abs(signed_x)
        valid = (n <= HIGHEST_ORDER) & nearest_integer(n).equals(n) & (x >= 0.0)
        if self.spherical:
            valid &= signed_n >= 0.0
        elif self.kind == "y":
            valid &= signed_x >= 0.0

        is_large, small_n = valid & (n > LOWEST_ORDER), select(n <= LOWEST_ORDER, n, 0.0)
        result = lazily(is_large, self._large_order(times, n, x, is_large), self._small_order(times, small_n, x))
        result = select(x.equals(math.inf), 0.0, result)

        if self.kind == "j":
            result = flip_sign(result, signed_x.bits & odd_bit(n + times))
        else:
            result = select(x.equals(0.0), math.inf if times % 2 else -math.inf, result)
            if self.spherical:
                result = select(signed_x < 0.0, flip_sign(result, odd_bit(n + (times + 1))), result)
        if not self.spherical:
            result = flip_sign(result, signed_n.bits & odd_bit(n))
        intervals = self._intervals(times, small_n, x, n <= LOWEST_ORDER)
        return with_intervals(select(valid, result, math.nan).astype(grade.dtype), intervals)

    def _intervals(self, times: int, n: Value, x: Value, is_small: Value) -> list[Value]:
        """The recurrences of a small order, with x far out or near the origin. All else is the last interval."""
        low, high = (1.0, 1.0) if self.spherical else _MIDDLE
        far, near = is_small & between(x, high, _LARGEST_PLAIN), is_small & between(x, _SMALLEST_PLAIN, low)
        if self.kind == "y":
            return [far & (n < _FEW_TURNS), far, near]
        down = self._goes_down(times, n, x)
        return [far & ~down & (n < _FEW_TURNS), far & ~down, near & down, far & down]

    def _goes_down(self, times: int, n: Value, x: Value) -> Value:
        """Whether J would lose its digits in the upward recurrence."""
        count = n + self._lead(times)
        return x < (count + 1.0 if times else count)

    def _lead(self, times: int) -> int:
        """How far above n the neighbours are taken. J is stable only downward, so it starts from the top."""
        return times - 1 if self.kind == "j" and times > 2 else 0

    def _large_order(self, times: int, n: Value, x: Value, wanted: Value) -> Value:
        this, following, exponent = large_order(self.kind, n + (self._lead(times) + self.shift), x, wanted)
        unscaled = Argument(within_range(x), x.like(0.0), x.like(1.0))
        if self.spherical:
            factor = math.sqrt(pi() / 2) / square_root(select(x > FAR, x, unscaled.mantissa))
            this, following = this * factor, following * factor
        return self._derivative(times, n, unscaled, Neighbours(this, following, exponent))

    def _small_order(self, times: int, n: Value, x: Value) -> Value:
        argument = Argument.of(x)
        neighbours = self._small_j(times, n, x, argument) if self.kind == "j" else self._small_y(n, x, argument)
        return self._derivative(times, n, argument, neighbours)

    def _small_y(self, n: Value, x: Value, argument: Argument) -> Neighbours:
        mantissa, exponent, scale = argument
        if self.spherical:
            sine, cosine = (seed(x) for seed in self.seeds)
            zeroth = -cosine / select(x > FAR, x, mantissa)
            first = fma(-scale, sine, zeroth) / select(x > FAR, x, mantissa)
        else:
            zeroth, first = self.seeds[0](x), self.seeds[1](select(x < SMALLEST_SCALE, mantissa * scale, x)) * scale
        pair = argument.recur(zeroth, first, x.like(1 + self.shift), n)
        return Neighbours(*pair, -exponent * (n + 1.0 if self.spherical else n))

    def _small_j(self, times: int, n: Value, x: Value, argument: Argument) -> Neighbours:
        raised = select(x < SMALLEST_SCALE, SMALLEST_SCALE, x)
        zeroth, first = (seed(raised) for seed in self.seeds)
        if self.spherical:
            zeroth, first = zeroth / raised, (zeroth / raised - first) / raised
        count = n + self._lead(times)
        down, order = self._goes_down(times, n, x), count + self.shift

        margin = select(down, nearest_integer(fma(x, 1 / 6, 7.5)) * 2.0, 0.0)  # enough to forget the start
        above, this = argument.recur(x.like(0.0), x.like(_MILLER_START), -(order + margin), margin)
        start = select(down, -order, 1 + self.shift)
        behind, here = argument.recur(select(down, above, zeroth), select(down, this, first), start, count)

        by_first = (x > 1.0) & (abs(first) > abs(zeroth))  # whichever is further from a zero
        found, known = select(by_first, behind, here), select(by_first, first, zeroth)
        pair = select(down, this / found * known, behind), select(down, above / found * known, here)
        return Neighbours(*pair, argument.exponent * n)

    def _derivative(self, times: int, n: Value, argument: Argument, neighbours: Neighbours) -> Value:
        """From f_n' = n f_n / x - f_(n+1) and Bessel's equation.

        For J that cancels toward x = 0, where a sum over the orders n to n + times does not.
        """
        (this, following, exponent), x = neighbours, argument.mantissa
        if not times:
            return times_power_of_two(this, exponent)
        square, exponent = argument.scale * argument.scale, fma(argument.exponent, -times, exponent)
        weights = [square if self.kind == "j" else x.like(1.0)] * times  # of each term against the one before
        if self.kind == "j":
            for j in range((times + 1) // 2):  # where the first terms vanish, the next must not underflow
                vanishes = n < times - 2 * j
                weights[j] = select(vanishes, 1.0, square)
                exponent = select(vanishes, fma(argument.exponent, 2.0, exponent), exponent)
        if times == 1:
            return times_power_of_two(fma(n / x, this, -following * weights[0]), exponent)
        if times == 2:  # the differential equation keeps its digits at the turning point too
            bend = fma(-(weights[0] if self.kind == "j" else square) * x, x, n * (n - 1.0)) / x
            return times_power_of_two(fma(bend, this, following * weights[0] * (1 + self.spherical)) / x, exponent)

        rate, orders = 2.0 / x, [this, following]
        for j in range(self._lead(times), 0, -1):
            orders.insert(0, argument.step(orders[1], orders[0], (n + (j + self.shift)) * rate))
        unit = 1.0 / x
        slope, excess = fma(n * unit, orders[0], -orders[1]), fma(-square * x, x, n * (n + self.spherical)) / x / x
        total = by_bessels_equation(orders[0], slope, times, excess, -square, unit, self.spherical)[-1]
        if self.kind == "j":
            factors = _factors(times, n, x)
            by_orders = factors[-1] * orders[-1]
            for j in reversed(range(times)):
                by_orders = fma(factors[j], orders[j], by_orders * weights[j])
            total = select((x < n * 0.5) | (x < 0.6 * times + 0.5), by_orders, total)
        return times_power_of_two(total, exponent)


def _factors(times: int, n: Value, x: Value) -> list[Value]:
    """What multiplies f_n, f_(n+1) and so on in a derivative of f_n."""
    factors = [x.like(1.0)]
    for k in range(times):
        own = [factor * (n + (2 * j - k)) / x for j, factor in enumerate(factors)]
        factors = [own[0], *(a - b for a, b in zip(own[1:], factors, strict=False)), -factors[-1]]
    return factors
