"""Reverse-mode differentiation of tensor expressions.

Stages are visited from the output back. Within one, the body is differentiated as a formula, which gives an adjoint
for each load; `_indices_reading` then moves that adjoint from the stage's indices to those of the tensor that was read.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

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

    stages = stages_under([output])
    active = set(inputs)
    for stage in stages:
        if str(stage.dtype) in FLOATS and any(source in active for source in stage.op.input_tensors):
            active.add(stage)
    terms: dict[Tensor, list[_Term]] = {tensor: [] for tensor in active}

    def total(tensor: Tensor, lifter: Lifter, at: Sequence[Expr]) -> Value:
        dtype = compute_dtype(str(tensor.dtype))
        if tensor == output:
            return constant(1.0, dtype) if head is None else lifter.lift(head(*at)).astype(dtype)
        parts = [lifter.lift(replace_vars(term.value, _indices_reading(term, at))) for term in terms[tensor]]
        return functools.reduce(Value.__add__, parts) if parts else constant(0.0, dtype)

    @functools.cache
    def adjoint_of(tensor: Tensor) -> Tensor:
        def element(*at: Expr) -> Expr:
            lifter = Lifter()
            return wrap(total(tensor, lifter, at), lifter.leaves, str(tensor.dtype))

        return te.compute(tensor.shape, element, f"d{tensor.name}")

    for stage in reversed([stage for stage in stages if stage == output or terms.get(stage) is not None]):
        if stage != output and not terms[stage]:
            continue
        lifter, at = Lifter(), axes_of(stage)
        body = lifter.lift(stage.op.body[stage.value_index])
        loads = {i: split_guard(leaf) for i, leaf in enumerate(lifter.leaves)}
        wanted = {i for i, (_, load) in loads.items() if is_load(load) and load.args[0] in active}
        seed = total(stage, lifter, at) if stage == output else lifter.lift(adjoint_of(stage)(*at))
        for position, adjoint in adjoints(body, Adjoint(seed), wanted).items():
            guard, load = loads[position]
            value = (adjoint if guard is None else adjoint.where(lifter.lift(guard))).masked()
            terms[load.args[0]].append(_Term(stage, load, wrap(value, lifter.leaves, str(load.args[0].dtype))))
    return [adjoint_of(tensor) for tensor in inputs]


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
