"""Reverse mode through sums, broadcasts and relabels. The rules for arithmetic are those of `te.gradient`.

An adjoint keeps the shape of the result that it came from, its *domain*, and is summed only where it must be. So the
backward pass of an elementwise chain is one more chain, with sums at its ends.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..scalar.formats import FORMATS, compute_dtype
from ..scalar.reverse import Adjoint, pull_back
from ..scalar.value import Value, constant, in_order, select
from . import nodes
from .shapes import joint

_MOST_DOMAINS = 4  # of one node. Each is a chain of its own, so more would make a deep graph's gradient quadratic


class Term(NamedTuple):
    """Part of a node's adjoint: `adjoint` broadcast to `domain`, and summed down to the node's shape."""

    adjoint: Adjoint
    domain: Value


def _summed(term: Term, shape: Value) -> Adjoint:
    (adjoint, domain), zero = term, term.adjoint.value.like(0.0)
    domain = joint(domain, shape)
    if domain.digest == shape.digest:
        return adjoint
    total = nodes.sum_down(adjoint.masked(), domain, shape)
    if adjoint.live is None:
        return Adjoint(total)
    return Adjoint(total, nodes.sum_down(select(adjoint.live, 1.0, zero), domain, shape) > 0.0)


def _total(terms: Iterable[Term], shape: Value) -> Adjoint:
    total, *rest = (_summed(term, shape) for term in terms)
    for part in rest:
        total = total.plus(part)
    return total


def _through_sum(node: Value, adjoint: Adjoint) -> Term:
    _, source, target = node.args
    if node.payload == "mean":
        adjoint = adjoint._replace(value=adjoint.value / nodes.count(source, target).astype(node.dtype))
    return Term(adjoint, source)


def _through_relabel(node: Value, adjoint: Adjoint) -> Term:
    def back(part: Value) -> Value:
        return (
            part if part.op == "constant" else nodes.relabel(part, node.args[1], node.payload[0], not node.payload[1])
        )

    live = None if adjoint.live is None else back(adjoint.live)
    return Term(Adjoint(back(adjoint.value), live), nodes.relabelled_shapes(node)[0])


def _through_mark(node: Value, adjoint: Adjoint) -> tuple[Value, Adjoint]:
    """The float64 of a number hands its adjoint to the mark of its float32, so that there is one sum."""
    target = node.args[2 if len(node.args) > 2 else 0]
    return target, adjoint._replace(value=adjoint.value.astype(target.dtype))


def gradients(heads: Sequence[tuple[Value, Term]], wanted: Sequence[Value]) -> list[Value]:
    """The gradient by each wanted node, from the adjoints of some results. It may need broadcasting to its shape."""
    roots = [*(root for root, _ in heads), *wanted]
    ordered, shapes = in_order(roots, nodes.data_of), nodes.shapes_under(roots)
    found = {node.digest: constant(0.0, compute_dtype(node.dtype)) for node in wanted}
    active = set(found)
    for node in ordered:
        if node.dtype in FORMATS and any(arg.digest in active for arg in node.args):
            active.add(node.digest)
    pending: dict[str, dict[str, Term]] = {}

    def add(node: Value, term: Term) -> None:
        if node.digest in active:
            terms = pending.setdefault(node.digest, {})
            earlier = terms.get(term.domain.digest)
            terms[term.domain.digest] = Term(earlier.adjoint.plus(term.adjoint), term.domain) if earlier else term

    for root, term in heads:
        add(root, term)
    for node in reversed(ordered):
        if not (terms := pending.pop(node.digest, {}).values()):
            continue
        if node.digest in found:
            found[node.digest] = _total(terms, shapes[node.digest]).masked()
        elif node.op in ("sum", "relabel"):
            through = _through_sum if node.op == "sum" else _through_relabel
            add(node.args[0], through(node, _total(terms, shapes[node.digest])))
        else:
            shape = shapes[node.digest]
            for adjoint, domain in terms if len(terms) <= _MOST_DOMAINS else [Term(_total(terms, shape), shape)]:
                passed = [_through_mark(node, adjoint)] if node.op == "mark" else pull_back(node, adjoint, active)
                for operand, part in passed:
                    add(operand, Term(part, domain))
    return [found[node.digest] for node in wanted]
