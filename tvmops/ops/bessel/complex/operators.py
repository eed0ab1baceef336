"""The complex overloads by SciPy's names, and the operators spherical_in and spherical_kn."""

import functools
import math

from ....scalar.complex import Complex, ComplexPrimitive
from ....scalar.formats import COMPLEX
from ....scalar.value import Primitive, Value
from ...registry import General, register
from ...signature import Array, Orders, Overload, Signature
from ...spec import BESSEL, Spec
from ..equation import MOST_DERIVATIVES
from . import debye, hankel, temme
from .arithmetic import from_real
from .exact import SCALES, exact, spherical_on_real_axis
from .functions import FUNCTIONS, HIGHEST_ORDER, by_growth

_ORDER_EDGES = (0.5, math.sqrt(hankel.RADIUS * hankel.SQUARED_ORDER_PER_MODULUS), debye.LEAST_ROOT, temme.HIGHEST_ORDER)


def _is_holomorphic(name: str) -> bool:
    return FUNCTIONS[name].scale is not by_growth


def _label(name: str, by_real: int, by_imag: int = 0) -> str:
    if by_real + by_imag > MOST_DERIVATIVES:
        raise NotImplementedError(f"{name} can be differentiated at most {MOST_DERIVATIVES} times")
    return f"{name}_d{'x' * by_real}{'y' * by_imag}" if by_real + by_imag else name


@functools.cache
def primitive(name: str, by_real: int = 0, by_imag: int = 0) -> ComplexPrimitive:
    """A function of (v, z), differentiated so many times by each part of z."""

    def next_by_imag(v: Value, z: Complex) -> Complex:
        return primitive(name, by_real, by_imag + 1)(v, z)

    return ComplexPrimitive(
        _label(name, by_real, by_imag),
        lambda v, z, _: FUNCTIONS[name].derivative(by_real, by_imag, v, z),
        lambda v, z: primitive(name, by_real + 1, by_imag)(v, z),
        None if _is_holomorphic(name) else next_by_imag,
    )


@functools.cache
def _on_real_axis(name: str, times: int = 0) -> Primitive:
    return Primitive(
        _label(name, times),
        lambda n, x, _: FUNCTIONS[name].derivative(times, 0, n, from_real(x)).real,
        (None, lambda n, x: _on_real_axis(name, times + 1)(n, x)),
    )


def _edges(v: float) -> list[float]:
    """Moduli. The ellipse of Temme's series lies between the first two."""
    size, reach = abs(v), 10 * abs(v) ** (1 / 3)
    far = max(hankel.RADIUS, size**2 / hankel.SQUARED_ORDER_PER_MODULUS)
    of_debye = [debye.TURNING_RADIUS, size - reach, size, size + reach, size * debye.SPLIT_FROM]
    return sorted(edge for edge in {temme.HEIGHT * math.sqrt(0.5), temme.HEIGHT, far, *of_debye} if edge > 0)


def _overload(name: str) -> Overload:
    spec = Spec(functools.partial(exact, name), BESSEL, scale=SCALES.get(name), order_edges=_ORDER_EDGES, edges=_edges)
    return Overload(
        primitive(name).parts, COMPLEX, ("complex128",), derivatives=1, is_holomorphic=_is_holomorphic(name), spec=spec
    )


OVERLOADS = {name: _overload(name) for name in FUNCTIONS}


def _register_spherical(name: str, kind: str) -> None:
    spec = Spec(functools.partial(spherical_on_real_axis, name), BESSEL, order_edges=_ORDER_EDGES, edges=_edges)
    real = Overload((_on_real_axis(name),), kernel_dtypes=("float64",), derivatives=1, spec=spec)
    arrays = Array("n", Orders(0, HIGHEST_ORDER, are_whole=True)), Array("z")
    summary = f"The modified spherical Bessel function of the {kind} kind of integer order n."
    register(General(name, summary, Signature(arrays, real, OVERLOADS[name])))


_register_spherical("spherical_in", "first")
_register_spherical("spherical_kn", "second")
