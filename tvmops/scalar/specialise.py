"""Specialises an expanded formula for its intervals, for any target.

What an interval settles is folded away, and each division and root whose operands are proved to be of moderate size is
marked IN_RANGE. Within its interval, a specialised formula gives the same bits as the whole one.
"""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple, TypeAlias

from .formats import FORMATS
from .intervals import ALWAYS, without_intervals
from .ranges import ANYTHING, Range, compared, range_of
from .value import Value, cached_by_digest, constant, in_order

IN_RANGE = "in range"
"""The payload of a `div` or `sqrt` whose operands are from 1 / RANGE to RANGE in size. A numerator may also be +0."""
RANGE = {"float32": 2.0**60, "float64": 2.0**480}

_CHOICES = ("select", "rarely", "lazily")
_MOST_CASES = 6  # unless one `with_intervals` alone has more
_MOST_GROWTH = 2.5  # the size of all the cases together, over that of the whole formula

Facts: TypeAlias = tuple[tuple[Value, bool], ...]
"""Conditions, and whether each holds."""


class Case(NamedTuple):
    condition: Value
    formula: Value


def _implied(node: Value, known: bool | Range) -> Iterator[tuple[str, bool | Range]]:
    """Given a node's truth or range, what follows for it and for the nodes under it, by digest."""
    yield node.digest, known
    args = node.args
    if isinstance(known, Range):
        if node.op == "abs":
            yield from _implied(args[0], Range(-known.high, known.high, known.nan))
        elif node.op == "select":  # a clamp that cannot have acted
            for chosen, limit, other in ((False, args[1], args[2]), (True, args[2], args[1])):
                if limit.op == "constant" and (limit.payload < known.low or limit.payload > known.high):
                    yield from _implied(args[0], chosen)
                    yield from _implied(other, known)
    elif node.op == "not":
        yield from _implied(args[0], not known)
    elif node.op == ("and" if known else "or"):
        for arg in args:
            yield from _implied(arg, known)
    elif node.op in ("lt", "le") and args[0].dtype in FORMATS:
        is_strict = (node.op == "lt") == known
        for x, limit, is_below in ((args[0], args[1], known), (args[1], args[0], not known)):
            if limit.op == "constant" and not math.isnan(limit.payload):
                end = math.nextafter(limit.payload, -inf if is_below else inf) if is_strict else limit.payload
                yield from _implied(x, Range(-inf, end, not known) if is_below else Range(end, inf, not known))


def _truth(node: Value) -> bool | None:
    return bool(node.payload) if node.op == "constant" else None


def _is_in_range(node: Value, args: Sequence[Range]) -> bool:
    if node.op not in ("div", "sqrt") or node.dtype not in RANGE:
        return False
    limit = RANGE[node.dtype]
    if not all(arg.is_finite and arg.largest <= limit for arg in args):
        return False
    if node.op == "sqrt":
        return args[0].low >= 1 / limit
    return min(max(args[0].smallest, args[0].gap), args[1].smallest) >= 1 / limit


class _Folding:
    """One pass over a formula under some facts. Its tables are keyed by the digests of the original nodes."""

    def __init__(self, formula: Value, facts: Facts, proved: frozenset[str] = frozenset()) -> None:
        self._proved = proved
        self._truths: dict[str, bool] = {}
        self._limits: dict[str, Range] = {}
        for digest, known in (each for condition, holds in facts for each in _implied(condition, holds)):
            if isinstance(known, Range):
                self._limits[digest] = self._limits.get(digest, ANYTHING).meet(known)
            else:
                self._truths[digest] = known
        self.folded: dict[str, Value] = {}
        self._ranges: dict[str, Range] = {}
        for node in in_order([formula]):
            self.folded[node.digest], bounds = self._fold(node)
            self._ranges[node.digest] = bounds.meet(self._limits.get(node.digest, ANYTHING))
        self.formula = self.folded[formula.digest]

    def _fold(self, node: Value) -> tuple[Value, Range]:
        args, ranges = [self.folded[x.digest] for x in node.args], [self._ranges[x.digest] for x in node.args]
        if node.dtype == "bool" and (outcome := self._outcome(node, args, ranges)) is not None:
            return constant(outcome, "bool"), ANYTHING
        if (place := self._only_operand(node, args)) is not None:
            return args[place], ranges[place]
        is_proved = node.digest in self._proved or _is_in_range(node, ranges)
        payload = IN_RANGE if is_proved else node.payload
        is_unchanged = payload is node.payload and tuple(args) == node.args
        folded = node if is_unchanged else Value(node.op, node.dtype, args, payload)
        if node.op in _CHOICES:
            return folded, ranges[1].join(ranges[2])
        return folded, ranges[0] if node.op in ("alternatives", "intervals") else range_of(node, ranges)

    def _outcome(self, node: Value, args: Sequence[Value], ranges: Sequence[Range]) -> bool | None:
        if node.digest in self._truths:
            return self._truths[node.digest]
        if node.op in ("lt", "le", "eq"):
            return compared(node.op, *ranges)
        if node.op == "is_nan":
            return None if ranges[0].nan else False
        if node.op == "not" and (holds := _truth(args[0])) is not None:
            return not holds
        return None

    @staticmethod
    def _only_operand(node: Value, args: Sequence[Value]) -> int | None:
        """If the node simplifies to one of its operands, the position of that operand."""
        if node.op in _CHOICES and (holds := _truth(args[0])) is not None:
            return 1 if holds else 2
        if node.op == "alternatives" and args[0].digest == args[1].digest:
            return 0
        if node.op in ("and", "or") and node.dtype == "bool":
            for place in (0, 1):
                if (holds := _truth(args[place])) is not None:
                    return 1 - place if holds == (node.op == "and") else place
        return None

    def unproved(self, formula: Value) -> set[str]:
        """The divisions and roots that count for the result, and that are not in range."""

        def operands(node: Value) -> Sequence[Value]:
            holds = _truth(self.folded[node.args[0].digest]) if node.op in _CHOICES else None
            return node.args if holds is None else (node.args[0], node.args[1 if holds else 2])

        nodes = in_order([formula], operands)
        return {x.digest for x in nodes if x.op in ("div", "sqrt") and self.folded[x.digest].payload != IN_RANGE}


def statements(formula: Value) -> list[Value]:
    """The `intervals` nodes that every element reaches, each after those that its conditions depend on."""

    def operands(node: Value) -> Sequence[Value]:
        if node.op in ("rarely", "lazily"):
            return node.args[:1] if node.op == "lazily" else node.args[::2]
        return node.args[1:] if node.op == "intervals" else () if node.op == "loop" else node.args

    return [node for node in in_order([formula], operands) if node.op == "intervals"]


def _split(facts: Facts, statement: Value) -> Iterator[Facts]:
    """The facts in each of a statement's intervals, except those that the facts rule out."""
    for condition in statement.args[2:]:
        holds = _truth(_Folding(condition, facts).formula)
        if holds:
            break
        if holds is None:
            yield (*facts, (condition, True))
            facts = (*facts, (condition, False))
    yield facts


def _all_of(conditions: Sequence[Value]) -> Value:
    return without_intervals(functools.reduce(operator.and_, conditions)) if conditions else ALWAYS


@cached_by_digest
def cases(formula: Value) -> list[Case]:
    """The formula for each interval. An element takes the first case whose condition holds; the last always does.

    Several statements of intervals are combined while the code stays within bounds. With none, there is one case.
    """
    size = len(in_order([formula]))
    chosen: list[tuple[Facts, Value]] = [((), without_intervals(formula))]
    for statement in statements(formula):
        parts = [part for facts, _ in chosen for part in _split(facts, statement)]
        if len(parts) > len(chosen) and (len(chosen) == 1 or len(parts) <= _MOST_CASES):
            formulas = [without_intervals(_Folding(formula, facts).formula) for facts in parts]
            distinct = {each.digest: each for each in formulas}.values()
            if sum(len(in_order([each])) for each in distinct) <= _MOST_GROWTH * size:
                chosen = list(zip(parts, formulas, strict=True))
    return [Case(_all_of([x for x, holds in facts if holds]), each) for facts, each in chosen]


def lean(formula: Value) -> Case:
    """The formula for ordinary inputs. It still evaluates all its intervals, and still states them.

    An operation that is marked IN_RANGE may be out of range for an element whose interval does not use its result.
    """
    conditions = []
    while statement := [each for each in statements(formula) if each.args[1].op != "constant"][:1]:
        conditions.append(statement[0].args[1])
        facts: Facts = ((conditions[-1], True),)
        unproved = (_Folding(formula, part).unproved(formula) for part in _split(facts, statement[0]))
        proved = {node.digest for node in in_order([formula]) if node.op in ("div", "sqrt")}.difference(*unproved)
        formula = _Folding(formula, facts, frozenset(proved)).formula
    return Case(_all_of(conditions), formula)
