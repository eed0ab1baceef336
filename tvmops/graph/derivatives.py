"""An operator or a partial derivative of it, as one node of a graph.

Such a node is known by its name alone, so a graph can be stored as text, and matched with precompiled kernels.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..abi.kernels import mode_of
from ..ops import OPERATORS
from ..ops.signature import MultiIndex, Signature
from ..scalar.formats import COMPLEX, GRADES, Grade, complex_dtype, compute_dtype, real_dtype
from ..scalar.power import power
from ..scalar.reverse import partial
from ..scalar.value import Primitive, Value, bound_for, lazily, parameter
from .complex_formulas import DIVIDE, POWER
from .nodes import PARTS

# Where the operands of minimum or maximum are equal, each gets half of the gradient.
_TIE = Primitive("tie", lambda a, b, grade: a, (lambda a, b: a.like(0.5),) * 2)
_UNREGISTERED = {"power": (power,), "tie": (_TIE,), "divide": DIVIDE, "complex_power": POWER}


class NoDerivativeError(NotImplementedError, TypeError):
    """It is a TypeError too, because that is what JAX raises for an argument that cannot be differentiated."""


def check_has_rule(op: str, is_complex: bool, position: int) -> None:
    """Raises if an operator has no derivative by one of the arrays before its last, such as its order."""
    signature = OPERATORS[op].signature
    arrays, overload = len(signature.arrays), signature.overload("complex128" if is_complex else "float64")
    if position < arrays - 1 and not overload.primitives[0].rules(arrays + is_complex)[position]:
        array = signature.arrays[position]
        raise NoDerivativeError(
            f"{op} has no derivative by {'its order' if array.orders else array.name}"
            f"{' at a complex argument' * is_complex}; pass that as a constant, which needs no gradient"
        )


def once_more(multi_index: MultiIndex, component: int) -> MultiIndex:
    return tuple(count + (at == component) for at, count in enumerate(multi_index))


class Derivative(NamedTuple):
    op: str
    multi_index: MultiIndex
    """All zeros for the operator's value."""
    component: int = 0
    """Which component of the results it gives."""
    is_complex: bool = False
    """Whether it is of the complex overload."""
    is_single: bool = False
    """Whether it stands for a float32 call whose order may not fit float32, so that it takes and gives float64."""

    @property
    def name(self) -> str:
        """Such as "j0 1" or "iv/single 0 1". Exported files hold these."""
        tags = ["complex"] * self.is_complex + [str(self.component)] * bool(self.component)
        tags += ["single"] * self.is_single
        return " ".join(["/".join([self.op, *tags]), *map(str, self.multi_index)])

    @staticmethod
    @functools.cache
    def named(name: str) -> "Derivative":
        head, *counts = name.split()
        op, *tags = head.split("/")
        component = next((int(tag) for tag in tags if tag.isdecimal()), 0)
        return Derivative(op, tuple(map(int, counts)), component, "complex" in tags, "single" in tags)

    @staticmethod
    def of(node: Value) -> "Derivative":
        return Derivative.named(node.payload.name)

    @property
    def signature(self) -> Signature | None:
        return None if self.op in _UNREGISTERED else OPERATORS[self.op].signature

    def array_dtype(self, dtype: str) -> str:
        """The type of the last array, given that of its components."""
        return complex_dtype(dtype) if self.is_complex else dtype

    @property
    def mode(self) -> str | None:
        """The precompiled mode that gives it, if there is one."""
        return mode_of(self.op, self.multi_index, self.array_dtype("float64")) if self.signature else None

    def __call__(self, *arguments: Value) -> Value:
        return primitive_of(self)(*arguments)


def components_of(signature: Signature, dtype: str) -> list[tuple[int, str | None]]:
    """For each component of the results for a type: its result's place, and "real" or "imag" if it is complex."""
    return [
        (place, part)
        for place, result in enumerate(signature.results)
        for part in (PARTS if result.dtype(dtype) in COMPLEX else (None,))
    ]


def _at_kernel_precision(derivative: Derivative, base: Primitive, dtype: str, *arguments: Value) -> Value:
    """Computed as the precompiled kernel that serves `dtype` would, which may be one of a wider type."""
    own, signature = arguments[0].dtype, derivative.signature
    kernel = real_dtype(signature.kernel_dtype(derivative.array_dtype(dtype))) if signature else dtype
    widened = (x.astype(compute_dtype(kernel)) for x in arguments)
    return bound_for(kernel, partial(base, derivative.multi_index, *widened)).astype(own)


def _in_single_if_exact(function: Callable[..., Value], order: Value, *rest: Value) -> Value:
    """Computed in float32 if that holds the order, and otherwise in float64. Either way it is rounded to float32."""
    narrow = order.astype("float32")
    exact = narrow.astype(order.dtype).equals(order)
    single = lazily(exact, function(narrow, *(x.astype("float32") for x in rest)), narrow)
    return lazily(~exact, function(order, *rest).astype("float32"), single).astype(order.dtype)


@functools.cache
def primitive_of(derivative: Derivative) -> Primitive:
    op, multi_index, component, _, is_single = derivative
    signature, single = derivative.signature, derivative.array_dtype("float32")
    overload = signature and signature.overload(single)
    base = (overload.primitives if overload else _UNREGISTERED[op])[component]
    partial(base, multi_index, *(parameter(i, "float64") for i in range(len(multi_index))))  # a missing rule raises now

    def formula(*arguments: Value | Grade) -> Value:
        values = [value for value in arguments if isinstance(value, Value)]
        dtype = next(dtype for dtype, grade in GRADES.items() if grade == arguments[-1])
        if is_single and signature and signature.kernel_dtype(single) == single:
            return _in_single_if_exact(functools.partial(partial, base, multi_index), *values)
        result = _at_kernel_precision(derivative, base, dtype, *values)
        return result.astype("float32").astype(dtype) if is_single else result

    def by(position: int, *values: Value) -> Value:
        if signature:
            check_has_rule(op, derivative.is_complex, position)
        if derivative.is_complex and overload and overload.is_holomorphic and position == len(multi_index) - 1:
            # By Cauchy and Riemann, so that only derivatives along the real axis are ever computed.
            *others, by_real, by_imag = multi_index
            other = derivative._replace(multi_index=(*others, by_real + 1, by_imag), component=component ^ 1)(*values)
            return other if component % 2 else -other
        return derivative._replace(multi_index=once_more(multi_index, position))(*values)

    return Primitive(derivative.name, formula, tuple(functools.partial(by, i) for i in range(len(multi_index))))


def without_rule(node: Value) -> list[Value]:
    """The arguments that a primitive node cannot be differentiated by."""
    found = []
    for position, argument in enumerate(node.args):
        try:
            node.payload.derivative[position](*node.args)
        except NotImplementedError:
            found.append(argument)
    return found
