"""The operators J, Y, their spherical forms and the Hankel functions. `../complex/` has them for a complex z."""

import functools
import math
from collections.abc import Callable
from functools import partial

from ....scalar.fits import Ball
from ....scalar.formats import Grade
from ....scalar.intervals import with_intervals
from ....scalar.value import Primitive, Value, select
from ...of_order import RELATIVE, OfOrder
from ...registry import General, register
from ...signature import Array, Orders, Overload, Result, Signature
from ...spec import BESSEL, Spec
from ..complex.operators import OVERLOADS
from ..equation import MOST_DERIVATIVES
from . import functions, whole_order
from .debye import HIGHEST_ORDER, HIGHEST_WHOLE_ORDER, LOWEST_ORDER, edges_of_large_order
from .functions import Formula
from .neighbours import FAR, SMALLEST_SCALE
from .real_order import MILLER_UP_TO, SERIES_BELOW

_ORDERS = Orders(-HIGHEST_ORDER, HIGHEST_ORDER)
_MOST_BY_ORDER = 2  # derivatives in all, if any is by the order


def _unless_whole(factor: Callable[..., float] | None, otherwise: float) -> Callable[[float, float], float]:
    assert factor
    return lambda v, x: otherwise if v <= HIGHEST_WHOLE_ORDER and v % 1 == 0 else factor(v, x)


_TIGHTER_IF_WHOLE = RELATIVE._replace(
    note="That is for integer orders up to 10^4. Others have the bound of `jv`.",
    reach=_unless_whole(BESSEL.reach, 0.0),
    growth=_unless_whole(BESSEL.growth, 1.0),
)


def _evaluate(formula: Callable[[Value, Value], Formula], part: int, v: Value, x: Value, grade: Grade) -> Value:
    parts, intervals = formula(v.astype("float64"), x.astype("float64"))
    return with_intervals(parts[part].astype(grade.dtype), intervals)


def _primitive(name: str, function: Callable[..., Formula], part: int = 0, times: int = 0) -> Primitive:
    """One part of `function(times, v, x)`, which has derivatives by x alone."""
    by_x = (lambda v, x: _primitive(name, function, part, times + 1)(v, x)) if times < MOST_DERIVATIVES else None
    label = f"{name}_derivative{times}" if times else name
    return Primitive(label, partial(_evaluate, partial(function, times), part), (None, by_x))


@functools.cache
def _smooth_in_order(function: Callable[..., Formula], by_v: int = 0, by_x: int = 0) -> Primitive:
    """`function(by_v, by_x, v, x)`, which is differentiated so many times by each."""

    def rule(by_v: int, by_x: int) -> Callable[[Value, Value], Value] | None:
        if by_v + by_x > (_MOST_BY_ORDER if by_v else MOST_DERIVATIVES):
            return None
        return lambda v, x: _smooth_in_order(function, by_v, by_x)(v, x)

    label = f"{function.__name__}_d{'v' * by_v}{'x' * by_x}" if by_v + by_x else function.__name__
    formula = partial(_evaluate, partial(function, by_v, by_x), 0)
    return Primitive(label, formula, (rule(by_v + 1, by_x), rule(by_v, by_x + 1)))


def _value(kind: str, spherical: bool, n: Ball, x: Ball) -> Ball:
    bessel = getattr(x, f"bessel_{kind}")
    return bessel(n + 0.5) * (x.pi() / (2 * x)).sqrt() if spherical else bessel(n)


def _exact(kind: str, spherical: bool, n: Ball, x: Ball) -> tuple[Ball, Ball, Ball]:
    this, following = (_value(kind, spherical, order, x) for order in (n, n + 1))
    return this, n * this / x - following, (n * (n - 1) / (x * x) - 1) * this + (1 + spherical) * following / x


def _envelope(spherical: bool, n: Ball, x: Ball) -> Ball:
    if not (n.is_integer() and x > abs(n) + 0.5):  # a real order has another bound, and a smaller x no zero
        return 0 * x
    j, y = (_value(kind, spherical, n, x) for kind in "jy")
    return (j * j + y * y).sqrt()


def _edges(spherical: bool, n: float) -> list[float]:
    size = abs(n)
    if size > LOWEST_ORDER:
        return [size, *edges_of_large_order(size + spherical / 2)]
    return sorted({SMALLEST_SCALE, 1.0, max(size, 1.0), size + 1, SERIES_BELOW, MILLER_UP_TO, FAR})


def _register_whole(function: Callable[..., whole_order.Formula], kind: str, spherical: bool, summary: str) -> None:
    def formula(times: int, n: Value, x: Value) -> Formula:
        result, valid, intervals = function(times, n, x)
        return Formula([select(valid, result, math.nan)], intervals)

    name, highest = function.__name__, whole_order.highest_order(spherical)
    register(
        OfOrder(
            name,
            summary,
            _primitive(name, formula),
            exact=partial(_exact, kind, spherical),
            measure=_TIGHTER_IF_WHOLE if spherical else RELATIVE,
            orders=(0 if spherical else -highest, highest),
            integer_order=True,
            envelope=partial(_envelope, spherical),
            order_edges=(LOWEST_ORDER,),
            edges=partial(_edges, spherical),
            complex=OVERLOADS.get(name),
        )
    )


def _at_real(function: Callable[[Ball, Ball], Ball], v: Ball, x: Ball) -> Ball:
    from flint import acb  # only the accuracy checks need it

    return function(v, acb(x))


def _register_real(name: str, primitives: tuple[Primitive, ...], summary: str) -> None:
    """A Hankel function has two primitives, for its real and imaginary parts."""
    on_complex = OVERLOADS[name]
    known = on_complex.spec
    assert known

    spec = Spec(
        partial(_at_real, known.exact) if len(primitives) > 1 else partial(_value, name[0], False),
        BESSEL,
        scale=known.scale and partial(_at_real, known.scale),
        order_edges=(0.5, 1.0, LOWEST_ORDER),
        edges=partial(_edges, False),
    )
    real = Overload(primitives, kernel_dtypes=("float64",), derivatives=1, spec=spec)
    result = Result(kind="complex" if len(primitives) > 1 else "like")
    register(General(name, summary, Signature((Array("v", _ORDERS), Array("z")), real, on_complex, (result,))))


def _register_hankel(name: str, function: Callable[..., Formula], sign: int, summary: str) -> None:
    both_parts = functools.lru_cache(4)(partial(function, sign))  # so that they are built once
    parts = (_primitive(f"{name}.{part}", both_parts, i) for i, part in enumerate(("real", "imag")))
    _register_real(name, tuple(parts), summary)


register(
    OfOrder(
        "jn",
        "The Bessel function of the first kind, as `jv`. It is quicker for integer orders up to 10^4.",
        _primitive("jn", functions.jn),
        exact=partial(_exact, "j", False),
        measure=_TIGHTER_IF_WHOLE,
        orders=(-HIGHEST_ORDER, HIGHEST_ORDER),
        envelope=partial(_envelope, False),
        order_edges=(LOWEST_ORDER, HIGHEST_WHOLE_ORDER),
        edges=partial(_edges, False),
        complex=OVERLOADS["jv"],
    )
)
_register_whole(whole_order.yn, "y", False, "The Bessel function of the second kind of integer order n.")
_register_whole(whole_order.spherical_jn, "j", True, "The spherical Bessel function of the first kind of order n.")
_register_whole(whole_order.spherical_yn, "y", True, "The spherical Bessel function of the second kind of order n.")

_register_real("jv", (_smooth_in_order(functions.jv),), "The Bessel function of the first kind of real order v.")
_register_real("yv", (_smooth_in_order(functions.yv),), "The Bessel function of the second kind of real order v.")
_register_real("jve", (_smooth_in_order(functions.jv),), "exp(-|Im z|) J_v(z), for a real order v.")
_register_real("yve", (_smooth_in_order(functions.yv),), "exp(-|Im z|) Y_v(z), for a real order v.")
_register_hankel("hankel1", functions.hankel, 1, "The Hankel function of the first kind, J_v(z) + i Y_v(z).")
_register_hankel("hankel2", functions.hankel, -1, "The Hankel function of the second kind, J_v(z) - i Y_v(z).")
_register_hankel("hankel1e", functions.scaled_hankel, 1, "exp(-i z) times the Hankel function of the first kind.")
_register_hankel("hankel2e", functions.scaled_hankel, -1, "exp(i z) times the Hankel function of the second kind.")
