"""Runs a graph's plan."""

import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

from ..abi import ffi
from ..abi.launch_table import FINISH
from ..graph.graph import Graph
from ..graph.plan import Buffer, Launch, Layout, plan_of
from ..graph.stages import symbol_of
from .fused_kernels import forget, kernels_of
from .modules import Compiled
from .planned import written_out
from .threads import ONE_THREAD_PLACES, Pace, pace_of

_REMEMBERED_RUNNERS = 256
_Runner = TypeVar("_Runner", bound="Runner")


def _in_pieces(kernel: Compiled, launch: Launch, pace: Pace) -> Compiled:
    tables: dict[int, list[Any]] = {}
    finish = ffi.tvm_ffi.Array(launch.table + FINISH)

    def run(whole: Any, *arguments: Any) -> None:
        threads, size = pace.split(launch.places, 4)
        if threads not in tables:
            pieces = [ffi.tvm_ffi.Array(launch.table + piece) for piece in launch.pieces(size, threads)]
            tables[threads] = pieces if len(pieces) > 1 else [whole]
        parts = tables[threads]

        def run_piece(number: int) -> None:
            kernel(parts[number], *arguments)

        pace.share(run_piece, len(parts), threads, launch.places * 4)
        if len(parts) > 1 and launch.writes[-1] is not None:
            kernel(finish, *arguments)

    return run


class Runner:
    """Runs a graph on operands of fixed layouts. Unless a subclass converts them, tvm-ffi gets them as they are.

    Its function `run` takes the operands and gives the results. It is written out, as an operator's fast path is:

        def run(operands):
            [x0, x1] = operands
            x2 = new2()
            kernel0(table0, x0, x1, x2, None)
            return [x2]
    """

    def __init__(
        self,
        graph: Graph,
        device: str,
        layouts: Sequence[Layout],
        allocator: Callable[[tuple[int, ...], str], Callable[[], Any]],
        conversions: Sequence[Callable[[Any], Any] | None] = (),
    ) -> None:
        self.plan = plan = plan_of(graph.program, layouts)
        self.is_shared = device == "cpu" and any(launch.places > ONE_THREAD_PLACES for launch in plan.launches)
        """Whether it is large enough for threads to share."""
        self._stages, self._device = graph.program.stages, device
        self._names: dict[str, Any] = {f"convert{slot}": convert for slot, convert in enumerate(conversions)}
        self._names |= {f"new{slot}": allocator(*buffer) for slot, buffer in enumerate(plan.buffers, len(layouts))}
        self.load_kernels()

        last_use = {slot: launch for launch in plan.launches for slot in (*launch.reads, *launch.writes)}
        kept = {None, *range(len(layouts)), *(slot for slot, _ in plan.results)}
        body = [f"[{', '.join(f'x{slot}' for slot in range(len(layouts)))}] = operands"]
        body += [f"x{slot} = convert{slot}(x{slot})" for slot, convert in enumerate(conversions) if convert]
        written = {slot for launch in plan.launches for slot in launch.writes}
        empty = [slot for slot, _ in enumerate(plan.buffers, len(layouts)) if slot not in written]
        body += [f"x{slot} = new{slot}()" for slot in empty]
        for number, launch in enumerate(plan.launches):
            body += [f"x{slot} = new{slot}()" for slot in launch.writes if slot is not None]
            body += [f"kernel{number}({', '.join(self._arguments(number, launch))})"]
            body += [f"del x{slot}" for slot, last in last_use.items() if last is launch and slot not in kept]
        results = [self._result(f"x{slot}", plan.buffers[slot - len(layouts)], axes) for slot, axes in plan.results]
        self.run = written_out("run", ["operands"], [*body, f"return [{', '.join(results)}]"], self._names)
        _runners.add(self)

    def load_kernels(self) -> None:
        self.symbols = [symbol_of(stage.fusion) for stage in self._stages]
        self.kernels = kernels_of(self._stages, self._device)
        for number, launch in enumerate(self.plan.launches):
            self._names[f"table{number}"] = table = ffi.tvm_ffi.Array(launch.table)
            self._names[f"kernel{number}"] = self._prepared(self.kernels[launch.stage], launch, table)

    def _prepared(self, kernel: Compiled, launch: Launch, table: Any) -> Compiled:
        """What is called with `_arguments`."""
        if self._device == "cpu" and launch.places > ONE_THREAD_PLACES:
            return _in_pieces(kernel, launch, pace_of(self.symbols[launch.stage]))
        return kernel

    def _arguments(self, number: int, launch: Launch) -> list[str]:
        return [f"table{number}", *("None" if slot is None else f"x{slot}" for slot in (*launch.reads, *launch.writes))]

    def _result(self, name: str, buffer: Buffer, axes: tuple[int, ...] | None) -> str:
        """The expression that makes a result of its buffer."""
        return name


_runners: weakref.WeakSet[Runner] = weakref.WeakSet()


def reload_kernels(symbols: Collection[str]) -> None:
    """After their tuning has changed. Existing runners switch to the new kernels."""
    forget(symbols)
    for runner in list(_runners):
        if any(symbol in symbols for symbol in runner.symbols):
            runner.load_kernels()


def cached_runner(graph: Graph, key: Hashable, make: Callable[[], _Runner]) -> _Runner:
    runners = graph.cache.setdefault("runners", {})
    if (runner := runners.get(key)) is None:
        if len(runners) >= _REMEMBERED_RUNNERS:
            runners.clear()
        runner = runners[key] = make()
    return runner
