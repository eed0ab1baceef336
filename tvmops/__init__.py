"""Differentiable special functions and tensor operators, precompiled for the CPU and CUDA.

    y = tvmops.j0(x)                    # a NumPy, PyTorch, JAX or CuPy array; the result is of the same kind
    dx = tvmops.vjp(tvmops.j0)(x, dy)   # dy * j0'(x), in one kernel
    f = tvmops.jit(lambda x, a: tvmops.sum(tvmops.j0(a * x)))  # a whole function, in one kernel

`help(tvmops.j0)` gives an operator's types and error bounds. Beside the operators below there are, as in SciPy,
the derivatives jvp, yvp, ivp, kvp, h1vp and h2vp, the zeros jn_zeros, yn_zeros, jnp_zeros and ynp_zeros, and kn.
`all_orders` gives a Bessel function at many orders at once.
"""

import contextlib
import sys
from typing import TYPE_CHECKING

from .abi.errors import TvmopsError
from .abi.forks import fork_waits as _fork_waits
from .api.all_orders import all_orders
from .api.bessel import h1vp, h2vp, ivp, jn_zeros, jnp_zeros, jvp, kn, kvp, yn_zeros, ynp_zeros, yvp
from .api.eager import conj, imag, maximum, mean, minimum, real, where
from .api.eager import sum as sum
from .api.jit import jit
from .api.libraries import load_binding as _load_binding
from .api.libraries import load_numba_binding as _load_numba_binding
from .api.low_level import low_level_callable
from .api.public import *  # noqa: F403
from .api.running import masked as _masks  # noqa: F401 - the NumPy binding needs it, and a fork must not find it half imported
from .api.transforms import grad, value_and_grad, vjp, vmap
from .ops import OPERATORS as _OPERATORS
from .runtime.threads import get_num_threads, set_num_threads

__version__ = "0.4.0"
__all__ = [
    "TvmopsError",
    "all_orders",
    "conj",
    "export",
    "export_c",
    "get_num_threads",
    "grad",
    "imag",
    "jit",
    "load",
    "low_level_callable",
    "maximum",
    "mean",
    "minimum",
    "real",
    "set_num_threads",
    "value_and_grad",
    "vjp",
    "vmap",
    "where",
]
__all__ += ["h1vp", "h2vp", "ivp", "jn_zeros", "jnp_zeros", "jvp", "kn", "kvp", "yn_zeros", "ynp_zeros", "yvp"]

if TYPE_CHECKING:
    from .api.export.loading import load
    from .api.export.plain_c import export_c
    from .api.export.writing import export
    from .tuning.comparison import compare as compare
    from .tuning.tuner import tune as tune

else:

    @_fork_waits()
    def __getattr__(name: str) -> object:
        """These wait for their first use: zipfile is slow to import, and tuning needs the compiler."""
        match name:
            case "export":
                from .api.export.writing import export as found
            case "export_c":
                from .api.export.plain_c import export_c as found
            case "load":
                from .api.export.loading import load as found
            case "tune":
                from .tuning import tune as found
            case "compare":
                from .tuning import compare as found
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return found

    def __dir__() -> list[str]:
        return [*globals(), "export", "export_c", "load"]


__all__ += [name for name in _OPERATORS if name != "abs"]  # a star import leaves Python's own abs and sum alone
__doc__ = (__doc__ or "") + "".join(f"\n    {name:12}  {operator.summary}" for name, operator in _OPERATORS.items())

if sys.modules.get("torch"):  # torch.export.load needs torch.ops.tvmops before any tensor has arrived
    with contextlib.suppress(Exception):  # the first tensor meets the same error, and other arrays are unaffected
        _load_binding("torch")

if "numba.extending" in sys.modules:  # a tvmops that is only on sys.path has no entry point for Numba to find
    with contextlib.suppress(Exception):  # the first operator that Numba compiles meets the same error
        _load_numba_binding()
