"""Walking a graph of `te.compute` stages, and reading what each computes.

Tensors are told apart by their `op`: TVM makes a new handle each time it names one, and `==` raises for a 0-d one.
"""

import math
from collections.abc import Sequence
from typing import Any

from tvm import te, tirx

from ..scalar.formats import FORMATS
from ..scalar.value import Value
from .formula import Expr, Lifter, both, dtype_of, replace_vars, split_condition
from .operators import Tensor
from .ranges import Box, Range
from .symbols import Symbols

_REDUCTIONS = {tirx.Add: "sum", tirx.Mul: "product", tirx.Max: "max", tirx.Min: "min", tirx.Or: "max", tirx.And: "min"}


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


def neutral_element(reduction: str, dtype: str) -> float:
    if reduction in ("sum", "product") or dtype == "bool":
        return int(reduction in ("product", "min"))
    if dtype in FORMATS:
        return -math.inf if reduction == "max" else math.inf
    return int((tirx.min_value if reduction == "max" else tirx.max_value)(dtype).value)


def _reduction_of(stage: Tensor) -> str:
    reduce = stage.op.body[0]
    combiner, dtype = reduce.combiner, dtype_of(reduce)
    result, starts = combiner.result[0], [*combiner.identity_element, *reduce.init]
    if type(result) in _REDUCTIONS and {result.a, result.b} == {combiner.lhs[0], combiner.rhs[0]}:
        name = _REDUCTIONS[type(result)]
        # TVM starts a maximum at the lowest finite float, which is wrong for -inf.
        finite = {"max": tirx.min_value, "min": tirx.max_value}.get(name) if dtype in FORMATS else None
        neutral = [neutral_element(name, dtype), *([finite(dtype).value] if finite else [])]
        if all(isinstance(start, tirx.IntImm | tirx.FloatImm) and start.value in neutral for start in starts):
            return name
    raise NotImplementedError(f"{stage.name} has an init or a combiner of its own, which is not supported")


class Definition:
    """A stage's element: `formula`, or its reduction over those points of `reduced` at which the conditions hold."""

    def __init__(self, stage: Tensor, symbols: Symbols) -> None:
        body, self.lifter = stage.op.body[0], Lifter()
        self.axes = axes_for(axes_of(stage), stage, symbols)
        self.reduction: str | None = None
        self.reduced = Box()
        self.guard: Expr | None = None
        """The condition on indices, which is also part of every load's guard."""
        self.counts: Value | None = None
        """The condition on values."""
        if isinstance(body, tirx.Reduce):
            self.reduction = _reduction_of(stage)
            for axis in body.axis:
                self._add_reduced(axis, symbols)
            always = isinstance(body.condition, tirx.IntImm) and body.condition.value
            on_indices, on_values = (None, None) if always else split_condition(body.condition)
            self.guard, body = both(self.guard, on_indices), body.source[0]
            self.counts = None if on_values is None else self.lifter.lift(on_values, self.guard)
        self.formula = self.lifter.lift(body, self.guard)

    @property
    def loops(self) -> Box:
        return Box(self.axes | self.reduced)

    def _add_reduced(self, axis: Any, symbols: Symbols) -> None:
        """A range that moves with other axes becomes a fixed one and a condition."""
        first, end = axis.dom.min, axis.dom.min + axis.dom.extent
        own = Range(symbols.read(first), symbols.read(end) - 1)
        if any(limit.uses(self.loops) for limit in own):
            lowest, highest = map(self.loops.bounds, own)
            if lowest is None or highest is None:
                raise NotImplementedError(f"the range of {axis.var.name} has no limits that can be worked out")
            own = Range(lowest.first, highest.last)
            self.guard = both(self.guard, tirx.And(axis.var >= first, axis.var < end))
        self.reduced[symbols.name(axis.var)] = own


def axes_for(variables: Sequence[Expr], tensor: Tensor, symbols: Symbols) -> Box:
    pairs = zip(variables, tensor.shape, strict=True)
    return Box({symbols.name(var): Range.below(symbols.read(extent)) for var, extent in pairs})
