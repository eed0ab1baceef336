"""The derivatives of an operator's call, written as further calls. The rules of PyTorch and JAX both come from here.

An element of a result depends only on the operands' elements at its own place, so every Jacobian is diagonal.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..graph.derivatives import check_has_rule, once_more
from ..ops import OPERATORS
from ..ops.signature import MultiIndex


class Jacobian(NamedTuple):
    """How a call's results change with one operand. With neither a mode nor partials, they do not."""

    mode: str | None = None
    """A kernel that multiplies its last operand by the Jacobian. It serves forward and reverse mode alike."""
    leading: int = 0
    """How many of the call's operands that kernel takes first."""
    partials: tuple[MultiIndex, ...] = ()
    """Otherwise, the partial derivative to multiply by.

    There are two, by the real and the imaginary part, where the operand is complex and the function not holomorphic.
    """


@functools.cache
def jacobian_by(op: str, mode: str, is_complex: bool, position: int) -> Jacobian:
    signature = OPERATORS[op].signature
    modes, last = signature.modes("complex128" if is_complex else "float64"), len(signature.arrays) - 1
    if position > last:  # the dy of a vjp
        return Jacobian("vjp", position)
    if signature.keeps:  # a triangle is linear
        return Jacobian("value") if mode == "value" else Jacobian()
    if mode == "value" and "vjp" in modes:
        return Jacobian("vjp", 1)
    check_has_rule(op, is_complex, position)
    components = (position, position + 1) if position == last and "grad_imag" in modes else (position,)
    return Jacobian(partials=tuple(once_more(modes[mode], component) for component in components))


class Differentiable(ABC):
    """An operator in one mode, on a framework's arrays. Its derivatives are calls too, so they have their own."""

    op: str
    mode: str

    @abstractmethod
    def is_complex(self, operands: Sequence[Any]) -> bool:
        """Whether the operator's complex overload serves them."""

    @abstractmethod
    def call(self, mode: str, operands: Sequence[Any]) -> Sequence[Any]:
        """The results of the same operator in another mode."""

    @abstractmethod
    def partial(self, multi_index: MultiIndex, arrays: Sequence[Any]) -> Sequence[Any]:
        """A partial derivative of each result."""

    @abstractmethod
    def product(self, slope: Any, dy: Sequence[Any], weight: Any) -> Any:
        """Of a partial derivative, the dy of a vjp if the call is one, and a tangent or cotangent."""

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The operator's own arrays, and any dy."""
        return (operands[:-1], operands[-1:]) if self.mode == "vjp" else (operands, ())

    def tangents(self, operands: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
        """Those of the results, or an empty list if they are zero. An operand's tangent is None if it is zero."""
        (arrays, dy), is_complex, terms = self.split(operands), self.is_complex(operands), []
        for position, tangent in enumerate(tangents):
            if tangent is None:
                continue
            mode, leading, partials = jacobian_by(self.op, self.mode, is_complex, position)
            if mode:
                terms.append(self.call(mode, [*operands[:leading], tangent]))
            weights = (tangent.real, tangent.imag) if len(partials) == 2 else (tangent,) * len(partials)
            for multi_index, weight in zip(partials, weights, strict=True):
                terms.append([self.product(slope, dy, weight) for slope in self.partial(multi_index, arrays)])
        return [functools.reduce(operator.add, of_result) for of_result in zip(*terms, strict=True)]
