"""The kinds of node that a graph has in addition to the operations of a formula.

parameter                an array operand
number                   an operand that is a Python number
sum      (x, from, to)   x, broadcast to the shape `from` and summed down to the shape `to`
count    (from, to)      how many terms each of those sums has
spread   (x, shape)      a result: x broadcast to the shape
relabel  (x, shape)      x with its axes rearranged by a `shapes.Rule`, or with that undone
keeps    (k, shape)      a triangle's mask
mark     (x)             an argument that a gradient is being taken by
real, imag (parameter)   a part of a complex operand
complex  (real, imag)    a complex value. Only a result has one: all work is done on the parts
"""

from collections.abc import Callable, Iterable, Sequence

from ..scalar.formats import COMPLEX, HALVES, complex_dtype, real_dtype
from ..scalar.value import Value, in_order
from . import shapes
from .shapes import SHAPE, Rule

OPERANDS = ("parameter", "number")
PARTS = ("real", "imag")


def parts_of(x: Value) -> tuple[Value, ...]:
    """The two parts of a complex value, or a real value alone."""
    if x.op == "complex":
        return x.args
    return tuple(Value(part, real_dtype(x.dtype), (x,)) for part in PARTS) if x.dtype in COMPLEX else (x,)


def from_parts(*parts: Value) -> Value:
    return Value("complex", complex_dtype(parts[0].dtype), parts) if len(parts) > 1 else parts[0]


def on_parts(function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function to the real parts, and to the imaginary parts if there are any."""
    return from_parts(*map(function, *map(parts_of, values)))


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


def with_first(node: Value, first: Value, dtype: str | None = None) -> Value:
    """The node with another first argument, and by default with that argument's type."""
    return Value(node.op, dtype or first.dtype, (first, *node.args[1:]), node.payload)


def data_of(node: Value) -> Sequence[Value]:
    """The operands that are not shapes."""
    return [arg for arg in node.args if arg.dtype != SHAPE]


def under_casts(node: Value) -> Value:
    """What a node is made from by only casts and relabels."""
    while node.op in ("cast", "relabel"):
        node = node.args[0]
    return node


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
