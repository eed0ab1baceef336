"""Tuning and comparing the fused kernels of a function from jit, grad, vjp, value_and_grad or vmap."""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.targets import Target
from ..api.export.loading import LoadedFunction
from ..api.functions.base import GraphFunction
from ..api.jit import Jitted
from ..api.operators import Function
from ..api.running import by_operation
from ..api.transforms import Transformed
from ..graph.derivatives import Derivative
from ..graph.graph import Graph, fusions_of
from ..ops import OPERATORS
from ..runtime import fused_kernels
from ..runtime.graph_launch import reload_kernels
from ..scalar.formats import FLOATS, complex_dtype, real_dtype, width
from ..scalar.value import Value, in_order
from . import comparison, examples, problems, samples, sizes, tuner
from .comparison import OwnSchedule
from .examples import Arguments
from .fused_space import FusedSpace
from .problems import ExampleProblem
from .records import Fused
from .search import Searcher
from .selection import Names, local_device, names_in, select_target, word
from .worker import TIMEOUT, Worker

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


def _example(args: Sequence[Any], sample: Any) -> Sequence[Any]:
    """A function's sample is its example arguments."""
    if sample is None:
        return args
    if args:
        raise TvmopsError("give example arguments or a sample, not both")
    return samples.arguments_in(sample)


class _Cases:
    """A function and its arguments. `by_name` has an entry for each type, with the arguments for each size."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        dtypes: Names,
        device: str | None,
        isa: str | None,
        elements: Sequence[int] = (),
    ) -> None:
        if isinstance(f, LoadedFunction):
            raise TvmopsError(f"{f.__name__} was loaded and is compiled already: tune a function before its export")
        function = f if isinstance(f, GraphFunction) else Jitted(f, frozenset())
        if args and (dtypes is not None or elements):
            raise TvmopsError("dtypes and sizes are for a function without example arguments, which have their own")
        if args:
            given = examples.given_arguments(function, args, dict(kwargs or {}))
            self.target, self.by_name = select_target(device or given.device, isa), {function.__name__: [given]}
        else:
            self.target, self.by_name = select_target(device or "cpu", isa), {}
            for dtype in _float_types(dtypes):
                comparison.check_sizes(elements, width(dtype) // 8)
                counts = elements or [sizes.BYTES[self.target.device].cache * 8 // width(dtype)]
                self.by_name[f"{function.__name__}.{dtype}"] = [
                    examples.typical_arguments(function, dict(kwargs or {}), dtype, count) for count in counts
                ]
        self.graphs = [cases[0].graph for cases in self.by_name.values()]
        self.operators: dict[str, Any] = {}
        """If it runs on an operator's precompiled kernels, the options that select those."""
        if isinstance(f, Function | Transformed) and all(by_operation.is_one_operator(graph) for graph in self.graphs):
            ops, modes, types = zip(*(each for graph in self.graphs for each in _precompiled(graph)), strict=True)
            self.operators = {"ops": ops, "modes": f.mode if isinstance(f, Function) else modes, "dtypes": types}
            self.operators |= {"target": self.target.device, "isa": isa}
        self.sample = _operators_sample(given) if args and self.operators else None

    @contextlib.contextmanager
    def spaces(self) -> Iterator[list[FusedSpace]]:
        with tempfile.TemporaryDirectory() as scratch:
            found = [
                space
                for number, (name, cases) in enumerate(self.by_name.items())
                for space in _spaces(name, cases, self.target, Path(scratch, str(number)))
            ]
            if not found:
                raise TvmopsError(f"{next(iter(self.by_name))} has no elements to compute on these arguments")
            yield found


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


def tune_function(
    f: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dtypes: Names = None,
    target: str | None = None,
    sample: Any = None,
    trials: int = 64,
    isa: str | None = None,
    seed: int = 0,
    search: str = "model",
    timeout: float = TIMEOUT,
    logs: str | Path | None = None,
) -> dict[str, Any]:
    tuner.check_search(trials, search, timeout)
    cases = _Cases(f, _example(args, sample), kwargs, dtypes, target, isa)
    if cases.operators:
        return tuner.tune_operators(
            **cases.operators, sample=cases.sample, trials=trials, seed=seed, search=search, timeout=timeout, logs=logs
        )
    measured, workers = local_device(cases.target), [Worker(cases.target.device, timeout)]
    with cases.spaces() as spaces:
        result = tuner.tune_spaces(spaces, measured, workers, Searcher(seed, word(search) == "model"), trials, logs)
    if logs:
        return result | {"module": None}
    for graph in cases.graphs:
        fused_kernels.compile_ahead(graph.program.stages, cases.target)
    reload_kernels({space.kernel.op for space in spaces})
    return result | {"module": str(fused_kernels.cache_folder(cases.target))}


def compare_function(
    f: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dtypes: Names = None,
    target: str | None = None,
    isa: str | None = None,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
    sample: Any = None,
    elements: Sequence[int] = (),
    rounds: int = 9,
    timeout: float = TIMEOUT,
    recorded: bool = False,
) -> dict[str, Any]:
    cases = _Cases(f, _example(args, sample), kwargs, dtypes, target, isa, elements)
    options: dict[str, Any] = {
        "logs": logs,
        "schedules": schedules,
        "rounds": rounds,
        "timeout": timeout,
        "recorded": recorded,
    }
    if cases.operators:
        options["sample"] = None if recorded else cases.sample
        return comparison.compare_operators(**cases.operators, elements=elements, **options)
    with cases.spaces() as spaces:
        return comparison.compare_spaces(spaces, [space.traffics for space in spaces], **options)


def list_function(
    show: str,
    f: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dtypes: Names = None,
    target: str | None = None,
    isa: str | None = None,
    logs: Sequence[str | Path] = (),
    schedules: Mapping[str, OwnSchedule] | None = None,
) -> list[dict[str, Any]]:
    cases = _Cases(f, args, kwargs, dtypes, target, isa)
    if cases.operators:
        return comparison.list_operators(show, **cases.operators, logs=logs, schedules=schedules)
    with cases.spaces() as spaces:
        return comparison.list_spaces(show, spaces, logs, schedules)
