"""Forward-mode differentiation inside a formula. Unlike reverse mode, it passes through loops."""

from collections.abc import Callable, Sequence

from .formats import FORMATS
from .value import Value, fma, in_order, rewrite_all, select


def _sum_of_products(*pairs: tuple[Value | None, Value]) -> Value:
    (tangent, factor), *rest = [(tangent, factor) for tangent, factor in pairs if tangent is not None]
    total = tangent * factor
    for tangent, factor in rest:
        total = fma(tangent, factor, total)
    return total


def _plus(a: Value | None, b: Value | None) -> Value | None:
    return b if a is None else a if b is None else a + b


def _tangent(node: Value, tangents: Sequence[Value | None]) -> Value | None:
    """A node's tangent from its operands', where None stands for zero."""
    zero, args = node.like(0.0), node.args
    match node.op, tangents:
        case "add", (a, b):
            return _plus(a, b)
        case "sub", (a, b):
            return _plus(a, None if b is None else -b)
        case "neg", (Value() as a,):
            return -a
        case "mul", (a, b):
            return _sum_of_products((a, args[1]), (b, args[0]))
        case "fma", (None, None, c):
            return c
        case "fma", (a, b, c):
            return _plus(_sum_of_products((a, args[1]), (b, args[0])), c)
        case "div", (Value() as a, None):
            return a / args[1]
        case "div", (a, Value() as b):
            return fma(-node, b, zero if a is None else a) / args[1]
        case "sqrt", (Value() as a,):
            return a * 0.5 / node
        case "select", (_, a, b):
            return select(args[0], zero if a is None else a, zero if b is None else b)
        case "primitive", (Value() as a,):
            return a * node.payload.slope(*args)
        case "abs", (Value() as a,):
            return select(args[0] < 0.0, -a, a)
    raise NotImplementedError(f"{node.op} has no forward rule")


def _with_tangents(roots: Sequence[Value], variable: Value) -> tuple[list[Value], list[Value]]:
    """The roots and their tangents. A loop among them carries both, so that it still runs once."""
    nodes = in_order(roots)
    loops = {node.payload[0]: node for node in nodes if node.op == "loop"}
    varying = {variable.digest}
    while True:  # what varies at the end of one turn does so at the start of the next
        count = len(varying)
        for node in nodes:
            sources = node.args
            if node.op in ("carried", "final"):
                loop = loops[node.payload[0]] if node.op == "carried" else node.args[0]
                i = node.payload[1] if node.op == "carried" else node.payload
                sources = (loop.args[i], loop.args[len(loop.args) // 2 + 1 + i])
            if node.dtype in FORMATS and any(source.digest in varying for source in sources):
                varying.add(node.digest)
        if len(varying) == count:
            break

    def slots(loop: Value) -> list[int]:
        """The parts of the state that have tangents. These are carried after the state, in this order."""
        size = len(loop.args) // 2
        return [i for i in range(size) if {loop.args[i].digest, loop.args[size + 1 + i].digest} & varying]

    def slot_of_tangent(loop: Value, i: int) -> int:
        return len(loop.args) // 2 + slots(loop).index(i)

    value: dict[str, Value] = {}
    tangent: dict[str, Value | None] = {}

    def tangents_of(parts: Sequence[Value]) -> list[Value]:
        return [part.like(0.0) if (found := tangent.get(part.digest)) is None else found for part in parts]

    for node in nodes:
        args = [value[arg.digest] for arg in node.args]
        if node.op == "loop":
            size = len(args) // 2
            first, following = (tangents_of([node.args[start + i] for i in slots(node)]) for start in (0, size + 1))
            args = [*args[:size], *first, *args[size:], *following]
        value[node.digest] = rebuilt = Value(node.op, node.dtype, args, node.payload)
        if node.digest not in varying or node.op == "loop":
            continue
        if node.digest == variable.digest:
            tangent[node.digest] = node.like(1.0)
        elif node.op == "carried":
            name, i = node.payload
            tangent[node.digest] = Value("carried", node.dtype, payload=(name, slot_of_tangent(loops[name], i)))
        elif node.op == "final":
            tangent[node.digest] = Value("final", node.dtype, args, slot_of_tangent(node.args[0], node.payload))
        else:
            tangent[node.digest] = _tangent(rebuilt, [tangent.get(arg.digest) for arg in node.args])
    return [value[root.digest] for root in roots], tangents_of(roots)


def derivatives(function: Callable[[Value], Sequence[Value]], at: Value, times: int) -> list[list[Value]]:
    """The results of `function(at)`, then their first derivatives, and so on, so many `times`.

    Only the function's argument varies, not what it takes from outside. Its loops must have different names.
    """
    variable = Value("varied", at.dtype)
    found = list(function(variable))
    count = len(found)
    for _ in range(times):
        values, tangents = _with_tangents(found, variable)
        found = values + tangents[-count:]
    found = rewrite_all(found, lambda node: at if node.op == "varied" else node)
    return [found[start : start + count] for start in range(0, len(found), count)]
