"""The search space of an operator's kernel, which is read from its schedule function."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import tvm
from tvm import s_tir, tirx

from ..abi.kernels import Kernel
from ..abi.targets import TARGETS, Target
from ..compiler.objects import content_of
from ..compiler.workload import workload
from ..runtime.identity import has_slow_divider
from ..scalar.formats import width
from ..schedules import apply_schedule, naive_schedule
from ..schedules.choices import Choose, Facts
from ..te.formula import nodes_of, replace_vars
from . import migration, problems, sizes
from .points import Design, contains, points_of
from .problems import OperatorProblem
from .records import Decisions, Device, Timing, key_of
from .samples import Sample


@functools.cache
def kernel_content(kernel: Kernel) -> str:
    return content_of(workload(kernel))


def _designs(kernel: Kernel, target: Target, words: dict[str, str]) -> list[Design]:
    stated: Design = {}

    def note(sch: Any, name: str, options: Sequence[Any], /, **by_size: Any) -> Any:
        stated[name] = [words[name]] if name in words else options
        return stated[name][0]

    apply_schedule(s_tir.Schedule(workload(kernel)), target, note)
    for name, options in stated.items():
        if isinstance(options[0], str) and len(options) > 1:
            return [design for word in options for design in _designs(kernel, target, words | {name: word})]
    return [stated]


def _default(kernel: Kernel, target: Target, conditions: Sequence[str]) -> tuple[Decisions, set[str]]:
    """The default under conditions such as a size; and every condition for which some choice has another default."""
    decisions: Decisions = {}
    named: set[str] = set()

    def take(sch: Any, name: str, options: Sequence[Any], /, **others: Any) -> Any:
        named.update(others)
        decisions[name] = next((others[each] for each in conditions if each in others), options[0])
        return decisions[name]

    apply_schedule(s_tir.Schedule(workload(kernel)), target, take)
    return decisions, named


def _with_own_loops(body: Any) -> Any:
    """With fresh loop variables, since two schedules of one workload share those of the loops that they leave alone."""
    variables = [loop.loop_var for loop in nodes_of(body, tirx.For)]
    return replace_vars(body, [(variable, tirx.Var(variable.name, variable.ty)) for variable in variables])


class KernelSpace:
    """The schedules that one kernel may have. `shapes` and `defaults` are by size."""

    def __init__(self, kernel: Kernel, target: Target, slow_divider: bool = False) -> None:
        self.kernel, self.name, self.target, self.problem = kernel, kernel.name, target, OperatorProblem(kernel)
        self.shapes = sizes.measured_shapes(kernel, target.device)
        traits = ["slow_divider"] * slow_divider
        self.default, named = _default(kernel, target, traits)
        self.defaults = {
            size: _default(kernel, target, [size, *traits])[0] if size in named else self.default
            for size in self.shapes
        }

    @functools.cached_property
    def designs(self) -> list[Design]:
        return _designs(self.kernel, self.target, {})

    @functools.cached_property
    def points(self) -> list[Decisions]:
        return points_of(self.designs)

    @functools.cached_property
    def facts(self) -> Facts:
        sch = self.unscheduled()
        return Facts.of(sch, sch.get_sblock("out"))

    def sample_digest(self, sample: Sample | None) -> str | None:
        return sample.digest if sample and sample.suits(self.kernel) else None

    def apply(self, sch: Any, choose: Choose) -> Any:
        return apply_schedule(sch, self.target, choose)

    def task(self, shape: sizes.Shape) -> tuple[Any, list[float]]:
        """The workload at one shape, and what the cost model may know of it."""
        symbolic = workload(self.kernel)
        extents, facts = [tirx.const(extent, "int64") for extent in shape], self.facts
        *others, last = symbolic.params[: len(self.kernel.signature.arrays)]  # an order has a length of its own
        floats = [2 * extents[0]] if self.kernel.signature.is_complex(self.kernel.dtype) else extents
        static = {x: tirx.decl_buffer(floats if x is last else extents, x.dtype, x.name) for x in (*others, last)}
        diagonal = {symbolic.params[-1]: tirx.const(problems.DIAGONAL, "int64")} if len(shape) > 1 else {}
        features: list[float] = [*facts, math.prod(shape) * facts.element_bytes, shape[-1], len(symbolic.params)]
        return symbolic.specialize(static | diagonal), features

    def size_class(self, shape: sizes.Shape) -> str:
        return sizes.size_class(self.kernel, self.target.device, shape)

    def traffic(self, shape: sizes.Shape) -> int:
        """The bytes of the arrays that a call takes and gives, whether or not it touches them all."""
        bits = sum(map(width, (*self.kernel.input_dtypes, *self.kernel.result_dtypes)))
        return math.prod(shape) * sizes.element_bytes(self.kernel) * bits // width(self.kernel.dtype)

    def on(self, device: Device) -> "KernelSpace":
        return space_on(self.kernel, device)

    def naive(self) -> Any:
        """The plainest schedule, or its decisions."""
        return naive_schedule(workload(self.kernel), self.target)

    def unscheduled(self) -> Any:
        """For a user's own function to transform. None where there are only decisions."""
        return s_tir.Schedule(workload(self.kernel))

    def default_beside(self, record: Any, timing: Timing) -> Decisions:
        """The default that a recorded timing ran beside. Empty if it is not known."""
        is_known = timing.default is not None or record.content == kernel_content(record.kernel)
        return migration.default_of(self, timing) if is_known else {}

    # These three need only a record, so they also serve a fused kernel whose function is not at hand.
    @staticmethod
    def content_of(kernel: Any) -> str:
        return kernel_content(kernel)

    @staticmethod
    def why_stale(record: Any) -> str | None:
        if record.tvm != tvm.__version__:
            return f"made with TVM {record.tvm}"
        if record.content != kernel_content(record.kernel):
            return "the formula has changed"
        space = space_on(record.kernel, record.device)
        for size, timing in record.timings.items():
            if migration.same_point(space, migration.default_of(space, timing)) != space.defaults[size]:
                return "the default has changed"
        return None if migration.same_point(space, record.decisions) else "outside the search space"

    @staticmethod
    def decisions_today(record: Any) -> Decisions:
        """With those that the space has gained since. A stale record gets the closest that there are."""
        return migration.closest_point(space_on(record.kernel, record.device), record.decisions)

    def schedule(self, decisions: Decisions) -> Any:
        if decisions not in self.defaults.values() and not any(contains(each, decisions) for each in self.designs):
            raise ValueError(f"{key_of(decisions)} is outside the search space of {self.kernel.name}")
        return self.apply(self.unscheduled(), lambda _, name, options, /, **by_size: decisions[name])

    def function(self, decisions: Decisions) -> Any:
        return self.schedule(decisions).mod["main"]

    def by_size(self, chosen: Mapping[str, Decisions]) -> Any:
        """One function that picks a schedule by its arrays' size, so that callers pay nothing for the choice."""
        whole = {size: chosen.get(size, default) for size, default in self.defaults.items()}
        distinct = list({key_of(decisions): decisions for decisions in whole.values()}.values())
        if len(distinct) == 1:
            return self.function(distinct[0])
        function, branches = workload(self.kernel), []
        applies = self._conditions([axis.dom.extent for axis in nodes_of(function.body, s_tir.SBlock)[0].iter_vars])
        for decisions in distinct:
            condition = functools.reduce(tirx.Or, (applies[size] for size in whole if whole[size] == decisions))
            body = _with_own_loops(self.function(decisions).body.block.body)
            # The lowering knows only loops, so a branch is a loop that runs once or not at all.
            turns = tirx.Cast("int32", condition)
            branches.append(tirx.For(tirx.Var("taken", "int32"), 0, turns, tirx.ForKind.SERIAL, body))
        return function.with_body(tirx.SeqStmt(branches))

    def _conditions(self, shape: Sequence[Any]) -> dict[str, Any]:
        """`sizes.size_class`, for a symbolic shape."""
        conditions, open_still = {}, tirx.const(True)
        for size, test in sizes.size_tests(self.kernel, self.target.device, shape).items():
            conditions[size], open_still = tirx.all(open_still, test), tirx.all(open_still, tirx.Not(test))
        return conditions


@functools.cache
def space_of(kernel: Kernel, target: Target, slow_divider: bool = False) -> KernelSpace:
    return KernelSpace(kernel, target, slow_divider)


def space_on(kernel: Kernel, device: Device) -> KernelSpace:
    """With the defaults that run on that device."""
    target = TARGETS[device.target]
    return space_of(kernel, target, slow_divider=True) if has_slow_divider(device.name) else space_of(kernel, target)
