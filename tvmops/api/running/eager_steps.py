"""Rewrites a graph in terms of eager calls, undoing what tracing did to them. It adds these kinds of node:

call      (*arrays)          a precompiled operator; the payload is its name and mode
item      (call)             one of several results
triangle  (x, k, shape)      tril or triu
"""

from ...abi.kernels import modes_of
from ...graph import nodes
from ...graph.derivatives import Derivative, components_of
from ...graph.graph import Graph
from ...graph.promotion import INEXACT
from ...ops import OPERATORS
from ...scalar.formats import COMPLEX, FLOATS, SIGNED, complex_dtype, compute_dtype, real_dtype
from ...scalar.value import Value, in_order

LEAVES = ("constant", *nodes.OPERANDS)


def _without_casts(x: Value) -> Value:
    if x.op == "relabel":
        return nodes.with_first(x, _without_casts(x.args[0]))
    return _without_casts(x.args[0]) if x.op == "cast" else x


def _call(node: Value) -> Value:
    derivative = Derivative.of(node)
    if not (signature := derivative.signature) or not (mode := derivative.mode):
        return node
    precision, arrays = "float32" if derivative.is_single else node.dtype, list(node.args)
    for place, x in enumerate(arrays):
        leaf = nodes.under_casts(x)
        if place or not signature.orders:
            arrays[place] = x if x.dtype == precision else _simplified(x.astype(precision))
        elif leaf.op in LEAVES and (leaf.op != "parameter" or leaf.dtype not in FLOATS or derivative.is_single):
            arrays[place] = _without_casts(x)  # the operator decides what precision its order needs
    if derivative.is_complex:
        arrays[-2:] = [_joined(*arrays[-2:])]
    place, part = components_of(signature, arrays[-1].dtype)[derivative.component]
    result = Value("call", signature.results[0].dtype(arrays[-1].dtype), arrays, (derivative.op, mode))
    if len(signature.results) > 1:
        result = Value("item", signature.results[place].dtype(arrays[-1].dtype), (result,), place)
    return (Value(part, precision, (result,)) if part else result).astype(node.dtype)


def _joined(real: Value, imag: Value) -> Value:
    """What was done to both parts alike is done to the complex array."""
    if (real.op, imag.op) == nodes.PARTS and real.args[0].digest == imag.args[0].digest:
        return real.args[0]
    if real.op == imag.op and real.op in ("relabel", "sum", "triangle", "cast"):
        a, b = real.args[0], imag.args[0]
        if a.dtype == b.dtype in ("float32", "float64") and nodes.with_first(real, b, real.dtype).digest == imag.digest:
            return nodes.with_first(real, _joined(a, b), complex_dtype(real.dtype))
    return nodes.from_parts(real, imag)


def _simplified(node: Value) -> Value:
    """Its arguments have been rewritten already."""
    match node.op, node.args:
        case "primitive", _:
            return _call(node)
        case "complex", parts:
            return _joined(*parts)
        case "cast", (Value(op="cast", dtype="float64", args=(x,)),) if x.dtype == node.dtype == "float32":
            return x
        case "select", (Value(op="keeps") as mask, kept, Value(op="constant", payload=0)):
            return Value("triangle", node.dtype, (kept, *mask.args), mask.payload)
        case "mul", (dy, Value(op="call", payload=(op, "grad"), args=(x,))) if x.dtype in FLOATS:
            return Value("call", node.dtype, (x, dy), (op, "vjp")) if "vjp" in modes_of(op) else node
    return node


def rewritten(graph: Graph) -> list[Value]:
    """Its results."""
    roots = [result.args[0] for result in graph.results]
    ordered = in_order(roots, nodes.data_of)
    on_integers = {
        formula(x).digest: (op, x)
        for op, operator in OPERATORS.items()
        if (formula := operator.signature.real.integer_formula)
        for x in ordered
        if x.dtype in SIGNED
    }
    done: dict[str, Value] = {}
    for node in ordered:
        if node.digest in on_integers:
            op, x = on_integers[node.digest]
            done[node.digest] = Value("call", node.dtype, (done[x.digest],), (op, "value"))
        else:
            args = [done.get(x.digest, x) for x in node.args]
            done[node.digest] = _simplified(Value(node.op, node.dtype, args, node.payload))
    return [done[root.digest] for root in roots]


def _is_input(x: Value, dtype: str) -> bool:
    """Whether an eager call could be given this, and have a result of that precision."""
    while x.op == "relabel" or (x.op == "cast" and real_dtype(x.dtype) in (compute_dtype(dtype), "float64")):
        x = x.args[0]
    if x.op == "complex":
        return all(_is_input(part, dtype) for part in x.args)
    return x.op in LEAVES and (x.op != "parameter" or x.dtype not in INEXACT or real_dtype(x.dtype) == dtype)


def _is_one_operator(node: Value, dtype: str) -> bool:
    match node.op, node.args:
        case "relabel" | "item" | "sum", (x, *_) if node.payload != "mean":
            return _is_one_operator(x, dtype)
        case "call", arrays:
            return all(_is_input(x, dtype) for x in arrays)
        case "triangle", (x, k, _):
            return _is_input(x, dtype) and k.op in ("constant", "number")
        case ("mul", (dy, slope)) | ("cast", (Value(op="mul", args=(dy, Value(op="cast", args=(slope,)))),)):
            is_slope = slope.op == "call" and slope.payload[1] != "value"
            return is_slope and _is_input(dy, dtype) and _is_one_operator(slope, dtype)
    return node.op == "constant"


def _retyped(node: Value, dtype: str) -> Value:
    if node.op == "cast" and node.args[0].dtype in INEXACT:
        return _retyped(node.args[0], dtype)
    args = [_retyped(x, dtype) if x.dtype in INEXACT else x for x in node.args]
    own = complex_dtype(dtype) if node.dtype in COMPLEX else dtype if node.dtype in FLOATS else node.dtype
    return Value(node.op, own, args, node.payload)


def as_one_operator(result: Value) -> Value | None:
    """If a rewritten result is one operator under vmaps and gradients: the same with no casts between float types.

    A half then goes straight to the operator's kernel for halves.
    """
    value, dtype = nodes.unrounded(result), real_dtype(result.dtype)
    return _retyped(value, dtype) if _is_one_operator(value, dtype) else None
