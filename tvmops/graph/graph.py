"""A traced function from flat operands to flat results, and the graphs that derive from it."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..abi.forks import cached_property
from ..scalar.formats import COMPLEX, compute_dtype
from ..scalar.value import Value, in_order, rewrite_all
from . import nodes, serial, shapes
from .derivatives import without_rule
from .differentiate import enter_batch, leave_batch, pull_back, push_forward
from .operations import where
from .promotion import INEXACT, Promotion
from .stages import Program, program_of, symbol_of
from .tracer import Trace, Tracer, active_trace, lift, tracing

MOST_NODES = 40_000
_REMEMBERED = 1024
_Result = TypeVar("_Result")
_LINEAR = (*nodes.OPERANDS, *nodes.PARTS, "complex", "add", "sub", "neg", "cast", "select", "sum", "relabel", "spread")


class Operand(NamedTuple):
    dtype: str
    is_number: bool = False
    """Whether it was traced as a number, and so has no axes. Any operand accepts a number or a 0-d array."""


class Graph:
    """A function from operands to results. It has types but no shapes, so it serves arrays of any shape."""

    def __init__(self, operands: Sequence[Operand], results: Sequence[Value], program: Program | None = None) -> None:
        self.operands, self.results = tuple(operands), tuple(results)
        """Each is a spread node, which pairs a value with its shape term."""
        self.result_dtypes = tuple(result.dtype for result in results)
        self.inexact = [at for at, dtype in enumerate(self.result_dtypes) if dtype in INEXACT]
        """The places of the results that have gradients."""
        self.is_complex = any(dtype in COMPLEX for dtype in (*(x.dtype for x in operands), *self.result_dtypes))
        self.stored_vjp: Graph | None = None
        """For a precompiled graph, the backward pass to all `differentiable` operands. Any other is a part of it."""
        self.switched_vjp: Graph | None = None
        """The same for several results. It takes an extra number for each: 0 leaves that result out, and 1 takes it."""
        self.file: Any = None
        """The exported file that holds its kernels, if one does. It is pickled with the graph."""
        self.cache: dict[Any, Any] = {}
        """For whatever is worked out from this graph, such as its plans."""
        self.is_precompiled = program is not None
        if program is not None:
            self.program = program

    @cached_property
    def program(self) -> Program:
        return program_of(self.results)

    @cached_property
    def text(self) -> str:
        """JSON, from which `from_text` gives the graph again, also in another process."""
        data: dict[str, Any] = {"operands": self.operands, "results": serial.encode(self.results)}
        if self.is_precompiled:
            data |= {"program": serial.encode(self.program.nodes), "vjp": self.stored_vjp and self.stored_vjp.text}
            data |= {"switched_vjp": self.switched_vjp.text} if self.switched_vjp else {}
        return json.dumps(data, separators=(",", ":"))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_text, (self.text,), {"file": self.file} if self.file else None

    def result_shapes(self, operand_shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
        """Lengths are only compared, so they may be symbolic."""
        evaluate = shapes.Evaluator(operand_shapes.__getitem__)
        self.program.check(evaluate)
        return [shapes.visible(evaluate(result.args[1])) for result in self.results]

    @cached_property
    def is_pointwise(self) -> bool:
        """Whether each element of a result depends only on the operands' elements that broadcast to its place."""
        return not any(node.op in ("sum", "count", "keeps", "renamed") for node in in_order(self.results))

    @cached_property
    def differentiable(self) -> tuple[int, ...]:
        """The float operands, but for those that reach an argument with no derivative, such as an integer order."""
        fixed = [x for node in in_order(self.results) if node.op == "primitive" for x in without_rule(node)]
        reached = in_order(fixed, lambda node: [x for x in node.args if x.dtype in INEXACT])
        barred = {node.payload for node in reached if node.op in nodes.OPERANDS}
        return tuple(i for i, operand in enumerate(self.operands) if operand.dtype in INEXACT and i not in barred)

    def is_linear_in(self, operands: Sequence[int]) -> bool:
        """Whether the results are linear in these operands, judging by the kinds of operation that they reach."""
        varying: set[str] = set()
        for node in in_order(self.results, nodes.data_of):
            varies = [arg.digest in varying for arg in nodes.data_of(node)]
            if any(varies) or (node.op in nodes.OPERANDS and node.payload in operands):
                is_scaled = (node.op == "mul" and not all(varies)) or (node.op == "div" and not varies[1])
                if node.dtype not in INEXACT or not (is_scaled or node.op in _LINEAR):
                    return False
                varying.add(node.digest)
        return True

    def inline(self, operands: Sequence[Tracer]) -> list[Tracer]:
        """Add its nodes to the active trace, and return its results as tracers."""
        trace = active_trace()
        depth = trace.depth

        def shifted(rule: shapes.Rule) -> shapes.Rule:
            return (rule[0], rule[1] + depth, rule[2]) if rule[0] in ("enter", "leave") else rule

        def placed(node: Value) -> Value:
            if node.op in nodes.OPERANDS:
                return Value("operand", node.dtype, payload=node.payload)
            if node.op == "extent":
                return operands[node.args[0].payload].term
            if node.op == "cast" and node.args[0].op == "operand" and node.dtype == compute_dtype(node.args[0].dtype):
                return operands[node.args[0].payload].as_type(node.dtype)  # do not round a half on the way in
            args = [operands[arg.payload].as_type(arg.dtype) if arg.op == "operand" else arg for arg in node.args]
            if node.dtype != shapes.SHAPE:  # a gradient's sums must not run over the axes of an outer vmap
                args = [trace.for_each_mapped(arg) if arg.dtype == shapes.SHAPE else arg for arg in args]
            match node.op:
                case "real" | "imag":
                    return nodes.parts_of(args[0])[nodes.PARTS.index(node.op)]
                case "joint":
                    return shapes.joint(*args)
                case "level":
                    return shapes.level(args[0], node.payload + depth)
                case "renamed":
                    return shapes.renamed(args[0], shifted(node.payload))
                case "relabel":
                    return nodes.relabel(args[0], args[1], shifted(node.payload[0]), node.payload[1])
            return Value(node.op, node.dtype, args, node.payload)

        results = rewrite_all(self.results, placed)
        return [Tracer(nodes.unrounded(result.args[0]), result.args[1], result.dtype) for result in results]

    def _derived(self, key: Any, operands: Sequence[Operand], body: Callable[[list[Tracer]], list[Tracer]]) -> "Graph":
        if key not in self.cache:
            with tracing(Promotion()) as trace:
                self.cache[key] = finish(trace, body([trace.declared(*operand) for operand in operands]))[0]
        return self.cache[key]

    def _derivative(
        self, rule: Callable[..., list[Tracer]], wanted: Sequence[int], seeds: Sequence[Operand], switches: int = 0
    ) -> "Graph":
        """`pull_back` or `push_forward` as a graph. It takes this one's operands, the seeds, and then any switches."""
        start, end = len(self.operands), len(self.operands) + len(seeds)

        def body(inputs: list[Tracer]) -> list[Tracer]:
            def function(varying: list[Tracer]) -> list[Tracer]:
                replaced = dict(zip(wanted, varying, strict=True))
                results = self.inline([replaced.get(i, x) for i, x in enumerate(inputs[:start])])
                ys = [results[at] for at in self.inexact]
                return [where(switch, y, 0) for switch, y in zip(inputs[end:], ys, strict=True)] if switches else ys

            return rule(function, [inputs[i] for i in wanted], inputs[start:end])

        operands = [*self.operands, *seeds, *[Operand("float32")] * switches]
        return self._derived((rule, switches, *wanted), operands, body)

    @cached_property
    def _cotangents(self) -> list[Operand]:
        return [Operand(self.result_dtypes[at]) for at in self.inexact]

    def _part_of(self, stored: "Graph | None", wanted: Sequence[int]) -> "Graph | None":
        """The wanted gradients of a stored backward pass, if it has them all."""
        if (key := (stored, *wanted)) not in self.cache and stored and set(wanted) <= set(self.differentiable):
            self.cache[key] = stored.only([self.differentiable.index(i) for i in wanted])
        return self.cache.get(key)

    def vjp(self, wanted: Sequence[int]) -> "Graph":
        """Takes the operands and a cotangent for each inexact result, and gives the gradient by each wanted operand."""
        return self._part_of(self.stored_vjp, wanted) or self._derivative(pull_back, wanted, self._cotangents)

    def vjp_through(self, used: Sequence[int], wanted: Sequence[int]) -> tuple["Graph", Sequence[int], list[float]]:
        """The backward pass from only the `used` results. A zero cotangent would not do, since 0 * inf is NaN.

        Returns (graph, results, switches). Call the graph with this one's operands, then a cotangent for each of
        `results` (zeros for an unused one), then the numbers in `switches`.
        """
        if list(used) == self.inexact:
            return self.vjp(wanted), used, []
        if switched := self._part_of(self.switched_vjp, wanted):
            return switched, self.inexact, [float(at in used) for at in self.inexact]
        if (key := ("with results", *used)) not in self.cache:
            self.cache[key] = from_text(Graph(self.operands, [self.results[at] for at in used]).text)
        return self.cache[key].vjp(wanted), used, []

    def jvp(self, wanted: Sequence[int]) -> "Graph":
        """Takes the operands and a tangent for each wanted one, and gives the tangent of each inexact result."""
        return self._derivative(push_forward, wanted, [self.operands[i] for i in wanted])

    def batched(self, in_axes: Sequence[int | None]) -> "Graph":
        """Mapped over an axis of some operands. Each result has that axis first."""
        operands = [
            each if axis is None else Operand(each.dtype) for each, axis in zip(self.operands, in_axes, strict=True)
        ]
        key, leave = ("batched", *in_axes), functools.partial(leave_batch, [0] * len(self.results))
        return self._derived(key, operands, lambda inputs: leave(*self.inline(enter_batch(in_axes, *inputs))))

    def only(self, chosen: Sequence[int]) -> "Graph":
        """Some of the results, from the same kernels."""
        graph = Graph(self.operands, [self.results[i] for i in chosen], self.program.only(chosen))
        graph.file = self.file
        return graph

    @property
    def family(self) -> list["Graph"]:
        """It and the backward passes that are stored with it."""
        return [each for each in (self, self.stored_vjp, self.switched_vjp) if each]

    def with_backward_pass(self) -> "Graph":
        """A copy for export, with its backward pass stored, and its kernels fixed as they are now."""
        graph = Graph(self.operands, self.results, self.program)
        wanted, count = self.differentiable, len(self.inexact)
        if wanted and count:
            graph.stored_vjp = self.vjp(wanted).only(range(len(wanted)))
        if wanted and count > 1:
            graph.switched_vjp = self._derivative(pull_back, wanted, self._cotangents, count).only(range(len(wanted)))
        return graph


@functools.lru_cache(_REMEMBERED)
def from_text(text: str) -> Graph:
    data = json.loads(text)
    program = Program.of_nodes(serial.decode(data["program"])) if "program" in data else None
    graph = Graph([Operand(*operand) for operand in data["operands"]], serial.decode(data["results"]), program)
    graph.stored_vjp = from_text(data["vjp"]) if data.get("vjp") else None
    graph.switched_vjp = from_text(data["switched_vjp"]) if "switched_vjp" in data else None
    graph.text = text
    return graph


def cached_per_graph(function: Callable[[Graph], _Result]) -> Callable[[Graph], _Result]:
    """The result is kept in the graph's cache, and so lives as long as the graph does."""
    return lambda graph: graph.cache.get(function) or graph.cache.setdefault(function, function(graph))


def fusions_of(graphs: Iterable[Graph]) -> dict[str, Value]:
    """The kernels to compile for the graphs and their stored backward passes, by symbol."""
    stages = [stage for graph in graphs for each in graph.family for stage in each.program.stages]
    return {symbol_of(stage.fusion): stage.fusion for stage in stages if isinstance(stage.fusion, Value)}


def finish(trace: Trace, outputs: Sequence[Any]) -> tuple[Graph, list[int]]:
    """End a trace. Returns the graph, and the input that each operand comes from. Unused numbers are left out."""
    tracers = [lift(output) for output in outputs]
    results = [nodes.spread(y.computed.astype(y.dtype_name), y.term) for y in tracers]
    ordered = in_order(results)
    if len(ordered) > MOST_NODES:
        raise ValueError(
            f"a graph may have at most {MOST_NODES} nodes, gradients included, and this has {len(ordered)}; "
            "split the function into several"
        )
    used = {node.payload for node in ordered if node.op == "number"}
    kept = [node for node in trace.operands if node.op == "parameter" or node.payload in used or trace.keeps_numbers]
    places = {node.payload: place for place, node in enumerate(kept)}
    results = rewrite_all(
        results,
        lambda node: Value(node.op, node.dtype, payload=places[node.payload]) if node.op in nodes.OPERANDS else node,
    )
    graph = Graph([Operand(node.dtype, node.op == "number") for node in kept], results)
    return from_text(graph.text), [trace.sources[node.payload] for node in kept]
