"""Shares a call's places out to a GPU's threads. Each takes vectors a fixed step apart, so a warp's are contiguous."""

from typing import NamedTuple

from tvm import tirx

from ...abi.launch_table import DEALT
from ...schedules.fused import Sweep
from ...te.formula import Expr
from ..code import Code, ceiling, choice, integer, least, quotient
from ..cuda.warps import small
from .arguments import Call
from .division import Divisor


class Share(NamedTuple):
    """One thread's work: `turns` vectors, the first at `start`."""

    start: Expr
    turns: Expr
    partial: Expr
    """The number of its first partial sum."""


class Walk:
    """Over the units from `first` to `last`, which are partial sums in a call that sums, and else places."""

    def __init__(self, code: Code, call: Call, sweep: Sweep, first: Expr, last: Expr) -> None:
        self.code, self.sweep = code, sweep
        self._first, self._last = code.named(first, "first"), code.named(last, "last")
        self._is_summing = code.named(small(call.summing), "is_summing") > 0
        self._span, self._row_size = (code.named(each * call.inner) for each in (call.terms, call.partials))
        width = call.hands * call.inner
        self.owned = code.named(small(least(width, sweep.lanes)), "owned")
        """How many partial sums a thread has."""
        round_step = tirx.Max(width, integer(sweep.lanes))
        self.step = code.named(choice(self._is_summing, round_step, sweep.threads * sweep.lanes), "step")
        steps = least(quotient(last - first, sweep.fill * sweep.lanes * sweep.batch), sweep.steps)
        longest = ceiling(least(self._span, width * DEALT), self.step)
        turns = choice(self._is_summing, longest, tirx.Max(steps, integer(1)) * sweep.batch)
        self.most_turns = code.named(small(turns), "turns")
        in_block = choice(self._is_summing, least(width, sweep.lanes) * sweep.threads, self.step * turns)
        self.blocks = ceiling(last - first, in_block)
        self._by_row, self._by_step = Divisor.of(code, self._row_size), Divisor.of(code, self.step)

    def share(self, block: Expr, thread: Expr) -> Share:
        code, threads, lanes = self.code, self.sweep.threads, self.sweep.lanes
        start, turns, number = code.variable(0), code.variable(small(0)), code.variable(0)
        with code.when(self._is_summing):
            code.assign(number, self._first + (block * threads + thread) * self.owned)
            row = self._by_row.quotient(code, number)
            partial = code.variable(number - row * self._row_size)
            # Where a round of the hands is shorter than a step, a row has one thread, and `partial` is 0.
            within = code.variable(partial + self._by_step.quotient(code, partial) * self.step * (DEALT - 1))
            code.assign(start, row * self._span + within)
            with code.when(number < self._last):
                to_end = self._by_step.quotient(code, self._span - within + self.step - 1)
                code.assign(turns, small(least(to_end, DEALT)))
        with code.otherwise():
            code.assign(start, self._first + (block * self.most_turns * threads + thread) * lanes)
            left = small(least(self._last - start, 1 << 30))
            code.assign(turns, (left + (threads * lanes - 1)) >> (threads * lanes).bit_length() - 1)
        return Share(start, code.variable(tirx.Min(turns, self.most_turns)), number)
