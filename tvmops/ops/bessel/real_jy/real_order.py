"""J and Y together, of a real order v >= 0 at x >= 0, in float64.

Each method gives both at some order below v. The recurrence carries them up from there. Where v > x that would ruin J,
which comes instead from the continued fraction for J_(v+1) / J_v and the Wronskian (Steed's method).

v <= 128, x < 3          Temme's series for Y, at the order mu nearest 0 that differs from v by a whole number
v <= 128, x up to 2^27   Miller's algorithm for the Hankel function of order mu
all else                 Debye's expansions, at v itself or else below the turning zone

The first two are from N. M. Temme, J. Comput. Phys. 21 (1976), 343.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from ....scalar.complex import Complex
from ....scalar.elementary import binade
from ....scalar.fits import pi
from ....scalar.value import Value, fma, lazily, repeat, select, square_root
from ....scalar.whole_numbers import nearest_integer, times_power_of_two
from ..real_ik.parts import DOUBLE, log_of_half, normal_exp
from ..real_ik.small_k import temme_first_terms
from .angles import outgoing_wave, taylor_series
from .debye import HIGHEST_ORDER, LOWEST_ORDER, MOST_STEPS, NEAR, start_by_debye, within_range
from .neighbours import SMALLEST_SCALE, Argument, Neighbours, Order, Start

SERIES_BELOW, MILLER_UP_TO = 3.0, 2.0**27
_FEW_STEPS_FROM = 16.0  # from this x on, Miller's algorithm is short
_CONVERGED = 2.0**31  # the continued fraction is off by about the inverse square of its denominator
_HEADROOM = 200  # Temme's series is divided by this power of two, since the recurrence may grow by 2^1020
_MANTISSA = 100  # and then Y is brought to this one, so that even its product with a subnormal number is normal

Pair: TypeAlias = tuple[Value, Value]


class Solution(NamedTuple):
    argument: Argument
    j: Neighbours
    y: Neighbours


Method: TypeAlias = Callable[[Order], Solution]


def _turn(argument: Argument, steps: int, order: Value, *state: Value) -> list[Value]:
    """Steps the recurrence for each (value, change) in the state, where the next value is scale * value + change.

    Near the turning point neighbours hardly differ. Carrying their difference keeps its digits (Reinsch).
    """
    mantissa, _, scale = argument
    values, changes = state[::2], state[1::2]
    for _ in range(steps):
        order = order + 1.0
        gain = fma(-mantissa, scale, order) * (2.0 / mantissa)
        values = tuple(fma(scale, value, change) for value, change in zip(values, changes, strict=True))
        changes = tuple(fma(gain, value, scale * change) for value, change in zip(values, changes, strict=True))
    return [order, *(each for pair in zip(values, changes, strict=True) for each in pair)]


def _upward(argument: Argument, start: Value, v: Value, pairs: Sequence[Pair], lanes: Value) -> list[Pair]:
    """From each function's value and change at `start`, its values at v and v + 1."""

    def stride(name: str, steps: int, turns: int, state: list[Value]) -> list[Value]:
        last = v - (steps - 0.5)
        return repeat(name, turns, state, lambda order, *_: lanes & (order < last), partial(_turn, argument, steps))

    state = stride("upward", 4, MOST_STEPS[HIGHEST_ORDER] // 4, [start, *(each for pair in pairs for each in pair)])
    _, *ends = stride("last_steps", 1, 3, state)
    return [(value, fma(argument.scale, value, change)) for value, change in zip(ends[::2], ends[1::2], strict=True)]


def _j_from_y(argument: Argument, v: Value, y: Neighbours, lanes: Value) -> Neighbours:
    """The continued fraction's numerator and denominator follow the recurrence, and end as J_(v+1) and J_v do."""
    mantissa, _, scale = argument
    zero, one, square = v.like(0.0), v.like(1.0), scale * scale
    _, _, *ends = repeat(
        "fraction",
        MOST_STEPS[HIGHEST_ORDER] // 4,
        [scale * _CONVERGED, v + 1.0, zero, one, one, fma(v + 1.0, 2.0 / mantissa, -scale)],
        lambda limit, *state: lanes & (abs(state[3]) <= limit),
        lambda limit, *state: [limit * (square * square), *_turn(argument, 4, *state)],
    )
    numerator, denominator = fma(scale, ends[0], ends[1]), fma(scale, ends[2], ends[3])
    weight = (2 / pi()) / (mantissa * fma(square * numerator, y.this, -denominator * y.next))
    return Neighbours(denominator * weight, numerator * weight, -y.exponent)


def _onward(start: Start, v: Order, x: Value, lanes: Value) -> Solution:
    """For the methods that give J as well as Y."""
    argument, is_decaying = Argument.unscaled(x), v.fixed >= x
    upward_j, upward_y = _upward(argument, start.order, v.fixed, [start.j, start.y], lanes)
    y = Neighbours(*upward_y, start.exponent)
    *decaying_j, exponent = _j_from_y(argument, v.varied, y, lanes & is_decaying)
    this, following = (select(is_decaying, a, b) for a, b in zip(decaying_j, upward_j, strict=True))
    return Solution(argument, Neighbours(this, following, exponent), y)


def _fraction_of(v: Order) -> Order:
    """mu."""
    return Order(*(each - nearest_integer(v.fixed) for each in v))


def _temme_series(mu: Value, x: Value) -> Pair:
    """-(pi / 2) Y_mu and -(pi / 2) (x / 2) Y_(mu+1). The letters are Temme's."""
    log = -log_of_half(x, DOUBLE)
    f, both, p = temme_first_terms(mu, log, mu * log, normal_exp(DOUBLE)(mu * log), DOUBLE)
    q = both - p  # where this cancels, q hardly counts
    # (1 - cos(pi mu)) / mu
    r = mu * taylor_series(mu * mu, 11, lambda k: (-1) ** k * pi() ** (2 * k + 2) / math.factorial(2 * k + 2))

    def step(k: Value, f: Value, p: Value, q: Value, first: Value, second: Value) -> list[Value]:
        weight = x * x * -0.25 / (k * ((k - mu) * (k + mu)))
        f, p, q = fma(k, f, p + q) * weight, p * (k + mu) * weight, q * (k - mu) * weight
        return [k + 1.0, f, p, q, first + fma(r, q, f), second + fma(-k, fma(r, q, f), p)]

    initial = [x.like(1.0), f, p, q, fma(r, q, f), p]
    *_, first, second = repeat("temme", 16, initial, lambda k, *_: k < fma(x, 3.0, 6.5), step)
    return first, second


def _by_series(v: Order, x: Value, lanes: Value) -> Solution:
    mantissa, exponent, _ = Argument.of(x)
    argument, mu = Argument(mantissa, exponent, x / mantissa), _fraction_of(v).varied
    first, second = (each * (-2 / pi() / 2**_HEADROOM) for each in _temme_series(mu, x))
    change = fma(second, 2.0 / mantissa, -argument.scale * first)
    ((this, following),) = _upward(argument, mu, v.fixed, [(first, change)], lanes)
    shift = _MANTISSA - binade(abs(this) + abs(following)).k
    factor = times_power_of_two(x.like(1.0), shift)
    y = Neighbours(this * factor, following * factor, fma(-exponent, nearest_integer(v.fixed), _HEADROOM - shift))
    return Solution(argument, _j_from_y(argument, v.varied, y, lanes), y)


def _start_by_miller(mu: Order, x: Value, lanes: Value) -> Start:
    """H_mu is a multiple of U(mu + 1/2, 2 mu + 1, -2 i x), where U is Tricomi's function.

    u_n is n! times U(mu + 1/2 + n, ...). It recurs downward from an arbitrary start, and a known sum normalises it.
    """

    def step(n: Value, *parts: Value) -> list[Value]:
        u, above, total = (Complex(*parts[i : i + 2]) for i in (0, 2, 4))
        inverse = 1.0 / n
        weight = fma(n, n - 1.0, (0.5 - mu.varied) * (0.5 + mu.varied)) * inverse
        real = fma(fma(x + x, u.imag, -above.real), inverse, u.real + u.real)
        imag = fma(fma(x + x, u.real, above.imag), -inverse, u.imag + u.imag)
        sums = fma(weight * inverse, total.real, real), fma(weight * inverse, total.imag, imag)
        return [n - 1.0, real, imag, u.real * weight, u.imag * weight, *sums]

    count, zero, small = nearest_integer(145.0 / x + 2.75) * 2.0, x.like(0.0), x.like(2.0**-100)
    initial = [count, small, zero, zero, zero, small, zero]
    _, *parts = repeat("miller", 52, initial, lambda n, *_: lanes & (n > 0.5), lambda *state: step(*step(*state)))
    u, above, total = (Complex(*parts[i : i + 2]) for i in (0, 2, 4))
    size = math.sqrt(2 / pi()) / (square_root(x) * fma(total.real, total.real, total.imag * total.imag))
    factor = outgoing_wave(mu, x) * total.conjugate() * size
    value = factor * u
    change = (value * (mu.varied + 0.5) - factor * above) * (1.0 / x) - value.times_i() - value
    return Start(mu.varied, (value.real, change.real), (value.imag, change.imag), zero)


def _by_debye(v: Order, x: Value, lanes: Value) -> Solution:
    """Below NEAR all overflows or underflows, and only signs count. So x is raised by a power of two."""
    mantissa, exponent, _ = Argument.of(x * (1 / NEAR))
    x = select(x < NEAR, mantissa * NEAR, x)
    start = start_by_debye(v, x, lanes)
    start = start._replace(exponent=fma(exponent, -LOWEST_ORDER, start.exponent))
    argument, j, y = _onward(start, v, within_range(x), lanes)
    return Solution(argument._replace(exponent=exponent), j, y)


def _regions(v: Value, x: Value) -> tuple[Value, Value]:
    """Where Temme's series serves, and where Miller's algorithm does."""
    is_small = v <= LOWEST_ORDER
    return is_small & (x < SERIES_BELOW), is_small & (x >= SERIES_BELOW) & (x <= MILLER_UP_TO)


def intervals(v: Value, x: Value) -> list[Value]:
    """For the results of `by_method`. A vector waits for its longest loop, so Miller's region is split."""
    series, miller = _regions(v, x)
    is_short = miller & (x >= _FEW_STEPS_FROM)
    return [is_short & (v < x), is_short, miller, series]


def representative(v: Value, x: Value) -> Value:
    """x, unless it is so small for the order that the results are the same at a larger one, where no step overflows."""
    return select((v > 32.0) & (x < SMALLEST_SCALE), SMALLEST_SCALE, x)


def by_method(v: Value, x: Value, lanes: Value, results: Callable[[Method], Sequence[Value]]) -> list[Value]:
    """`results(method)` for the method that suits each element, in the given lanes.

    The method gives the solution at x for v, or for an order that is at most 16 higher.
    """
    series, miller = _regions(v, x)
    debye, x = ~series & ~miller, representative(v, x)

    def by_series(order: Order) -> Solution:
        return _by_series(order, x, lanes & series)

    def by_miller(order: Order) -> Solution:
        return _onward(_start_by_miller(_fraction_of(order), x, lanes & miller), order, x, lanes & miller)

    def by_debye(order: Order) -> Solution:
        return _by_debye(order, x, lanes & debye)

    found = [lazily(lanes & debye, each, x) for each in results(by_debye)]
    for region, method in ((series, by_series), (miller, by_miller)):
        found = [lazily(lanes & region, a, b) for a, b in zip(results(method), found, strict=True)]
    return found


def j_and_y(v: Value, x: Value, lanes: Value) -> list[Value]:
    """J_v, J_(v+1), Y_v and Y_(v+1) in one pass, for 0 <= v <= HIGHEST_ORDER and a finite x > 0.

    Loops run only in the given lanes. The derivatives are f_v' = v f_v / x - f_(v+1).
    """

    def results(method: Method) -> list[Value]:
        argument, j, y = method(Order(v, v))
        exponents = j.exponent, j.exponent + argument.exponent, y.exponent, y.exponent - argument.exponent
        return [times_power_of_two(*each) for each in zip((*j[:2], *y[:2]), exponents, strict=True)]

    return by_method(v, x, lanes, results)
