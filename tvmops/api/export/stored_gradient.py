"""`grad`, `vjp` and `value_and_grad` of a loaded function with no compiler, by the backward pass in its file."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from ...abi.errors import TvmopsError
from ...graph.promotion import INEXACT
from ...scalar.formats import COMPLEX
from .. import eager
from ..functions.base import run_graph
from ..functions.traced_function import TracedFunction


def _backward(
    name: str, traced: TracedFunction, values: Sequence[Any], dys: Sequence[Any], places: Sequence[int]
) -> list[Any]:
    """The gradient by each of some of the call's values. A result whose dy is None is left out."""
    graph = traced.graph
    used = [at for at, dy in enumerate(dys) if dy is not None and graph.result_dtypes[at] in INEXACT]
    wanted = [at for at in graph.differentiable if traced.sources[at] in places]
    found: dict[int, Any] = {}
    if used and wanted:
        if graph.stored_vjp is None:
            raise TvmopsError(
                f"{name} was exported without its backward pass, and there is no compiler to make one; "
                "export it again with gradients=True"
            )
        backward, taken, switches = graph.vjp_through(used, wanted)
        given = [dys[at] if at in used else 0.0 for at in taken]
        # A real result meets only the real part of its dy.
        given = [
            dy if graph.result_dtypes[at] in COMPLEX else eager.real(dy) for at, dy in zip(taken, given, strict=True)
        ]
        given = [eager.as_type(dy, graph.result_dtypes[at]) for at, dy in zip(taken, given, strict=True)]
        found = dict(zip(wanted, run_graph(backward, [*traced.operands(values), *given, *switches]), strict=True))

    def total(place: int) -> Any:
        """A Python number is an operand once for each precision that it is used in."""
        terms = [gradient for at, gradient in found.items() if traced.sources[at] == place]
        return functools.reduce(operator.add, terms) if terms else eager.where(False, values[place], 0.0)

    return list(map(total, places))


def stored_gradients(
    name: str, traced: TracedFunction, values: Sequence[Any], dys: Sequence[Any] | None, positions: Sequence[int]
) -> list[Any]:
    """By the arguments at these positions. With no dys it is the gradient of the results' sum, as `grad` defines it."""
    if dys is None:
        dtypes = traced.graph.result_dtypes
        of_real = stored_gradients(name, traced, values, [1.0] * len(dtypes), positions)
        if not any(dtype in COMPLEX for dtype in dtypes):
            return of_real
        of_imag = stored_gradients(name, traced, values, [1j if x in COMPLEX else None for x in dtypes], positions)
        return [eager.join(eager.real(a), eager.real(b)) for a, b in zip(of_real, of_imag, strict=True)]
    # A complex Python number reaches the graph as two further values, its real and its imaginary part.
    places = [
        [place for place, _, pick in traced.arithmetic if pick(range(place))[0] == at] or [at] for at in positions
    ]
    found = iter(_backward(name, traced, values, dys, [place for own in places for place in own]))
    return [eager.join(next(found), next(found)) if len(own) > 1 else next(found) for own in places]
