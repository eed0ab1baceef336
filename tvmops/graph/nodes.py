"""What a graph holds beyond the operations of a formula.

parameter  an array operand                   number   an operand that is a Python number
sum        (x, from, to): sums x down         count    (from, to): how many terms each such sum has
spread     (x, shape): a result               relabel  (x, shape): applies a rule to that shape's axes, or undoes it
keeps      (k, shape): a triangle's mask      mark     (x): what a gradient is taken by
"""

import functools
from collections.abc import Callable, Iterable, Sequence

from ..ops import OPERATORS, Triangle
from ..scalar.formats import GRADES, HALVES, Grade
from ..scalar.power import power
from ..scalar.reverse import partial
from ..scalar.value import Primitive, Value, bound_for, in_order, lazily, parameter
from . import shapes
from .shapes import SHAPE, Rule

OPERANDS = ("parameter", "number")

# Where the operands of minimum or maximum are equal, each gets half of the gradient.
_TIE = Primitive("tie", lambda a, b, grade: a, (lambda a, b: a.like(0.5),) * 2)


SINGLE = "/single"
"""After the name of a function of an order: rounded to float32, and computed in it if it holds the order."""


def _in_single_if_exact(function: Callable[..., Value], order: Value, x: Value) -> Value:
    narrow = order.astype("float32")
    exact = narrow.astype(order.dtype).equals(order)
    single = lazily(exact, function(narrow, x.astype("float32")), narrow)
    return lazily(~exact, function(order, x).astype("float32"), single).astype(x.dtype)


@functools.cache
def derivative(op: str, orders: tuple[int, ...]) -> Primitive:
    """A partial derivative as one node, so that a graph is stored by names, and can be matched with a kernel."""
    operator = OPERATORS.get(op.removesuffix(SINGLE))
    base = operator.primitive if operator and not isinstance(operator, Triangle) else {"power": power, "tie": _TIE}[op]
    partial(base, orders, *(parameter(i, "float64") for i in range(len(orders))))  # a missing rule raises now

    def formula(*arguments: Value | Grade) -> Value:
        values = [value for value in arguments if isinstance(value, Value)]
        dtype = next(dtype for dtype, grade in GRADES.items() if grade == arguments[-1])
        if op.endswith(SINGLE):
            return _in_single_if_exact(functools.partial(partial, base, orders), *values)
        return bound_for(dtype, partial(base, orders, *values))

    def by(position: int, *values: Value) -> Value:
        return derivative(op, tuple(count + (i == position) for i, count in enumerate(orders)))(*values)

    rules = tuple(functools.partial(by, position) for position in range(len(orders)))
    return Primitive(" ".join(map(str, (op, *orders))), formula, rules)


def parse_derivative(name: str) -> tuple[str, tuple[int, ...]]:
    op, *orders = name.split()
    return op, tuple(map(int, orders))


def without_rule(node: Value) -> list[Value]:
    """The arguments of a primitive that it cannot be differentiated by."""
    found = []
    for position, argument in enumerate(node.args):
        try:
            node.payload.derivative[position](*node.args)
        except NotImplementedError:
            found.append(argument)
    return found


def sum_down(x: Value, source: Value, target: Value, mean: bool = False) -> Value:
    return Value("sum", x.dtype, (x, source, target), "mean" if mean else "sum")


def count(source: Value, target: Value) -> Value:
    return Value("count", "int64", (source, target))


def spread(x: Value, shape: Value) -> Value:
    return Value("spread", x.dtype, (x, shape))


def relabel(x: Value, before: Value, rule: Rule, undo: bool = False) -> Value:
    return Value("relabel", x.dtype, (x, before), (rule, undo))


def relabelled_shapes(node: Value) -> tuple[Value, Value]:
    """The shape that a relabel takes, and the one that it gives."""
    (rule, undo), before = node.payload, node.args[1]
    after = shapes.renamed(before, rule)
    return (after, before) if undo else (before, after)


def keeps(op: str, k: Value, shape: Value) -> Value:
    return Value("keeps", "bool", (k, shape), op)


def data_of(node: Value) -> Sequence[Value]:
    """The operands that are not shapes."""
    return [arg for arg in node.args if arg.dtype != SHAPE]


def shapes_under(roots: Iterable[Value]) -> dict[str, Value]:
    """The shape of every node, by digest."""
    found: dict[str, Value] = {}
    for node in in_order(roots, data_of):
        if node.op == "parameter":
            shape = shapes.extent(node)
        elif node.op == "relabel":
            shape = relabelled_shapes(node)[1]
        elif node.op == "sum":
            shape = node.args[2]
        elif node.op == "count":
            shape = shapes.SCALAR
        else:
            shape = shapes.joint(*(arg if arg.dtype == SHAPE else found[arg.digest] for arg in node.args))
        found[node.digest] = shape
    return found


def levels_of(term: Value) -> set[int]:
    """The axes of vmap that a shape has."""
    found: dict[str, set[int]] = {}
    for node in in_order([term]):
        levels = set().union(*(found[arg.digest] for arg in node.args))
        if node.op == "renamed" and node.payload[0] in ("enter", "leave"):
            levels ^= {node.payload[1]}
        found[node.digest] = {node.payload} if node.op == "level" else levels
    return found[term.digest]


def unrounded(result: Value) -> Value:
    """A result in the type that it was computed in."""
    if result.dtype in HALVES:
        return result.args[0] if result.op == "cast" else result.astype("float32")
    return result
