"""Converts Python numbers to a graph's operands, and refuses those that an eager call would refuse."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from ..ops.signature import Orders
from ..scalar.formats import FLOATS
from ..scalar.value import Value, in_order
from . import nodes
from .derivatives import Derivative
from .graph import Graph, Operand, cached_per_graph
from .promotion import INTEGERS, as_number
from .tracer import clamped

Converter = Callable[[Any], Any]


def _checked(checks: Sequence[Converter], convert: Converter, number: Any) -> Any:
    for check in checks:
        check(number)
    return convert(number)


def _whole(number: Any) -> int:
    return clamped(int(number))


def orders_of(node: Value) -> Orders | None:
    """If the node is a function of an order, the orders that it takes."""
    signature = Derivative.of(node).signature if node.op == "primitive" else None
    return signature.orders if signature else None


def checks_of(graph: Graph) -> dict[int, dict[str, Converter]]:
    """An order must be in its function's domain, and an integer in the range of the type that it is computed in.

    They are listed by operand, and then by that function's or type's name.
    """
    found = defaultdict[int, dict[str, Converter]](dict)
    for node in in_order(graph.results):
        if node.op == "primitive":
            if (orders := orders_of(node)) and (order := nodes.under_casts(node.args[0])).op in nodes.OPERANDS:
                op = Derivative.of(node).op
                found[order.payload][op] = functools.partial(orders.check, op)
        elif node.op != "keeps":  # a diagonal may lie anywhere
            for operand in node.args:
                if operand.op == "number" and operand.dtype == "int64":
                    is_narrowed = node.op == "cast" and node.dtype in INTEGERS
                    for dtype in (node.dtype, "int64") if is_narrowed else ("int64",):
                        found[operand.payload][dtype] = functools.partial(as_number, dtype=dtype)
    return found


def _converter(operand: Operand, checks: Sequence[Converter]) -> Converter:
    convert: Converter = _whole if operand.is_number else functools.partial(as_number, dtype=operand.dtype)
    convert = float if operand.dtype in FLOATS else convert
    return functools.partial(_checked, checks, convert) if checks else convert


@cached_per_graph
def converters(graph: Graph) -> list[Converter]:
    """For each operand, the function that checks and converts a Python number given in its place."""
    checks = checks_of(graph)
    return [_converter(operand, list(checks[place].values())) for place, operand in enumerate(graph.operands)]
