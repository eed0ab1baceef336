"""Keeps Dynamo, the front end of torch.compile, from tracing tvmops' own Python.

PyTorch is not imported here. Dynamo does run the import statements that it traces, so the first call may be its own.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
NODE_BODIES: list[Callable[..., Any]] = []
"""The functions that were given to `dynamo_node`."""
DYNAMO_HOOKS: list[Callable[..., Any]] = []
"""The public functions that the decorators below have made."""


def dynamo_is_tracing() -> bool:
    compiler = sys.modules.get("torch.compiler")  # another thread may be halfway through importing it
    return compiler is not None and hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()


def call_as_dynamo_node(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Puts a call on arrays into Dynamo's graph as one opaque node."""
    from ..interop.torch.dynamo import call_in_graph

    return call_in_graph(f, args, kwargs)


def dynamo_node(f: _Function) -> _Function:
    """Decorates a function of arrays, so that a call of it is one opaque node of Dynamo's graph."""
    NODE_BODIES.append(f)

    @functools.wraps(f)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return call_as_dynamo_node(f, *args, **kwargs) if dynamo_is_tracing() else f(*args, **kwargs)

    DYNAMO_HOOKS.append(wrapper)
    return cast(_Function, wrapper)


def dynamo_constant(transform: _Function) -> _Function:
    """Decorates a transform such as `grad`, so that Dynamo runs it once and keeps its result as a constant."""

    @functools.wraps(transform)
    def wrapper(f: Any, *args: Any, **kwargs: Any) -> Any:
        if dynamo_is_tracing():
            from ..interop.torch.dynamo import transformed

            return transformed(transform, f, args, kwargs)
        return transform(f, *args, **kwargs)

    DYNAMO_HOOKS.append(wrapper)
    return cast(_Function, wrapper)
