"""How a formula states its intervals. `specialise.py` makes use of them; they never change a result."""

from collections.abc import Sequence
from typing import TypeVar

from .polynomial import Polynomial, either
from .value import Value, constant, in_order, rewrite, rewrite_all, select

ALWAYS = constant(True, "bool")
# The sizes that are ordinary, unless a function has a reason for narrower limits.
SMALLEST = {"float32": 2.0**-50, "float64": 2.0**-400}
LARGEST = {"float32": 2.0**50, "float64": 2.0**400}

_Result = TypeVar("_Result", Value, tuple[Value, ...])


def between(x: Value, low: float | None = None, high: float | None = None) -> Value:
    """Whether x is positive and of an ordinary size, or within the limits that are given."""
    return (x >= (low or SMALLEST[x.dtype])) & (x <= (high or LARGEST[x.dtype]))


def with_intervals(value: Value, conditions: Sequence[Value], ordinary: Value | None = None) -> Value:
    """Returns `value`, and tells the compiler that its work depends on which condition is the first to hold.

    `ordinary` holds for nearly all inputs that occur. It leaves out those that need special handling or that are of
    an extreme size, so that a target may send them to a slow path.
    """
    return Value("intervals", value.dtype, (value, ALWAYS if ordinary is None else ordinary, *conditions))


def without_intervals(formula: Value) -> Value:
    return rewrite(formula, lambda node: node.args[0] if node.op == "intervals" else node)


def shared(label: str, work: Value | Polynomial) -> Value:
    """A quotient or a polynomial in a piece of `piecewise`.

    If another piece has one of the same label, then where all pieces are evaluated the two take one division, or one
    run of multiplications. Both polynomials are then always summed in the order that `either` picks for them.
    """
    if isinstance(work, Polynomial):
        return Value("shared", work.variable.dtype, (work.variable,), (label, tuple(work.coefficients)))
    if work.op != "div":
        raise TypeError(f"only a quotient or a polynomial can be shared, not {work.op}")
    return Value("shared", work.dtype, work.args, (label, None))


def _shared_work(condition: Value, marks: Sequence[Value], operands: Sequence[Value]) -> Value:
    """Evaluates one `shared` node, or two at once: the first where the condition holds, the second elsewhere."""
    if marks[0].payload[1] is None:
        return select(condition, operands[0], operands[-2]) / select(condition, operands[1], operands[-1])
    polynomials = [Polynomial(t, list(mark.payload[1])) for mark, t in zip(marks, operands, strict=True)]
    return either(condition, *polynomials) if len(marks) == 2 else polynomials[0].value


def _merged(conditions: Sequence[Value], pieces: Sequence[Sequence[Value]]) -> list[list[Value]]:
    """The pieces, with what they have marked as shared done once."""
    marks: dict[str, list[Value]] = {}
    chooser: dict[str, Value] = {}
    for condition, piece in zip(conditions, pieces, strict=True):
        for mark in (node for node in in_order(piece) if node.op == "shared"):
            label = mark.payload[0]
            if len(marks.setdefault(label, [])) > 1 or chooser.get(label) is condition:
                raise ValueError(f"{label!r} may be shared by two pieces, and used once in each")
            marks[label].append(mark)
            chooser.setdefault(label, condition)

    def operands(node: Value) -> Sequence[Value]:
        return [arg for mark in marks[node.payload[0]] for arg in mark.args] if node.op == "shared" else node.args

    def rule(node: Value) -> Value:
        if node.op != "shared":
            return node
        return _shared_work(chooser[node.payload[0]], marks[node.payload[0]], node.args)

    done = iter(rewrite_all([value for piece in pieces for value in piece], rule, operands))
    return [[next(done) for _ in piece] for piece in pieces]


def piecewise(*pieces: tuple[Value, _Result], otherwise: _Result, ordinary: Value | None = None) -> _Result:
    """The result of the first piece whose condition holds. For `ordinary`, see `with_intervals`."""
    conditions: list[Value] = [piece[0] for piece in pieces]
    results: list[Value | tuple[Value, ...]] = [*(piece[1] for piece in pieces), otherwise]
    *chosen, values = _merged([*conditions, ALWAYS], [[each] if isinstance(each, Value) else each for each in results])
    for condition, piece in reversed(list(zip(conditions, chosen, strict=True))):
        values = [select(condition, a, b) for a, b in zip(piece, values, strict=True)]
    values = [with_intervals(value, conditions, ordinary) for value in values]
    return values[0] if isinstance(otherwise, Value) else tuple(values)
