"""Reverse mode, forward mode and batching of a function of traced values."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ..scalar.formats import COMPLEX, FLOATS
from ..scalar.reverse import Adjoint
from ..scalar.value import Value, rewrite_all
from . import nodes, shapes
from .backward import Contribution, gradients
from .tracer import NOT_HOLOMORPHIC, Tracer, active_trace, lift, make_complex

Flat: TypeAlias = Callable[[list[Tracer]], list[Tracer]]
"""A function whose results are all floats or complex."""


def _enter_level() -> int:
    trace = active_trace()
    trace.depth += 1
    return trace.depth - 1


def leave_level() -> int:
    trace = active_trace()
    trace.depth -= 1
    trace.mapped.pop(trace.depth, None)
    return trace.depth


def _marked(x: Tracer, name: tuple[int, ...]) -> Tracer:
    """Wrap an argument in a mark node, so that an equal value from elsewhere in the function is not taken for it."""
    if x.is_complex:
        return make_complex(*(_marked(part, (*name, place)) for place, part in enumerate(x.parts)))
    if x.dtype_name not in FLOATS:
        raise TypeError(f"only floats have gradients, and the argument is {x.dtype_name}")
    term = active_trace().for_each_mapped(x.term)
    marked = x.with_value(mark := Value("mark", x.computed.dtype, (x.computed, term), name), term)
    if x.forms:
        marked.forms = {"float64": Value("mark", "float64", (x.forms["float64"], term, mark), name), mark.dtype: mark}
    return marked


def enter_gradient(*inputs: Any) -> list[Tracer]:
    level = _enter_level()
    active_trace().not_holomorphic.discard(level)
    return [_marked(lift(x), (level, i)) for i, x in enumerate(inputs)]


def _gradients(pairs: Iterable[tuple[Tracer, Tracer]], marked: Sequence[Tracer]) -> list[Value]:
    """Of the sum of dy * result over real (result, dy) pairs. By a complex input x + iy it is d/dx + i d/dy."""
    seeds = [
        (y.computed, Contribution(Adjoint(dy.as_type(y.dtype_name)), shapes.joint(y.term, dy.term)))
        for y, dy in pairs
        if y.dtype_name in FLOATS
    ]
    found = iter(gradients(seeds, [part.value for x in marked for part in x.parts]))
    return [nodes.from_parts(*(next(found) for _ in x.parts)) for x in marked]


def leave_gradient(
    marked: Sequence[Tracer], results: Sequence[Tracer], dys: Sequence[Tracer | None] | None
) -> tuple[list[Tracer], list[Tracer]]:
    """The results, and the gradient by each input of the real part of sum(conj(dy) * result).

    A dy of None leaves its result out. With no dys at all it is the gradient of sum(result). If that sum is
    complex, it is its derivative along the real axis, which for a holomorphic function is f'(z).
    """
    level, one = leave_level(), lift(1.0)
    if dys is None and any(y.is_complex for y in results):
        if level in active_trace().not_holomorphic and any(x.is_complex for x in marked):
            raise TypeError(NOT_HOLOMORPHIC)
        along_real = [x.parts[0] for x in marked]
        real = _gradients([(y.parts[0], one) for y in results], along_real)
        imag = _gradients([(y.parts[1], one) for y in results if y.is_complex], along_real)
        slopes = list(map(nodes.from_parts, real, imag))
    else:
        given = zip(results, [one] * len(results) if dys is None else dys, strict=True)
        pairs = [pair for y, dy in given if dy is not None for pair in zip(y.parts, dy.parts, strict=False)]
        slopes = _gradients(pairs, marked)
    values = rewrite_all(
        [*(y.computed for y in results), *slopes],
        lambda node: node.args[0] if node.op == "mark" and node.payload[0] == level else node,
    )
    both = [
        Tracer(value, x.term, value.dtype if value.dtype in COMPLEX else x.dtype_name, x.weak)
        for x, value in zip([*results, *marked], values, strict=True)
    ]
    return both[: len(results)], both[len(results) :]


def pull_back(function: Flat, inputs: Sequence[Tracer], dys: Sequence[Tracer]) -> list[Tracer]:
    """The gradient by each input, from a dy for each result."""
    marked = enter_gradient(*inputs)
    return leave_gradient(marked, function(marked), dys)[1]


def push_forward(function: Flat, inputs: Sequence[Tracer], tangents: Sequence[Tracer]) -> list[Tracer]:
    """The tangent of each result. It is the backward pass of the backward pass, which is linear in dy."""
    zeros = [y.with_value(lift(0.0).as_type(y.dtype_name)) for y in function(list(inputs))]
    return pull_back(functools.partial(pull_back, function, inputs), zeros, tangents)


def enter_batch(in_axes: Sequence[int | None], *inputs: Any) -> list[Tracer]:
    level, entered, lengths = _enter_level(), list(map(lift, inputs)), []
    for place, axis in enumerate(in_axes):
        if axis is not None and not entered[place].forms:  # a Python number has no axis
            entered[place] = entered[place].relabelled(("enter", level, axis))
            lengths.append(shapes.level(entered[place].term, level))
    if not lengths:
        raise ValueError("vmap needs at least one array with an axis to map")
    active_trace().mapped[level] = shapes.joint(*lengths)
    return entered


def leave_batch(out_axes: Sequence[int | None], *results: Any) -> list[Tracer]:
    trace = active_trace()
    length, level = trace.mapped[trace.depth - 1], leave_level()

    def leave(y: Tracer, axis: int | None) -> Tracer:
        if axis is not None:
            return y.with_value(y.computed, shapes.joint(y.term, length)).relabelled(("leave", level, axis))
        if level in nodes.levels_of(y.term):
            raise ValueError("out_axes is None for a result that depends on the mapped axis")
        return y

    return [leave(lift(y), axis) for y, axis in zip(results, out_axes, strict=True)]
