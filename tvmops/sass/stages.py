"""Predicts the times of a function's fused kernels. They are compiled for that, and need no GPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.ffi import tvm_ffi
from ..abi.kernels import storage_dtype
from ..api.trees import is_number
from ..graph.graph import Graph
from ..graph.plan import plan_of
from ..scalar.formats import width
from ..scalar.value import Value
from ..tuning.examples import Arguments, as_graph_function, given_arguments, runs_precompiled, typical_arguments
from ..tuning.gpu import as_if_on_gpu
from .counts import PREDICTED_ELEMENTS, is_fp64, microseconds
from .launches import Launch, recorded
from .trace import trace


class Prediction(NamedTuple):
    """For one stage. Counts are for each element, and are None where the data decide how often a loop turns."""

    stage: int
    elements: int
    instructions: float | None
    fp64_instructions: float | None
    bytes_moved: float
    registers: int
    local_bytes: int

    @property
    def predicted_microseconds(self) -> float | None:
        if self.instructions is None or self.fp64_instructions is None:
            return None
        return max(microseconds(self.bytes_moved, self.instructions, self.fp64_instructions, self.elements))


def launches_of(
    graph: Graph, operands: Sequence[Any], architecture: str
) -> Iterator[tuple[int, int, int, list[Launch]]]:
    """For each stage that has work: its number, its elements, the bytes of its arrays, and its launches."""
    plan = plan_of(graph.program, [(np.shape(x), None) for x in operands])
    arrays = [*((np.shape(x), kind.dtype) for x, kind in zip(operands, graph.operands, strict=True)), *plan.buffers]
    # The host code looks only at an array's address and type.
    given = [as_if_on_gpu(np.empty(1, storage_dtype(dtype))) for _, dtype in arrays]
    given[: len(operands)] = [x if is_number(x) else tensor for x, tensor in zip(operands, given, strict=False)]
    for step in (each for each in plan.launches if each.places):
        slots = [*step.reads, *step.writes]
        size = sum(math.prod(arrays[slot][0]) * width(arrays[slot][1]) // 8 for slot in set(slots) if slot is not None)
        arguments = [tvm_ffi.Array(step.table), *(None if slot is None else given[slot] for slot in slots)]
        fusion = cast(Value, graph.program.stages[step.stage].fusion)  # only a loaded function lacks it
        yield step.stage + 1, step.places, size, recorded(fusion, architecture, arguments)


def arguments_for(f: Callable[..., Any], example: Sequence[Any], dtype: str) -> Arguments:
    """The example, or else arrays of that type."""
    function = as_graph_function(f)
    if example:
        arguments = given_arguments(function, example, {})
    else:
        arguments = typical_arguments(function, {}, dtype, PREDICTED_ELEMENTS, has_values=False)
    if runs_precompiled(f, arguments.graph):
        raise TvmopsError(f"{function.__name__} runs on the operators' precompiled kernels: choose those with --ops")
    return arguments


def predictions(graph: Graph, operands: Sequence[Any], architecture: str) -> Iterator[Prediction]:
    """For operands of these shapes, as if each lay aligned and in C order."""
    for stage, elements, size, launches in launches_of(graph, operands, architecture):
        paths = [(trace(each.function.instructions, each.known), each.threads / elements) for each in launches]
        instructions = fp64 = None
        if len(followed := [(path, share) for path, share in paths if path]) == len(paths):
            instructions = sum(share * len(path) for path, share in followed)
            fp64 = sum(share * sum(map(is_fp64, path)) for path, share in followed)
        registers = max(each.function.registers for each in launches)
        local_bytes = max(each.function.local_bytes for each in launches)
        yield Prediction(stage, elements, instructions, fp64, size / elements, registers, local_bytes)
