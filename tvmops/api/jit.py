"""`tvmops.jit`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import trees
from .functions.base import check_callable, name_of
from .functions.python_function import RecordedFunction
from .recording.recorder import Recording


class Jitted(RecordedFunction):
    def __init__(self, f: Callable[..., Any], static: frozenset[int | str]) -> None:
        super().__init__(name_of(f), f)
        functools.update_wrapper(self, f, updated=())
        self.static = static | (f.static if isinstance(f, RecordedFunction) else frozenset())

    def call_plainly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args and type(args[0]) is trees.Static:  # a method's object
            args = (args[0].value, *args[1:])
        return self._function(*args, **kwargs)

    def recorded(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.call_plainly(args, kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, trees.Static(instance))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A decorated function's name now refers to this object, so pickle cannot find the function that it wraps.
        found = inspect.getmodule(self._function)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        if found is self and self.__module__ != "__main__":
            return self.__qualname__
        return Jitted, (self._function, self.static)


def _static_arguments(f: Any, numbers: Any, names: Any) -> frozenset[int | str]:
    """The positions and the names of the static arguments, since a caller may use either."""
    static: set[int | str] = {
        *([numbers] if isinstance(numbers, int) else numbers),
        *([names] if isinstance(names, str) else names),
    }
    if not static:
        return frozenset()
    parameters = inspect.signature(f).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    positional = [name for name, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        static = {x + len(positional) if isinstance(x, int) and -len(positional) <= x < 0 else x for x in static}
    for item in static:
        if isinstance(item, str):
            known = item in parameters or inspect.Parameter.VAR_KEYWORD in kinds
        else:
            known = item >= 0 and (item < len(positional) or inspect.Parameter.VAR_POSITIONAL in kinds)
        if not known:
            raise ValueError(f"{name_of(f)} has no argument {item!r} to make static")
    return frozenset(static.union(*(pair for pair in enumerate(positional) if static & set(pair))))


def jit(
    f: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
) -> Any:
    """Compile a function of arrays and numbers into fused kernels, which serve every shape.

    A function that reads only its arguments, constants, tvmops and other such functions runs once for each combination
    of types. Any other runs at every call, on stand-ins for its arrays, so it sees whatever has changed. Static
    arguments, such as an axis, are passed as they are.
    """
    if f is None:
        return functools.partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    check_callable(f, "jit")
    return Jitted(f, _static_arguments(f, static_argnums, static_argnames))
