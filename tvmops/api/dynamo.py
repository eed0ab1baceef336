"""Where tvmops steps out of the way of Dynamo, the front of torch.compile, which reads Python in place of running it.

PyTorch is not imported here. Dynamo really runs the import statements that it reads, so the first call may be its own.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
UNREAD: list[Callable[..., Any]] = []
HOOKED: list[Callable[..., Any]] = []
"""The public functions that the decorators below have made."""


def dynamo_is_reading() -> bool:
    compiler = sys.modules.get("torch.compiler")  # another thread may be halfway through importing it
    return compiler is not None and hasattr(compiler, "is_dynamo_compiling") and compiler.is_dynamo_compiling()


def call_unread(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A call on arrays, as one node of Dynamo's graph."""
    from ..interop.torch.dynamo import call_in_graph

    return call_in_graph(f, args, kwargs)


def unread(f: _Function) -> _Function:
    """For a function of arrays, which is to be one node."""
    UNREAD.append(f)

    @functools.wraps(f)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return call_unread(f, *args, **kwargs) if dynamo_is_reading() else f(*args, **kwargs)

    HOOKED.append(hooked)
    return cast(_Function, hooked)


def unread_transform(transform: _Function) -> _Function:
    """For a function such as `grad`, which Dynamo is to run once, as it compiles."""

    @functools.wraps(transform)
    def hooked(f: Any, *args: Any, **kwargs: Any) -> Any:
        if dynamo_is_reading():
            from ..interop.torch.dynamo import transformed

            return transformed(transform, f, args, kwargs)
        return transform(f, *args, **kwargs)

    HOOKED.append(hooked)
    return cast(_Function, hooked)
