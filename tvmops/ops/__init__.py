"""The operators, one file or folder to a family. Importing a family registers it."""

from . import absolute, exp_log, gamma, hyperbolic, hypot, roots, selu, sin_cos, triangle  # noqa: F401
from .bessel import i, jinc, jy, k  # noqa: F401
from .bessel.airy import operators as _airy  # noqa: F401
from .bessel.real_ik import operators as _real_ik  # noqa: F401
from .bessel.real_ik import ratio_complement  # noqa: F401
from .bessel.real_jy import operators as _real_jy  # noqa: F401
from .bessel.zeros import operators as _zeros  # noqa: F401
from .of_order import OfOrder
from .registry import OPERATORS, Bound, Elementwise, General, Operator, Triangle

__all__ = ["OPERATORS", "Bound", "Elementwise", "General", "OfOrder", "Operator", "Triangle"]
