"""Assigns a call's places to a GPU's threads. Each takes vectors a fixed step apart, so a warp's are contiguous."""

from tvm import tirx

from ...abi.launch_table import TERMS_PER_PARTIAL
from ...schedules.fused import Sweep
from ...te.formula import Expr
from ..code import Code, ceiling, choice, integer, least, quotient
from ..cuda.warps import int32
from .arguments import Arguments
from .division import Divisor


class Walk:
    """Covers the units from `first` to `last`. A unit is a partial sum in a call that sums, and else a place."""

    def __init__(self, code: Code, call: Arguments, sweep: Sweep, first: Expr, last: Expr) -> None:
        self.code, self.sweep = code, sweep
        self._first, self._last = code.let(first, "first"), code.let(last, "last")
        self._is_summing = code.let(int32(call.summing), "is_summing") > 0
        self._span, self._row_size = (code.let(each * call.inner) for each in (call.terms, call.partials))
        width = call.accumulators * call.inner
        self.owned = code.let(int32(least(width, sweep.lanes)), "owned")
        """How many partial sums a thread has."""
        round_step = tirx.Max(width, integer(sweep.lanes))
        self.step = code.let(choice(self._is_summing, round_step, sweep.threads * sweep.lanes), "step")
        steps = least(quotient(last - first, sweep.fill * sweep.lanes * sweep.batch), sweep.steps)
        longest = ceiling(least(self._span, width * TERMS_PER_PARTIAL), self.step)
        turns = choice(self._is_summing, longest, tirx.Max(steps, integer(1)) * sweep.batch)
        self.most_turns = code.let(int32(turns), "turns")
        in_block = choice(self._is_summing, least(width, sweep.lanes) * sweep.threads, self.step * turns)
        self.blocks = ceiling(last - first, in_block)
        self._by_row, self._by_step = Divisor.of(code, self._row_size), Divisor.of(code, self.step)

    def share(self, block: Expr, thread: Expr) -> tuple[Expr, Expr, Expr]:
        """A thread's first place, how many vectors it takes, and the number of its first partial sum."""
        code, threads, lanes = self.code, self.sweep.threads, self.sweep.lanes
        start, turns, number = code.variable(0), code.variable(int32(0)), code.variable(0)
        with code.when(self._is_summing):
            code.assign(number, self._first + (block * threads + thread) * self.owned)
            row = self._by_row.quotient(code, number)
            partial = code.variable(number - row * self._row_size)
            # Where a round of the accumulators is shorter than a step, a row has one thread, and `partial` is 0.
            before = self._by_step.quotient(code, partial) * self.step
            within = code.variable(partial + before * (TERMS_PER_PARTIAL - 1))
            code.assign(start, row * self._span + within)
            with code.when(number < self._last):
                to_end = self._by_step.quotient(code, self._span - within + self.step - 1)
                code.assign(turns, int32(least(to_end, TERMS_PER_PARTIAL)))
        with code.otherwise():
            code.assign(start, self._first + (block * self.most_turns * threads + thread) * lanes)
            left = int32(least(self._last - start, 1 << 30))
            code.assign(turns, (left + (threads * lanes - 1)) >> (threads * lanes).bit_length() - 1)
        return start, code.variable(tirx.Min(turns, self.most_turns)), number
