"""Runs a graph's plan."""

import math
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..abi.launch_table import FINISH
from ..graph.graph import Graph
from ..graph.plan import Launch, Layout, plan_of
from ..graph.stages import symbol_of
from .fused_kernels import forget, kernels_of
from .modules import Compiled
from .threads import ONE_THREAD_PLACES, Pace, pace_of

REMEMBERED_PLANS = 256


def _in_pieces(kernel: Compiled, launch: Launch, pace: Pace) -> Compiled:
    from ..abi.ffi import tvm_ffi

    tables: dict[int, list[Any]] = {}
    finish = tvm_ffi.Array(launch.table + FINISH)

    def run(whole: Any, *arguments: Any) -> None:
        threads, size = pace.split(launch.places, 4)
        if threads not in tables:
            pieces = list(launch.pieces(size, threads))
            tables[threads] = [tvm_ffi.Array(launch.table + piece) for piece in pieces] if len(pieces) > 1 else [whole]
        parts = tables[threads]

        def run_piece(number: int) -> None:
            kernel(parts[number], *arguments)

        pace.share(run_piece, len(parts), threads, launch.places * 4)
        if len(parts) > 1 and launch.writes[-1] is not None:
            kernel(finish, *arguments)

    return run


class Runner:
    """A graph's launches for operands of given layouts on "cpu" or "cuda"."""

    def __init__(self, graph: Graph, device: str, layouts: Sequence[Layout]) -> None:
        from ..abi.ffi import tvm_ffi

        self.plan = plan = plan_of(graph.program, layouts)
        self.kernels = kernels_of(graph.program.stages, device)
        """By stage."""
        self.steps = []
        last_use = {slot: launch for launch in plan.launches for slot in (*launch.reads, *launch.writes)}
        results, self._count = {slot for slot, _ in plan.results}, len(layouts) + len(plan.buffers)
        for launch in plan.launches:
            kernel = self.kernels[launch.stage]
            if device == "cpu" and launch.places > ONE_THREAD_PLACES:
                kernel = _in_pieces(kernel, launch, pace_of(symbol_of(graph.program.stages[launch.stage].fusion)))
            slots = [self._count if slot is None else slot for slot in (*launch.reads, *launch.writes)]
            new = [(slot, *plan.buffers[slot - len(layouts)]) for slot in launch.writes if slot is not None]
            done = [slot for slot in slots if last_use.get(slot) is launch and slot not in results]
            self.steps.append((kernel, tvm_ffi.Array(launch.table), new, slots, done if len(plan.launches) > 1 else []))
        self.empties = [
            (slot, *buffer)
            for slot, buffer in enumerate(plan.buffers, len(layouts))
            if slot not in last_use or not math.prod(buffer.shape)
        ]
        self._spare = [None] * (len(plan.buffers) + 1)
        self.made_for = graph, device, layouts
        _runners.add(self)

    def __call__(self, operands: Sequence[Any], empty: Callable[[tuple[int, ...], str], Any]) -> list[Any]:
        """The results' buffers, still to be transposed as `plan.results` says.

        Operands, and what `empty(shape, dtype)` returns, are whatever tvm-ffi takes as a tensor or a number.
        """
        values = [*operands, *self._spare]
        for slot, shape, dtype in self.empties:
            values[slot] = empty(shape, dtype)
        for kernel, table, new, slots, done in self.steps:
            for slot, shape, dtype in new:
                values[slot] = empty(shape, dtype)
            kernel(table, *[values[slot] for slot in slots])
            for slot in done:
                values[slot] = None
        return [values[slot] for slot, _ in self.plan.results]


_runners: weakref.WeakSet[Runner] = weakref.WeakSet()


def reload_kernels(symbols: Collection[str]) -> None:
    """After their tuning has changed. Functions keep their traces, and whoever holds a runner keeps that."""
    forget(symbols)
    for runner in list(_runners):
        if any(symbol_of(stage.fusion) in symbols for stage in runner.made_for[0].program.stages):
            vars(runner).update(vars(Runner(*runner.made_for)))


def runner_for(graph: Graph, device: str, layouts: tuple[Layout, ...]) -> Runner:
    runners = graph.cache.setdefault("runners", {})
    if (runner := runners.get((device, layouts))) is None:
        if len(runners) >= REMEMBERED_PLANS:
            runners.clear()
        runner = runners[device, layouts] = Runner(graph, device, layouts)
    return runner
