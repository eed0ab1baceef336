"""Evaluates polynomials."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .value import Operand, Value, alternatives, fma, select

_LEADING = 2  # the first terms, which belong to no chain


class Polynomial(NamedTuple):
    variable: Value
    coefficients: list[float]  # lowest degree first

    @property
    def value(self) -> Value:
        return self.evaluate(_chains(len(self.coefficients)))

    def evaluate(self, chains: int) -> Value:
        return _evaluate(self.variable, chains, lambda t, degrees: horner(t, self.coefficients[degrees]))


def _chains(terms: int) -> int:
    """Horner's rule waits for each step, so a long polynomial is split into independent chains."""
    return 1 if terms < 8 else 2 if terms < 16 else 4


def horner(t: Value, coefficients: Sequence[Operand]) -> Value:
    """The polynomial with these coefficients, lowest degree first."""
    total = t.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, t, coefficient)
    return total


def _evaluate(t: Value, chains: int, chain: Callable[[Value, slice], Value]) -> Value:
    """`chain(u, degrees)` is the polynomial in u that has the coefficients of those degrees."""
    if chains == 1:
        return chain(t, slice(None))
    power = t * t if chains == 2 else (t * t) * (t * t)
    # The first terms are the large ones. Adding them last, one by one, keeps Horner's accuracy.
    first = [chain(t, slice(degree, degree + 1)) for degree in range(_LEADING)]
    return horner(t, [*first, *(chain(power, slice(_LEADING + i, None, chains)) for i in range(chains))])


def either(condition: Value, chosen: Polynomial, otherwise: Polynomial) -> Value:
    """One of two polynomials. Where selects are cheap, the same multiplications serve both."""

    def shared_chain(t: Value, degrees: slice) -> Value:
        a, b = chosen.coefficients[degrees], otherwise.coefficients[degrees]
        last = min(len(a), len(b)) - 1
        pairs = [select(condition, t.like(a[k]), b[k]) for k in range(last)]
        return horner(t, [*pairs, select(condition, horner(t, a[last:]), horner(t, b[last:]))])

    shorter, longer = sorted(len(part.coefficients) for part in (chosen, otherwise))
    chains = max(count for count in (1, 2, 4) if count == 1 or count <= min(_chains(longer), shorter - _LEADING))
    shared = _evaluate(select(condition, chosen.variable, otherwise.variable), chains, shared_chain)
    return alternatives(shared, select(condition, chosen.evaluate(chains), otherwise.evaluate(chains)))
