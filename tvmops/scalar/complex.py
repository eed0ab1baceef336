"""Complex numbers in formulas, as pairs of real values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from .formats import Grade
from .value import Operand, Primitive, Value, parameter


@dataclass(frozen=True)
class Complex:
    """Its arithmetic is the textbook's, with no care for overflow. A real operand never meets the other part."""

    real: Value
    imag: Value

    def __add__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __sub__(self, other: Complex | Operand) -> Complex:
        return self + -other

    def __mul__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            a, b, c, d = self.real, self.imag, other.real, other.imag
            return Complex(a * c - b * d, a * d + b * c)
        return Complex(self.real * other, self.imag * other)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def times_i(self) -> Complex:
        return Complex(-self.imag, self.real)


@dataclass(frozen=True, eq=False)
class ComplexPrimitive:
    """A function of any real arguments and then a complex one. Differentiation sees each of its parts whole."""

    name: str
    formula: Callable[..., Complex]
    """Given the arguments, and then the grade."""
    by_real: Callable[..., Complex]
    """The derivative by the real part of the last argument."""
    by_imag: Callable[..., Complex] | None = None
    """That by its imaginary part, if the function is not holomorphic."""

    def __call__(self, *arguments: Value | Complex) -> Complex:
        *reals, z = arguments
        assert isinstance(z, Complex)
        return Complex(*(part(*reals, z.real, z.imag) for part in self.parts))  # type: ignore[arg-type]

    @functools.cached_property
    def parts(self) -> tuple[Primitive, Primitive]:
        """The real and the imaginary one, as functions of the arguments' components."""
        return self._part("real"), self._part("imag")

    def _part(self, part: str) -> Primitive:
        by_imag = self.by_imag or (lambda *arguments: self.by_real(*arguments).times_i())

        def rule(derivative: Callable[..., Complex]) -> Callable[..., Value]:
            return lambda *xs: getattr(derivative(*xs[:-2], Complex(*xs[-2:])), part)

        def formula(*arguments: Value | Grade) -> Value:
            *values, grade = arguments
            return getattr(self._template(len(values), grade), part)

        return Primitive(f"{self.name}.{part}", formula, (rule(self.by_real), rule(by_imag)))

    @functools.lru_cache(maxsize=16)  # noqa: B019 - primitives live as long as the process
    def _template(self, components: int, grade: Grade) -> Complex:
        """`Primitive.expand` asks for each part on these same placeholders."""
        *reals, x, y = (parameter(position, grade.dtype) for position in range(components))
        return self.formula(*reals, Complex(x, y), grade)
