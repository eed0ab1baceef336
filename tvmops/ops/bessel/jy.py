"""J and Y of order 0 and 1. Each is within 4 ULP, which in float64 is a local ULP.

near the origin   the series, with a logarithm and a pole for Y (DLMF 10.2, 10.8)
middle            one polynomial; in float32 it is centred on the first zero, and keeps relative accuracy there
far               an amplitude and a phase: see `wave.py`

The first two derivatives have fits of their own.
"""

from functools import partial
from math import inf, nan
from typing import NamedTuple

from ...scalar.fits import Ball, exact_constant, fit, pi
from ...scalar.formats import Grade
from ...scalar.intervals import between, piecewise, shared
from ...scalar.polynomial import Polynomial
from ...scalar.reduction import MODERATE
from ...scalar.value import Primitive, Value, at_least, select
from ..registry import Elementwise, Limit, register
from .common import derivative_name, exact_bessel
from .derivatives import OVERFLOWN_BELOW, by_recurrences, by_series, differentiable, with_parity
from .singular import UNSCALED_FORMS, SingularSeries
from .wave import Wave, far


class Intervals(NamedTuple):
    middle: tuple[float, float]
    far: float
    """Where the far interval starts. If that is past the middle one, the series also covers the gap."""
    zero: float | None = None
    """The zero in the middle, if the result must be relatively accurate at every zero."""

    @property
    def series_end(self) -> float:
        return self.middle[0] if self.middle[1] == self.far else self.far


_INTERVALS = {
    "j0": {"float32": Intervals((1.4, 3.6), 3.6, zero=2.404825557695773), "float64": Intervals((1.7, 4.3), 4.3)},
    "j1": {"float32": Intervals((1.95, 4.5), 4.5, zero=3.831705970207512), "float64": Intervals((1.9, 4.5), 4.5)},
    "y0": {"float32": Intervals((0.62, 1.2), 2.0, zero=0.8935769662791675), "float64": Intervals((1.9, 3.9), 3.9)},
    "y1": {"float32": Intervals((1.35, 3.0), 3.0, zero=2.197141326031017), "float64": Intervals((1.9, 3.9), 3.9)},
    "j1_slope": {"float32": Intervals((2.0, 4.5), 4.5), "float64": Intervals((2.0, 5.0), 5.0)},
    "y1_slope": {"float32": Intervals((2.4, 4.2), 4.2), "float64": Intervals((2.4, 4.5), 4.5)},
    "j1_bend": {"float32": Intervals((2.0, 4.5), 4.5), "float64": Intervals((2.0, 5.0), 5.0)},
    "y1_bend": {"float32": Intervals((3.0, 4.5), 4.5), "float64": Intervals((3.0, 5.0), 5.0)},
}
FLAT = 2.0**-30  # below this, J is its first term; working with less would make subnormals, which are slow


def _j_series(wave: Wave, x: Value, grade: Grade) -> Polynomial:
    """Of an odd function, it is the series over x."""
    end, power = _INTERVALS[wave.name][x.dtype].series_end, (wave.order + wave.times) % 2

    def target(square: Ball) -> tuple[Ball, Ball]:
        x = square.sqrt()
        return wave.exact(x) / x**power, wave.error_scale(x) / x**power

    leading = (1.0, 0.5, 0.5, -0.375)[wave.order + wave.times]
    return fit(f"{wave.name}.near", grade, x * x, (0.0, end * end), target, constant_term=leading)


def _y_series(wave: Wave, x: Value, grade: Grade) -> SingularSeries:
    return SingularSeries(
        wave.name,
        UNSCALED_FORMS[wave.order, wave.times],
        x,
        grade,
        end=_INTERVALS[wave.name][x.dtype].series_end,
        pole=(0, -2, 2, -4)[wave.order + wave.times] / pi(),
        exact=wave.exact,
        log_factor=lambda x: 2 / x.pi() * wave.exact(x, "j"),
        error_scale=wave.error_scale,
    )


def _middle(wave: Wave, x: Value, span: tuple[float, float], grade: Grade) -> Polynomial:
    def target(x: Ball) -> tuple[Ball, Ball]:
        return wave.exact(x), wave.error_scale(x)

    return fit(f"{wave.name}.middle", grade, x, span, target, centre=sum(span) / 2)


def _middle_around_zero(wave: Wave, x: Value, span: tuple[float, float], zero: float, grade: Grade) -> Polynomial:
    """Its constant term is the value at the float nearest the zero."""
    centre = x.format.round(zero)
    residue = x.format.round(exact_constant(f"{wave.name}.residue", lambda one: wave.exact(one * centre)))
    name = f"{wave.name}.middle"
    return fit(name, grade, x, span, lambda x: (wave.exact(x),) * 2, centre=centre, constant_term=residue)


def _joined(wave: Wave, x: Value, near: Value, ordinary: Value, grade: Grade) -> Value:
    """The three intervals, for x > 0."""
    (low, high), start, zero = _INTERVALS[wave.name][x.dtype]
    middle = _middle_around_zero(wave, x, (low, high), zero, grade) if zero else _middle(wave, x, (low, high), grade)
    return piecewise(
        (x > start, far(wave, x, start, zero, grade)),
        (x > low if high == start else (x > low) & (x <= high), shared("second polynomial", middle)),
        otherwise=near,
        ordinary=ordinary,
    )


def _j(order: int, times: int, x: Value, grade: Grade) -> Value:
    wave, size = Wave("j", order, times), at_least(abs(x), FLAT)
    series = shared("polynomial", _j_series(wave, size, grade))
    near = series * abs(x) if (order + times) % 2 else series
    return with_parity(_joined(wave, size, near, between(abs(x), FLAT, MODERATE[x.dtype]), grade), x, order + times)


def _y(order: int, times: int, x: Value, grade: Grade) -> Value:
    wave = Wave("y", order, times)
    series = _y_series(wave, x, grade)
    usual = _joined(wave, x, series.piece(), between(x, high=MODERATE[x.dtype]), grade)
    return series.extend(usual, at_zero=inf if times == 1 else -inf)


def _higher_of_j1(times: int, x: Value) -> Value:
    size, end = abs(x), 2 + times // 3  # where both methods lose about as much
    near, beyond = by_series("j", times, size, end), by_recurrences("j", 1, times, size, j0(size), j1(size))
    return with_parity(select(size < end, near, beyond), x, 1 + times)


def _higher_of_y1(times: int, x: Value) -> Value:
    size = at_least(abs(x), OVERFLOWN_BELOW)
    return select(x < 0.0, nan, by_recurrences("y", 1, times, size, y0(size), y1(size)))


j0: Primitive = Primitive("j0", partial(_j, 0, 0), lambda x: -j1(x))
j1: Primitive = differentiable("j1", partial(_j, 1), _higher_of_j1)
y0: Primitive = Primitive("y0", partial(_y, 0, 0), lambda x: -y1(x))
y1: Primitive = differentiable("y1", partial(_y, 1), _higher_of_y1)


def _register(primitive: Primitive, kind: str, order: int, at_zero: Limit) -> None:
    used = {primitive.name, *(derivative_name(f"{kind}1", times) for times in (order, order + 1))}
    layouts = [layout for name in used for layout in _INTERVALS[name].values()]
    register(
        Elementwise(
            primitive.name,
            f"The Bessel function of the {'first' if kind == 'j' else 'second'} kind of order {order}.",
            primitive,
            exact=exact_bessel(kind, order),
            symmetry="undefined" if kind == "y" else "odd" if order else "even",
            at_zero=at_zero,
            at_infinity=(0.0, 0.0, 0.0),
            ulps=4,
            oscillates=True,
            edges=tuple(sorted({*MODERATE.values(), *(edge for it in layouts for edge in (*it.middle, it.far))})),
        )
    )


_register(j0, "j", 0, at_zero=(1.0, 0.0, -0.5))
_register(j1, "j", 1, at_zero=(0.0, 0.5, 0.0))
_register(y0, "y", 0, at_zero=(-inf, inf, -inf))
_register(y1, "y", 1, at_zero=(-inf, inf, -inf))
