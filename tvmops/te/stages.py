"""Walking a graph of `te.compute` stages."""

from collections.abc import Sequence

from tvm import te

from .formula import Expr, replace_vars
from .operators import Tensor


def stages_under(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The computed tensors that the outputs depend on, each after those that it reads."""
    ordered: dict[Tensor, None] = {}
    pending = [(tensor, False) for tensor in outputs]
    while pending:
        tensor, visited = pending.pop()
        if visited:
            ordered.setdefault(tensor)
        elif tensor not in ordered and not isinstance(tensor.op, te.PlaceholderOp):
            if not isinstance(tensor.op, te.ComputeOp):
                raise NotImplementedError(f"{tensor.name} is not a te.compute")
            pending += [(tensor, True), *((source, False) for source in tensor.op.input_tensors)]
    return list(ordered)


def axes_of(stage: Tensor) -> list[Expr]:
    return [axis.var for axis in stage.op.axis]


def body_at(stage: Tensor, indices: Sequence[Expr]) -> Expr:
    """The expression for one element."""
    return replace_vars(stage.op.body[stage.value_index], list(zip(axes_of(stage), indices, strict=True)))
