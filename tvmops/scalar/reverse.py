"""Reverse-mode differentiation of a formula."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from .formats import FORMATS, compute_dtype
from .value import Primitive, Value, applied, constant, in_order, select


class Adjoint(NamedTuple):
    """A derivative that counts only where `live` holds.

    The branch of a select that is not taken may be NaN or infinite, so it is masked at the end, not multiplied by zero.
    """

    value: Value
    live: Value | None = None

    def masked(self) -> Value:
        return self.value if self.live is None else select(self.live, self.value, 0.0)

    def where(self, condition: Value) -> "Adjoint":
        return Adjoint(self.value, condition if self.live is None else self.live & condition)

    def plus(self, other: "Adjoint") -> "Adjoint":
        either = None if self.live is None or other.live is None else self.live | other.live
        return Adjoint(self.masked() + other.masked(), either)


def scaled(head: Value, slope: Value) -> Value:
    return slope if head.digest == head.like(1.0).digest else head * slope


def _converted(head: Value, dtype: str) -> Value:
    return constant(head.payload, dtype) if head.op == "constant" else head.astype(dtype)


# Each takes the node's adjoint (the head), the node and its operands, and gives the adjoint of each operand.
_RULES: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda head, y, a, b: (head, head),
    "sub": lambda head, y, a, b: (head, -head),
    "neg": lambda head, y, a: (-head,),
    "mul": lambda head, y, a, b: (scaled(head, b), scaled(head, a)),
    "fma": lambda head, y, a, b, c: (scaled(head, b), scaled(head, a), head),
    "div": lambda head, y, a, b: (head / b, -(head / b) * y),
    "abs": lambda head, y, a: (head * select(a > 0.0, 1.0, select(a < 0.0, -1.0, a)),),
    "cast": lambda head, y, a: (_converted(head, compute_dtype(a.dtype)),),
}


def pull_back(node: Value, adjoint: Adjoint, active: Container[str]) -> list[tuple[Value, Adjoint]]:
    """The adjoint that a node passes to each operand. Only those whose digests are `active` are sure to get one."""
    if node.op == "primitive":
        slopes = [
            (x, node.payload.slope(*node.args, position=i)) for i, x in enumerate(node.args) if x.digest in active
        ]
        return [(x, Adjoint(scaled(adjoint.value, slope), adjoint.live)) for x, slope in slopes]
    if node.op == "select":
        condition, chosen, otherwise = node.args
        return [(chosen, adjoint.where(condition)), (otherwise, adjoint.where(~condition))]
    if node.op not in _RULES:
        raise NotImplementedError(f"{node.op} has no derivative rule")
    parts = _RULES[node.op](adjoint.value, node, *node.args)
    return [(operand, Adjoint(part, adjoint.live)) for operand, part in zip(node.args, parts, strict=True)]


def adjoints(formula: Value, head: Adjoint, wanted: set[int]) -> dict[int, Adjoint]:
    """head * d formula / d parameter, for each wanted parameter on which the formula depends."""
    nodes = in_order([formula])
    active: set[str] = set()
    for node in nodes:
        depends = node.payload in wanted if node.op == "parameter" else any(arg.digest in active for arg in node.args)
        if depends and node.dtype in FORMATS:
            active.add(node.digest)
    pending, found = {formula.digest: head}, {}
    for node in reversed(nodes):
        if node.digest not in active or (adjoint := pending.pop(node.digest, None)) is None:
            continue
        if node.op == "parameter":
            found[node.payload] = adjoint
            continue
        for operand, part in pull_back(node, adjoint, active):
            pending[operand.digest] = pending[operand.digest].plus(part) if operand.digest in pending else part
    return found


def partial(primitive: Primitive, multi_index: Sequence[int], *args: Value) -> Value:
    """The derivative that is taken so many times by each argument."""

    def template(*parameters: Value) -> Value:
        formula, one = primitive(*parameters), Adjoint(parameters[0].like(1.0))
        for position, count in enumerate(multi_index):
            for _ in range(count):
                formula = adjoints(formula, one, {position}).get(position, Adjoint(one.value.like(0.0))).masked()
        return formula

    return applied(template, *args)
