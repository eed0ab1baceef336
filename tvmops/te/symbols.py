"""Between TVM's integer expressions and `Index`."""

import functools
import operator
from collections.abc import Callable, Mapping

from tvm import tirx

from ..scalar.formats import width
from .formula import Expr, branches_of, calls, dtype_of, name_of
from .indices import Atom, Index, greatest, least, operation

_RING = {tirx.Add: operator.add, tirx.Sub: operator.sub, tirx.Mul: operator.mul}
_OPERATIONS: dict[str, tuple[type, Callable[[Expr, Expr], Expr]]] = {
    "floordiv": (tirx.FloorDiv, tirx.floordiv),
    "floormod": (tirx.FloorMod, tirx.floormod),
    "min": (tirx.Min, tirx.min),
    "max": (tirx.Max, tirx.max),
    "and": (tirx.BitwiseAnd, operator.and_),
    "or": (tirx.BitwiseOr, operator.or_),
    "xor": (tirx.BitwiseXor, operator.xor),
    "shl": (tirx.LShift, operator.lshift),
    "shr": (tirx.RShift, operator.rshift),
}
_KINDS = {node: kind for kind, (node, _) in _OPERATIONS.items()}
# From a - b, the conditions that all hold where the comparison does.
_COMPARISONS: dict[type, Callable[[Index], list[Index]]] = {
    tirx.GE: lambda difference: [difference],
    tirx.GT: lambda difference: [difference - 1],
    tirx.LE: lambda difference: [-difference],
    tirx.LT: lambda difference: [-difference - 1],
    tirx.EQ: lambda difference: [difference, -difference],
}


class Symbols:
    """Names TVM's variables in the order of their first use, so that equal graphs get equal names."""

    def __init__(self) -> None:
        self._names: dict[Expr, str] = {}
        self.variables: dict[str, Expr] = {}

    def name(self, var: Expr) -> str:
        if var not in self._names:
            self._names[var] = f"v{len(self._names)}"
            self.variables[self._names[var]] = var
        return self._names[var]

    def fresh(self, hint: str) -> str:
        return self.name(tirx.Var(hint, "int64"))

    def read(self, expr: Expr) -> Index:
        """A truth value reads as 0 or 1."""
        kind, dtype = type(expr), dtype_of(expr)
        if isinstance(expr, tirx.IntImm):
            return Index.of(int(expr.value))
        if isinstance(expr, tirx.Var):
            return Index.of(self.name(expr))
        if dtype == "bool":
            return operation("select", least(self.conditions(expr)), 1, 0)
        if kind is tirx.Cast:
            value, half = self.read(expr.value), 0 if dtype.startswith("u") else 2 ** (width(dtype) - 1)
            return value if width(dtype) >= 32 else (value + half) % 2 ** width(dtype) - half
        if kind is tirx.BitwiseNot:
            return -self.read(expr.a) - 1
        if parts := branches_of(expr):
            return operation("select", least(self.conditions(parts[0])), *map(self.read, parts[1:]))
        if kind not in (*_RING, *_KINDS, tirx.Div, tirx.Mod):
            raise NotImplementedError(f"{name_of(expr)} is not supported in index arithmetic")
        a, b = self.read(expr.a), self.read(expr.b)
        if kind in (tirx.Div, tirx.Mod):
            towards_zero = operation("select", a if (b.number or 1) > 0 else -a, a // b, -(-a // b))
            return towards_zero if kind is tirx.Div else a - towards_zero * b
        if kind in (tirx.LShift, tirx.RShift) and (b.number or 0) > 0:
            return a * (1 << (b.number or 0)) if kind is tirx.LShift else a // (1 << (b.number or 0))
        return _RING[kind](a, b) if kind in _RING else operation(_KINDS[kind], a, b)

    def conditions(self, expr: Expr | None, negated: bool = False) -> list[Index]:
        """Conditions that all hold exactly where the expression does."""
        if expr is None:
            return []
        kind = type(expr)
        if kind in (tirx.Not, tirx.BitwiseNot):
            return self.conditions(expr.a, not negated)
        if calls(expr, "prim.likely"):
            return self.conditions(expr.args[0], negated)
        if kind in (tirx.And, tirx.BitwiseAnd, tirx.Or, tirx.BitwiseOr):
            a, b = self.conditions(expr.a, negated), self.conditions(expr.b, negated)
            return a + b if (kind in (tirx.And, tirx.BitwiseAnd)) != negated else [greatest([least(a), least(b)])]
        if kind in (tirx.NE, tirx.BitwiseXor):
            return self.conditions(tirx.EQ(expr.a, expr.b), not negated)
        if kind is tirx.Cast:
            return self.conditions(tirx.EQ(expr.value, tirx.const(0, dtype_of(expr.value))), not negated)
        if kind in _COMPARISONS:
            found = _COMPARISONS[kind](self.read(expr.a) - self.read(expr.b))
        elif parts := branches_of(expr):
            found = [operation("select", *(least(self.conditions(part)) for part in parts))]
        elif isinstance(expr, tirx.IntImm | tirx.Var):
            found = [self.read(expr) - 1]
        else:
            raise NotImplementedError(f"{name_of(expr)} is not supported in a condition on indices")
        return [greatest(-each - 1 for each in found)] if negated else found

    def write(self, index: Index, dtype: str = "int64") -> Expr:
        if len(index.names) == 1 and index == Index.of(name := min(index.names)):
            return self.variables[name].astype(dtype)
        return written(index, {name: self.variables[name].astype("int64") for name in index.names}).astype(dtype)


def written(index: Index, values: Mapping[str, Expr]) -> Expr:
    """An int64 expression, which is a vector if one of the values is."""

    def atom_written(atom: Atom) -> Expr:
        if not atom.args:
            return values[atom.kind]
        args = [written(arg, values) for arg in atom.args]
        if atom.kind == "select":
            return _selected(*args)
        return _OPERATIONS[atom.kind][1](*args)

    terms = [
        functools.reduce(operator.mul, [*map(atom_written, factors), tirx.const(count, "int64")])
        for factors, count in index.terms
    ]
    return functools.reduce(operator.add, terms) if terms else tirx.const(0, "int64")


def _selected(*parts: Expr) -> Expr:
    lanes = max(int(dtype_of(part).partition("x")[2] or 1) for part in parts)
    condition, chosen, otherwise = (
        part if lanes == 1 or "x" in dtype_of(part) else tirx.Broadcast(part, lanes) for part in parts
    )
    return tirx.Select(condition >= tirx.const(0, "int64"), chosen, otherwise)
