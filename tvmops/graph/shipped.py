"""The small graphs whose kernels ship in the module: those of `api/eager.py`, and some conversions."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..scalar.formats import COMPLEX, real_dtype, width
from ..scalar.value import Value
from . import operations
from .graph import Graph, finish, fusions_of
from .promotion import INEXACT, Promotion
from .tracer import Tracer, make_complex, tracing

# CuPy's own conversions flush float32's subnormals to zero. float16 is not listed: its smallest is a normal float32.
_WIDE = ("bfloat16", "float32", "float64")
CONVERSIONS = frozenset((*itertools.permutations(_WIDE, 2), ("bfloat16", "bool"), ("float32", "bool")))
"""The (source, destination) types for which the CUDA module has a conversion that keeps subnormals."""


def _trace(body: Callable[..., Tracer], given: Sequence[str], dtypes: Sequence[str], *options: Any) -> Graph:
    promotion = Promotion(integer_bits=32)  # the narrowest, so that a sum keeps the type that it was given
    with tracing(promotion, given) as trace:
        pairs = zip(map(trace.array, given), dtypes, strict=True)
        return finish(trace, [body(*(Tracer(x.as_type(dtype), x.term, dtype) for x, dtype in pairs), *options)])[0]


@functools.cache
def conversion(source: str, dtype: str) -> Graph:
    return _trace(lambda x: x, [source], [dtype])


@functools.lru_cache(1024)
def shipped_graph(body: Callable[..., Tracer], given: tuple[str, ...], dtypes: tuple[str, ...], *options: Any) -> Graph:
    """`body` on operands of the `given` types. It uses the kernels for `dtypes`, which convert integer operands."""
    own, model = (_trace(body, each, dtypes, *options) for each in (given, dtypes))
    graph = Graph(own.operands, own.results, model.program.converting(given))
    if own.differentiable:
        backward = own.vjp(own.differentiable)
        program = model.vjp(model.differentiable).program.converting([x.dtype for x in backward.operands])
        wanted = [model.differentiable.index(i) for i in own.differentiable]
        graph.stored_vjp = Graph(backward.operands, backward.results, program.only(wanted))
    return graph


def shipped_graphs(dtype: str) -> Iterator[Graph]:
    """Together with their backward passes, these have every shipped kernel for this type."""
    one, two, three = (dtype,), (dtype, dtype), ("bool", dtype, dtype)
    yield shipped_graph(operations.where, three, three)
    if dtype in COMPLEX:
        yield from (shipped_graph(body, one, one) for body in (operations.real, operations.imag, operations.conj))
        yield shipped_graph(make_complex, parts := (real_dtype(dtype),) * 2, parts)
    else:
        yield from (shipped_graph(body, two, two) for body in (operations.minimum, operations.maximum))
    for mean in (False, True) if dtype in INEXACT else (False,) if width(dtype) >= 32 else ():
        yield from (shipped_graph(operations.reduce, one, one, axis, False, mean) for axis in (None, 0))


@functools.cache
def _shipped_digests(dtype: str) -> set[str]:
    return {fusion.digest for fusion in fusions_of(shipped_graphs(dtype)).values()}


def converts(fusion: Value) -> bool:
    """Whether the kernel accepts an array of any integer type for each read. Only shipped kernels do."""
    return len(fusion.args[0].args) == 1 and fusion.digest in _shipped_digests(fusion.args[0].dtype)  # no complex one
