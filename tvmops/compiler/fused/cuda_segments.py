"""Evaluates a fusion's segments on the elements that a CUDA thread holds."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from tvm import tirx

from ...scalar.formats import width
from ...scalar.specialise import statements
from ...schedules.fused import Sweep
from ...te.formula import Expr, is_very_long, together
from ..code import Code
from ..cuda.arrangements import Elements, WarpArrangement, evaluate, filler
from ..cuda.methods import evaluate_by_method
from .segments import Cut, Segment, is_heavy

_SHARED_BYTES = 48 << 10
_ROUND = 2


class Registers:
    """A thread's elements in each register of the cut. What is the same at every place is computed once, first."""

    def __init__(
        self, code: Code, cut: Cut, sweep: Sweep, varies: Mapping[int, Expr], reads: Sequence[tuple[Expr, list[Expr]]]
    ) -> None:
        """`varies` says at run time whether a read has axes. `reads` has each one's value if not, and its elements."""
        self.code, self.cut, self.sweep, self._varies = code, cut, sweep, varies
        self._count, self._room = sweep.batch * sweep.lanes, _SHARED_BYTES
        self._uses = Counter(together(segment.formulas).digest for segment in cut.segments)
        self._elements = {i: elements for i, (_, elements) in enumerate(reads)}
        same = {i: only for i, (only, _) in enumerate(reads)}
        for segment in (each for each in cut.segments if each.depends is not None):
            same |= {i: code.variable(filler(cut.dtypes[i])) for i in segment.outputs}
            conditions = self._conditions(segment.depends or ())
            with code.when(tirx.Not(tirx.any(tirx.const(False), *conditions))):
                values = self._one(segment, [same[i] for i in segment.inputs])
                code.assign_all([same[i] for i in segment.outputs], values)
            for i in segment.outputs:
                self._elements[i] = [code.variable(same[i]) if conditions else same[i] for _ in range(self._count)]

    def _conditions(self, reads: Collection[int]) -> list[Expr]:
        return [self._varies[i] for i in sorted(reads) if i in self._varies]

    def _one(self, segment: Segment, leaves: Sequence[Expr]) -> list[Expr]:
        is_copied = self._count > 1 and is_very_long(segment.expanded)
        if (is_copied or self._uses[together(segment.formulas).digest] > 1) and all(map(is_heavy, segment.formulas)):
            return self.code.compute_in_function(segment.formulas, leaves)
        return self.code.compute(segment.formulas, leaves)

    def _claims_queues(self, segment: Segment) -> bool:
        """Whether the block's shared memory has room to sort for this segment too."""
        given, made = (Counter(self.cut.dtypes[i] for i in each) for each in (segment.inputs, segment.outputs))
        if is_very_long(segment.expanded):
            bits = sum(map(width, [*(given + made).elements(), "uint32"])) * self._count
        else:
            bits = sum(map(width, (given | made).elements())) * (self._count + _ROUND)
        size = bits // 8 * self.sweep.threads
        if fits := size <= self._room:
            self._room -= size
        return fits

    def _all(self, segment: Segment, elements: Elements) -> Elements:
        code, intervals, threads = self.code, self.sweep.intervals, self.sweep.threads
        if intervals == "sort" and not (statements(segment.expanded) and self._claims_queues(segment)):
            intervals = "lean"
        if is_very_long(segment.expanded):
            if intervals == "sort":
                return evaluate_by_method(code, segment.formulas, elements, threads)
        elif intervals != "all":
            return evaluate(code, segment.formulas, elements, WarpArrangement(intervals, threads, _ROUND))
        return [self._one(segment, leaves) for leaves in elements]

    def _outputs(self, segment: Segment) -> Iterator[tuple[int, Sequence[Expr]]]:
        elements = [[self._elements[i][at] for i in segment.inputs] for at in range(self._count)]
        return zip(segment.outputs, zip(*self._all(segment, elements), strict=True), strict=True)

    def compute(self) -> None:
        """Runs the segments on the elements that the reads hold now."""
        for segment in self.cut.segments:
            if segment.depends is None:
                self._elements.update((i, list(values)) for i, values in self._outputs(segment))
            elif conditions := self._conditions(segment.depends):
                with self.code.when(tirx.any(*conditions)):
                    for i, values in self._outputs(segment):
                        self.code.assign_all(self._elements[i], values)

    def vectors(self, register: int) -> list[list[Expr]]:
        elements, lanes = self._elements[register], self.sweep.lanes
        return [elements[first : first + lanes] for first in range(0, self._count, lanes)]
