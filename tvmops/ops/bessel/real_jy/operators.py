"""J, Y and the spherical j and y of integer order. Their formulas are in `whole_order.py`."""

import math
from collections.abc import Callable
from functools import partial

from ....scalar.fits import Ball
from ....scalar.formats import Grade
from ....scalar.intervals import with_intervals
from ....scalar.value import Primitive, Value, select
from ...of_order import RELATIVE, OfOrder
from ...registry import register
from ..equation import MOST_DERIVATIVES
from .debye import LOWEST_ORDER, edges_of_large_order
from .neighbours import FAR, SMALLEST_SCALE
from .whole_order import HIGHEST_ORDER, Formula, jn, spherical_jn, spherical_yn, yn


def _value(kind: str, spherical: bool, n: Ball, x: Ball) -> Ball:
    bessel = getattr(x, f"bessel_{kind}")
    return bessel(n + 0.5) * (x.pi() / (2 * x)).sqrt() if spherical else bessel(n)


def _exact(kind: str, spherical: bool, n: Ball, x: Ball) -> tuple[Ball, Ball, Ball]:
    this, following = (_value(kind, spherical, order, x) for order in (n, n + 1))
    return this, n * this / x - following, (n * (n - 1) / (x * x) - 1) * this + (1 + spherical) * following / x


def _envelope(spherical: bool, n: Ball, x: Ball) -> Ball:
    if not x > abs(n) + 0.5:  # short of the first zero of any of them
        return 0 * x
    j, y = (_value(kind, spherical, n, x) for kind in "jy")
    return (j * j + y * y).sqrt()


def _edges(spherical: bool, n: float) -> list[float]:
    size = abs(n)
    if size > LOWEST_ORDER:
        return [size, *edges_of_large_order(size + spherical / 2)]
    return sorted({SMALLEST_SCALE, 1.0, max(size, 1.0), size + 1, FAR})


def _primitive(function: Callable[[int, Value, Value], Formula], times: int = 0) -> Primitive:
    """The function, differentiated so many times by x."""

    def formula(n: Value, x: Value, grade: Grade) -> Value:
        result, valid, intervals = function(times, n.astype("float64"), x.astype("float64"))
        return with_intervals(select(valid, result, math.nan).astype(grade.dtype), intervals)

    by_x = (lambda n, x: _primitive(function, times + 1)(n, x)) if times < MOST_DERIVATIVES else None
    return Primitive(function.__name__ + f"_derivative{times}" * (times > 0), formula, (None, by_x))


def _register(function: Callable[[int, Value, Value], Formula], kind: str, spherical: bool) -> None:
    ordinal = "first" if kind == "j" else "second"
    register(
        OfOrder(
            function.__name__,
            f"The {'spherical ' * spherical}Bessel function of the {ordinal} kind of integer order n.",
            _primitive(function),
            exact=partial(_exact, kind, spherical),
            measure=RELATIVE,
            orders=(0 if spherical else -HIGHEST_ORDER, HIGHEST_ORDER),
            integer_order=True,
            envelope=partial(_envelope, spherical),
            order_edges=(LOWEST_ORDER,),
            edges=partial(_edges, spherical),
        )
    )


_register(jn, "j", spherical=False)
_register(yn, "y", spherical=False)
_register(spherical_jn, "j", spherical=True)
_register(spherical_yn, "y", spherical=True)
