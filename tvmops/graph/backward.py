"""Reverse mode through sums, broadcasts and relabels. The rules for arithmetic are those of `te.gradient`.

An adjoint keeps the shape of the result that it came from, its *domain*, and is summed only where it must be. So the
backward pass of an elementwise chain is one more chain, with sums at its ends.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..scalar.formats import FORMATS, compute_dtype
from ..scalar.reverse import Adjoint, pull_back
from ..scalar.value import Value, constant, in_order, select
from . import nodes
from .shapes import joint

_MOST_DOMAINS = 4  # for one node. Each is propagated separately, so more could make a gradient quadratic in size


class Contribution(NamedTuple):
    """Part of a node's adjoint: `adjoint` broadcast to `domain`, and summed down to the node's shape."""

    adjoint: Adjoint
    domain: Value


def _summed(part: Contribution, shape: Value) -> Adjoint:
    (adjoint, domain), zero = part, part.adjoint.value.like(0.0)
    domain = joint(domain, shape)
    if domain.digest == shape.digest:
        return adjoint
    total = nodes.sum_down(adjoint.masked(), domain, shape)
    if adjoint.live is None:
        return Adjoint(total)
    return Adjoint(total, nodes.sum_down(select(adjoint.live, 1.0, zero), domain, shape) > 0.0)


def _total(contributions: Iterable[Contribution], shape: Value) -> Adjoint:
    return functools.reduce(Adjoint.plus, (_summed(each, shape) for each in contributions))


def _through_sum(node: Value, adjoint: Adjoint) -> Contribution:
    _, source, target = node.args
    if node.payload == "mean":
        adjoint = adjoint._replace(value=adjoint.value / nodes.count(source, target).astype(node.dtype))
    return Contribution(adjoint, source)


def _through_relabel(node: Value, adjoint: Adjoint) -> Contribution:
    (rule, undo), before = node.payload, node.args[1]

    def back(part: Value) -> Value:
        return part if part.op == "constant" else nodes.relabel(part, before, rule, not undo)

    live = None if adjoint.live is None else back(adjoint.live)
    return Contribution(Adjoint(back(adjoint.value), live), nodes.relabelled_shapes(node)[0])


def _through_mark(node: Value, adjoint: Adjoint) -> tuple[Value, Adjoint]:
    """A Python number has a mark for each precision. The float64 one passes its adjoint to the other, to sum once."""
    target = node.args[2 if len(node.args) > 2 else 0]
    return target, adjoint._replace(value=adjoint.value.astype(target.dtype))


def gradients(seeds: Sequence[tuple[Value, Contribution]], wanted: Sequence[Value]) -> list[Value]:
    """The gradient by each wanted node, from the adjoints of some results. It may need broadcasting to its shape."""
    roots = [*(root for root, _ in seeds), *wanted]
    ordered, shapes = in_order(roots, nodes.data_of), nodes.shapes_under(roots)
    found = {node.digest: constant(0.0, compute_dtype(node.dtype)) for node in wanted}
    active = set(found)
    for node in ordered:
        if node.dtype in FORMATS and any(arg.digest in active for arg in node.args):
            active.add(node.digest)
    pending: dict[str, dict[str, Contribution]] = {}

    def add(node: Value, new: Contribution) -> None:
        if node.digest in active:
            by_domain = pending.setdefault(node.digest, {})
            if earlier := by_domain.get(new.domain.digest):
                new = Contribution(earlier.adjoint.plus(new.adjoint), new.domain)
            by_domain[new.domain.digest] = new

    for root, seed in seeds:
        add(root, seed)
    for node in reversed(ordered):
        if not (received := pending.pop(node.digest, {}).values()):
            continue
        if node.digest in found:
            found[node.digest] = _total(received, shapes[node.digest]).masked()
        elif node.op in ("sum", "relabel"):
            through = _through_sum if node.op == "sum" else _through_relabel
            add(node.args[0], through(node, _total(received, shapes[node.digest])))
        else:
            shape = shapes[node.digest]
            few = received if len(received) <= _MOST_DOMAINS else [Contribution(_total(received, shape), shape)]
            for adjoint, domain in few:
                passed = [_through_mark(node, adjoint)] if node.op == "mark" else pull_back(node, adjoint, active)
                for operand, part in passed:
                    add(operand, Contribution(part, domain))
    return [found[node.digest] for node in wanted]
