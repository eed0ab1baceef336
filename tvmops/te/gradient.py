"""Reverse-mode differentiation of tensor expressions.

Stages are visited from the output back. Within one, the body is differentiated as a formula, which gives an adjoint
for each load. An element of the tensor that was read then sums that adjoint over the iterations that read it, which
`inversion.py` finds. Beside each adjoint goes a record of where it counts, so that what the output does not depend on
is left out, and not multiplied by zero.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import tvm
from tvm import te, tirx

from ..scalar.formats import FLOATS, compute_dtype
from ..scalar.reverse import Adjoint, adjoints
from ..scalar.value import Value, constant, is_nan, select
from .formula import Expr, Lifter, as_expression, both, dtype_of, is_load, nodes_of, replace_vars, split_guard, wrap
from .inversion import readers
from .operators import Tensor
from .ranges import Box
from .stages import Definition, axes_for, axes_of, stages_under
from .symbols import Symbols


def gradient(output: Tensor, inputs: Tensor | Sequence[Tensor], head: Tensor | None = None) -> list[Tensor]:
    """The gradient of `sum(head * output)` with respect to each input. `head` has the output's shape; None is ones.

    An index that is not affine, and a function or a reduction without a derivative rule, raise NotImplementedError.
    """
    inputs = [inputs] if isinstance(inputs, te.Tensor) else list(inputs)
    for tensor in (output, *inputs, *([] if head is None else [head])):
        if not isinstance(tensor, te.Tensor):
            raise TypeError(f"gradient takes tensors, not {type(tensor).__name__}")
        if str(tensor.dtype) not in FLOATS:
            raise TypeError(f"{tensor.name} is {tensor.dtype}, and only floats have gradients")
    if head is not None and not _same_shape(head.shape, output.shape):
        raise ValueError(f"head has shape {list(head.shape)}, but the output has {list(output.shape)}")

    symbols = Symbols()
    adjoints_of, stages = {tensor.op: _TensorAdjoint(tensor, symbols) for tensor in inputs}, []
    for stage in stages_under([output]):
        if str(stage.dtype) in FLOATS and any(source.op in adjoints_of for source in stage.op.input_tensors):
            adjoints_of[stage.op] = _TensorAdjoint(stage, symbols)
            stages.append(stage)
    if output.op in adjoints_of:
        adjoints_of[output.op].start_with(head)
    for stage in reversed(stages):
        if adjoints_of[stage.op].terms:
            _pull_back(adjoints_of[stage.op], adjoints_of)
    return [adjoints_of[tensor.op].total(str(tensor.dtype)) for tensor in inputs]


def _same_shape(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    analyzer = tvm.sym.Analyzer()
    return len(a) == len(b) and all(
        analyzer.can_prove_equal(x.astype("int64"), y.astype("int64")) for x, y in zip(a, b, strict=True)
    )


class _Term(NamedTuple):
    """What one element gets from one load: `value` at each point of `over` where the condition holds."""

    value: Expr
    live: Expr | None
    """1 where the value counts and 0 where it does not, unless it always counts."""
    over: Box
    condition: Expr | None


class _TensorAdjoint:
    """The terms of a tensor's adjoint, in variables of its own for the tensor's axes."""

    def __init__(self, tensor: Tensor, symbols: Symbols) -> None:
        self.tensor, self.symbols, self.dtype = tensor, symbols, compute_dtype(str(tensor.dtype))
        self.at = [tirx.Var(f"i{axis}", dtype_of(extent)) for axis, extent in enumerate(tensor.shape)]
        self.terms: list[_Term] = []
        self.is_output = False
        self._totals: dict[str, Tensor] = {}

    def start_with(self, head: Tensor | None) -> None:
        value = tirx.const(1, self.dtype) if head is None else as_expression(head(*self.at))
        self.terms, self.is_output = [_Term(value, None, Box(), None)], True

    def add(self, reader: Definition, leaf: Expr, adjoint: Adjoint) -> None:
        """Adds the adjoint of one of a stage's loads of this tensor."""
        (guard, load), lifter, symbols = split_guard(leaf), reader.lifter, self.symbols
        adjoint = adjoint if guard is None else adjoint.where(lifter.lift(guard))
        value, one = wrap(adjoint.masked(), lifter.leaves, self.dtype), constant(1, "int8")
        live = None if adjoint.live is None else wrap(select(adjoint.live, one, 0), lifter.leaves, "int8")
        indices = [symbols.read(index) for index in load.args[1:]]
        for found in readers(indices, reader.loops, axes_for(self.at, self.tensor, symbols), symbols):
            variables = [(symbols.variables[name], index) for name, index in found.values.items()]
            moved = functools.partial(replace_vars, pairs=[(v, symbols.write(i, dtype_of(v))) for v, i in variables])
            conditions = [symbols.write(condition) >= 0 for condition in found.conditions]
            if found.free and guard is not None:
                conditions.append(moved(guard))  # which may shorten the loops
            condition = functools.reduce(both, conditions, None)
            self.terms.append(_Term(moved(value), None if live is None else moved(live), found.free, condition))

    def total(self, dtype: str) -> Tensor:
        """The sum of the terms. Every stage that reads the tensor must have been pulled back."""
        if dtype not in self._totals:
            name = f"d{self.tensor.name}"
            parts = [self._gathered(term, term.value, te.sum, term.over, name) for term in self.terms]
            is_one_sum = len(parts) == 1 and self.terms[0].over and dtype == self.dtype
            if is_one_sum and (stage := parts[0].args[0]).ndim == len(self.at):
                return self._totals.setdefault(dtype, stage)
            lifter = Lifter()
            values = [lifter.lift(part).astype(self.dtype) for part in parts] or [constant(0.0, self.dtype)]
            element = wrap(functools.reduce(Value.__add__, values), lifter.leaves, dtype)
            self._totals[dtype] = self._stage(element, range(len(self.at)), name)
        return self._totals[dtype]

    def adjoint(self, lifter: Lifter, at: Sequence[Expr]) -> Adjoint:
        def read(element: Expr) -> Value:
            return lifter.lift(replace_vars(element, list(zip(self.at, at, strict=True))))

        if self.is_output:  # the head is read in place, so that the gradient of a single stage is a single stage
            return Adjoint(read(self.terms[0].value).astype(self.dtype))
        value = lifter.lift(self.total(self.dtype)(*at))
        if any(term.live is None and term.condition is None for term in self.terms):
            return Adjoint(value)
        return Adjoint(value, read(self._element(functools.reduce(tirx.Max, self._lives()), "live")) > 0)

    def _lives(self) -> Iterator[Expr]:
        for term in self.terms:
            live = tirx.const(1, "int8") if term.live is None else term.live
            used = _variables_in(live, term.condition)
            over = Box({name: span for name, span in term.over.items() if self.symbols.variables[name] in used})
            yield self._gathered(term, live, te.max, over, "live")

    def _gathered(self, term: _Term, value: Expr, reduce: Callable[..., Expr], over: Box, name: str) -> Expr:
        """An element's share of a term. If that takes a reduction, it is a load from a new stage."""
        condition, symbols = term.condition, self.symbols
        if not over:
            return value if condition is None else tirx.if_then_else(condition, value, tirx.const(0, dtype_of(value)))
        # Loops that a condition can end early go outermost.
        constrained = _variables_in(condition)
        axes, pairs = [], []
        for key in sorted(over, key=lambda key: symbols.variables[key] not in constrained):
            var = symbols.variables[key]
            axes.append(te.reduce_axis((symbols.write(over[key].first), symbols.write(over[key].last + 1)), var.name))
            pairs.append((var, axes[-1].var.astype(dtype_of(var))))
        where = None if condition is None else replace_vars(condition, pairs)
        return self._element(reduce(replace_vars(value, pairs), axis=axes, where=where), name)

    def _element(self, body: Expr, name: str) -> Expr:
        """`body` as a load from a new stage, which has only the axes along which it varies."""
        used = _variables_in(body)
        axes = [axis for axis, var in enumerate(self.at) if var in used]
        return as_expression(self._stage(body, axes, name)(*(self.at[axis] for axis in axes)))

    def _stage(self, body: Expr, axes: Sequence[int], name: str) -> Tensor:
        def element(*at: Expr) -> Expr:
            pairs = [(self.at[axis], var.astype(dtype_of(self.at[axis]))) for axis, var in zip(axes, at, strict=True)]
            return replace_vars(body, pairs)

        return te.compute([self.tensor.shape[axis] for axis in axes], element, name)


def _variables_in(*parts: Expr | None) -> set[Expr]:
    return {var for part in parts if part is not None for var in nodes_of(part, tirx.Var)}


def _pull_back(result: _TensorAdjoint, adjoints_of: dict[Any, _TensorAdjoint]) -> None:
    stage, symbols = result.tensor, result.symbols
    definition = Definition(stage, symbols)
    lifter = definition.lifter
    loads = [split_guard(leaf)[1] for leaf in lifter.leaves]
    wanted = {i for i, load in enumerate(loads) if is_load(load) and load.args[0].op in adjoints_of}
    seed = result.adjoint(lifter, axes_of(stage))
    if definition.counts is not None:
        seed = seed.where(definition.counts)
    if definition.reduction in ("max", "min"):
        seed = _shared_among_ties(stage, definition, seed, symbols)
    elif definition.reduction == "product":
        raise NotImplementedError(f"{stage.name} is a product over an axis, which has no gradient rule")
    for position, adjoint in adjoints(definition.formula, seed, wanted).items():
        source = loads[position].args[0]
        try:
            adjoints_of[source.op].add(definition, lifter.leaves[position], adjoint)
        except NotImplementedError as error:
            raise NotImplementedError(f"{stage.name} reads {source.name} at {error}") from None


def _shared_among_ties(stage: Tensor, definition: Definition, seed: Adjoint, symbols: Symbols) -> Adjoint:
    """The adjoint of each candidate for an extreme. If the extreme is NaN, so are they all."""
    lifter, at, dtype = definition.lifter, axes_of(stage), compute_dtype(str(stage.dtype))
    own = lifter.leaves[lifter.lift(stage(*at), definition.guard).payload]
    extreme = lifter.leaf(own)
    ties = definition.formula.astype(str(stage.dtype)).astype(dtype).equals(extreme)
    counted = _TensorAdjoint(stage, symbols)
    counted.add(definition, own, Adjoint(extreme.like(1.0), definition.counts).where(ties))
    share = select(is_nan(extreme), math.nan, seed.value / lifter.lift(counted.total(dtype)(*at)))
    return Adjoint(share, seed.live).where(ties | is_nan(extreme))
