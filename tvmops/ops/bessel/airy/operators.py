"""The operators airy and airye."""

import cmath
import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from ....scalar.complex import ComplexPrimitive
from ....scalar.fits import Ball
from ....scalar.formats import COMPLEX
from ....scalar.value import Primitive, Value, select
from ...registry import General, register
from ...signature import Array, Overload, Result, Signature
from ...spec import AIRY, Spec
from ..complex.arithmetic import from_real
from . import complex as on_plane
from . import real as on_axis
from .expansions import CANCELLATION, FAR, modulus_at

_RESULTS = ("ai", "aip", "bi", "bip")


def _real_results(name: str, times: int, x: Value) -> Sequence[Value]:
    if name == "airy":
        return on_axis.airy(x, times)
    results = [each.real for each in on_plane.airye(from_real(x), times, 0)] if times else on_axis.airye(x)
    return [*(select(x < 0.0, math.nan, each) for each in results[:2]), *results[2:]]


@functools.cache
def _real(name: str, result: int, times: int = 0) -> Primitive:
    return Primitive(
        f"{name}.{_RESULTS[result]}{'_dx' * times}",
        lambda x, _: _real_results(name, times, x)[result],
        lambda x: _real(name, result, times + 1)(x),
    )


@functools.cache
def _complex(name: str, result: int, by_real: int = 0, by_imag: int = 0) -> ComplexPrimitive:
    is_scaled = name == "airye"
    return ComplexPrimitive(
        f"{name}.{_RESULTS[result]}{'_dx' * by_real}{'_dy' * by_imag}",
        lambda z, _: (on_plane.airye(z, by_real, by_imag) if is_scaled else on_plane.airy(z, by_real))[result],
        lambda z: _complex(name, result, by_real + 1, by_imag)(z),
        (lambda z: _complex(name, result, by_real, by_imag + 1)(z)) if is_scaled else None,
    )


def _scales(z: Ball) -> list[Ball]:
    zeta = 2 * z * z.sqrt() / 3
    return [zeta.exp()] * 2 + [(-abs(zeta.real)).exp()] * 2


def _exact_scaled(z: Ball) -> list[Ball]:
    return [value * scale for value, scale in zip(z.airy(), _scales(z), strict=True)]


def _scales_on_axis(x: Ball) -> list[Ball]:
    return [x**0] * 4 if x < 0 else _scales(x)


def _exact_scaled_on_axis(x: Ball) -> list[Ball | None]:
    return [None, None, *x.airy()[2:]] if x < 0 else [*_exact_scaled(x)]


def _complex_edges() -> list[complex]:
    """The circle where the point becomes far, the curves where Maclaurin's series ends, and the Stokes lines."""
    edges: list[complex] = [modulus_at(FAR)]
    for degrees in range(5, 180, 10):
        cosine = math.cos(math.radians(1.5 * degrees))
        sizes = (CANCELLATION / margin for margin in (1 + cosine, 1 - abs(cosine)))
        edges += [cmath.rect(modulus_at(size), math.radians(degrees)) for size in sizes if size < FAR]
    for angle in (math.atan(on_plane.STOKES_SLOPE), 2 * math.pi / 3):
        edges += [cmath.rect(size, angle) for size in (10, 30)]
    return edges


def _register(name: str, summary: str, on_real: Spec, on_complex: Spec) -> None:
    real = Overload(tuple(_real(name, i) for i in range(4)), kernel_dtypes=("float64",), derivatives=1, spec=on_real)
    parts = tuple(part for i in range(4) for part in _complex(name, i).parts)
    of_complex = Overload(parts, COMPLEX, ("complex128",), 1, is_holomorphic=name == "airy", spec=on_complex)
    register(General(name, summary, Signature((Array("z"),), real, of_complex, tuple(map(Result, _RESULTS)))))


_REAL = Spec(lambda x: x.airy(), AIRY, domain=(-1e8, 1e8), edges=lambda: on_axis.EDGES, typical=(-30, 30))
_COMPLEX = replace(_REAL, edges=_complex_edges, typical=None)

_register("airy", "The Airy functions and their derivatives: Ai, Ai', Bi and Bi'.", _REAL, _COMPLEX)
_register(
    "airye",
    "Ai and Ai' times exp(t), and Bi and Bi' times exp(-abs(real(t))), where t = 2/3 z sqrt(z).",
    replace(_REAL, exact=_exact_scaled_on_axis, scale=_scales_on_axis),
    replace(_COMPLEX, exact=_exact_scaled, scale=_scales),
)
