"""The fused kernels of a function from jit, grad, vjp, value_and_grad or vmap."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.targets import Target
from ..api.operators import Function
from ..graph.derivatives import Derivative
from ..graph.graph import Graph, fusions_of
from ..ops import OPERATORS
from ..runtime import fused_kernels
from ..runtime.graph_launch import reload_kernels
from ..scalar.formats import FLOATS, complex_dtype, real_dtype, width
from ..scalar.value import Value, in_order
from . import examples, problems, samples, sizes
from .examples import Arguments
from .fused_space import FusedSpace, Space
from .problems import ExampleProblem
from .records import Fused
from .selection import Names, check_sizes, names_in, select_target

_WORTH_TUNING = 1 / 256  # of the elements of the function's largest stage


def _precompiled(graph: Graph) -> list[Kernel]:
    """The kernels that may run a graph of one operator."""
    ordered, kernels = in_order(graph.results), []
    used = [Derivative.of(node)[:2] for node in ordered if node.op == "primitive"]
    used += [(node.payload, (0,)) for node in ordered if node.op == "keeps"]
    for (op, multi_index), dtype in itertools.product(used, graph.result_dtypes):
        if (signature := OPERATORS[op].signature).keeps is None:  # a kernel is named for its arrays' type
            dtype = complex_dtype(dtype) if len(multi_index) > len(signature.arrays) else real_dtype(dtype)
        kernels += [Kernel(op, mode, dtype) for mode, own in signature.modes(dtype).items() if own == multi_index]
    return kernels


def _operators_sample(arguments: Arguments) -> tuple[Any, ...] | None:
    """What the operator in a graph of one operator is given: x, or an order and x. None for a triangle."""

    def source(node: Value) -> Any:
        while node.args:  # a cast, or a renaming of axes
            node = node.args[0]
        return node.payload if node.op == "constant" else arguments.operands[node.payload]

    used = next((node for node in in_order(arguments.graph.results) if node.op == "primitive"), None)
    if used is None:
        return None
    *order, x = map(source, used.args[: len(OPERATORS[Derivative.of(used)[0]].signature.arrays)])
    if order and any(node.op == "relabel" for node in in_order([used])) and np.size(order[0]) > 1:
        return np.resize(order[0], np.size(x)), np.ravel(x)  # under vmap their axes need not match
    return *order, x


class FusedKernels:
    """Of a function and its arguments. Its methods are those of `OperatorKernels`."""

    sample = None  # the example arguments are all that they are timed on

    def __init__(
        self,
        f: Callable[..., Any],
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        dtypes: Names = None,
        target: str | None = None,
        isa: str | None = None,
        sample: Any = None,
        elements: Sequence[int] = (),
    ) -> None:
        function, keywords = examples.as_graph_function(f), dict(kwargs or {})
        if args and sample is not None:
            raise TvmopsError("give example arguments or a sample, not both")
        example = args if sample is None else samples.arguments_in(sample)
        if example and (dtypes is not None or elements):
            raise TvmopsError("dtypes and sizes are for a function without example arguments, which have their own")
        if example:
            given = examples.given_arguments(function, example, keywords)
            self.target, self.by_name = select_target(target or given.device, isa), {function.__name__: [given]}
        else:
            self.target, self.by_name = select_target(target or "cpu", isa), {}
            for dtype in _float_types(dtypes):
                check_sizes(elements, width(dtype) // 8)
                counts = elements or [sizes.BYTES[self.target.device].cache * 8 // width(dtype)]
                cases = [examples.typical_arguments(function, keywords, dtype, count) for count in counts]
                self.by_name[f"{function.__name__}.{dtype}"] = cases
        self.graphs = [cases[0].graph for cases in self.by_name.values()]
        self.operators: dict[str, Any] = {}
        """If it runs on an operator's precompiled kernels, the options that select those."""
        if all(examples.runs_precompiled(f, graph) for graph in self.graphs):
            ops, modes, types = zip(*(each for graph in self.graphs for each in _precompiled(graph)), strict=True)
            self.operators = {"ops": ops, "modes": f.mode if isinstance(f, Function) else modes, "dtypes": types}
            self.operators |= {"target": self.target.device, "isa": isa, "elements": elements}
            self.operators["sample"] = _operators_sample(given) if example else None

    def spaces(self, scratch: Path) -> list[Space]:
        found: list[Space] = []
        for number, (name, cases) in enumerate(self.by_name.items()):
            found += _spaces(name, cases, self.target, scratch / str(number))
        if not found:
            raise TvmopsError(f"{next(iter(self.by_name))} has no elements to compute on these arguments")
        return found

    def shapes_to_compare(self, space: Any) -> Iterable[sizes.Shape]:
        return space.traffics.keys()

    def build(self, spaces: Sequence[Space]) -> Path:
        for graph in self.graphs:
            fused_kernels.compile_ahead(graph.program.stages, self.target)
        reload_kernels({space.kernel.op for space in spaces})
        return fused_kernels.cache_folder(self.target)


def _float_types(dtypes: Names) -> list[str]:
    wanted = ["float32"] if dtypes is None else names_in(dtypes)
    if not wanted or not set(wanted) <= set(FLOATS):
        raise TvmopsError(f"dtypes must be some of {', '.join(FLOATS)}, not {dtypes!r}; or give example arguments")
    return wanted


def _spaces(name: str, cases: Sequence[Arguments], target: Target, scratch: Path) -> Iterator[FusedSpace]:
    """One for each stage that does enough of the work to matter."""
    fusions, checks = fusions_of([cases[0].graph]), examples.calls_of(examples.awkward(cases[0]))
    by_size = [examples.calls_of(case) for case in cases]
    places = {symbol: max(math.prod(examples.shape_of(each[symbol])) for each in by_size) for symbol in by_size[0]}
    digest = samples.digest_of(cases[0].operands)
    for number, symbol in enumerate(fusions, 1):
        if symbol in places and places[symbol] >= _WORTH_TUNING * max(places.values()):
            (folder := scratch / symbol).mkdir(parents=True)
            timed = {examples.shape_of(each[symbol]): each[symbol] for each in by_size}
            problem = ExampleProblem(f"{name}.stage{number}" if len(fusions) > 1 else name, folder, next(iter(timed)))
            for shape, calls in (*timed.items(), ((), checks[symbol])):
                problem.save(shape, calls)
            traffics = {shape: problems.traffic(calls) for shape, calls in timed.items()}
            yield FusedSpace(Fused(symbol), fusions[symbol], target, problem, traffics, digest)
