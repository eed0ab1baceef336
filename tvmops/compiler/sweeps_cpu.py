"""A CPU's innermost loops over contiguous arrays. A formula here is prepared, and has an operand for each output."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tvm import tirx

from ..scalar.formats import width
from ..scalar.value import Value, in_order, rewrite, usual_operands
from ..te.formula import Expr
from .code import Code, address_of, least, pointer
from .emit import Scope, any_lane, llvm, masked_load, masked_store, splat

_MOST_AHEAD = 32  # operations before a division, if it is to be started a turn early
_CACHE_LINE = 64
_PREFETCH_DISTANCE = 3072


class RawArray(NamedTuple):
    dtype: str
    address: Expr
    mask: Expr | None = None
    """ANDed with each index: -1 for an array, or 0 if the address holds one vector of a repeated value."""

    def at(self, index: Expr) -> Expr:
        return self.address + (index if self.mask is None else index & self.mask) * (width(self.dtype) // 8)


def flat(buffer: Expr) -> RawArray:
    return RawArray(str(buffer.dtype), address_of(buffer.data))


class RawArrays(NamedTuple):
    inputs: Sequence[RawArray]
    outputs: Sequence[RawArray]


Loop: TypeAlias = Callable[[Code, RawArrays, Expr, Expr], None]
"""Computes the elements from one index up to another."""


def prefetch(address: Expr) -> Expr:
    return tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.prefetch", pointer(address), 0, 3, 1))


def prefetches(address: Expr, dtype: str, lanes: int) -> list[Expr]:
    """Ask for what lies well past a vector. The hardware's own prefetcher follows masked and repeated loads poorly."""
    offsets = range(_PREFETCH_DISTANCE, _PREFETCH_DISTANCE + lanes * width(dtype) // 8, _CACHE_LINE)
    return [prefetch(address + at) for at in offsets]


def seldom(condition: Expr) -> Expr:
    return llvm("bool", "expect", condition, tirx.const(False))


def lane_numbers(dtype: str, lanes: int) -> tuple[str, Expr]:
    """An integer type, and 0, 1, 2, ... in it. It is as narrow as the elements, so one comparison gives their mask."""
    narrow = f"int{min(max(width(dtype), 8 if lanes < 128 else 16), 32)}"
    return narrow, tirx.Ramp(tirx.const(0, narrow), tirx.const(1, narrow), lanes)


def masked_loop(
    code: Code,
    formulas: Sequence[Value],
    lanes: int,
    load: Callable[[Expr, Expr], Sequence[Expr]],
    outputs: Sequence[RawArray],
    start: Expr,
    stop: Expr,
) -> None:
    """Whole formulas, rare paths included, for any number of elements. `load(index, mask)` gives a vector's leaves."""
    narrow, numbers = lane_numbers(outputs[0].dtype, lanes)
    with code.for_loop(stop, lanes, start) as at:
        inside = tirx.LT(numbers, splat(tirx.Cast(narrow, least(stop - at, lanes)), lanes))
        values = code.emit(Scope(code.backend, load(at, inside), lanes), formulas)
        for value, array in zip(values, outputs, strict=True):
            code.add(masked_store(pointer(array.at(at)), inside, value))


def masked(formula: Value, lanes: int, code: Code, arrays: RawArrays, start: Expr, stop: Expr) -> None:
    def load(at: Expr, inside: Expr) -> list[Expr]:
        firsts = [(code.variable(array.at(at)), array.dtype) for array in arrays.inputs]
        # Lanes past the end copy the first, so that they never ask for a rare path of their own.
        return [masked_load(pointer(first), inside, code.load(first, dtype)) for first, dtype in firsts]

    masked_loop(code, formula.args, lanes, load, arrays.outputs, start, stop)


def _usual_scope(code: Code, arrays: RawArrays, at: Expr, lanes: int) -> Scope:
    leaves = [code.load(array.at(at), array.dtype, lanes) for array in arrays.inputs]
    return Scope(code.backend, leaves, lanes, usual_only=True)


def _attempt(code: Code, scope: Scope, formula: Value, arrays: RawArrays, at: Expr, pending: Expr) -> None:
    """One whole vector, unless a lane needs a rare path. Nothing is stored before that is known."""
    values, is_rare = code.emit(scope, formula.args), scope.needs_rare_path()
    with code.when(tirx.const(True) if is_rare is None else tirx.Not(seldom(is_rare))):
        for value, array in zip(values, arrays.outputs, strict=True):
            code.store(array.at(at), value)
        code.assign(pending, 0)


def with_tail(formula: Value, lanes: int, fallback: Loop, code: Code, arrays: RawArrays, count: Expr) -> None:
    """Any number of elements. One copy of the fallback takes the tail, and the vectors that need a rare path."""
    with code.for_loop(count, lanes) as at:
        pending = code.variable(1)
        with code.when(tirx.Not(seldom(at + lanes > count))):
            _attempt(code, _usual_scope(code, arrays, at, lanes), formula, arrays, at, pending)
        with code.when(pending > 0):
            fallback(code, arrays, at, least(at + lanes, count))


def _is_early(node: Value) -> bool:
    before = [each.op for each in in_order([node]) if each.args or each.op == "carried"]
    return len(before) <= _MOST_AHEAD and not {"rarely", "lazily", "carried"} & set(before)


def _computed_ahead(formula: Value) -> list[Value]:
    """The early divisions and roots, and what else the rest of the formula needs of the work before them."""
    always = in_order([formula], lambda node: node.args[::2] if node.op == "lazily" else usual_operands(node))
    slow = [node for node in always if node.op in ("div", "sqrt") and _is_early(node)]
    # A mask cannot be stored, and one operation is cheaper to repeat than to keep.
    kept = {x.digest for x in in_order(slow) if x.dtype != "bool" and any(arg.args for arg in x.args)}
    kept |= {x.digest for x in slow}
    rest = in_order([formula], lambda node: () if node.digest in kept else usual_operands(node))
    return [node for node in rest if node.digest in kept]


def _without_early_rare_paths(formula: Value) -> tuple[Value, list[Value]]:
    """Takes out the rare paths whose conditions need no division, and returns those conditions."""

    def is_plain(node: Value) -> bool:
        if node.op != "rarely" or not _is_early(node.args[0]):
            return False
        return not any(each.op in ("div", "sqrt") for each in in_order(node.args[:1]))

    conditions = [node.args[0] for node in in_order([formula], usual_operands) if is_plain(node)]
    taken = {condition.digest for condition in conditions}
    return rewrite(formula, lambda x: x.args[2] if x.op == "rarely" and x.args[0].digest in taken else x), conditions


def _any(code: Code, scope: Scope, conditions: Sequence[Value]) -> Expr:
    if not conditions:
        return tirx.const(False)
    return any_lane(*code.emit(scope, [functools.reduce(operator.or_, conditions)]))


def _pipeline(
    formula: Value,
    exits: Sequence[Value],
    lanes: int,
    fallback: Loop,
    code: Code,
    arrays: RawArrays,
    at: Expr,
    stop: Expr,
) -> None:
    """Advances the variable `at` by whole vectors, up to the first with a lane for which one of the exits holds.

    It is software-pipelined: each turn starts the next one's divisions, which take longer than a CPU looks ahead.
    """
    ahead, stop = _computed_ahead(formula), code.variable(stop)
    carried = [code.variable(x) for x in code.emit(_usual_scope(code, arrays, at, lanes), ahead)]
    with code.while_loop(at < stop):
        for array in arrays.inputs:
            code.add(*prefetches(array.at(at), array.dtype, lanes))
        scope = _usual_scope(code, arrays, at, lanes)
        scope.known.update({node.digest: code.variable(slot) for node, slot in zip(ahead, carried, strict=True)})
        with code.when(seldom(_any(code, scope, exits))):
            code.assign(stop, at)
        with code.otherwise():
            following = _usual_scope(code, arrays, least(at + lanes, stop - lanes), lanes)
            code.assign_all(carried, code.emit(following, ahead))
            _attempt(code, scope, formula, arrays, at, pending := code.variable(1))
            # LLVM orders a single interval's operations better without the dead call.
            if scope.rare_conditions or not exits:
                with code.when(pending > 0):
                    fallback(code, arrays, at, at + lanes)
            code.assign(at, at + lanes)


def whole_vectors(
    formula: Value | None,
    exits: Sequence[Value],
    lanes: int,
    fallback: Loop,
    code: Code,
    arrays: RawArrays,
    start: Expr,
    stop: Expr,
) -> Expr:
    """Computes vectors until one has a lane for which one of `exits` holds, and returns that vector's index.

    The fallback takes the vectors that need a rare path, and with no formula all of them.
    """
    at, stop = code.variable(start), code.variable(stop)

    def fall_back() -> None:
        fallback(code, arrays, at, at + lanes)
        code.assign(at, at + lanes)

    with code.while_loop(at < stop):
        scope = _usual_scope(code, arrays, at, lanes)
        with code.when(_any(code, scope, exits)):
            code.assign(stop, at)
        with code.otherwise():
            if formula is None:
                fall_back()
            else:
                # Where rare vectors follow one another, no division is started for them in vain.
                # In the loop over all intervals at once, that check makes LLVM spill.
                usual, rare = _without_early_rare_paths(formula) if exits else (formula, [])
                with code.when(tirx.Not(_any(code, scope, rare))):
                    _pipeline(usual, [*exits, *rare], lanes, fallback, code, arrays, at, stop)
                if rare:
                    with code.otherwise():
                        fall_back()
    return stop
