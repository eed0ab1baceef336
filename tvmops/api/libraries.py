"""Finds the array library that serves a call. Its binding is imported only when one of its arrays arrives."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.forks import fork_waits
from ..abi.versions import release
from ..runtime.library import Library
from .numpy import LIBRARY as NUMPY

# For each binding, its library's package and array classes. A JAX tracer is a jax.Array to isinstance() only.
_ARRAY_CLASSES = {
    "torch": ("torch", "Tensor"),
    "torch_fx": ("torch.fx", "Proxy"),
    "jax": ("jax", "Array", "core.Tracer"),
    "cupy": ("cupy", "ndarray"),
    "dask": ("dask.array", "Array"),
    "pandas": ("pandas", "Series", "DataFrame", "Index", "api.extensions.ExtensionArray"),
    "xarray": ("xarray", "DataArray", "Dataset", "Variable", "DataTree"),
}
_FRAMEWORKS = {"torch": ("PyTorch", "2.10"), "jax": ("JAX", "0.10")}  # with the oldest release that its binding serves


def package_importer(kind: type) -> Any:
    """The `from_dlpack` of the package that a class or one of its bases comes from, or None."""
    packages = (sys.modules.get(base.__module__.partition(".")[0]) for base in kind.__mro__)
    return next((package.from_dlpack for package in packages if package and hasattr(package, "from_dlpack")), None)


def _binding_for(kind: type) -> str | None:
    for binding, (package, *names) in _ARRAY_CLASSES.items():
        module = sys.modules.get(package)
        # It may be a mock, or another thread may still be importing it. Then it has made no array.
        with contextlib.suppress(AttributeError, TypeError):
            if module and any(issubclass(kind, attrgetter(name)(module)) for name in names):
                return binding
    if hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray | np.generic):
        return "dlpack" if hasattr(kind, "__array_namespace__") or package_importer(kind) else None
    return None


def check_version(package: str) -> None:
    """Raise if a framework, which has been imported, is too old for its binding."""
    (name, oldest), installed = _FRAMEWORKS[package], str(sys.modules[package].__version__)
    if release(installed) < release(oldest):
        raise TvmopsError(f"tvmops needs {name} {oldest} or later, and {installed} is installed")


@fork_waits()
def load_binding(name: str) -> Library:
    if name in _FRAMEWORKS:
        check_version(name)
    from ..interop import binding_of

    return binding_of(name)


@functools.lru_cache(maxsize=256)
def library_of_class(kind: type) -> Library:
    binding = _binding_for(kind)
    return load_binding(binding) if binding else NUMPY


def library_of(value: Any) -> Library:
    """NumPy answers for scalars, lists and all else that is not another library's array.

    A `Binding` that takes over every call stands in for a library, since nothing more is asked of it.
    """
    return library_of_class(value.__class__)


def with_numbers(operands: Sequence[Any]) -> list[Any]:
    """The operands, with a Python number in place of each scalar, such as np.sqrt(2), that their library treats so."""

    def plain(x: Any) -> Any:
        if isinstance(x, np.number):
            return x.item() if library_for(operands)[0].takes_as_number(x) else x
        # JAX gives its custom rules numbers of a subclass, whose `dtype` is not that of their memory.
        return float(x) if isinstance(x, float) else int(x) if isinstance(x, int) and type(x) is not bool else x

    return list(map(plain, operands))


def library_for(operands: Sequence[Any]) -> tuple[Library, Any]:
    """The library that serves a call, and the operand whose device the others must share."""
    if len(operands) == 1:
        return library_of_class(operands[0].__class__), operands[0]
    library, leader = NUMPY, operands[0] if operands else 0.0
    for operand in operands:
        own = library_of_class(operand.__class__)
        if own.precedence > library.precedence:
            library, leader = own, operand
        elif own.precedence == library.precedence and own is not library:
            raise TypeError(f"cannot mix {library.name} and {own.name} arrays in one call")
    return library, leader


@fork_waits()
def load_numba_binding() -> Any:
    """Numba calls this through an entry point, before it compiles anything."""
    from ..interop import numba

    numba.register()
    return numba


def numba_type_of(function: Any) -> Any:
    """What Numba reads as `_numba_type_`. Others, such as `inspect`, must not cause Numba's import by reading it."""
    return load_numba_binding().type_of(function) if "numba.extending" in sys.modules else None
