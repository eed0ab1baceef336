"""What PyTorch must know of a call: its results, its derivatives and how it batches."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from ...api.dispatch import packed, prepare, unpacked
from ...api.jacobians import Differentiable, jacobian_by
from ...api.operators import function
from ...api.transforms import partial_derivative
from ...ops import OPERATORS
from ...ops.signature import MultiIndex
from .memory import MEMORY, compute

Tensors: TypeAlias = Sequence[torch.Tensor]
OptionalTensors: TypeAlias = Sequence[torch.Tensor | None]
"""None stands for zeros, or for a gradient that is not needed."""


class Rules(ABC):
    """A function from tensors to one tensor or a tuple of them. Its derivatives are differentiable too."""

    keeps_operands = True
    """Whether the derivatives read them."""

    @abstractmethod
    def results(self, operands: Tensors) -> Any: ...

    @abstractmethod
    def empty_results(self, operands: Tensors) -> Any:
        """With the results' shapes and types, also for tensors that have no data."""

    def promised_results(self, operands: Tensors) -> Any:
        """With the strides of `empty_results`, which compiled code relies on."""
        return self.results(operands)

    @abstractmethod
    def vjp(self, operands: Tensors, cotangents: OptionalTensors, wanted: Sequence[bool]) -> OptionalTensors:
        """The operands' gradients. Autograd sums over what was broadcast."""

    @abstractmethod
    def jvp(self, operands: Tensors, tangents: OptionalTensors) -> Any: ...

    @abstractmethod
    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> Any:
        """The results for operands that have a batch on these axes. The results have it on their first."""


class OperatorRules(Rules, Differentiable):
    def __init__(self, op: str, mode: str, whole_numbers: tuple[Any, ...]) -> None:
        self.op, self.mode, self.whole_numbers = op, mode, whole_numbers
        self._signature = signature = OPERATORS[op].signature
        self.keeps_operands = not signature.keeps or mode != "value"  # a triangle is linear

    def is_complex(self, operands: Tensors) -> bool:
        return self._signature.complex is not None and operands[-1].is_complex()

    def call(self, mode: str, operands: Tensors) -> Tensors:
        return unpacked(function(self.op, mode)(*operands, *self.whole_numbers))

    def partial(self, multi_index: MultiIndex, arrays: Tensors) -> Tensors:
        return unpacked(partial_derivative(self.op, multi_index)(*arrays))

    def product(self, slope: torch.Tensor, dy: Tensors, weight: torch.Tensor) -> torch.Tensor:
        return (weight * dy[0] if dy else weight) * slope

    def results(self, operands: Tensors) -> Any:
        return compute(self.op, self.mode, operands, self.whole_numbers)

    def empty_results(self, operands: Tensors) -> Any:
        task, inputs = prepare(MEMORY, operands[0], self.op, self.mode, operands, self.whole_numbers)
        return packed([MEMORY.new_result(task.shape, dtype, inputs) for dtype in task.kernel.result_dtypes])

    def _gradient(self, operands: Tensors, position: int, cotangents: OptionalTensors) -> torch.Tensor:
        """PyTorch's gradient by a complex number is that by its real part, plus i times that by its imaginary part."""
        mode, leading, partials = jacobian_by(self.op, self.mode, self.is_complex(operands), position)
        if mode:
            return self.call(mode, [*operands[:leading], *cotangents])[0]
        if not partials:
            return _broadcast_zeros(operands)
        (arrays, dy), sums = self.split(operands), []
        for multi_index in partials:
            pairs = zip(self.partial(multi_index, arrays), cotangents, strict=True)
            terms = [self.product(_conjugate(slope), dy, weight) for slope, weight in pairs if weight is not None]
            sums.append(functools.reduce(operator.add, terms))
        if len(sums) == 2:  # under vmap, the backward pass of torch.complex fails on a conjugated view
            return torch.view_as_complex(torch.stack([each.real for each in sums], -1))
        return sums[0].real if sums[0].is_complex() and not operands[position].is_complex() else sums[0]

    def vjp(self, operands: Tensors, cotangents: OptionalTensors, wanted: Sequence[bool]) -> OptionalTensors:
        return [self._gradient(operands, at, cotangents) if asked else None for at, asked in enumerate(wanted)]

    def jvp(self, operands: Tensors, tangents: OptionalTensors) -> Any:
        if self.is_complex(operands):  # vmap cannot take the imaginary part of a conjugated view
            tangents = [dx if dx is None else dx.resolve_conj() for dx in tangents]
        return packed(self.tangents(operands, tangents) or [_broadcast_zeros(operands)])

    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> Any:
        if operands[0].ndim - (axes[0] is not None) < self._signature.core_axes:
            raise ValueError(f"{self.op} needs two or more dimensions beside those of vmap")
        return packed(self.call(self.mode, batch_first(operands, axes)))


def _conjugate(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.conj() if tensor.is_complex() else tensor  # asking is quicker than a call that does nothing


def _broadcast_zeros(operands: Tensors) -> torch.Tensor:
    return torch.zeros_like(torch.broadcast_tensors(*operands)[0])


def batch_first(operands: Tensors, axes: Sequence[int | None]) -> list[torch.Tensor]:
    """Views that have the batch as their first axis, and whose other axes broadcast as those of one sample do."""
    ranks = [operand.ndim - (axis is not None) for operand, axis in zip(operands, axes, strict=True)]
    return [
        operand if axis is None else operand.movedim(axis, 0)[(slice(None), *[None] * (max(ranks) - rank))]
        for operand, axis, rank in zip(operands, axes, ranks, strict=True)
    ]
