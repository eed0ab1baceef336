"""A CPU's loop over contiguous arrays, in each arrangement of a formula's intervals.

all      every vector evaluates every interval
branch   a run of vectors that lie in one interval takes that interval's formula; the rest evaluate all
sort     likewise, but where such runs are short, a tile's elements are sorted by interval
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvm import tirx

from ..abi.digests import digest
from ..scalar.formats import width
from ..scalar.refinement import refined
from ..scalar.specialise import Case, cases
from ..scalar.value import Value, expand, in_order
from ..te.formula import Expr, is_very_long, operations_in, together, working_bytes
from .code import Code, choice, integer, least
from .partition_cpu import Mover, Part, Partition, mover_for
from .sweeps_cpu import Loop, RawArray, RawArrays, masked, prefetch, whole_vectors, with_tail

# These count vectors. Each vector in a run earns one credit, and each that mixes intervals costs three. While there is
# credit, a mixed vector is evaluated alone. Without it, the data is taken to be mixed, and whole tiles are handled so.
_COST_OF_MIXED, _MOST_CREDIT = 3, 12
_FEWEST_FOR_RUNS = 8
_FEWEST_SORTED = 16  # since each interval's last vector is partly wasted
_FEWEST_ALIGNED = 32

_MOST_TILES = 16  # between two attempts at a run
_MOST_INTERLEAVED = 1200  # operations, beyond which more than two registers at a time would be slow to compile

REFINED = {"hardware": (), "refined-roots": ("sqrt",), "refined": ("sqrt", "div")}
"""For each way to divide, the operations that are refined from an estimate."""


def _nothing(code: Code, arrays: RawArrays, start: Expr, stop: Expr) -> None:
    """The fallback of a loop that needs none."""


class Arrangement(NamedTuple):
    lanes: int
    intervals: str = "all"
    tile: int = 1024
    divide: str = "hardware"

    def usual(self, formula: Value) -> Value:
        """A prepared formula as the main loops compute it. Only AVX-512 may have another way to divide."""
        return refined(formula, REFINED[self.divide], lambda dtype: self.lanes * width(dtype) % 512 == 0)


class _ByInterval:
    """Each formula is written once, as a function that both the runs and the sorted tiles call.

    A short formula is also written whole, for tails and a few mixed vectors. A very long one would take too long to
    compile twice, so there all mixed vectors are sorted.
    """

    def __init__(self, code: Code, results: Value, parts: Sequence[Case], arrangement: Arrangement) -> None:
        backend, self.lanes = code.backend, arrangement.lanes
        self.key, self.sorts = (results.digest, arrangement), arrangement.intervals == "sort"
        self.usual, self.whole = arrangement.usual, backend.prepare(results)
        self.cases = [Case(*map(backend.prepare, case)) for case in parts]
        self.is_very_long = is_very_long(self.whole)
        self.register = min(self.lanes, backend.target.vector_bytes // working_bytes(results))
        self.vector_bytes = backend.target.vector_bytes
        self.tile = max(arrangement.tile // self.lanes, 1) * self.lanes

    def _call(self, code: Code, key: object, write: Callable[..., None], arrays: RawArrays, *integers: Expr) -> None:
        """Calls the function that `write(code, arrays, *integers)` writes, which is written once for each key."""
        every = [*arrays.inputs, *arrays.outputs]

        def body(code: Code, *parameters: Expr) -> None:
            # Using a line of the stack makes LLVM align it, so that no spill straddles two.
            code.add(prefetch(code.stack_space(64)))
            given = iter(parameters)
            own = [RawArray(x.dtype, next(given), None if x.mask is None else next(given)) for x in every]
            write(code, RawArrays(own[: len(arrays.inputs)], own[len(arrays.inputs) :]), *given)

        name = "loop_" + digest(key, self.key, [(x.dtype, x.mask is None) for x in every])
        code.call(name, body, *(part for x in every for part in x[1:] if part is not None), *integers)

    def _masked(self, formula: Value) -> Loop:
        lanes = self.lanes if self.is_very_long else self.register
        if operations_in(formula) > _MOST_INTERLEAVED:
            lanes = min(lanes, 2 * self.vector_bytes // working_bytes(formula))
        write = functools.partial(masked, formula, lanes)
        return lambda code, *where: self._call(code, formula.digest, write, *where)

    def _all(self, code: Code, arrays: RawArrays, start: Expr, stop: Expr) -> None:
        write = functools.partial(whole_vectors, self.usual(self.whole), [], self.lanes, self._masked(self.whole))
        self._call(code, "all", write, arrays, start, stop)

    def _method(self, code: Code, number: int, arrays: RawArrays, part: Part) -> None:
        """A case of a very long formula. One with no branch takes whole vectors, so the part must be padded to them."""
        formula = self.cases[number].formula
        if any(node.op in ("rarely", "lazily") for node in in_order([formula])):
            self._masked(formula)(code, arrays, *part)
        else:
            write = functools.partial(whole_vectors, formula, [], self.lanes, _nothing)
            self._call(code, formula.digest, write, arrays, *part.rounded(self.lanes))

    def _run(self, code: Code, number: int, arrays: RawArrays, start: Expr, stop: Expr) -> Expr:
        """Whole vectors, for as long as they lie in the case of that number. Returns how far that is."""
        condition, formula = self.cases[number]
        exits = [case.condition for case in self.cases[:number]] + [~condition] * (condition.op != "constant")

        def write(code: Code, arrays: RawArrays, start: Expr, stop: Expr, reached: Expr) -> None:
            if not self.is_very_long:
                usual, fallback = self.usual(formula), self._masked(formula)
                code.store(reached, whole_vectors(usual, exits, self.lanes, fallback, code, arrays, start, stop))
                return
            stop = code.variable(stop)
            with code.for_loop(stop, self.tile, start) as at:  # so that what has been tested is still in the cache
                limit = code.variable(least(at + self.tile, stop))
                end = whole_vectors(None, exits, self.lanes, _nothing, code, arrays, at, limit)
                self._method(code, number, arrays, Part(at, end))
                code.assign(stop, choice(end < limit, end, stop))
            code.store(reached, stop)

        self._call(code, number, write, arrays, start, stop, reached := code.stack_space(8))
        return code.load(reached, "int64")

    def _sort(self, code: Code, mover: Mover, capacity: int, arrays: RawArrays, start: Expr, stop: Expr) -> None:
        """Moves the first case's elements to a queue and evaluates them, and then does the same with the rest."""

        def evaluate(code: Code, number: int, queues: RawArrays, part: Part) -> None:
            if self.is_very_long:
                self._method(code, number, queues, part)
            else:
                self._run(code, number, queues, *part.rounded(self.lanes))

        def write(code: Code, arrays: RawArrays, start: Expr, stop: Expr, number: int = 0) -> None:
            partition = Partition(code, mover, capacity, self.lanes, Part(start, stop))
            queues = partition.queues(arrays)
            partition.vote(self.cases[number].condition, arrays.inputs)
            taken, rest = partition.split(arrays.inputs, queues.inputs)
            evaluate(code, number, queues, taken)
            if number + 2 == len(self.cases):
                evaluate(code, number + 1, queues, rest)
            else:
                write(code, queues, *rest.rounded(partition.step), number + 1)
            partition.join(queues.outputs, arrays.outputs)

        self._call(code, ("sort", mover.lanes, capacity), write, arrays, start, stop)

    def _mixed(self, code: Code, arrays: RawArrays, start: Expr, stop: Expr) -> None:
        """Whole vectors that may span several intervals."""

        def sort() -> None:
            mover = mover_for(code.backend.target, self.lanes, [x.dtype for x in (*arrays.inputs, *arrays.outputs)])
            with code.for_loop(stop, self.tile, start) as at:
                self._sort(code, mover, self.tile, arrays, at, least(at + self.tile, stop))

        if self.is_very_long:
            sort()
        elif self.sorts:
            with code.when(stop - start >= min(_FEWEST_SORTED * self.lanes, self.tile)):
                sort()
            with code.otherwise():
                self._all(code, arrays, start, stop)
        else:
            self._all(code, arrays, start, stop)

    def _whole_vectors(self, code: Code, arrays: RawArrays, start: Expr, end: Expr) -> None:
        """Alternates runs in one interval with mixed stretches: one vector if the runs were long, and else tiles."""
        lanes = self.lanes
        at, credit, stretch = code.variable(start), code.variable(0), code.variable(0)
        with code.while_loop(at < end):
            before = code.variable(at)
            with code.when(end - start >= (0 if self.is_very_long else _FEWEST_FOR_RUNS * lanes)):
                for number in range(len(self.cases)):
                    code.assign(at, self._run(code, number, arrays, at, end))
            code.assign(credit, least(credit + at - before, _MOST_CREDIT * lanes) - _COST_OF_MIXED * lanes)
            longer = choice(stretch < self.tile, self.tile, least(2 * stretch, _MOST_TILES * self.tile))
            code.assign(stretch, choice(credit < 0, longer, lanes))
            code.assign(credit, tirx.Max(credit, integer(0)))
            stop = code.variable(least(at + stretch, end))
            self._mixed(code, arrays, at, stop)
            code.assign(at, stop)

    def write(self, code: Code, arrays: RawArrays, count: Expr) -> None:
        start = code.variable(0)
        if not self.is_very_long:
            # A store that straddles two cache lines costs as much as several operations.
            address, size = arrays.outputs[0].address, width(arrays.outputs[0].dtype) // 8
            with code.when(count >= _FEWEST_ALIGNED * self.lanes):
                code.assign(start, tirx.Div(-address & (self.register * size - 1), integer(size)))
                self._masked(self.whole)(code, arrays, integer(0), start)
        end = code.variable(count - tirx.Mod(count - start, integer(self.lanes)))
        self._whole_vectors(code, arrays, start, end)
        with code.when(end < count):
            if self.is_very_long:
                self._sort(code, Mover(), self.lanes, arrays, end, count)
            else:
                self._masked(self.whole)(code, arrays, end, count)


def write_loop(
    code: Code,
    formulas: Sequence[Value],
    inputs: Sequence[RawArray],
    outputs: Sequence[Expr],
    count: Expr,
    arrangement: Arrangement,
) -> None:
    """Stores each formula of the inputs at an address in `outputs`, which may be that of an input of its size."""
    results, lanes = together(formulas), arrangement.lanes
    arrays = RawArrays(inputs, [RawArray(x.dtype, address) for x, address in zip(formulas, outputs, strict=True)])
    if arrangement.intervals != "all" and len(parts := cases(expand(results))) > 1:
        _ByInterval(code, results, parts, arrangement).write(code, arrays, count)
    elif is_very_long(whole := code.backend.prepare(results)):
        masked(whole, lanes, code, arrays, integer(0), count)
    else:
        register = min(lanes, code.backend.target.vector_bytes // working_bytes(results))
        with_tail(arrangement.usual(whole), lanes, functools.partial(masked, whole, register), code, arrays, count)
