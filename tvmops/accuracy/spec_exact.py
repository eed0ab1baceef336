"""Arb's values of every kernel of an operator of any signature, and the sizes that their errors are counted against."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import acb, arb, ctx

from ..ops import Operator
from ..ops.signature import MultiIndex
from ..ops.spec import Measure
from ..scalar.fits import Ball
from ..scalar.formats import COMPLEX
from .exact import long_doubles
from .floats import limits, widened

_PRECISIONS = (288, 768, 1536)
_TIGHT = 2.0**-62
_STEP = 2.0**-88  # so small that differences hold even at the float next to a pole
_STENCILS: dict[int, dict[int, float]] = {
    1: {1: 0.5, -1: -0.5},
    2: {1: 1, 0: -2, -1: 1},
    3: {2: 1, 1: -3, 0: 3, -1: -1},
}
"""The weights of a derivative's difference, by the number of steps from the point. A third is only needed roughly."""
_NAN, _UNSETTLED = (np.nan, 0, 1), (np.nan, np.nan, np.nan)
_BELOW_THE_CUT = -1 << 14  # Arb has no -0, so this power of two stands for it


def _for_each_result(answer: Any, results: int) -> list[Any]:
    return list(answer) if isinstance(answer, tuple | list) else [answer] * results


class _Point:
    """The operator around one input, at the working precision. Every ball is complex."""

    def __init__(self, operator: Operator, dtype: str, arguments: Sequence[complex]) -> None:
        self.signature, self.spec, self.dtype = operator.signature, operator.signature.spec(dtype), dtype
        self.is_complex, self.last = self.signature.is_complex(dtype), len(arguments) - 1
        self.moduli = [min(math.hypot(x.real, x.imag), limits("float64").largest) for x in arguments]
        z = arguments[-1]
        self.components = [arb(x.real) for x in arguments] + [arb(z.imag)] * self.is_complex
        if self.is_complex and z.real < 0 and z.imag == 0 and math.copysign(1, z.imag) < 0:
            self.components[-1] = -(arb(2) ** _BELOW_THE_CUT)
        self.zeros = [at for at, x in enumerate([*(x.real for x in arguments), z.imag]) if x == 0]
        self.centre: MultiIndex = (0,) * len(self.components)
        self.steps = [self._step(at) for at in range(len(self.components))]
        self._balls_at = functools.cache(self._evaluate)

    def _step(self, at: int) -> Ball:
        """A tiny share of the distance over which the function is smooth. It never crosses an axis."""
        x = abs(self.components[at])
        if at == 0 and self.signature.orders:
            v, size = self.components[0], arb(self.moduli[-1])
            if v > -0.5 or not self.spec.measure.in_ulps:
                return arb(_STEP)
            # Beside a negative integer, K soon outweighs I, which a logarithm or a ratio of I feels as a pole.
            return abs(v.sin_pi()).max((size / (size - 2 * v)) ** (-2 * v)).mid() * _STEP
        step = arb(min(1.0, self.moduli[min(at, self.last)]) or 1.0) * _STEP
        return step if at in self.zeros else step.min(x / 4)

    def _arguments(self, offsets: MultiIndex) -> list[Any]:
        moved = [x + k * step for x, k, step in zip(self.components, offsets, self.steps, strict=True)]
        return [*moved[:-2], acb(*moved[-2:])] if self.is_complex else moved

    def _each(self, function: Any, offsets: MultiIndex) -> list[Any]:
        return _for_each_result(function(*self._arguments(offsets)), len(self.signature.results))

    def _evaluate(self, offsets: MultiIndex) -> list[Sequence[Any]]:
        """For each result: its value, and any derivatives that the spec gives."""
        if self.spec.derivatives:
            return [self.spec.derivatives(*self._arguments(offsets)) or [None]]
        return [[value] for value in self._each(self.spec.exact, offsets)]

    def _is_nan(self, result: int, offsets: MultiIndex) -> bool:
        return self._balls_at(offsets)[result][0] is None

    def partial(self, result: int, index: MultiIndex, offsets: MultiIndex | None = None) -> Any:
        offsets = offsets or self.centre
        given = min(index[self.last], 2) if self.spec.derivatives else 0
        for at, times in enumerate(index):
            if times := times - given * (at == self.last):
                if (self.components[at] + self.steps[at]).overlaps(self.components[at]):
                    return acb("nan")  # the step is lost at this precision
                rest = _added(index, at, -times)
                terms = (w * self.partial(result, rest, _added(offsets, at, k)) for k, w in _STENCILS[times].items())
                return sum(terms) / self.steps[at] ** times
        balls = self._balls_at(offsets)[result]
        return acb("nan" if balls[0] is None else balls[given])

    def _direction(self, index: MultiIndex) -> int:
        """The component of the last array along which a derivative is followed."""
        return len(index) - 1 if index[-1] else self.last

    def _slope(self, result: int, index: MultiIndex) -> Any:
        """The next derivative by the last array. A scale is taken as constant."""
        at = self._direction(index)
        slope = self.partial(result, _added(index, at))
        if not self.spec.scale:
            return slope
        below, above = (acb(self._each(self.spec.scale, _added(self.centre, at, k))[result]) for k in (-1, 1))
        return slope - self.partial(result, index) * (above - below) / (above + below) / self.steps[at]

    def _own_reach(self, result: int, at: int, floor: Ball) -> Ball:
        """The distance in which the function changes, for a measure that states none."""
        value, first, second = (abs(self.partial(result, _added(self.centre, at, k)).mid()) for k in range(3))
        height = value.max(floor.mid()).max(int(self.spec.measure.at_least_order))
        return (1 / (1 / arb(self.moduli[-1])).max(first / height).max((second / height).sqrt())).mid()

    def size(self, result: int, index: MultiIndex, measure: Measure) -> Ball:
        """Near a zero, it is what the result gains over a short distance."""
        floor = abs(self._each(self.spec.envelope, self.centre)[result]) if self.spec.envelope else arb(0)
        at, sizes = self._direction(index), [floor, arb(max(1.0, self.moduli[0]) * measure.at_least_order)]
        if measure.reach:
            sizes.append(abs(self._slope(result, index)) * measure.reach(*self.moduli))
            if self.spec.scale and any(index):  # a scaled function changes slowly, so its derivative has wide zeros
                sizes.append(abs(self.partial(result, _added(index, at))) * self._own_reach(result, at, floor))
        elif any(index):
            sizes.append(abs(self._slope(result, index)) * self._own_reach(result, at, floor))
            v = self.components[0]
            if not index[0] and v < 0 and not v.is_integer() and "grad_order" in self.signature.modes(self.dtype):
                # Like iv_ratio's at v = -1/2, a derivative may have a zero in the order.
                sizes.append(abs(self.partial(result, _added(index, 0)) * v.sin_pi()) / 4)
        size = functools.reduce(arb.max, (each.abs_lower() for each in sizes), abs(self.partial(result, index).mid()))
        return size * measure.growth(*self.moduli) if measure.growth else size

    def reference(self, result: int, index: MultiIndex) -> Sequence[Any] | None:
        """The real part, the imaginary part and the size. None if the precision is too low."""
        if self._is_nan(result, self.centre):
            is_pole = not self._is_nan(result, _added(self.centre, self.last))  # where a derivative may be infinite
            return _UNSETTLED if is_pole and any(index) else _NAN
        if (value := self.partial(result, self.centre)).real.is_exact() and not value.real.is_finite():  # a pole
            return _UNSETTLED if any(index) else (float(value.real), 0, 1)
        is_real = self.signature.results[result].dtype(self.dtype) not in COMPLEX
        exact = self.partial(result, index)
        if is_real and any(not ball.imag.contains(0) for ball in (exact, value)):
            return _NAN
        may_have_a_kink = self.is_complex and not self.signature.overload(self.dtype).is_holomorphic
        if may_have_a_kink and any(index[at] for at in self.zeros if at >= self.last):
            return _UNSETTLED
        size = self.size(result, index, self.spec.measure_of(sum(index)))
        if not (exact.is_finite() and size.is_finite()):
            return None
        parts = [exact.real, arb(0) if is_real else exact.imag]
        allowed = size.max(limits("float64").smallest) * _TIGHT
        # However small a part is beside the other, it must be known whether it overflows.
        if all(part.rad() <= allowed.min(abs(part.mid()).max(1) * 2.0**-30) for part in parts):
            return list(long_doubles(_within_range(each, size) for each in (*parts, size)))
        return None


def _within_range(x: Ball, size: Ball) -> Ball:
    """Scaled down with a size that long double cannot hold. Whatever overflows a float64 still does."""
    if size < arb(2) ** 7000:
        return x
    return (abs(x.mid()) * arb(2) ** 7000 / size.mid()).max(abs(x.mid()).min(arb(2) ** 2000)) * x.mid().sgn()


def _added(index: MultiIndex, at: int, amount: int = 1) -> MultiIndex:
    return (*index[:at], index[at] + amount, *index[at + 1 :])


def _reference_at(operator: Operator, dtype: str, arguments: Sequence[complex]) -> np.ndarray:
    signature = operator.signature
    indices = list(signature.modes(dtype).values())
    found = np.full((len(indices), len(signature.results), 3), np.nan, np.longdouble)
    if np.isnan(arguments).any() or (signature.orders and not signature.orders.has(arguments[0].real)):
        found[:] = _NAN
        return found
    # Phases lose as many bits as an argument has before its point. At a tiny one, only some differences cancel.
    exponents = [math.frexp(part)[1] for x in arguments for part in (x.real, x.imag)]
    extra, unsettled = max(0, *exponents), list(np.ndindex(found.shape[:2]))
    for precision in _PRECISIONS:
        with ctx.workprec(precision + 3 * extra):
            point = _Point(operator, dtype, arguments)
            for mode, result in list(unsettled):
                if reference := point.reference(result, indices[mode]):
                    found[mode, result] = reference
                    unsettled.remove((mode, result))
        if not unsettled:
            break
        extra = max(map(abs, exponents))
    return found


def spec_reference(operator: Operator, dtype: str, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """By mode, result, (real part, imaginary part, size) and point. A size is NaN where Arb settles nothing."""
    points = zip(*(widened(array).tolist() for array in arrays), strict=True)
    return np.stack([_reference_at(operator, dtype, point) for point in points], axis=-1)
