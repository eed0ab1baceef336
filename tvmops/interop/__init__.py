"""Array libraries, one to a file. A file, and so its library, is imported only when one of its arrays arrives."""

import functools
import importlib
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from .library import Library
from .numpy import LIBRARY as NUMPY

# By package, its array classes. A JAX tracer is a jax.Array to isinstance() only.
_ARRAY_CLASSES = {"torch": ("Tensor",), "jax": ("Array", "core.Tracer"), "cupy": ("ndarray",)}


@functools.lru_cache(maxsize=256)
def _library_of_class(kind: type) -> Library:
    for package, names in _ARRAY_CLASSES.items():
        if (module := sys.modules.get(package)) and any(issubclass(kind, attrgetter(name)(module)) for name in names):
            return importlib.import_module(f"{__name__}.{package}").LIBRARY
    return NUMPY


def library_of(value: Any) -> Library:
    """NumPy answers for scalars, lists and all else that is not another library's array."""
    return _library_of_class(value.__class__)


def library_for(operands: Sequence[Any]) -> tuple[Library, Any]:
    """The library that serves a call, and the operand whose device the others must share."""
    library, leader = NUMPY, operands[0]
    for operand in operands:
        own = library_of(operand)
        if library is NUMPY and own is not NUMPY:
            library, leader = own, operand
        elif own not in (library, NUMPY):
            raise TypeError(f"cannot mix {library.name} and {own.name} arrays in one call")
    return library, leader
