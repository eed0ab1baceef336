"""Reverse-mode differentiation of tensor expressions.

Stages are visited from the output back. Within one, the body is differentiated as a formula, which gives an adjoint
for each load; `_indices_reading` then moves that adjoint from the stage's indices to those of the tensor that was read.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tvm
from tvm import te, tirx

from ..scalar.formats import FLOATS, compute_dtype
from ..scalar.reverse import Adjoint, adjoints
from ..scalar.value import Value, constant
from .formula import Expr, Lifter, is_load, replace_vars, split_guard, wrap
from .operators import Tensor
from .stages import axes_of, stages_under


class _Term(NamedTuple):
    """One contribution to a tensor's adjoint, as an expression in the axes of the stage that read it."""

    stage: Tensor
    load: Expr
    value: Expr


def gradient(output: Tensor, inputs: Tensor | Sequence[Tensor], head: Tensor | None = None) -> list[Tensor]:
    """The gradient of `sum(head * output)` with respect to each input. `head` has the output's shape; None is ones.

    Each tensor on the way must be read at a permutation of the reading stage's own indices. Anything else raises
    NotImplementedError, as does a function without a derivative rule.
    """
    inputs = [inputs] if isinstance(inputs, te.Tensor) else list(inputs)
    for tensor in (output, *inputs, *([] if head is None else [head])):
        if str(tensor.dtype) not in FLOATS:
            raise TypeError(f"{tensor.name} is {tensor.dtype}, and only floats have gradients")
    if head is not None and not _same_shape(head.shape, output.shape):
        raise ValueError(f"head has shape {list(head.shape)}, but the output has {list(output.shape)}")

    tape, stages = _Tape(output, head, inputs), []
    for stage in stages_under([output]):
        if str(stage.dtype) in FLOATS and any(source.op in tape.terms for source in stage.op.input_tensors):
            tape.terms.setdefault(stage.op, [])
            stages.append(stage)
    for stage in reversed(stages):
        tape.pull_back(stage)
    return [tape.adjoint(tensor) for tensor in inputs]


class _Tape:
    """For each tensor that depends on an input, the terms of its adjoint that have been found so far."""

    def __init__(self, output: Tensor, head: Tensor | None, inputs: Sequence[Tensor]) -> None:
        self.output, self.head = output, head
        self.terms: dict[Any, list[_Term]] = {tensor.op: [] for tensor in inputs}
        self._adjoints: dict[Any, Tensor] = {}

    def _total(self, tensor: Tensor, lifter: Lifter, at: Sequence[Expr]) -> Value:
        dtype = compute_dtype(str(tensor.dtype))
        if tensor.op == self.output.op:
            return constant(1.0, dtype) if self.head is None else lifter.lift(self.head(*at)).astype(dtype)
        parts = [lifter.lift(replace_vars(term.value, _indices_reading(term, at))) for term in self.terms[tensor.op]]
        return functools.reduce(Value.__add__, parts) if parts else constant(0.0, dtype)

    def adjoint(self, tensor: Tensor) -> Tensor:
        """Complete once every stage that reads the tensor has been pulled back."""

        def element(*at: Expr) -> Expr:
            lifter = Lifter()
            return wrap(self._total(tensor, lifter, at), lifter.leaves, str(tensor.dtype))

        if tensor.op not in self._adjoints:
            self._adjoints[tensor.op] = te.compute(tensor.shape, element, f"d{tensor.name}")
        return self._adjoints[tensor.op]

    def pull_back(self, stage: Tensor) -> None:
        is_output = stage.op == self.output.op
        if not is_output and not self.terms[stage.op]:
            return
        lifter, at = Lifter(), axes_of(stage)
        body = lifter.lift(stage.op.body[0])
        loads = [split_guard(leaf) for leaf in lifter.leaves]
        wanted = {i for i, (_, load) in enumerate(loads) if is_load(load) and load.args[0].op in self.terms}
        # The head is read in place, so that the gradient of a single stage is a single stage.
        seed = self._total(stage, lifter, at) if is_output else lifter.lift(self.adjoint(stage)(*at))
        for position, adjoint in adjoints(body, Adjoint(seed), wanted).items():
            guard, load = loads[position]
            value = (adjoint if guard is None else adjoint.where(lifter.lift(guard))).masked()
            source = load.args[0]
            self.terms[source.op].append(_Term(stage, load, wrap(value, lifter.leaves, str(source.dtype))))


def _same_shape(a: Sequence[Expr], b: Sequence[Expr]) -> bool:
    analyzer = tvm.sym.Analyzer()
    return len(a) == len(b) and all(analyzer.can_prove_equal(x, y) for x, y in zip(a, b, strict=True))


def _indices_reading(term: _Term, at: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
    """The value of each of the stage's axes where it reads the element `at`."""
    source, *indices = term.load.args
    axes = axes_of(term.stage)
    order = [next((i for i, axis in enumerate(axes) if axis.same_as(index)), -1) for index in indices]
    if sorted(order) != list(range(len(axes))) or not _same_shape([term.stage.shape[i] for i in order], source.shape):
        raise NotImplementedError(
            f"{term.stage.name} reads {source.name} with a shift, a slice or a broadcast, which has no gradient rule"
        )
    return [
        (axes[i], tirx.Cast(axes[i].ty, index) if index.ty != axes[i].ty else index)
        for i, index in zip(order, at, strict=True)
    ]
