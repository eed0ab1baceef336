"""Graphs on PyTorch tensors: functions from `jit` and `load`, and where, minimum, maximum, sum and mean."""

from collections.abc import Sequence
from typing import Any

import torch

from ...api.functions.base import run_graph
from ...api.running.by_stage import Lengths, Step, run_in_steps
from ...graph.graph import Graph
from ...graph.promotion import INEXACT
from ...runtime.graph_on_addresses import addressed_runner
from .memory import MEMORY, sharing_cores
from .rules import OptionalTensors, Rules, Tensors, batch_first


def run_on_memory(graph: Graph, operands: Sequence[Any], leader: torch.Tensor) -> list[torch.Tensor]:
    """Operands may be Python numbers."""
    if not (runner := addressed_runner(MEMORY, graph, operands, leader)).is_shared:
        return runner.run(operands)
    with sharing_cores():
        return runner.run(operands)


def _has_strides_of(tensor: torch.Tensor, model: torch.Tensor) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(tensor.shape, tensor.stride(), model.stride(), strict=True))


class GraphRules(Rules):
    """The first `outer` axes of every operand are batches that vmap added. An operand that lacks one has length 1."""

    def __init__(self, graph: Graph, outer: int = 0) -> None:
        self.graph, self.outer = graph, outer

    def _shapes(self, operands: Tensors) -> list[tuple[Any, ...]]:
        lengths = Lengths([tuple(x.shape) for x in operands], self.outer)
        self.graph.program.check(lengths)
        return list(map(tuple, lengths.of_results(self.graph)))

    def _call(self, graph: Graph, operands: Tensors) -> list[torch.Tensor]:
        return torch.ops.tvmops.graph(operands, graph.text, self.outer) if self.outer else run_graph(graph, operands)

    def _check(self, operands: Tensors) -> None:
        """A kernel trusts its operands' types, and a saved program can be given others."""
        given, expected = [MEMORY.dtype_of(x) for x in operands], [operand.dtype for operand in self.graph.operands]
        if given != expected:
            raise TypeError(f"the function was traced for ({', '.join(expected)}), not for ({', '.join(given)})")
        for operand in operands:
            MEMORY.check_same_device(operand, operands[0])

    def results(self, operands: Tensors) -> tuple[torch.Tensor, ...]:
        if not self.outer:
            return tuple(run_on_memory(self.graph, operands, operands[0]))

        def run(step: Step, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
            return run_on_memory(step.on_block([0] * len(step.shape), step.shape), inputs, operands[0])

        pairs = zip(self.empty_results(operands), run_in_steps(self.graph, operands, run, self.outer), strict=True)
        return tuple(model.copy_(y) for model, y in pairs)  # they may be views of one another

    def promised_results(self, operands: Tensors) -> tuple[torch.Tensor, ...]:
        # The kernels choose strides from the actual lengths, which `empty_results` may not know.
        pairs = zip(self.empty_results(operands), self.results(operands), strict=True)
        return tuple(y if _has_strides_of(y, model) else model.copy_(y) for model, y in pairs)

    def empty_results(self, operands: Tensors) -> tuple[torch.Tensor, ...]:
        self._check(operands)
        kinds = zip(self._shapes(operands), self.graph.result_dtypes, strict=True)
        return tuple(MEMORY.new_result(shape, dtype, operands) for shape, dtype in kinds)

    def _zeros(self, result: int, operands: Tensors) -> torch.Tensor:
        return MEMORY.constant(0, self.graph.result_dtypes[result], operands[0]).expand(self._shapes(operands)[result])

    def vjp(self, operands: Tensors, cotangents: OptionalTensors, wanted: Sequence[bool]) -> OptionalTensors:
        used = [at for at in self.graph.inexact if cotangents[at] is not None]
        backward, taken, numbers = self.graph.vjp_through(used, [at for at, asked in enumerate(wanted) if asked])
        dys = [cotangents[at] if at in used else self._zeros(at, operands) for at in taken]
        switches = [MEMORY.constant(number, "float32", operands[0]).expand((1,) * self.outer) for number in numbers]
        gradients = iter(self._call(backward, [*operands, *dys, *switches]))
        return [next(gradients) if asked else None for asked in wanted]

    def jvp(self, operands: Tensors, tangents: OptionalTensors) -> tuple[torch.Tensor | None, ...]:
        given = {at: dx.to(operands[at].dtype) for at, dx in enumerate(tangents) if dx is not None}
        graph = self.graph
        found = iter(self._call(graph.jvp(list(given)), [*operands, *given.values()]) if graph.inexact else ())
        return tuple(next(found) if dtype in INEXACT else None for dtype in graph.result_dtypes)

    def batched(self, operands: Tensors, axes: Sequence[int | None]) -> list[torch.Tensor]:
        if self.outer or (self.graph.is_precompiled and not self.graph.is_pointwise):
            # Run the graph's own kernels a stage at a time, so that a loaded function needs no compiler.
            moved = [x[None] if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes, strict=True)]
            return GraphRules(self.graph, self.outer + 1)._call(self.graph, moved)
        if not self.graph.is_pointwise:
            return run_graph(self.graph.batched(axes), operands)
        shapes = [[n for at, n in enumerate(x.shape) if at != axis] for x, axis in zip(operands, axes, strict=True)]
        size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
        pairs = zip(run_graph(self.graph, batch_first(operands, axes)), self.graph.result_shapes(shapes), strict=True)
        return [
            y.reshape(size, *shape) if y.ndim > len(shape) else y.expand(size, *shape).clone() for y, shape in pairs
        ]
