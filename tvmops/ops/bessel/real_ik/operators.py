"""The entries of I and K of any real order. `i.py` and `k.py` have their formulas, and `of_order.py` their bounds."""

import functools
import math
from collections.abc import Callable

from ....scalar.fits import Ball
from ....scalar.formats import Grade
from ....scalar.intervals import with_intervals
from ....scalar.value import Primitive, Value
from ...of_order import EXPONENTIAL, LOGARITHMIC, ULPS, OfOrder
from ...registry import register
from ..complex.operators import OVERLOADS
from ..equation import MOST_DERIVATIVES
from . import i, k
from .debye_point import FAR_RADIUS, PRECISE_FROM
from .parts import DOUBLE, MOST_BY_X, RADIUS, WIDENED, Quantity
from .place import HIGHEST_ORDER
from .small_k import SERIES_BELOW

_FORMULAS = {
    1: {"plain": i.bessel_i, "scaled": i.bessel_i, "log": i.log_i, "ratio": i.ratio},
    -1: {"plain": k.bessel_k, "scaled": k.bessel_k, "log": k.log_k},
}


def _formula(quantity: Quantity, narrow_v: Value, narrow_x: Value, grade: Grade) -> Value:
    # Derivatives other than the first by x magnify the errors of short expansions too much.
    grade = WIDENED if grade != DOUBLE and quantity.by_v == 0 and quantity.by_x <= 1 else DOUBLE
    v, x = narrow_v.astype("float64"), narrow_x.astype("float64")
    place, intervals = (i if quantity.sign > 0 else k).locate(quantity, v, x, grade)
    result = _FORMULAS[quantity.sign][quantity.form](quantity, v, x, place, grade)
    return with_intervals(result.astype(narrow_x.dtype), intervals)


@functools.cache
def primitive_of(name: str, quantity: Quantity) -> Primitive:
    def rule(by_v: int, by_x: int) -> Callable[[Value, Value], Value] | None:
        if by_v + by_x > (2 if by_v else MOST_DERIVATIVES if quantity.form == "plain" else MOST_BY_X):
            return None
        return lambda v, x: primitive_of(name, quantity._replace(by_v=by_v, by_x=by_x))(v, x)

    by_v, by_x = quantity.by_v, quantity.by_x
    label = f"{name}_d{'v' * by_v}{'x' * by_x}" if by_v + by_x else name
    return Primitive(label, functools.partial(_formula, quantity), (rule(by_v + 1, by_x), rule(by_v, by_x + 1)))


def _scaled(sign: int, v: Ball, x: Ball) -> Ball:
    if sign < 0:
        return x.bessel_k(abs(v), scaled=True)
    size = x.bessel_i(abs(v), scaled=True)  # Arb is slow at large negative orders
    return size - 2 / v.pi() * v.sin_pi() * _scaled(-1, v, x) * (-2 * x).exp() if v < 0 else size


def exact_values(quantity: Quantity, v: Ball, x: Ball) -> tuple[Ball, Ball, Ball]:
    sign = quantity.sign
    this, following = _scaled(sign, v, x), _scaled(sign, v + 1, x)
    ratio = following / this
    if quantity.form == "ratio":
        slope = 1 - ratio * ratio - (2 * v + 1) * ratio / x
        return ratio, slope, -2 * ratio * slope - (2 * v + 1) * (slope - ratio / x) / x
    first, second = v / x + sign * ratio, 1 + v * (v - 1) / (x * x) - sign * ratio / x  # each over the function
    if quantity.form == "log":
        return this.log() + sign * x, first, second - first * first
    if quantity.form == "scaled":
        return this, this * (first - sign), this * (second - 2 * sign * first + 1)
    value = this * (sign * x).exp()
    return value, value * first, value * second


def _edges(sign: int, v: float) -> list[float]:
    on_circles = [math.sqrt(radius**2 - v * v) for radius in (*RADIUS.values(), FAR_RADIUS) if abs(v) < radius]
    return sorted([*on_circles, i.NEAR_ZERO_FROM if sign > 0 else SERIES_BELOW])


def _register(name: str, quantity: Quantity, summary: str) -> None:
    register(
        OfOrder(
            name,
            summary,
            primitive_of(name, quantity),
            exact=functools.partial(exact_values, quantity),
            measure={"log": LOGARITHMIC, "ratio": ULPS}.get(quantity.form, EXPONENTIAL),
            orders=(-math.inf, math.inf) if quantity.is_exponential else (-HIGHEST_ORDER, HIGHEST_ORDER),
            order_edges=(i.NEAR_ZERO_PER_X * RADIUS[DOUBLE], 0.5, *sorted(RADIUS.values()), PRECISE_FROM),
            edges=functools.partial(_edges, quantity.sign),
            complex=OVERLOADS.get(name),
        )
    )


_register("iv", Quantity(1, "plain"), "The modified Bessel function of the first kind of real order v.")
_register("ive", Quantity(1, "scaled"), "exp(-|x|) I_v(x), for a real order v.")
_register(
    "log_iv", Quantity(1, "log"), "log I_v(x), which never overflows, for |v| up to 10^6. NaN where I is negative."
)
_register("iv_ratio", Quantity(1, "ratio"), "I_(v+1)(x) / I_v(x), for |v| up to 10^6.")
_register("kv", Quantity(-1, "plain"), "The modified Bessel function of the second kind of real order v.")
_register("kve", Quantity(-1, "scaled"), "exp(x) K_v(x), for a real order v.")
_register("log_kv", Quantity(-1, "log"), "log K_v(x), which never overflows, for |v| up to 10^6.")
