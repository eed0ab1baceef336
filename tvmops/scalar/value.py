"""Formulas as graphs of IEEE operations. Nothing here is ever reordered, contracted or simplified."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

from .formats import FORMATS, GRADES, HALVES, Format, width

Operand: TypeAlias = "Value | float | Fraction"
Rule: TypeAlias = "Callable[..., Value] | None"
_Result = TypeVar("_Result")


class Value:
    """One node: an operation, its result type, its operands, and its payload, such as a literal or a primitive."""

    __slots__ = ("args", "digest", "dtype", "op", "payload")

    def __init__(self, op: str, dtype: str, args: Sequence[Value] = (), payload: Any = None) -> None:
        self.op, self.dtype, self.args, self.payload = op, dtype, tuple(args), payload
        # Equal digests mean equal computations: they share work in a kernel and key the build cache.
        text = " ".join([op, dtype, repr(payload), *(arg.digest for arg in args)])
        self.digest: str = hashlib.blake2b(text.encode(), digest_size=16).hexdigest()

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    def like(self, other: Operand) -> Value:
        """A number as a constant of this value's type."""
        if not isinstance(other, Value):
            return constant(other, self.dtype)
        if other.dtype != self.dtype:
            raise TypeError(f"cannot combine {self.dtype} with {other.dtype}")
        return other

    def _with(self, op: str, other: Operand, dtype: str | None = None) -> Value:
        return Value(op, dtype or self.dtype, (self, self.like(other)))

    def __add__(self, other: Operand) -> Value:
        return self._with("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._with("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._with("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._with("div", other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self._with("and", other)

    def __or__(self, other: Operand) -> Value:
        return self._with("or", other)

    def __xor__(self, other: Operand) -> Value:
        # TVM would compare vectors of bool as floats.
        return (self | other) & ~(self & other) if self.dtype == "bool" else self._with("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self._with("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self._with("shr", other)

    def __lt__(self, other: Operand) -> Value:
        return self._with("lt", other, "bool")

    def __le__(self, other: Operand) -> Value:
        return self._with("le", other, "bool")

    def __gt__(self, other: Operand) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.like(other) <= self

    def equals(self, other: Operand) -> Value:
        return self._with("eq", other, "bool")

    def __invert__(self) -> Value:
        return Value("not", self.dtype, (self,))

    def __neg__(self) -> Value:
        return Value("neg", self.dtype, (self,))

    def __abs__(self) -> Value:
        return Value("abs", self.dtype, (self,))

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use select() or rarely()")

    __radd__, __rmul__ = __add__, __mul__

    def astype(self, dtype: str) -> Value:
        """The nearest value of another type. Integers wrap."""
        return self if dtype == self.dtype else Value("cast", dtype, (self,))

    def view(self, dtype: str) -> Value:
        """The same bits as another type."""
        return self if dtype == self.dtype else Value("view", dtype, (self,))

    @property
    def bits(self) -> Value:
        return self.view(f"uint{width(self.dtype)}")


@dataclass(frozen=True, eq=False)
class Primitive:
    """A function that differentiation sees whole. Its formula is expanded only when a kernel is generated."""

    name: str
    formula: Callable[..., Value]
    """Given the arguments, which share one type, and then the grade."""
    derivative: Rule | tuple[Rule, ...] = None
    """Given the arguments. With several arguments, one rule for each, or for each of the last few."""
    half: str | None = None  # the half type that the result will be rounded to, for which shorter fits will do

    def __call__(self, *args: Value) -> Value:
        return Value("primitive", args[0].dtype, _alike(*args), self)

    def __repr__(self) -> str:
        return f"{self.name}:{self.half}" if self.half else self.name

    def rules(self, arity: int) -> tuple[Rule, ...]:
        """The derivative's rule for each argument."""
        rules = self.derivative if isinstance(self.derivative, tuple) else (self.derivative,) * arity
        return (None,) * (arity - len(rules)) + rules

    def slope(self, *args: Value, position: int = -1) -> Value:
        """The partial derivative by the argument at `position`."""
        if (rule := self.rules(len(args))[position]) is None:
            by = f" for its argument {position % len(args)}" * (len(args) > 1)
            raise NotImplementedError(f"{self.name} has no derivative rule{by}")
        return applied(lambda *xs: bound_for(self.half or xs[0].dtype, rule(*xs)), *args)

    def expand(self, *args: Value) -> Value:
        template = expansion(self.formula, self.half, args[0].dtype, len(args))
        return substitute(template, dict(enumerate(args)))


@functools.cache
def with_all_partials(name: str, formula: Callable[..., Value], by_x: int = 0, by_y: int = 0) -> Primitive:
    """A function of (x, y), where `formula(by_x, by_y, x, y, grade)` is its derivative so many times by each."""

    def rule(by_x: int, by_y: int) -> Rule:
        return lambda x, y: with_all_partials(name, formula, by_x, by_y)(x, y)

    label = f"{name}_{by_x}_{by_y}" if by_x or by_y else name
    return Primitive(label, functools.partial(formula, by_x, by_y), (rule(by_x + 1, by_y), rule(by_x, by_y + 1)))


@functools.lru_cache(maxsize=128)
def expansion(formula: Callable[..., Value], half: str | None, dtype: str, arity: int) -> Value:
    """A primitive's formula on placeholders. One kernel asks for it many times over."""
    return expand(formula(*(parameter(position, dtype) for position in range(arity)), GRADES[half or dtype]))


def parameter(position: int, dtype: str) -> Value:
    return Value("parameter", dtype, payload=position)


def constant(number: float | Fraction, dtype: str) -> Value:
    if dtype not in FORMATS:
        return Value("constant", dtype, payload=int(number))
    return Value("constant", dtype, payload=FORMATS[dtype].round(number) if math.isfinite(number) else float(number))


def _alike(*operands: Operand) -> list[Value]:
    typed = next(operand for operand in operands if isinstance(operand, Value))
    return [typed.like(operand) for operand in operands]


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once."""
    args = _alike(a, b, c)
    return Value("fma", args[0].dtype, args)


def square_root(x: Value) -> Value:
    return Value("sqrt", x.dtype, (x,))


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """Both sides are computed; the one not chosen has no effect, even if it is NaN."""
    a, b = _alike(chosen, otherwise)
    return a if a.digest == b.digest else Value("select", a.dtype, (condition, a, b))


def rarely(condition: Value, rare: Operand, usual: Value) -> Value:
    """Like select, but `rare` is computed only for vectors in which some lane needs it."""
    return Value("rarely", usual.dtype, (condition, usual.like(rare), usual))


def lazily(condition: Value, costly: Operand, otherwise: Value) -> Value:
    """Like rarely, for a case that is common: the branch stays in the main loop, and takes whole vectors."""
    return Value("lazily", otherwise.dtype, (condition, otherwise.like(costly), otherwise))


def repeat(
    name: str, limit: int, initial: Sequence[Value], going: Callable[..., Value], step: Callable[..., Sequence[Value]]
) -> list[Value]:
    """The state after `while going(*state): state = step(*state)`, for at most `limit` turns.

    Each lane stops by itself. No part of the state may be a bool, and a loop inside another needs another name.
    """
    state = [Value("carried", value.dtype, payload=(name, i)) for i, value in enumerate(initial)]
    following = [value.like(moved) for value, moved in zip(state, step(*state), strict=True)]
    loop = Value("loop", initial[0].dtype, (*initial, going(*state), *following), (name, limit))
    return [Value("final", value.dtype, (loop,), i) for i, value in enumerate(initial)]


def alternatives(fewer_multiplies: Value, fewer_selects: Value) -> Value:
    """Two ways to the same bits. Each target takes the one that is cheaper for it."""
    return Value("alternatives", fewer_selects.dtype, (fewer_multiplies, fewer_selects))


def is_nan(x: Value) -> Value:
    return Value("is_nan", "bool", (x,))


def at_most(x: Value, limit: float) -> Value:
    """The smaller of the two; NaN stays NaN."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Value | float) -> Value:
    """The larger of the two; NaN stays NaN."""
    return select(x < limit, limit, x)


def flip_sign(x: Value, bits: Value) -> Value:
    """x, negated where the top bit of `bits` is set."""
    return (x.bits ^ (bits & x.format.sign_mask)).view(x.dtype)


def in_order(roots: Iterable[Value], operands: Callable[[Value], Sequence[Value]] = lambda v: v.args) -> list[Value]:
    """Every distinct node under the roots, operands first."""
    ordered: dict[str, Value] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        value, visited = pending.pop()
        if visited:
            ordered.setdefault(value.digest, value)
        elif value.digest not in ordered:
            pending += [(value, True), *((arg, False) for arg in reversed(operands(value)))]
    return list(ordered.values())


def cached_by_digest(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """For a function of a formula and any hashable values. Schedules and the compiler ask of one formula many times."""
    known: dict[Any, _Result] = {}

    def cached(formula: Value, *others: Any) -> _Result:
        if (key := (formula.digest, others)) not in known:
            known[key] = function(formula, *others)
        return known[key]

    return cached


def usual_operands(node: Value) -> Sequence[Value]:
    """For `in_order`, to leave out the rare paths."""
    return node.args[::2] if node.op == "rarely" else node.args


def rewrite_all(
    roots: Sequence[Value],
    rule: Callable[[Value], Value],
    operands: Callable[[Value], Sequence[Value]] = lambda v: v.args,
) -> list[Value]:
    """Rebuild a graph from the leaves up, passing each node through `rule`."""
    done: dict[str, Value] = {}
    for value in in_order(roots, operands):
        args = tuple(done[arg.digest] for arg in operands(value))
        done[value.digest] = rule(value if args == value.args else Value(value.op, value.dtype, args, value.payload))
    return [done[root.digest] for root in roots]


def rewrite(root: Value, rule: Callable[[Value], Value]) -> Value:
    return rewrite_all([root], rule)[0]


def substitute(root: Value, arguments: Mapping[int, Value]) -> Value:
    return rewrite(root, lambda value: arguments[value.payload] if value.op == "parameter" else value)


def applied(function: Callable[..., Value], *args: Value) -> Value:
    """`function(*args)`, made on placeholders, so that its cost does not grow with what lies under the arguments."""
    template = function(*(parameter(position, arg.dtype) for position, arg in enumerate(args)))
    return substitute(template, dict(enumerate(args)))


def expand(root: Value) -> Value:
    """Replace every primitive by its formula."""
    return rewrite(root, lambda value: value.payload.expand(*value.args) if value.op == "primitive" else value)


def bound_for(dtype: str, root: Value) -> Value:
    """The same graph, with fits that are good enough for a result of that type."""
    if dtype not in HALVES:
        return root
    return rewrite(root, lambda v: replace(v.payload, half=dtype)(*v.args) if v.op == "primitive" else v)
