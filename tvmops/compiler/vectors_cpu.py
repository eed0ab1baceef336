"""Lowers a vectorised loop for a CPU. TVM's own pass gives up where the length is symbolic."""

import math

from tvm import tirx

from ..scalar.formats import width
from ..te.formula import Expr, both, dtype_of, if_else, nodes_of, replace_vars, split_guard
from .code import Code, address_of, choice, integer, least
from .element import Element, depends_on, lane_step, serial_loop, with_fallback
from .emit import Backend, Scope, any_lane, masked_load, sequence, splat, vector_type
from .interleaved_cpu import Component, write_interleaved
from .loop_cpu import Arrangement
from .sweeps_cpu import RawArray, flat, lane_numbers, masked_loop, prefetches, seldom

# For elements of so many bits, comparing lanes as int64 is quicker than clamping a limit into a narrower type.
_UNCLAMPED_FROM = {"avx512": 32, "avx2": 64}


def can_vectorise(element: Element, lane: Expr) -> bool:
    """Lanes must be neighbours in the last axis, and each load contiguous or the same for all of them."""
    *outer, last = element.position
    if not element.is_plain:
        return False
    if any(lane_step(test.a, lane)[0] not in (0, 1) for test in nodes_of(element.predicate, tirx.LT)):
        return False
    if any(depends_on(index, lane) for index in outer) or lane_step(last, lane)[0] != 1:
        return False
    return all(
        element.follows_output(split_guard(leaf)[1])
        or element.repeats_if(leaf) is not None
        or not depends_on(leaf, element.axes[-1])
        for leaf in element.leaves
        if element.loads_in(leaf)
    )


class _Vector:
    """So many lanes of the loop, from the one numbered `first`."""

    def __init__(self, element: Element, lane: Expr, first: Expr, lanes: int) -> None:
        self.element, self.lane, self.first, self.lanes = element, lane, first, lanes
        self.start = [replace_vars(index, [(lane, first)]) for index in element.position]
        self.indices = [*self.start[:-1], tirx.Ramp(self.start[-1], tirx.const(1, dtype_of(self.start[-1])), lanes)]

    def across(self, expr: Expr) -> Expr:
        """Index arithmetic for every lane."""
        if not depends_on(expr, self.lane):
            return splat(expr, self.lanes)
        if isinstance(expr, tirx.Var):
            return tirx.Ramp(self.first, tirx.const(1, dtype_of(expr)), self.lanes)
        if isinstance(expr, tirx.Cast):
            return tirx.Cast(vector_type(dtype_of(expr), self.lanes), self.across(expr.value))
        if isinstance(expr, tirx.Not):
            return tirx.Not(self.across(expr.a))
        if not hasattr(expr, "b"):
            raise NotImplementedError(f"{type(expr).__name__} is not supported in index arithmetic")
        if isinstance(expr, tirx.LT | tirx.LE | tirx.GT | tirx.GE) and (mask := self._threshold(expr)) is not None:
            return mask
        return type(expr)(self.across(expr.a), self.across(expr.b))

    def _threshold(self, comparison: Expr) -> Expr | None:
        """A comparison that flips once along the lanes, as one between the lanes' numbers and that place."""
        step, start = lane_step(comparison.a - comparison.b, self.lane)
        if step not in (1, -1):
            return None
        rising = step == 1
        crossing = (-start if rising else start) - self.first
        dtype = str(self.element.output.dtype)
        if width(dtype) >= _UNCLAMPED_FROM.get(self.element.backend.target.name, math.inf):
            numbers = tirx.Ramp(integer(0), integer(1), self.lanes)
            limit = splat(tirx.Cast("int64", crossing), self.lanes)
        else:
            narrow, numbers = lane_numbers(dtype, self.lanes)
            limit = splat(tirx.Cast(narrow, tirx.max(tirx.min(crossing, self.lanes), -1)), self.lanes)
        return type(comparison)(*((numbers, limit) if rising else (limit, numbers)))

    def leaf(self, leaf: Expr, inside: Expr | None) -> Expr:
        """A leaf's value in every lane. `inside` marks the lanes that exist, if not all do."""
        guard, load = split_guard(leaf)
        if (repeats := self.element.repeats_if(leaf)) is not None:
            only = splat(tirx.BufferLoad(load.source, [0]), self.lanes)
            return if_else(repeats, only, self._contiguous(load, None, inside))
        if not self.element.follows_output(load):
            return self.across(replace_vars(leaf, self.element.bound))
        return self._contiguous(load, guard, inside)

    def _contiguous(self, load: Expr, guard: Expr | None, inside: Expr | None) -> Expr:
        first = tirx.BufferLoad(load.source, self.start)
        zeros = splat(tirx.const(0, dtype_of(load)), self.lanes)
        kept = None if guard is None else self.across(replace_vars(guard, self.element.bound))
        if inside is not None:
            # Lanes past the end copy the first, so that they never ask for a rare path of their own.
            return masked_load(tirx.address_of(first), both(inside, kept), first if kept is None else zeros)
        values = tirx.BufferLoad(load.source, self.indices)
        if kept is None:
            return values
        return if_else(any_lane(kept), tirx.Select(kept, values, zeros), zeros)

    def _address_in(self, array: Expr) -> Expr:
        return address_of(tirx.address_of(tirx.BufferLoad(array, self.start)))

    def prefetches(self) -> list[Expr]:
        loads = [split_guard(leaf)[1] for leaf in self.element.leaves]
        arrays = [*(load.source for load in loads if self.element.follows_output(load)), self.element.output]
        return [hint for array in arrays for hint in prefetches(self._address_in(array), str(array.dtype), self.lanes)]

    def holds_at(self, offset: int) -> Expr:
        return replace_vars(self.element.predicate, [(self.lane, self.first + offset)])

    def leaves(self, inside: Expr | None = None) -> list[Expr]:
        return [self.leaf(leaf, inside) for leaf in self.element.leaves]

    def masked(self, lanes: int) -> Expr:
        """The whole formula, rare paths included, for those of its lanes that exist, so many at a time."""
        element, code = self.element, Code(self.element.backend)
        # A split leaves a test `index < extent` in the predicate. Those in which the lane counts end the vector early.
        excesses = (lane_step(test.a - test.b, self.lane) for test in nodes_of(element.predicate, tirx.LT))
        count = least(self.lanes, *(-excess for step, excess in excesses if step))

        def load(at: Expr, inside: Expr) -> list[Expr]:
            return _Vector(element, self.lane, at, lanes).leaves(inside)

        with code.when(self.holds_at(0)):
            output = RawArray(str(element.output.dtype), self._address_in(element.output))
            masked_loop(code, element.formulas, lanes, load, [output], integer(0), code.variable(count))
        return code.finished()


def lower(element: Element, lane: Expr, lanes: int) -> Expr:
    zero, backend = tirx.const(0, dtype_of(lane)), element.backend
    wide = _Vector(element, lane, zero, lanes)
    if element.is_very_long:
        return wide.masked(lanes)
    register = math.gcd(lanes, backend.target.vector_bytes // element.working_bytes)
    fallback = wide.masked(register) if register > 1 else serial_loop(lane, zero + lanes, element.scalar())
    scope = Scope(backend, wide.leaves(), lanes, usual_only=True)
    store = tirx.BufferStore(element.output, scope.emit(*element.formulas), wide.indices)
    is_rare = seldom(scope.needs_rare_path()) if scope.rare_conditions else None
    attempt = with_fallback(wide.holds_at(lanes - 1), sequence(scope.statements), is_rare, store, fallback)
    return sequence([*wide.prefetches(), attempt]) if len(element.axes) > 1 else attempt


def lower_arranged(loop: Expr, backend: Backend) -> Expr:
    """The loop over a whole array's vectors, which the schedule has annotated with its `Arrangement`."""
    element, code, lanes = Element(loop.body.body, backend), Code(backend), loop.body.extent.value

    def component(load: Expr) -> Component:
        array = flat(load.source)
        if (repeats := element.repeats_if(load)) is not None:
            copies = code.stack_space(lanes * width(array.dtype) // 8)
            code.store(copies, splat(code.load(array.address, array.dtype), lanes))
            array = RawArray(array.dtype, choice(repeats, copies, array.address), choice(repeats, 0, -1))
        elif not element.follows_output(load):
            raise NotImplementedError("intervals can be arranged only where each element reads its own inputs")
        return Component(array, load.source if element.parts_in(load.source) == 2 else None, element.part_of(load))

    inputs, outputs = list(map(component, element.leaves)), list(map(component, element.places))
    notes = loop.annotations
    arrangement = Arrangement(lanes, str(notes["intervals"]), int(notes.get("tile", 0)), str(notes["divide"]))
    write_interleaved(code, element.unexpanded, inputs, outputs, element.shape[0], arrangement)
    return code.finished()
