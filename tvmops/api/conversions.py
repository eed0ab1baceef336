"""Conversions that keep subnormals, for CuPy: it compiles its own kernels to flush those of float32 to zero."""

import functools
import itertools

from ..graph.graph import Graph
from ..graph.promotion import Promotion
from ..graph.tracer import Tracer
from .functions import trace

_WIDE = ("bfloat16", "float32", "float64")  # the smallest float16 is a normal float32
CONVERSIONS = frozenset((*itertools.permutations(_WIDE, 2), ("bfloat16", "bool"), ("float32", "bool")))
"""From which type to which. The CUDA module has their kernels."""


@functools.cache
def conversion(source: str, dtype: str) -> Graph:
    return trace(lambda x: Tracer(x.as_type(dtype), x.term, dtype), [source], Promotion())
