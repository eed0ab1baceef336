"""Differentiable special functions and tensor operators, precompiled for the CPU and CUDA.

    y = tvmops.j0(x)                    # a NumPy, PyTorch, JAX or CuPy array; the result is of the same kind
    dx = tvmops.vjp(tvmops.j0)(x, dy)   # dy * j0'(x), in one kernel

`help(tvmops.j0)` gives an operator's types and error bounds. The operators are:
"""

from typing import TYPE_CHECKING

from .ops import OPERATORS as _OPERATORS
from .runtime import functions as _functions
from .runtime.errors import TvmopsError
from .runtime.functions import grad, vjp
from .runtime.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"
__all__ = ["TvmopsError", "get_num_threads", "grad", "set_num_threads", "vjp"]

if TYPE_CHECKING:
    tril: _functions.TriangleFunction
    triu: _functions.TriangleFunction

    def __getattr__(name: str) -> _functions.ElementwiseFunction: ...


globals().update({name: _functions.function(name, "value") for name in _OPERATORS})
__all__ += list(_OPERATORS)
__doc__ = (__doc__ or "") + "".join(f"\n    {name:6}  {operator.summary}" for name, operator in _OPERATORS.items())
