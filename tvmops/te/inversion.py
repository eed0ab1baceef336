"""Finds, for an element of a tensor, the iterations of a stage's loops that read it.

The indices of a load are linear equations in the loops' variables, once each division has a quotient and a remainder
for unknowns. An equation gives the variables that are its digits in some mixed radix. The rest are left to run over
their ranges, under conditions from which the compiler takes tighter limits.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .indices import CHOICES, DIVISIONS, ZERO, Atom, Index, cases_of
from .ranges import Box, Range
from .symbols import Symbols


class Readers(NamedTuple):
    """One for each point of `free` at which the conditions hold."""

    values: dict[str, Index]
    """Of each of the stage's variables."""
    free: Box
    conditions: tuple[Index, ...]


def readers(indices: Sequence[Index], loops: Box, element: Box, symbols: Symbols) -> Iterator[Readers]:
    """`element` has a variable for each index. No iteration of the loops is in two of the results."""
    for case, conditions in _cases([loops.simplified(index) for index in indices], loops):
        system = _System([index - Index.of(name) for index, name in zip(case, element, strict=True)], loops, symbols)
        system.solve()
        known = Box(element | system.free)
        values = {name: known.simplified(system.values.get(name, Index.of(name))) for name in loops}
        wanted = [*system.conditions, *(condition.where(values) for condition in conditions)]
        yield Readers(values, system.free, known.undecided(wanted))


def _cases(indices: list[Index], loops: Box) -> Iterator[tuple[list[Index], list[Index]]]:
    """The indices without min, max and select, and the conditions under which they have that form."""
    choices = (atom for index in indices for atom in index.atoms() if atom.kind in CHOICES and atom.alone.uses(loops))
    if (choice := next(choices, None)) is None:
        yield indices, []
        return
    condition, *values = cases_of(choice)
    for holds, value in zip((condition, -condition - 1), values, strict=True):
        for case, conditions in _cases([index.replacing(choice, value) for index in indices], loops):
            yield case, [holds, *conditions]


class _Digit(NamedTuple):
    name: str
    weight: Index
    falls: bool  # whether the variable runs down from its last value as the digit rises


class _System:
    """Each equation says that an index is zero."""

    def __init__(self, equations: list[Index], loops: Box, symbols: Symbols) -> None:
        self.equations, self.unknown, self.symbols = equations, Box(loops), symbols
        self.values: dict[str, Index] = {}
        self.free = Box()
        self.conditions: list[Index] = []
        self._divisions: list[tuple[Index, ...]] = []  # dividend, divisor, quotient, remainder
        self._quotients: set[str] = set()

    def solve(self) -> None:
        self._linearise()
        ranges = dict(self.unknown)
        for name, span in ranges.items():
            if span.first == span.last:
                self._settle(name, span.first)
        while self.equations:
            found = [(self._digits(equation), self._slopes(equation), equation) for equation in self.equations]
            digits, slopes, equation = min(found, key=lambda each: len(each[1]) - len(each[0]))
            self.equations.remove(equation)
            for name in slopes.keys() - {digit.name for digit in digits}:
                del self.unknown[name]
            self._read_digits(equation, digits)
        self.free = Box({name: span for name, span in ranges.items() if name not in self.values})

    def _linearise(self) -> None:
        def is_division(atom: Atom) -> bool:
            return atom.kind in DIVISIONS and atom.args[0].uses(self.unknown) and not atom.args[1].uses(self.unknown)

        while divisions := [atom for equation in self.equations for atom in equation.atoms() if is_division(atom)]:
            innermost = [atom for atom in divisions if not any(map(is_division, atom.args[0].atoms()))]
            atom = min(innermost, key=lambda atom: (len(atom.args[1].terms[0][0]), atom.args[1].terms[0][1]))
            quotient, remainder = self._divide(*atom.args)
            value = quotient if atom.kind == "floordiv" else remainder
            self.equations = [equation.replacing(atom, value) for equation in self.equations]

    def _divide(self, dividend: Index, divisor: Index) -> tuple[Index, Index]:
        """The quotient and the remainder, through those of a factor of the divisor if they are unknowns already."""
        whole, rest = dividend.split(divisor)
        if all(map(self.unknown.proves, Range.below(divisor).holds(rest))):
            return whole, rest
        for earlier, factor, quotient, low in reversed(self._divisions):
            (shift, stray), (cofactor, left) = (dividend - earlier).split(factor), divisor.split(factor)
            if stray == left == ZERO:
                result, high = self._divide(shift + quotient, cofactor)
                return result, high * factor + low
        if (bounds := self.unknown.bounds(rest // divisor)) is None:
            raise NotImplementedError("an index that is not affine")
        names = self.symbols.fresh("quotient"), self.symbols.fresh("remainder")
        self.unknown.update(zip(names, (bounds, Range.below(divisor)), strict=True))
        quotient, remainder = map(Index.of, names)
        self.equations.append(quotient * divisor + remainder - rest)
        self.conditions.append(divisor - 1)
        self._divisions.append((rest, divisor, quotient, remainder))
        self._quotients.add(names[0])
        return whole + quotient, remainder

    def _slopes(self, equation: Index) -> dict[str, Index]:
        lines = {name: equation.line(name) for name in self.unknown if name in equation.names}
        slopes = {name: line[0] for name, line in lines.items() if line and not line[0].uses(self.unknown)}
        if len(slopes) < len(lines):
            raise NotImplementedError("an index that is not affine")
        return slopes

    def _digits(self, equation: Index) -> list[_Digit]:
        """Unknowns that the equation decides once the others are known. Each is a higher digit than those before."""
        slopes = self._slopes(equation)

        def preference(name: str) -> tuple[float, float]:
            return abs(slopes[name].number or float("inf")), -(self.unknown[name].extent.number or float("inf"))

        digits: list[_Digit] = []
        reach, left = ZERO, sorted(slopes, key=preference)
        while True:
            signed = (_Digit(name, slopes[name] * sign, sign < 0) for name in left for sign in (1, -1))
            margins = ((digit, (digit.weight - reach).number) for digit in signed)
            if (digit := next((digit for digit, margin in margins if (margin or 0) > 0), None)) is None:
                return digits
            digits.append(digit)
            left.remove(digit.name)
            reach += digit.weight * (self.unknown[digit.name].extent - 1)

    def _read_digits(self, equation: Index, digits: list[_Digit]) -> None:
        starts = {digit.name: self.unknown[digit.name][digit.falls] for digit in digits}
        rest = -equation.where(starts)
        for name, weight, falls in reversed(digits):
            self.conditions.append(weight - 1)
            self._settle(name, starts[name] + rest // weight * (-1 if falls else 1))
            rest %= weight
        self.conditions += [rest, -rest]

    def _settle(self, name: str, value: Index) -> None:
        span = self.unknown.pop(name)
        if name not in self._quotients:  # whose range follows from the others
            self.conditions += span.holds(value)
        self.values[name] = value
        self.equations = [equation.where({name: value}) for equation in self.equations]
