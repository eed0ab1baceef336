"""Partial sums on CUDA: a thread's own, and their merging into results. `abi/launch_table.py` gives the order."""

from collections.abc import Sequence

from tvm import tirx

from ...abi.launch_table import SUM, TERMS_PER_PARTIAL, words
from ...te.formula import Expr
from ..code import Code, ceiling, choice, equal, integer, least, quotient
from ..cuda.warps import int32, launch
from ..storage import size_of
from . import sums
from .arguments import Arguments, Output

_WORDS_IN_FLIGHT = 32
_LEAST_THREADS, _MOST_THREADS = 64, 256


class Partials:
    """A thread's partial sums of one result: one for each lane, or `owned` of them if a round is shorter than that."""

    def __init__(self, code: Code, call: Arguments, result: Output, lanes: int, owned: Expr) -> None:
        self.code, self.call, self.result, self.owned = code, call, result, owned
        self.states = [sums.zeros(code, result.dtype) for _ in range(lanes)]

    def add(self, vectors: Sequence[tuple[Expr, Sequence[Expr]]]) -> None:
        """Each vector comes with whether it exists."""
        code, lanes = self.code, len(self.states)

        def accumulate(owned: int) -> None:
            for exists, terms in vectors:
                with code.when(exists):
                    for lane, term in enumerate(terms):
                        state = self.states[lane % owned]
                        code.assign_all(state, sums.added(code, state, [term]))

        with code.when(self.owned >= lanes if lanes > 1 else tirx.const(True)):
            accumulate(lanes)
        with code.otherwise():
            for power in range(lanes.bit_length() - 1):
                with code.when(equal(self.owned, 1 << power)):
                    accumulate(1 << power)

    def store(self, first: Expr) -> None:
        """A sum that has only one partial sum is finished at once."""
        code, call, result = self.code, self.call, self.result
        with code.for_loop(self.owned, start=int32(0)) as lane:
            number = code.variable(first + tirx.Cast("int64", lane))
            with code.when(equal(call.partials, 1)):
                _store_result(code, call, result, number, self.states[0])
            with code.otherwise():
                sums.store(code, result.partials + number * 8, call.plane, self.states[0])
            for state, following in zip(self.states, self.states[1:], strict=False):  # registers cannot be indexed
                code.assign_all(state, following)


def _store_result(code: Code, call: Arguments, result: Output, number: Expr, state: Sequence[Expr]) -> None:
    outcome = sums.outcome(code, state, call.terms, result.dtype, result.kind)
    code.store(result.address + number * size_of(result.dtype), outcome)


def _merged(
    code: Code, call: Arguments, result: Output, first: Expr, pitch: Expr, count: Expr, batch: int
) -> list[Expr]:
    """The sum of `count` partial sums, which lie `pitch` bytes apart."""
    state, at = sums.zeros(code, result.dtype), code.variable(first)
    terms = [sums.zeros(code, result.dtype) for _ in range(batch)]
    # Each turn adds what the one before it loaded. Otherwise ptxas waits for each load before it starts the next.
    with code.for_loop(count + batch, batch, int32(0)) as done:
        for term in terms:  # adding +0 changes no partial sum, since none is -0
            code.assign_all(state, sums.added(code, state, term))
        for turn, term in enumerate(terms):
            code.assign_all(term, sums.zeros(code, result.dtype))
            with code.when(count - done > turn):
                code.assign_all(term, sums.load(code, at, call.plane, result.dtype))
            code.assign(at, at + pitch)
    return state


def _merge(code: Code, call: Arguments, left: Expr, group: Expr, is_last: Expr) -> None:
    """One round of merging, with `group` threads to a result's element. If they fit a block, all later rounds too."""
    results = [result for result in call.results if result.kind != "store"]
    batch = max(_WORDS_IN_FLIGHT // sum(words(result.dtype) for result in results), 2)
    run = code.let(choice(is_last > 0, 1, call.inner), "run")
    wanted = tirx.Max(choice(is_last > 0, group, 0), integer(_LEAST_THREADS))
    threads = code.let(least(wanted, _MOST_THREADS), "threads")
    with launch(code, ceiling(call.rows * call.inner * group, threads), threads) as (block, thread):
        number = code.variable(tirx.Cast("int64", block) * threads + tirx.Cast("int64", thread))
        runs = code.variable(quotient(number, run))
        groups = code.variable(quotient(runs, group))
        member, element = code.variable(runs - groups * group), code.variable(number + (groups - runs) * run)
        row = code.variable(quotient(element, call.inner))
        offset = code.variable((element + (row * (call.partials - 1) + member) * call.inner) * 8)
        remaining, going = code.variable(left), code.variable(1)
        with code.while_loop(going > 0):
            kept = code.variable(tirx.Max(ceiling(remaining, TERMS_PER_PARTIAL), integer(1)))
            with code.when(tirx.And(row < call.rows, member < kept)):
                count = code.variable(int32(ceiling(remaining - member, kept)))
                for result in results:
                    with code.when(equal(result.mode, SUM)):
                        first = result.partials + offset
                        state = _merged(code, call, result, first, kept * call.inner * 8, count, batch)
                        with code.when(kept > 1):
                            sums.store(code, first, call.plane, state)
                        with code.otherwise():
                            _store_result(code, call, result, element, state)
            code.assign(going, (kept - 1) * is_last)
            code.assign(remaining, kept)
            with code.when(going > 0):
                code.add(tirx.Evaluate(tirx.call_extern("void", "__syncthreads")))


def finish(code: Code, call: Arguments) -> None:
    remaining = code.variable(call.partials)
    going = code.variable(choice(equal(call.partials, 1), 0, call.summing))
    with code.while_loop(going > 0):
        left, kept = code.let(remaining, "left"), code.variable(ceiling(remaining, TERMS_PER_PARTIAL))
        is_last, group = code.let(choice(kept <= _MOST_THREADS, 1, 0), "is_last"), code.variable(1)
        with code.while_loop(group < kept):
            code.assign(group, choice(is_last > 0, group * 2, kept))
        _merge(code, call, left, code.let(group, "group"), is_last)
        code.assign(remaining, kept)
        code.assign(going, 1 - is_last)
