"""Fitted polynomials and exact constants.

A formula states each problem where it uses the answer. Normally the answer is read from `coefficients.json`;
`python -m tvmops.compiler.fit` runs the same formulas with a source that solves the problems, and writes that file.
"""

import functools
import json
from collections.abc import Callable
from contextvars import ContextVar
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from .formats import FORMATS, Grade
from .polynomial import Polynomial
from .value import Value

Ball: TypeAlias = Any  # a python-flint `arb`; only fitting and accuracy checks ever make one
COEFFICIENTS = Path(__file__).with_name("coefficients.json")


class FitProblem(NamedTuple):
    """Find the shortest P with |P(t - centre) - value| <= tolerance * scale, where `target(t)` is (value, scale)."""

    dtype: str
    span: tuple[float, float]
    target: Callable[[Ball], tuple[Ball, Ball]]
    tolerance: float
    centre: float
    constant_term: float | None


class Source(Protocol):
    def polynomial(self, name: str, problem: FitProblem) -> list[float]: ...

    def constant(self, name: str, value: Callable[[Ball], Ball], bits: int) -> Fraction: ...


class Stored:
    @property
    @functools.cache  # noqa: B019 - in Python 3.11, cached_property holds a lock that a forked child could inherit
    def table(self) -> dict[str, Any]:
        return json.loads(COEFFICIENTS.read_bytes())

    def _entry(self, name: str) -> Any:
        if name not in self.table:
            raise LookupError(f"{name} has not been fitted; run `python -m tvmops.compiler.fit`")
        return self.table[name]

    def polynomial(self, name: str, problem: FitProblem) -> list[float]:
        return self._entry(name)

    def constant(self, name: str, value: Callable[[Ball], Ball], bits: int) -> Fraction:
        return Fraction(int(self._entry(name), 16), 1 << bits)


_STORED = Stored()
source: ContextVar[Source] = ContextVar("source", default=_STORED)


def exact_constant(name: str, value: Callable[[Ball], Ball], bits: int = 160) -> Fraction:
    """A real number to `bits` binary places. `value` is given the ball 1 to compute with."""
    return source.get().constant(name, value, bits)


def pi() -> Fraction:
    return exact_constant("pi", lambda one: one.pi())


def fit(
    name: str,
    grade: Grade,
    variable: Value,
    span: tuple[float, float],
    target: Callable[[Ball], tuple[Ball, Ball]],
    *,
    centre: float = 0.0,
    constant_term: float | None = None,
) -> Polynomial:
    """A polynomial in `variable - centre` that follows `target` over `span`.

    A long polynomial needs a centre within its span, or its terms cancel.
    """
    centre = FORMATS[grade.dtype].round(centre)
    problem = FitProblem(grade.dtype, span, target, grade.tolerance, centre, constant_term)
    coefficients = source.get().polynomial(f"{name}.{grade.name}", problem)
    return Polynomial(variable - centre if centre else variable, coefficients)
