"""Which features a function uses. pandas, xarray, masked arrays and matrices give some of them other meanings."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..scalar.value import in_order
from .graph import Graph


class Traits(NamedTuple):
    """The defaults are for a function of which only the graph is known."""

    is_transformed: bool = True
    """Whether it can run only as a graph, and not an operation at a time on the arrays themselves."""
    has_arithmetic: bool = True
    divides: bool = False
    """Whether it has / or **."""
    has_methods: bool = False
    """Whether it has x.sum() or x.mean()."""
    has_axes: bool = False
    """Whether it takes an axis by its position, other than to map it."""
    is_mapped: bool = False
    has_several_results: bool = False
    splits_complex: bool = False
    """Whether it has conj, real, imag or abs of a complex value, and so is not holomorphic."""


def traits_of(graph: Graph, steps: Sequence[tuple[Any, ...]] | None = None) -> Traits:
    ordered = in_order(graph.results)
    rules = {node.payload[0] for node in ordered if node.op == "renamed"}
    picks_axes = any(node.op == "keeps" or (node.op == "collapsed" and node.payload is not None) for node in ordered)
    traits = Traits(
        has_axes=picks_axes or bool(rules - {"enter", "leave"}),
        is_mapped="enter" in rules,
        has_several_results=len(graph.results) > 1,
    )
    if steps is None:
        return traits
    # A step's first option may say what it does: the operator of a `+=`, a method's name, or a loaded function.
    named: list[Any] = [each for f, options, *_ in steps for each in (f, *options[:1])]
    inner = [each.traits for each in named if isinstance(getattr(each, "traits", None), Traits)]
    return traits._replace(
        is_transformed=any(count is not None for *_, count in steps),
        has_arithmetic=bool(inner) or any(getattr(f, "__module__", None) == operator.add.__module__ for f in named),
        divides=any(f is operator.truediv or f is operator.pow for f in named) or any(x.divides for x in inner),
        has_methods=any(type(f) is str and f in ("sum", "mean") for f in named) or any(x.has_methods for x in inner),
    )
