"""Walking a graph of `te.compute` stages.

Tensors are told apart by their `op`: TVM makes a new handle each time it names one, and `==` raises for a 0-d one.
"""

from collections.abc import Sequence
from typing import Any

from tvm import te

from .formula import Expr, replace_vars
from .operators import Tensor


def stages_under(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The computed tensors that the outputs depend on, each after those that it reads."""
    ordered: dict[Any, Tensor] = {}
    pending = [(tensor, False) for tensor in outputs]
    while pending:
        tensor, visited = pending.pop()
        if visited:
            ordered.setdefault(tensor.op, tensor)
        elif tensor.op not in ordered and not isinstance(tensor.op, te.PlaceholderOp):
            if not isinstance(tensor.op, te.ComputeOp) or tensor.op.num_outputs != 1:
                raise NotImplementedError(f"{tensor.name} is not a te.compute with one result")
            pending += [(tensor, True), *((source, False) for source in tensor.op.input_tensors)]
    return list(ordered.values())


def axes_of(stage: Tensor) -> list[Expr]:
    return [axis.var for axis in stage.op.axis]


def body_at(stage: Tensor, indices: Sequence[Expr]) -> Expr:
    """The expression for one element."""
    return replace_vars(stage.op.body[0], list(zip(axes_of(stage), indices, strict=True)))
