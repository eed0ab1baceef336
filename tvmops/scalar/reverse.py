"""Reverse-mode differentiation of a formula."""

from collections.abc import Callable
from typing import NamedTuple

from .formats import FORMATS, compute_dtype
from .value import Value, in_order, select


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


def _scaled(head: Value, slope: Value) -> Value:
    return slope if head.digest == head.like(1.0).digest else head * slope


# From the head, the node and its operands, to the adjoint of each operand.
_RULES: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda head, y, a, b: (head, head),
    "sub": lambda head, y, a, b: (head, -head),
    "neg": lambda head, y, a: (-head,),
    "mul": lambda head, y, a, b: (_scaled(head, b), _scaled(head, a)),
    "div": lambda head, y, a, b: (head / b, -(head / b) * y),
    "abs": lambda head, y, a: (head * select(a > 0.0, 1.0, select(a < 0.0, -1.0, a)),),
    "cast": lambda head, y, a: (head.astype(compute_dtype(a.dtype)),),
    "primitive": lambda head, y, a: (_scaled(head, y.held.slope(a)),),
}


def _pull_back(node: Value, adjoint: Adjoint) -> list[tuple[Value, Adjoint]]:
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
        depends = node.held in wanted if node.op == "parameter" else any(arg.digest in active for arg in node.args)
        if depends and node.dtype in FORMATS:
            active.add(node.digest)
    pending, found = {formula.digest: head}, {}
    for node in reversed(nodes):
        if node.digest not in active or (adjoint := pending.pop(node.digest, None)) is None:
            continue
        if node.op == "parameter":
            found[node.held] = adjoint
            continue
        for operand, part in _pull_back(node, adjoint):
            pending[operand.digest] = pending[operand.digest].plus(part) if operand.digest in pending else part
    return found
