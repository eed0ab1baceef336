"""From a function's example arguments to the calls that each of its fused kernels gets."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..abi import dlpack
from ..abi.dtypes import dtype_named
from ..abi.errors import TvmopsError
from ..accuracy.floats import to_bits
from ..api.export.loading import LoadedFunction
from ..api.functions.base import GraphFunction
from ..api.jit import Jitted
from ..api.operators import Function
from ..api.running import by_operation
from ..api.transforms import Transformed
from ..api.trees import is_number
from ..graph.graph import Graph
from ..graph.plan import Layout, plan_of
from ..graph.stages import symbol_of
from ..runtime.fused_kernels import kernels_of
from ..scalar.formats import COMPLEX, FLOATS
from .problems import KernelArguments
from .samples import on_host
from .sizes import Shape

_LONGEST_CHECKED = 40_001
_MOST_TYPICAL_AXES = 4


class Arguments(NamedTuple):
    graph: Graph
    operands: list[Any]
    """NumPy arrays and Python numbers."""
    device: str
    """Where the caller's arrays were."""


def as_graph_function(f: Callable[..., Any]) -> GraphFunction:
    if isinstance(f, LoadedFunction):
        raise TvmopsError(f"{f.__name__} was loaded and is compiled already: give the function from before its export")
    return f if isinstance(f, GraphFunction) else Jitted(f, frozenset())


def runs_precompiled(f: Callable[..., Any], graph: Graph) -> bool:
    """Whether it is an operator or a transform of one, and so has no fused kernel."""
    return isinstance(f, Function | Transformed) and by_operation.is_one_operator(graph)


def _is_on_gpu(operand: Any) -> bool:
    return hasattr(operand, "__dlpack_device__") and operand.__dlpack_device__()[0] == dlpack.CUDA


def given_arguments(f: GraphFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    traced, values = f.prepare(tuple(args), kwargs)
    operands = traced.operands(values)
    traced.graph.result_shapes([getattr(x, "shape", ()) for x in operands])  # raises as a call would
    device = "cuda" if any(map(_is_on_gpu, operands)) else "cpu"
    return Arguments(traced.graph, [x if is_number(x) else on_host(x) for x in operands], device)


def typical_arguments(
    f: GraphFunction, kwargs: dict[str, Any], dtype: str, elements: int, has_values: bool = True
) -> Arguments:
    """An array for each argument that has no default. They are vectors, or have as few axes as the function takes."""
    parameters = inspect.signature(f).parameters.values()
    count = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL and p.name not in kwargs for p in parameters)
    rng, faults = np.random.default_rng(0), []

    def drawn(shape: Shape) -> np.ndarray:
        x = rng.uniform(0.5, 10, math.prod(shape))
        x[x.size // 2 :].sort()  # as an operator's typical values: half shuffled, half smooth
        return x.reshape(shape).astype(dtype_named(dtype))

    for axes in range(1, _MOST_TYPICAL_AXES + 1):
        shape = (round(elements ** (1 / axes)),) * axes
        arrays = [drawn(shape) if has_values else np.broadcast_to(drawn((1,)), shape) for _ in range(count)]
        try:
            return given_arguments(f, arrays, kwargs)
        except (TypeError, ValueError, IndexError) as fault:
            faults.append(fault)
    raise TvmopsError(
        f"{f.__name__} does not take {count} {dtype} arrays of one shape ({faults[0]}): give it example arguments"
    ) from faults[0]


def awkward(arguments: Arguments) -> Arguments:
    """Arguments that reach rare paths: of other lengths, and with some random bits. Equal lengths stay equal."""
    rng = np.random.default_rng(1)

    def changed(x: np.ndarray) -> np.ndarray:
        x = np.array(x[tuple(slice(min(max(length - 1, 2), _LONGEST_CHECKED)) for length in x.shape)], order="C")
        if x.ndim and x.dtype.name in FLOATS + COMPLEX:
            patterns = x.reshape(-1)[x.size // 2 : x.size * 5 // 8]
            patterns[:] = np.frombuffer(rng.bytes(patterns.nbytes), x.dtype)
        return x

    return arguments._replace(operands=[x if is_number(x) else changed(x) for x in arguments.operands])


def _stored(x: np.ndarray) -> np.ndarray:
    """A vector as a fused kernel takes it: as its bits, or as the floats of complex numbers."""
    return x.view(x.real.dtype) if x.dtype.kind == "c" else to_bits(x)


def _memory(x: np.ndarray) -> tuple[np.ndarray, Layout]:
    """A copy of the memory from its first element to its last, and its layout in that."""
    if not x.size or not x.dtype.isnative or any(stride < 0 or stride % x.itemsize for stride in x.strides):
        x = x.astype(x.dtype.newbyteorder("="))
    strides = tuple(stride // x.itemsize for stride in x.strides)
    length = x.size and 1 + sum((n - 1) * stride for n, stride in zip(x.shape, strides, strict=True))
    memory = np.lib.stride_tricks.as_strided(x.view(f"V{x.itemsize}"), (length,), (x.itemsize,)).copy()
    return _stored(memory.view(x.dtype)), (x.shape, strides)


def calls_of(arguments: Arguments) -> dict[str, list[KernelArguments]]:
    """By symbol. The function is run here, so that a later stage has what the earlier ones give it."""
    program, calls = arguments.graph.program, defaultdict(list)
    operands = [(x, ((), None)) if is_number(x) else _memory(x) for x in arguments.operands]
    plan = plan_of(program, [layout for _, layout in operands])
    buffers = [_stored(np.zeros(math.prod(shape), dtype_named(dtype))) for shape, dtype in plan.buffers]
    values = [*(memory for memory, _ in operands), *buffers]
    for launch in plan.launches:
        stage, slots = program.stages[launch.stage], (*launch.reads, *launch.writes)
        given = [launch.table, *(None if slot is None else values[slot] for slot in slots)]
        if launch.stage < len(program.stages) - 1:
            kernels_of(program.stages, "cpu")[launch.stage](*given)
        written = enumerate(stage.writes, 1 + len(launch.reads))
        if launch.places:
            results = {place: buffer.dtype for place, buffer in written if given[place] is not None}
            calls[symbol_of(stage.fusion)].append(KernelArguments(given, results))
    return dict(calls)


def shape_of(calls: Sequence[KernelArguments]) -> Shape:
    """The largest call's rows, terms and inner length, leaving out any that is 1."""
    largest = max((call.arguments[0][:3] for call in calls), key=math.prod)
    return tuple(length for length in largest if length > 1) or (1,)
