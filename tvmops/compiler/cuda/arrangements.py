"""Evaluates formulas on a thread's elements, from registers to registers, in one arrangement of their intervals.

lean    every element evaluates every interval, simplified for ordinary inputs
vote    a warp that lies wholly in the first interval, or wholly outside it, evaluates only that side
sort    a warp sorts its elements into those two sides in shared memory, and then evaluates one side after the other

An element that is not ordinary, or that needs a rare path, then takes the slow path: the whole formula, alone.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tvm import tirx

from ...abi.kernels import storage_dtype
from ...scalar.formats import FORMATS
from ...scalar.intervals import with_intervals, without_intervals
from ...scalar.specialise import cases, lean, statements
from ...scalar.value import Value, expand
from ...te.formula import Expr, dtype_of, together
from ..code import Code, equal
from ..emit import Scope
from .warps import WARP, Lane, Shared, ballot, count_bits, in_all_lanes, int32, lowest_bit, put, sync_warp

Elements: TypeAlias = Sequence[Sequence[Expr]]
"""For each of a thread's elements, its leaves or its results."""


class WarpArrangement(NamedTuple):
    intervals: str
    threads: int
    """In a block: a whole number of warps."""
    round: int = 1
    """How many sorted elements a lane evaluates at a time."""


def filler(dtype: str) -> Expr:
    """A value for lanes past the end. It is an ordinary input, also as the bits of a float16 or bfloat16."""
    return tirx.const(FORMATS["float16"].encode(1.0) if dtype == "uint16" else 1, dtype)


class _Attempt(NamedTuple):
    results: Elements
    unusual: Expr
    """A bit for each element whose results are not yet right."""


class _Evaluation:
    """The formulas for ordinary inputs. Their first output tells whether the input needs the slow path instead."""

    def __init__(self, code: Code, formulas: Sequence[Value], inputs: Sequence[str]) -> None:
        self.code, self.whole = code, expand(together(formulas))
        self.dtypes = [storage_dtype(formula.dtype) for formula in formulas]
        unclaimed = {dtype: [i for i, own in enumerate(self.dtypes) if own == dtype] for dtype in inputs}
        self.shared_slots = {i: unclaimed[dtype].pop() for i, dtype in enumerate(inputs) if unclaimed[dtype]}
        """For an input, the result whose slot keeps it until the slow path needs it. That saves registers."""
        ordinary, usual = lean(self.whole)
        self.usual = together((~ordinary, *usual.args))

    def sides(self) -> tuple[Value, Value, Value] | None:
        """The first interval's condition, the formula within that interval, and the formula outside it."""
        stated = (without_intervals(condition) for node in statements(self.usual) for condition in node.args[2:])
        for condition in (each for each in stated if each.op != "constant"):
            if len(halves := cases(with_intervals(without_intervals(self.usual), [condition]))) == 2:
                return condition, halves[0].formula, halves[1].formula
        return None

    def holds(self, condition: Value, element: Sequence[Expr]) -> Expr:
        return self.code.compute([condition], element)[0]

    def _attempt(self, formula: Value, elements: Elements, results: Elements, pending: Expr) -> None:
        is_unusual, *parts = self.code.backend.prepare(formula).args
        scopes = [Scope(self.code.backend, leaves, 1, usual_only=True) for leaves in elements]
        values = [scope.emit_all(parts) for scope in scopes]
        unusual = [tirx.any(tirx.Cast("bool", scope.emit(is_unusual)), *scope.rare_conditions) for scope in scopes]
        # In lockstep, two elements share the loading of each coefficient.
        for pair in (scopes[first : first + 2] for first in range(0, len(scopes), 2)):
            self.code.add(*itertools.chain.from_iterable(zip(*(scope.statements for scope in pair), strict=True)))
        for holds, leaves, own in zip(unusual, elements, values, strict=True):
            for leaf, result in self.shared_slots.items():
                own[result] = tirx.Select(holds, leaves[leaf], own[result])
        self.code.assign_all(itertools.chain(*results), itertools.chain(*values))
        bits = (tirx.Select(holds, int32(1) << i, int32(0)) for i, holds in enumerate(unusual))
        self.code.assign(pending, functools.reduce(tirx.BitwiseOr, bits))

    def attempt(self, branches: Sequence[tuple[Expr, Value]], otherwise: Value, elements: Elements) -> _Attempt:
        """By the first formula whose condition holds."""
        code = self.code
        results = [[code.variable(filler(dtype)) for dtype in self.dtypes] for _ in elements]
        attempt = _Attempt(results, code.variable(int32(0)))
        with contextlib.ExitStack() as nest:
            for holds, formula in branches:
                with code.when(holds):
                    self._attempt(formula, elements, *attempt)
                nest.enter_context(code.otherwise())
            self._attempt(otherwise, elements, *attempt)
        return attempt

    @contextlib.contextmanager
    def each_unusual(self, attempt: _Attempt) -> Iterator[Expr]:
        """A loop over the numbers of the elements to redo."""
        with self.code.while_loop(tirx.NE(attempt.unusual, int32(0))):
            yield (number := self.code.variable(lowest_bit(attempt.unusual)))
            self.code.assign(attempt.unusual, attempt.unusual ^ (int32(1) << number))

    def redo(self, element: Sequence[Expr]) -> list[Expr]:
        with self.code.backend.literal_coefficients():
            return self.code.compute(self.whole.args, element)

    def with_slow_path(self, attempt: _Attempt, elements: Elements) -> Elements:
        """Registers cannot be indexed, so an element to redo is picked out of them and put back by selects."""
        elements = [
            [results[self.shared_slots[i]] if i in self.shared_slots else leaf for i, leaf in enumerate(leaves)]
            for leaves, results in zip(elements, attempt.results, strict=True)
        ]
        with self.each_unusual(attempt) as number:
            leaves = [self.code.variable(leaf) for leaf in elements[0]]
            for i, element in enumerate(elements[1:], 1):
                for leaf, own in zip(leaves, element, strict=True):
                    self.code.assign(leaf, tirx.Select(equal(number, i), own, leaf))
            values = self.redo(leaves)
            for i, slots in enumerate(attempt.results):
                for slot, value in zip(slots, values, strict=True):
                    self.code.assign(slot, tirx.Select(equal(number, i), value, slot))
        return attempt.results


def _vote(evaluation: _Evaluation, sides: Sequence[Value], elements: Elements) -> Elements:
    condition, within, outside = sides
    holds = [evaluation.holds(condition, element) for element in elements]
    branches = [(in_all_lanes(tirx.all(*holds)), within), (in_all_lanes(tirx.Not(tirx.any(*holds))), outside)]
    return evaluation.with_slow_path(evaluation.attempt(branches, evaluation.usual, elements), elements)


def _sort(
    evaluation: _Evaluation, sides: Sequence[Value], elements: Elements, arrangement: WarpArrangement
) -> Elements:
    """One side fills a queue from its front, and the other from its back. A gap keeps them out of one round."""
    code, (condition, within, outside), lane = evaluation.code, sides, Lane(evaluation.code)
    at_once = min(arrangement.round, len(elements))
    if len(elements) % at_once:
        raise ValueError(f"{len(elements)} elements do not make whole rounds of {at_once}")
    gap, length = WARP * at_once, WARP * (len(elements) + at_once)

    def queue(dtype: str) -> Shared:
        return Shared(code, dtype, length * arrangement.threads // WARP)

    dtypes = [dtype_of(leaf) for leaf in elements[0]]
    inputs = [queue(dtype) for dtype in dtypes]
    shared = {result: inputs[leaf] for leaf, result in evaluation.shared_slots.items()}
    outputs = [shared.get(i) or queue(dtype) for i, dtype in enumerate(evaluation.dtypes)]

    # Places count from the start of the block's queues, which saves an addition for each.
    head = code.variable(lane.warp * length)
    front, places = code.variable(head), []
    for i, element in enumerate(elements):
        votes = ballot(code, holds := evaluation.holds(condition, element))
        ahead = code.variable(front + lane.votes_below(votes))
        # Of the WARP * i + lane elements before this one, all but those ahead have gone to the back.
        places.append(code.variable(tirx.Select(holds, ahead, ahead + (length - 1 - WARP * i - lane.number))))
        code.assign(front, front + count_bits(votes))
        put(inputs, places[-1], element)
    for (each, dtype), i in itertools.product(zip(inputs, dtypes, strict=True), range(at_once)):
        each[front + lane.number + WARP * i] = filler(dtype)
    sync_warp(code)

    start = code.variable(tirx.Select(equal(front, head), head + gap, head))
    with code.while_loop(start < head + length):
        first = code.variable(start + lane.number)
        own = [[each[first + WARP * i] for each in inputs] for i in range(at_once)]
        attempt = evaluation.attempt([(start < front, within)], outside, own)
        for i, values in enumerate(attempt.results):
            put(outputs, first + WARP * i, values)
        with evaluation.each_unusual(attempt) as number:
            place = code.variable(first + number * WARP)
            with code.when(tirx.any(place < front, place >= front + gap)):
                put(outputs, place, evaluation.redo([each[place] for each in inputs]))
        code.assign(start, start + tirx.Select(equal(front, start + gap), int32(2 * gap), int32(gap)))
    sync_warp(code)
    results = [[each[place] for each in outputs] for place in places]
    sync_warp(code)  # in case the caller comes round again
    return results


def evaluate(code: Code, formulas: Sequence[Value], elements: Elements, arrangement: WarpArrangement) -> Elements:
    """Each formula of at most 32 elements. To vote or sort, all of a warp's lanes must reach this code."""
    evaluation = _Evaluation(code, formulas, [dtype_of(leaf) for leaf in elements[0]])
    if arrangement.intervals == "lean" or (sides := evaluation.sides()) is None:
        return evaluation.with_slow_path(evaluation.attempt([], evaluation.usual, elements), elements)
    if arrangement.intervals == "vote":
        return _vote(evaluation, sides, elements)
    return _sort(evaluation, sides, elements, arrangement)
