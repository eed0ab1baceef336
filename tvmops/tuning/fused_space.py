"""A fused kernel's search space. It has the methods of `KernelSpace`, which explains them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tvm import s_tir, te, tirx

from ..abi.digests import source_digest
from ..abi.targets import TARGETS, Target
from ..compiler.fused import function_of
from ..compiler.storage import size_of
from ..scalar.value import Value, in_order
from ..schedules.choices import Choose
from ..schedules.fused import choices
from ..te.formula import working_bytes
from .points import Design, points_of
from .problems import ExampleProblem
from .records import Decisions, Device, Fused, Record, Timing
from .samples import Sample
from .sizes import EXAMPLE, Shape
from .space import KernelSpace


@dataclass
class FusedSpace:
    kernel: Fused
    fusion: Value
    target: Target
    problem: ExampleProblem
    traffics: dict[Shape, int]
    """For each shape that the example has calls for."""
    digest: str = ""
    """Of the example's arguments."""

    def __post_init__(self) -> None:
        self.name, self.shapes = self.problem.name, self.problem.shapes(self.target.device)
        self.designs: list[Design] = [dict(options := choices(self.fusion, self.target))]
        if "intervals" in options:  # each string is a design of its own
            self.designs = [{**options, "intervals": [word]} for word in options["intervals"]]
        self.points = points_of(self.designs)
        self.default = self.points[0]
        self.defaults = {EXAMPLE: self.default}

    def sample_digest(self, sample: Sample | None) -> str | None:
        return self.digest

    def apply(self, sch: Any, choose: Choose) -> Any:
        """The compiler writes a fused kernel's loops itself, so a schedule only states the choices."""
        for name, options in choices(self.fusion, self.target).items():
            choose(sch, name, options)
        return sch

    def task(self, shape: Shape) -> tuple[Any, list[float]]:
        """A stand-in workload of this shape, which carries MetaSchedule's samples, and what the cost model may know."""
        source = te.placeholder([tirx.const(extent, "int64") for extent in shape], "float32", "x")
        function = te.create_prim_func([source, te.compute(source.shape, lambda *at: source[at], "out")])
        widest, operations = max(size_of(result.dtype) for result in self.fusion.args), len(in_order([self.fusion]))
        working = max(map(working_bytes, self.fusion.args))
        arrays = len(self.fusion.payload) + len(self.fusion.args)
        return function, [widest, working, operations, 0, self.traffic(shape), shape[-1], arrays]

    def schedule(self, decisions: Decisions) -> Any:
        sch = s_tir.Schedule(self.task(self.problem.shape)[0])
        block = sch.get_sblock("out")
        return self.apply(sch, lambda _, name, options, /, **by_size: sch.annotate(block, name, decisions[name]))

    def function(self, decisions: Decisions) -> Any:
        return function_of(self.fusion, self.target, decisions)

    def by_size(self, chosen: Mapping[str, Decisions]) -> Any:
        return self.function(chosen.get(EXAMPLE, self.default))

    def size_class(self, shape: Shape) -> str:
        return EXAMPLE

    def traffic(self, shape: Shape) -> int:
        """At a shape from a log, in proportion."""
        own = self.problem.shape
        return self.traffics.get(shape) or self.traffics[own] * math.prod(shape) // math.prod(own)

    def on(self, device: Device) -> "FusedSpace":
        return replace(self, target=TARGETS[device.target])

    def naive(self) -> Decisions:
        """One register, or one element of a GPU's thread, at a time."""
        plain: Decisions = {"interleave" if self.target.device == "cpu" else "batch": 1}
        return plain | ({"intervals": "all"} if "intervals" in self.default else {})

    def unscheduled(self) -> None:
        return None

    def default_beside(self, record: Record, timing: Timing) -> Decisions:
        return timing.default or self.default

    @staticmethod
    def content_of(kernel: Any) -> str:
        """Its name already covers its formula."""
        return source_digest()[:24]

    @staticmethod
    def why_stale(record: Any) -> str | None:
        return None if record.content == FusedSpace.content_of(record.kernel) else "fused by another release of tvmops"

    @staticmethod
    def decisions_today(record: Record) -> Decisions:
        return record.decisions


Space: TypeAlias = KernelSpace | FusedSpace
