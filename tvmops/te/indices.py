"""Integer arithmetic on indices and sizes, in a canonical form that can be compared, bounded and solved.

An `Index` is a polynomial in atoms: variables, and operations that are not polynomial. As a condition, it holds where
it is not negative. A divisor that is not a constant is taken to be positive.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

DIVISIONS = ("floordiv", "floormod")
CHOICES = ("min", "max", "select")
_ON_NUMBERS: dict[str, Callable[..., int]] = {
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << (b % 64),
    "shr": lambda a, b: a >> (b % 64),
}


class Atom(NamedTuple):
    kind: str
    """An operation, or without operands the name of a variable."""
    args: tuple[Index, ...] = ()

    @property
    def alone(self) -> Index:
        return Index((((self,), 1),))


Term: TypeAlias = tuple[tuple[Atom, ...], int]
Operand: TypeAlias = "Index | int"


@dataclass(frozen=True, order=True)
class Index:
    terms: tuple[Term, ...] = ()
    """The leading term first."""

    @staticmethod
    def of(value: Operand | str) -> Index:
        if isinstance(value, Index):
            return value
        return Atom(value).alone if isinstance(value, str) else _collected([((), value)])

    @property
    def number(self) -> int | None:
        if not self.terms:
            return 0
        return None if self.terms[0][0] else self.terms[0][1]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset(atom.kind for atom in self.atoms() if not atom.args)

    def atoms(self) -> Iterator[Atom]:
        """Each before those in its operands."""
        for factors, _ in self.terms:
            for atom in factors:
                yield atom
                for arg in atom.args:
                    yield from arg.atoms()

    def uses(self, names: Iterable[str]) -> bool:
        return not self.names.isdisjoint(names)

    def __add__(self, other: Operand) -> Index:
        return _collected([*self.terms, *Index.of(other).terms])

    def __mul__(self, other: Operand) -> Index:
        return _collected((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in Index.of(other).terms)

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Operand) -> Index:
        return self + other * -1

    def __floordiv__(self, other: Operand) -> Index:
        return operation("floordiv", self, other)

    def __mod__(self, other: Operand) -> Index:
        return operation("floormod", self, other)

    def split(self, divisor: Index) -> tuple[Index, Index]:
        """(q, r) with self = q * divisor + r, where q takes every term that it can."""
        (leading, scale), quotient, rest = divisor.terms[0], ZERO, self
        while fitting := [term for term in rest.terms if term[1] % scale == 0 and Counter(leading) <= Counter(term[0])]:
            factors, count = fitting[0]
            part = _collected([(tuple((Counter(factors) - Counter(leading)).elements()), count // scale)])
            quotient, rest = quotient + part, rest - part * divisor
        return quotient, rest

    def line(self, name: str) -> tuple[Index, Index] | None:
        """(slope, rest) if it is slope * name + rest, and neither uses the name."""
        slope, rest = self.split(Index.of(name))
        return None if name in slope.names | rest.names else (slope, rest)

    def rebuilt(self, rule: Callable[[Atom], Index]) -> Index:
        """With each outermost atom passed through `rule`."""
        parts = (math.prod(map(rule, factors), start=Index.of(count)) for factors, count in self.terms)
        return _collected(term for part in parts for term in part.terms)

    def where(self, values: Mapping[str, Index]) -> Index:
        """With values in place of variables."""

        def rule(atom: Atom) -> Index:
            if atom.args:
                return operation(atom.kind, *(arg.where(values) for arg in atom.args))
            return values.get(atom.kind, atom.alone)

        return self.rebuilt(rule) if self.uses(values) else self

    def replacing(self, old: Atom, new: Index) -> Index:
        def rule(atom: Atom) -> Index:
            if atom == old or not atom.args:
                return new if atom == old else atom.alone
            return operation(atom.kind, *(arg.rebuilt(rule) for arg in atom.args))

        return self.rebuilt(rule)


def _collected(terms: Iterable[Term]) -> Index:
    totals: Counter[tuple[Atom, ...]] = Counter()
    for factors, count in terms:
        totals[factors] += count
    kept = (term for term in totals.items() if term[1])
    return Index(tuple(sorted(kept, key=lambda term: (len(term[0]), term[0]), reverse=True)))


ZERO, ONE = Index.of(0), Index.of(1)


def operation(kind: str, *operands: Operand) -> Index:
    """One of DIVISIONS, CHOICES or the bitwise operations, folded where that needs no knowledge of ranges."""
    args = tuple(map(Index.of, operands))
    if kind in CHOICES:
        condition, chosen, otherwise = cases_of(Atom(kind, args))
        if condition.number is not None or chosen == otherwise:
            return chosen if (condition.number or 0) >= 0 else otherwise
    elif kind in DIVISIONS:
        return _divided(kind, args[0], ONE if args[1] == ZERO else args[1])
    elif all(arg.number is not None for arg in args):
        return Index.of(_ON_NUMBERS[kind](*(arg.number for arg in args)))
    return Atom(kind, args).alone


def cases_of(choice: Atom) -> tuple[Index, Index, Index]:
    """The condition, the value where it holds, and the value elsewhere."""
    *condition, a, b = choice.args
    return condition[0] if condition else a - b if choice.kind == "max" else b - a, a, b


def _divided(kind: str, dividend: Index, divisor: Index) -> Index:
    if dividend.number is not None and divisor.number is not None:
        return Index.of(_ON_NUMBERS[kind](dividend.number, divisor.number))
    if (divisor.number or 0) < 0:
        return _divided(kind, -dividend, -divisor) * (1 if kind == "floordiv" else -1)
    whole, rest = dividend.split(divisor)
    if rest == ZERO or (rest.number is not None and divisor.number is not None):
        return whole * (kind == "floordiv") + _ON_NUMBERS[kind](rest.number, divisor.number or 1)
    if kind == "floormod":
        return Atom(kind, (rest, divisor)).alone
    if rest == -ONE:
        return whole - 1
    for factors, count in rest.terms:
        if count == 1 and len(factors) == 1 and factors[0].kind == "floordiv":
            inner, by = factors[0].args
            return whole + ((rest - factors[0].alone) * by + inner) // (by * divisor)
    return whole + Atom(kind, (rest, divisor)).alone


def least(values: Iterable[Index]) -> Index:
    """The minimum. As a condition, it holds where all of them do."""
    return functools.reduce(functools.partial(operation, "min"), values)


def greatest(values: Iterable[Index]) -> Index:
    return functools.reduce(functools.partial(operation, "max"), values)


def offset_of(indices: Iterable[Index], shape: Iterable[Index]) -> Index:
    """The place of an element in row-major order."""
    offset = ZERO
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset
