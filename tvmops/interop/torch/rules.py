"""What PyTorch must know of a call: its results, its derivatives and how it batches. All follows from the registry."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from ...abi.kernels import modes_of
from ...api.dispatch import prepare
from ...api.operators import function
from ...api.transforms import partial_derivative
from ...ops import OPERATORS, Triangle
from .memory import MEMORY, compute

Tensors: TypeAlias = Sequence[torch.Tensor]
Sparse: TypeAlias = Sequence[torch.Tensor | None]
"""None stands for zeros, or for what nobody asks for."""


class Rules(ABC):
    """A function from tensors to one tensor or a tuple of them. Its derivatives are public calls, so have their own."""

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
    def vjp(self, operands: Tensors, cotangents: Sparse, wanted: Sequence[bool]) -> Sparse:
        """The operands' gradients. Autograd sums over what was broadcast."""

    @abstractmethod
    def jvp(self, operands: Tensors, tangents: Sparse) -> Any: ...

    @abstractmethod
    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> Any:
        """The results for operands that have a batch on these axes. The results have it on their first."""


class OperatorRules(Rules):
    """An operator in one mode. Its Jacobians are diagonal, so one product serves both directions."""

    def __init__(self, op: str, mode: str, k: Any = None) -> None:
        self.op, self.mode, self.k = op, mode, k
        self.whole_numbers = () if k is None else (k,)
        self.keeps_operands = k is None or mode != "value"

    def _call(self, mode: str, *operands: torch.Tensor) -> torch.Tensor:
        return function(self.op, mode)(*operands) if self.k is None else function(self.op, mode)(*operands, self.k)

    def _times_derivative(self, operands: Tensors, position: int, weight: torch.Tensor) -> torch.Tensor:
        if self.mode == "vjp" and position == len(operands) - 1:
            return self._call("vjp", *operands[:-1], weight)
        if isinstance(OPERATORS[self.op], Triangle):
            if self.mode == "value":
                return self._call("value", weight)
            return torch.zeros_like(torch.broadcast_tensors(*operands)[0])
        modes = modes_of(self.op)
        if self.mode == "value" and "vjp" in modes:
            return self._call("vjp", *operands, weight)
        if self.mode == "vjp":
            operands, weight = operands[:-1], weight * operands[-1]
        orders = tuple(order + (at == position) for at, order in enumerate(modes[self.mode]))
        return weight * partial_derivative(self.op, orders)(*operands)

    def results(self, operands: Tensors) -> torch.Tensor:
        return compute(self.op, self.mode, operands, self.whole_numbers)

    def empty_results(self, operands: Tensors) -> torch.Tensor:
        task, inputs = prepare(MEMORY, operands[0], self.op, self.mode, operands, self.whole_numbers)
        return MEMORY.new_result(task.shape, task.kernel.dtype, inputs)

    def vjp(self, operands: Tensors, cotangents: Sparse, wanted: Sequence[bool]) -> Sparse:
        (dy,) = cotangents
        return [self._times_derivative(operands, at, dy) if asked else None for at, asked in enumerate(wanted)]

    def jvp(self, operands: Tensors, tangents: Sparse) -> torch.Tensor:
        terms = (self._times_derivative(operands, at, dx) for at, dx in enumerate(tangents) if dx is not None)
        return functools.reduce(operator.add, terms)

    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> torch.Tensor:
        if self.k is not None and operands[0].ndim - (axes[0] is not None) < 2:
            raise ValueError(f"{self.op} needs two or more dimensions beside those of vmap")
        return self._call(self.mode, *batch_first(operands, axes))


def batch_first(operands: Tensors, axes: Sequence[int | None]) -> list[torch.Tensor]:
    """Views that broadcast as each sample's operands do, behind the batch."""
    ranks = [operand.ndim - (axis is not None) for operand, axis in zip(operands, axes, strict=True)]
    return [
        operand if axis is None else operand.movedim(axis, 0)[(slice(None), *[None] * (max(ranks) - rank))]
        for operand, axis, rank in zip(operands, axes, ranks, strict=True)
    ]
