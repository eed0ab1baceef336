"""For people who write tensor expressions: the operators, their gradients, and a compiler that keeps IEEE results."""

from typing import Any

from ..ops import OPERATORS
from .gradient import gradient
from .operators import function_for

_FUNCTIONS = {name: function_for(op) for name, op in OPERATORS.items()}
__all__ = ["gradient", *(name for name in _FUNCTIONS if name != "abs")]  # a star import leaves Python's abs alone


def __getattr__(name: str) -> Any:
    if name == "compile":  # on first use, because the compiler itself builds on this package
        from ..programs.executable import compile

        return compile
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return ["gradient", "compile", *_FUNCTIONS]
