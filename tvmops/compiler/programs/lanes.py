"""Indices, conditions, loads and stores for one vector of a nest's elements, or for one element."""

import functools
from collections.abc import Iterable, Mapping

from tvm import tirx

from ...te.formula import Expr, both, if_else, lane_dtype_of
from ...te.indices import DIVISIONS, ONE, Atom, Index, least, operation
from ...te.symbols import written
from ..code import integer
from ..element import serial_loop
from ..emit import Scope, allocate, any_lane, llvm, masked_load, masked_store, sequence, splat, vector_type
from .nests import Leaf
from .vector_axes import SHUFFLED_STEPS, step_of

_FAR = 2**30  # further than a vector's lanes reach, if each is less than _LONGEST_STEP from the next
_LONGEST_STEP = 2**20


def span(first: Expr, count: int, step: Expr | None = None) -> Expr:
    return tirx.Ramp(first, integer(1) if step is None else step, count) if count > 1 else first


def _never_trapping(index: Index) -> Index:
    """A divisor may be the extent of an empty array, or lie in a lane that does not count."""

    def rule(atom: Atom) -> Index:
        args = list(map(_never_trapping, atom.args))
        if atom.kind in DIVISIONS:
            args[1] = operation("select", args[1] - 1, args[1], least([args[1], -ONE]))
        return Atom(atom.kind, tuple(args)).alone

    return index.rebuilt(rule)


def _all_lanes(mask: Expr) -> Expr:
    return llvm("bool", "vector.reduce.and", mask)


def _masked_load(array: Expr, first: Expr, mask: Expr) -> Expr:
    return masked_load(tirx.address_of(tirx.BufferLoad(array, [first])), mask, tirx.const(0, str(array.dtype)))


class Lanes:
    """`count` neighbours along `axis`. `values` has each variable's value, and for that axis the first lane's."""

    def __init__(self, values: Mapping[str, Expr], axis: str | None, count: int) -> None:
        self.values, self.count = dict(values), count
        self.axis = axis if count > 1 and axis else ""
        self.active: Expr | None = None
        """The lanes that count, of which there is at least one. None if all do."""

    def scalar(self, index: Index) -> Expr:
        return written(_never_trapping(index), self.values)

    def vector(self, index: Index) -> Expr:
        if self.axis not in index.names:
            return splat(self.scalar(index), self.count)
        return written(_never_trapping(index), self.values | {self.axis: span(self.values[self.axis], self.count)})

    def shared(self, conditions: Iterable[Index]) -> Expr | None:
        """Whether those hold that are the same for all lanes."""
        tests = (self.scalar(each) >= 0 for each in conditions if self.axis not in each.names)
        return functools.reduce(both, tests, None)

    def mask(self, conditions: Iterable[Index]) -> Expr | None:
        """Where those hold that differ between lanes."""
        return functools.reduce(both, (self._mask(each) for each in conditions if self.axis in each.names), None)

    def _mask(self, condition: Index) -> Expr:
        step = step_of(condition, self.axis)
        if step is None or step.number is None or abs(step.number) >= _LONGEST_STEP:
            return self.vector(condition) >= integer(0)
        first = tirx.Cast("int32", tirx.max(tirx.min(self.scalar(condition), integer(_FAR)), integer(-_FAR)))
        return tirx.GE(splat(first, self.count), tirx.Ramp(tirx.const(0), tirx.const(-step.number), self.count))

    def read(self, leaf: Leaf, array: Expr | None, scope: Scope) -> Expr:
        """The leaf's guard need not repeat what `active` says. Lanes that do not count get any value."""
        shared, own = self.shared(leaf.guard), self.mask(leaf.guard)
        if array is None:
            if leaf.dtype != "bool":
                return tirx.Cast(vector_type(leaf.dtype, self.count), self.vector(leaf.indices[0]))
            return both(splat(tirx.const(True) if shared is None else shared, self.count), own)
        (offset,), zero = leaf.indices, tirx.const(0, str(array.dtype))
        mask, zeros = self.active if own is None else scope.bind(both(self.active, own)), splat(zero, self.count)
        if self.axis in offset.names:
            value = self._vector_load(array, offset, mask, zeros, scope)
        else:
            value = splat(tirx.BufferLoad(array, [scope.bind(self.scalar(offset))]), self.count)
            value = value if own is None else if_else(any_lane(mask), tirx.Select(mask, value, zeros), zeros)
        return value if shared is None else if_else(shared, value, zeros)

    def _vector_load(self, array: Expr, offset: Index, mask: Expr | None, zeros: Expr, scope: Scope) -> Expr:
        step, first = step_of(offset, self.axis), scope.bind(self.scalar(offset))
        if step is not None and step in SHUFFLED_STEPS:
            return self._shuffled_load(array, first, step.number or 0, mask)
        places = scope.bind(self.vector(offset)) if step is None else span(first, self.count, self.scalar(step))
        if mask is None:
            return tirx.BufferLoad(array, [places])
        if step == ONE:
            some = _masked_load(array, first, mask)
        else:  # every array has a first element, even one that stands for an empty one
            gathered = tirx.BufferLoad(array, [tirx.Select(mask, places, splat(integer(0), self.count))])
            some = tirx.Select(mask, gathered, zeros)
        return some if step is None else if_else(_all_lanes(mask), tirx.BufferLoad(array, [places]), some)

    def _shuffled_load(self, array: Expr, first: Expr, step: int, mask: Expr | None) -> Expr:
        lowest = min(0, step * (self.count - 1))
        places = [step * lane - lowest for lane in range(self.count)]
        lanes = [places.index(place) if place in places else self.count for place in range(abs(step) * self.count)]
        always, never = (splat(tirx.const(truth), self.count) for truth in (True, False))
        spread = tirx.Shuffle([always if mask is None else mask, *[never] * (abs(step) - 1)], lanes)
        return tirx.Shuffle([_masked_load(array, first + lowest, spread)], places)

    def write(self, array: Expr, offset: Index, value: Expr, remaining: Expr) -> Expr:
        """Stores the active lanes, which are the first `remaining` if that is fewer than all."""
        first = self.scalar(offset)
        if not self.axis:
            return tirx.BufferStore(array, value, [first])
        if (step := step_of(offset, self.axis)) == ONE:
            whole = tirx.BufferStore(array, value, [span(first, self.count)])
            if self.active is None:
                return whole
            address = tirx.address_of(tirx.BufferLoad(array, [first]))
            return tirx.IfThenElse(_all_lanes(self.active), whole, masked_store(address, self.active, value))
        staged, lane = local_array(lane_dtype_of(value), self.count), tirx.Var("lane", "int64")
        one = tirx.BufferStore(array, tirx.BufferLoad(staged, [lane]), [first + lane * self.scalar(step or ONE)])
        spill = tirx.BufferStore(staged, value, [span(integer(0), self.count)])
        return sequence([allocate(staged), spill, serial_loop(lane, tirx.min(remaining, integer(self.count)), one)])


def local_array(dtype: str, count: int) -> Expr:
    return tirx.decl_buffer((integer(count),), dtype, "lanes", scope="local", data_alignment=8)
