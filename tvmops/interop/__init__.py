"""The bindings of array libraries. Each is imported only when one of its arrays arrives."""

from typing import Any


def binding_of(name: str) -> Any:
    """By its name in `api/libraries.py`."""
    binding: Any
    match name:
        case "torch":
            from .torch import LIBRARY as binding
        case "torch_fx":
            from .torch.fx import LIBRARY as binding
        case "jax":
            from .jax.binding import LIBRARY as binding
        case "cupy":
            from .cupy import LIBRARY as binding
        case "dask":
            from .dask import LIBRARY as binding
        case "pandas":
            from .pandas import LIBRARY as binding
        case "xarray":
            from .xarray import LIBRARY as binding
        case "dlpack":
            from .dlpack import LIBRARY as binding
    return binding
