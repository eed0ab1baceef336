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
from typing import Any, NamedTuple, TypeAlias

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


class ConstantProblem(NamedTuple):
    """Find the integer nearest to `value(1)` * 2^bits, and give it in hexadecimal."""

    value: Callable[[Ball], Ball]
    bits: int


@functools.cache
def stored_table() -> dict[str, Any]:
    return json.loads(COEFFICIENTS.read_bytes())


def _stored_answer(name: str, problem: FitProblem | ConstantProblem) -> Any:
    if name not in stored_table():
        raise LookupError(f"{name} has not been fitted; run `python -m tvmops.compiler.fit`")
    return stored_table()[name]


source: ContextVar[Callable[..., Any]] = ContextVar("source", default=_stored_answer)


def exact_constant(name: str, value: Callable[[Ball], Ball], bits: int = 160) -> Fraction:
    """A real number to `bits` binary places. `value` is given the ball 1 to compute with."""
    return Fraction(int(source.get()(name, ConstantProblem(value, bits)), 16), 1 << bits)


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
    coefficients = source.get()(f"{name}.{grade.name}", problem)
    return Polynomial(variable - centre if centre else variable, coefficients)


def fit_tail(name: str, grade: Grade, square: Value, largest: float, even: Callable[[Ball], Ball]) -> Polynomial:
    """(even(x) - 1) / x^2, as a polynomial in the `square` of x up to `largest`. Errors count against even(x)."""

    def target(square: Ball) -> tuple[Ball, Ball]:
        value = even(square.sqrt())
        return (value - 1) / square, value / square

    return fit(name, grade, square, (0.0, largest), target)
