"""From K at a lower order to I and K at the order that is wanted.

K grows with the order, so its recurrence runs upward. That of I runs downward from an arbitrary start (Miller's
algorithm), and the Wronskian then gives the factor that it lacks (DLMF 10.29.1 and 10.28.2).
"""

from typing import NamedTuple, Protocol

from ....scalar.complex import Complex
from ....scalar.value import Value, at_least, fma, select, square_root
from ....scalar.whole_numbers import is_odd, nearest_integer
from .arithmetic import choose, from_real, iterate, multiply_add, norm, reciprocal
from .point import Point

_MOST_TURNS = 2048  # enough to cross the turning point at the order 10^6


class Recurrence(Protocol):
    def run(self, order: Value, direction: int, steps: int, behind: Complex, this: Complex) -> list[Complex]:
        """From the member of an order and the one behind it, to the pair so many steps on: up for K, down for I."""

    def weighted(self, behind: Complex) -> Complex:
        """The share of `behind` in a step."""


class Plain(NamedTuple):
    """Of I and K themselves."""

    two_over_w: Complex
    correction: Complex | None = None
    """What order * two_over_w lacks because of the latter's rounding, which every step would repeat."""

    @classmethod
    def near_turning_point(cls, v: Value, w: Complex) -> "Plain":
        """For orders near v, and a w near i v."""
        two_over_w = reciprocal(w) * 2.0
        residual = multiply_add(-w, two_over_w, from_real(v.like(2.0)))
        return cls(two_over_w, residual * two_over_w * (v * 0.5))

    def run(self, order: Value, direction: int, steps: int, behind: Complex, this: Complex) -> list[Complex]:
        gain = multiply_add(self.two_over_w, order, self.correction) if self.correction else self.two_over_w * order
        for _ in range(steps):
            behind, this = this, multiply_add(gain, this, behind)
            gain += self.two_over_w if direction > 0 else -self.two_over_w
        return [behind, this]

    def weighted(self, behind: Complex) -> Complex:
        return behind


class WithoutPowers(NamedTuple):
    """Of I / (w / 2)^order and K (w / 2)^order, which stay within range as w goes to zero."""

    quarter_square: Complex

    def run(self, order: Value, direction: int, steps: int, behind: Complex, this: Complex) -> list[Complex]:
        for _ in range(steps):
            behind, this, order = this, multiply_add(this, order, self.weighted(behind)), order + direction
        return [behind, this]

    def weighted(self, behind: Complex) -> Complex:
        return self.quarter_square * behind


def cube_root_or_more(x: Value) -> Value:
    """Close at x = 130, and less than twice too large from 1 to 10^6."""
    root = square_root(x)
    return fma(root, 4 / 27, square_root(root))


def steps_for_i(point: Point) -> Value:
    """How far above the order Miller's algorithm must start, for its error to fall to 1e-14."""
    modulus = square_root(norm(point.w))
    return fma(cube_root_or_more(modulus), 6.5, at_least(modulus - point.v, 0.0))


def k_upward(recurrence: Recurrence, start: Value, steps: Value, pair: list[Complex], lanes: Value) -> list[Complex]:
    """From K at the orders `start` and start + 1, to K at those that are so many steps higher."""
    odd = is_odd(steps)
    return iterate(
        "upward",
        _MOST_TURNS,
        (select(odd, 2.0, steps.like(1.0)), 2),
        lambda count: lanes & (count <= steps),
        lambda count, *pair: recurrence.run(start + count, 1, 2, *pair),
        [choose(odd, *both) for both in zip(recurrence.run(start + 1.0, 1, 1, *pair), pair, strict=True)],
    )


def i_downward(
    recurrence: Recurrence, v: Value, steps: Value, k: list[Complex], count: int, lanes: Value
) -> list[Complex]:
    """I at so many orders from v up, two at least. With k, the pair at v and v + 1, its Wronskian is 1."""
    last = max(count, 2) - 2
    falling = iterate(
        "downward",
        _MOST_TURNS,
        (fma(nearest_integer(fma(steps, 0.25, 0.5)), 4.0, last), -4),
        lambda above: lanes & (above > last),
        lambda above, *pair: recurrence.run(v + above, -1, 4, *pair),
        [from_real(v.like(0.0)), from_real(v.like(1.0))],
    )
    for above in range(last, 0, -1):
        falling.append(recurrence.run(v + above, -1, 1, *falling[-2:])[1])
    factor = reciprocal(multiply_add(falling[-1], k[1], recurrence.weighted(falling[-2]) * k[0]))
    return [each * factor for each in reversed(falling)]
