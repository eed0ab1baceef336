"""Carries formulas through TVM as opaque calls, since its simplifier treats floats as real numbers.

`wrap` turns a formula into a call of one registered operator, whose arguments are the formula's key and its leaves.
`Lifter` goes the other way, for any tensor expression. Halves are float32 inside a formula.
"""

import hashlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tvm
import tvm_ffi
from tvm import tirx

from ..ops import OPERATORS
from ..ops.absolute import absolute
from ..scalar.formats import FORMATS, compute_dtype, width
from ..scalar.intervals import without_intervals
from ..scalar.power import power
from ..scalar.value import Value, applied, bound_for, constant, expand, in_order, is_nan, parameter, select, substitute
from .logistic import sigmoid, tanh

Expr: TypeAlias = Any  # TVM's Python classes carry no types that a checker could use

FORMULA_OP = "tvmops.formula"
tvm.ir.register_op_attr(FORMULA_OP, "TCallEffectKind", tirx.CallEffectKind.Pure.value)
tvm.ir.register_op_attr(FORMULA_OP, "TVectorizable", True)
tvm.ir.register_op_attr(FORMULA_OP, "TScriptPrinterName", "formula")

_FORMULAS: dict[str, Value] = {}
_MOST_OPERATIONS_COPIED = 600


def dtype_of(expr: Expr) -> str:
    return str(expr.ty.dtype)


def lane_dtype_of(expr: Expr) -> str:
    return dtype_of(expr).partition("x")[0]


def as_expression(value: Any) -> Expr:
    """A real expression, for the lazy objects that TVM gives for a load and for some comparisons."""
    return value.asobject() if hasattr(value, "asobject") else value


def calls(expr: Expr, name: str) -> bool:
    return isinstance(expr, tvm.ir.Call) and getattr(expr.op, "name", None) == name


def nodes_of(root: Any, kind: Any) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def replace_vars(root: Any, pairs: Sequence[tuple[Expr, Expr]]) -> Any:
    return tvm_ffi.structural_map(root, (tirx.Var, lambda var: next((b for a, b in pairs if a.same_as(var)), var)))


def together(formulas: Sequence[Value]) -> Value:
    """One node whose operands are the formulas, so that a pass over it does their common work once."""
    return Value("results", "uint32", formulas)


def renumber_parameters(formula: Value) -> tuple[Value, list[int]]:
    """With no gaps among its parameters' positions. The list has the position that each had before."""
    used = sorted((node for node in in_order([formula]) if node.op == "parameter"), key=lambda node: node.payload)
    numbers = {node.payload: parameter(i, node.dtype) for i, node in enumerate(used)}
    return substitute(formula, numbers), [node.payload for node in used]


def wrap_all(formulas: Sequence[Value], leaves: Sequence[Expr], dtypes: Sequence[str]) -> list[Expr]:
    """A call for each formula, whose parameters are positions in `leaves`. The calls all take the same leaves."""
    renumbered, used = renumber_parameters(together(formulas))
    # A key covers the coefficients too, so whatever is keyed by the expression notices a new fit.
    # It leaves out the intervals, which change no result, so that a tuning record outlives a change to them.
    expanded = without_intervals(expand(renumbered))
    names, wrapped = dict.fromkeys(repr(node.payload) for node in in_order(formulas) if node.op == "primitive"), []
    for formula, arithmetic, dtype in zip(renumbered.args, expanded.args, dtypes, strict=True):
        key = " ".join([*names, hashlib.sha256((formula.digest + arithmetic.digest).encode()).hexdigest()[:24]])
        _FORMULAS[key] = formula
        wrapped.append(tirx.call_intrin(dtype, FORMULA_OP, key, *(leaves[position] for position in used)))
    return wrapped


def wrap(formula: Value, leaves: Sequence[Expr], dtype: str) -> Expr:
    return wrap_all([formula], leaves, [dtype])[0]


def unwrap(call: Expr) -> tuple[Value, list[Expr]]:
    key, *leaves = call.args
    return _FORMULAS[key.value], leaves


def stores_of(block: Any) -> list[Expr]:
    """A kernel's block has one for each component of its results. Their values come from one `wrap_all`."""
    return list(block.body.seq) if isinstance(block.body, tirx.SeqStmt) else [block.body]


def working_bytes(*formulas: Value) -> int:
    """The size of the widest type that they compute in, which decides how many lanes fill a register."""
    return max(width(node.dtype) for node in in_order(formulas)) // 8


def operations_in(*formulas: Value) -> int:
    return sum(bool(node.args) for node in in_order(formulas))


def is_very_long(*expanded: Value) -> bool:
    """Whether their arithmetic dwarfs their loads, so that a second copy would only slow the compiler down."""
    return operations_in(*expanded) > _MOST_OPERATIONS_COPIED or any(node.op == "loop" for node in in_order(expanded))


def one_or_each(vector: Any, index: Expr) -> Expr:
    """`vector[index]`, or its only element if its length turns out to be 1. Both are loaded at full speed."""
    zero = tirx.const(0, dtype_of(index))
    return vector(tirx.Select(tirx.EQ(vector.shape[0], zero + 1), zero, index))


def if_else(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """Only one of the two is computed."""
    return tirx.call_intrin(chosen.ty, "prim.if_then_else", condition, chosen, otherwise)


def guarded(guard: Expr | None, load: Expr) -> Expr:
    """A load that happens only where the guard holds, and is zero elsewhere."""
    return load if guard is None else if_else(guard, load, tirx.const(0, dtype_of(load)))


def split_guard(leaf: Expr) -> tuple[Expr | None, Expr]:
    return (leaf.args[0], leaf.args[1]) if calls(leaf, "prim.if_then_else") else (None, leaf)


def is_load(expr: Expr) -> bool:
    return calls(expr, "te.tensor_load")


def name_of(expr: Expr) -> str:
    return str(getattr(getattr(expr, "op", None), "name", type(expr).__name__))


def branches_of(expr: Expr) -> Sequence[Expr]:
    """The condition and the two values of a Select or an if_then_else; otherwise nothing."""
    if isinstance(expr, tirx.Select):
        return expr.condition, expr.true_value, expr.false_value
    return tuple(expr.args) if calls(expr, "prim.if_then_else") else ()


def _is_index(expr: Expr) -> bool:
    """Whether it is integer arithmetic on indices and sizes, which TVM may simplify as it likes."""
    if dtype_of(expr) in FORMATS or (hasattr(expr, "a") and dtype_of(expr.a) in FORMATS):
        return False
    sources = nodes_of(expr, (tvm.ir.Call, tirx.Cast, tirx.FloatImm, tirx.Var))
    return not any(is_load(node) or calls(node, FORMULA_OP) or dtype_of(node) in FORMATS for node in sources)


def both(a: Expr | None, b: Expr | None) -> Expr | None:
    """The conjunction of two conditions, of which None is always true."""
    return b if a is None else a if b is None else tirx.And(a, b)


def split_condition(condition: Expr) -> tuple[Expr | None, Expr | None]:
    """Splits a conjunction into the part on indices alone, and the part on values."""
    if _is_index(condition):
        return condition, None
    if not isinstance(condition, tirx.And | tirx.BitwiseAnd):
        return None, condition
    on_indices, on_values = zip(split_condition(condition.a), split_condition(condition.b), strict=True)
    return both(*on_indices), both(*on_values)


def maximum(a: Value, b: Value) -> Value:
    """NaN if either is, and b at a tie."""
    return select((a > b) | is_nan(a) if a.dtype in FORMATS else a > b, a, b)


def minimum(a: Value, b: Value) -> Value:
    return select((a < b) | is_nan(a) if a.dtype in FORMATS else a < b, a, b)


def _quotient(a: Value, b: Value) -> Value:
    """An integer division by zero would trap, even in a lane or a branch that does not count."""
    return a / (b if b.dtype in FORMATS else select(b.equals(0), 1, b))


_BINARY: dict[type, Callable[[Value, Value], Value]] = {
    tirx.Add: operator.add,
    tirx.Sub: operator.sub,
    tirx.Mul: operator.mul,
    tirx.Div: _quotient,
    tirx.Min: minimum,
    tirx.Max: maximum,
    tirx.LT: operator.lt,
    tirx.LE: operator.le,
    tirx.GT: operator.gt,
    tirx.GE: operator.ge,
    tirx.EQ: Value.equals,
    tirx.NE: lambda a, b: ~a.equals(b),
    tirx.And: operator.and_,
    tirx.Or: operator.or_,
    tirx.BitwiseAnd: operator.and_,
    tirx.BitwiseOr: operator.or_,
    tirx.BitwiseXor: operator.xor,
}
_PRIMITIVES = {
    f"tirx.{name}": op.signature.real.primitives[0]
    for name, op in OPERATORS.items()
    if len(op.signature.real.primitives) == 1
}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "tirx.fabs": absolute,
    "tirx.isnan": is_nan,
    "tirx.pow": lambda x, y: x * x if y.digest == y.like(2.0).digest else power(x, y),
    "tirx.sigmoid": sigmoid,
    "tirx.tanh": tanh,
    "prim.likely": lambda condition: condition,
}


def apply(function: Callable[..., Value], args: Sequence[Value], dtype: str) -> Value:
    """`function(*args)`, with the fits that a result of `dtype` needs."""
    return applied(lambda *xs: bound_for(dtype, function(*xs)), *args)


def _operands(expr: Expr) -> Sequence[Expr]:
    """The operands that are evaluated whenever the expression is."""
    if is_load(expr) or branches_of(expr) or _is_index(expr):
        return ()
    if isinstance(expr, tvm.ir.Call):
        return unwrap(expr)[1] if calls(expr, FORMULA_OP) else list(expr.args)
    if isinstance(expr, tirx.Cast | tirx.Not | tirx.BitwiseNot):
        return [expr.value if isinstance(expr, tirx.Cast) else expr.a]
    return [expr.a, expr.b] if type(expr) in _BINARY else ()


class Lifter:
    """Reads expressions as formulas over shared leaves: loads, guarded loads, scalars and index arithmetic."""

    def __init__(self) -> None:
        self.leaves: list[Expr] = []
        self._tensors: dict[Any, Any] = {}  # TVM makes a new handle each time it names a stage's output
        self._lifted: dict[Expr | None, dict[Expr, Value]] = {}  # by guard

    def leaf(self, expr: Expr) -> Value:
        known = (i for i, leaf in enumerate(self.leaves) if tvm.ir.prim.expr_deep_equal(leaf, expr))
        position = next(known, len(self.leaves))
        if position == len(self.leaves):
            self.leaves.append(expr)
        return parameter(position, compute_dtype(dtype_of(expr)))

    def lift(self, expr: Expr, guard: Expr | None = None) -> Value:
        """`guard` is the index condition under which `expr` is reached; without it a load may be out of bounds."""
        expr = as_expression(expr)
        lifted, pending = self._lifted.setdefault(guard, {}), [expr]
        while pending:
            operands = _operands(pending[-1])
            if missing := [operand for operand in operands if operand not in lifted]:
                pending += reversed(missing)
            elif (node := pending.pop()) not in lifted:
                lifted[node] = self._node(node, [lifted[operand] for operand in operands], guard)
        return lifted[expr]

    def _node(self, expr: Expr, args: list[Value], guard: Expr | None) -> Value:
        dtype = dtype_of(expr)
        if isinstance(expr, tirx.FloatImm | tirx.IntImm):
            return constant(expr.value, compute_dtype(dtype))
        if is_load(expr):
            if not all(map(_is_index, expr.args[1:])):
                raise NotImplementedError("an index that is read from a tensor or computed in floats is not supported")
            tensor, *indices = expr.args
            return self.leaf(guarded(guard, self._tensors.setdefault(tensor.op, tensor)(*indices)))
        if isinstance(expr, tirx.Let):
            return self.lift(replace_vars(expr.body, [(expr.var, expr.value)]), guard)
        if isinstance(expr, tirx.Var) or _is_index(expr):
            return self.leaf(expr)
        if calls(expr, FORMULA_OP):
            return substitute(unwrap(expr)[0], dict(enumerate(args)))
        if parts := branches_of(expr):
            return self._branch(*parts, guard=guard)
        if isinstance(expr, tirx.Cast):
            return ~args[0].equals(0) if dtype == "bool" else args[0].astype(dtype).astype(compute_dtype(dtype))
        if isinstance(expr, tirx.Not | tirx.BitwiseNot):
            return ~args[0]
        if type(expr) in _BINARY:
            return _BINARY[type(expr)](*args)
        if (name := name_of(expr)) in _FUNCTIONS:
            return _FUNCTIONS[name](*args)
        if name in _PRIMITIVES:
            return apply(_PRIMITIVES[name], args, dtype)
        raise NotImplementedError(f"{name} is not supported in a tensor expression")

    def _branch(self, *parts: Expr, guard: Expr | None) -> Value:
        condition, chosen, otherwise = parts
        on_indices, on_values = split_condition(condition)
        taken = both(guard, on_indices)
        if on_values is not None:
            holds = self.lift(on_values, taken)
            holds = holds if on_indices is None else self.lift(on_indices) & holds
            return select(holds, self.lift(chosen, taken), self.lift(otherwise, guard))
        first, second = self.lift(chosen, taken), self.lift(otherwise, both(guard, tirx.Not(condition)))
        if is_load(chosen) and second.digest == second.like(0).digest:
            return first  # a guarded load is zero already
        return select(self.lift(condition), first, second)
