"""J, Y and the spherical j and y of integer order. Their formulas are in `ops/bessel/real_jy/recurrence.py`."""

from functools import partial

from ....scalar.fits import Ball
from ...of_order import RELATIVE, OfOrder
from ...registry import register
from ...sin_cos import cos, sin
from ..jy import j0, j1, y0, y1
from .debye import FAR, LOWEST_ORDER, edges_of_large_order
from .recurrence import HIGHEST_ORDER, SMALLEST_SCALE, Family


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


def _register(family: Family) -> None:
    kind = "first" if family.kind == "j" else "second"
    register(
        OfOrder(
            family.name,
            f"The {'spherical ' * family.spherical}Bessel function of the {kind} kind of integer order n.",
            family.primitive(),
            exact=partial(_exact, family.kind, family.spherical),
            measure=RELATIVE,
            orders=(0 if family.spherical else -HIGHEST_ORDER, HIGHEST_ORDER),
            integer_order=True,
            envelope=partial(_envelope, family.spherical),
            order_edges=(LOWEST_ORDER,),
            edges=partial(_edges, family.spherical),
        )
    )


_register(Family("jn", "j", spherical=False, seeds=(j0, j1)))
_register(Family("yn", "y", spherical=False, seeds=(y0, y1)))
_register(Family("spherical_jn", "j", spherical=True, seeds=(sin, cos)))
_register(Family("spherical_yn", "y", spherical=True, seeds=(sin, cos)))
