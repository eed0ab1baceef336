"""Every operator of the registry, under its name. Editors and type checkers read public.pyi instead of this."""

from ..ops import OPERATORS
from .operators import function

__all__ = list(OPERATORS)
globals().update({name: function(name, "value") for name in OPERATORS})
