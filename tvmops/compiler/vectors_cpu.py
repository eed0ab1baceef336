"""Lowers a vectorised loop for a CPU. TVM's own pass gives up where the length is symbolic."""

import math

from tvm import tirx

from ..scalar.formats import width
from ..te.formula import Expr, dtype_of, replace_vars, split_guard
from .code import Code, address_of, choice
from .element import Element, depends_on, lane_step, serial_loop, with_fallback
from .emit import Backend, Scope, any_lane, llvm, sequence, splat, vector_type
from .interleaved_cpu import Component, write_interleaved
from .loop_cpu import Arrangement
from .sweeps_cpu import Array, prefetches


def prefetch_after(first: Expr, lanes: int) -> list[Expr]:
    return prefetches(address_of(tirx.address_of(first)), dtype_of(first), lanes)


def can_vectorise(element: Element, lane: Expr) -> bool:
    """Lanes must be neighbours in the last axis, and each load contiguous or the same for all of them."""
    *outer, last = element.position
    if len(element.places) > 1 or any(
        element.parts_in(x.source) > 1 for leaf in element.leaves for x in element.loads_in(leaf)
    ):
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
        """A comparison that flips once along the lanes, in integers as narrow as the elements, not 64 bits wide."""
        step, start = lane_step(comparison.a - comparison.b, self.lane)
        if step not in (1, -1):
            return None
        rising = step == 1
        crossing = (-start if rising else start) - self.first
        narrow = f"int{min(max(width(str(self.element.output.dtype)), 8 if self.lanes < 128 else 16), 32)}"
        clamped = splat(tirx.Cast(narrow, tirx.max(tirx.min(crossing, self.lanes), -1)), self.lanes)
        numbers = tirx.Ramp(tirx.const(0, narrow), tirx.const(1, narrow), self.lanes)
        return type(comparison)(*((numbers, clamped) if rising else (clamped, numbers)))

    def leaf(self, leaf: Expr, inside: Expr | None) -> Expr:
        """A leaf's value in every lane. `inside` marks the lanes that exist, if not all do."""
        guard, load = split_guard(leaf)
        if (repeats := self.element.repeats_if(leaf)) is not None:
            only = splat(tirx.BufferLoad(load.source, [0]), self.lanes)
            return tirx.call_intrin(only.ty, "prim.if_then_else", repeats, only, self._contiguous(load, None, inside))
        if not self.element.follows_output(load):
            return self.across(replace_vars(leaf, self.element.bound))
        return self._contiguous(load, guard, inside)

    def _contiguous(self, load: Expr, guard: Expr | None, inside: Expr | None) -> Expr:
        dtype, first = vector_type(dtype_of(load), self.lanes), tirx.BufferLoad(load.source, self.start)
        zeros = splat(tirx.const(0, dtype_of(load)), self.lanes)
        kept = None if guard is None else self.across(replace_vars(guard, self.element.bound))
        if inside is not None:
            # Lanes past the end copy the first, so that they never ask for a rare path of their own.
            mask, filler = (inside, splat(first, self.lanes)) if kept is None else (tirx.And(inside, kept), zeros)
            return tirx.call_llvm_intrin(dtype, "llvm.masked.load", tirx.address_of(first), mask, filler)
        values = tirx.BufferLoad(load.source, self.indices)
        if kept is None:
            return values
        return tirx.call_intrin(dtype, "prim.if_then_else", any_lane(kept), tirx.Select(kept, values, zeros), zeros)

    def prefetches(self) -> list[Expr]:
        loads = [split_guard(leaf)[1] for leaf in self.element.leaves]
        arrays = [*(load.source for load in loads if self.element.follows_output(load)), self.element.output]
        return [hint for array in arrays for hint in prefetch_after(tirx.BufferLoad(array, self.start), self.lanes)]

    def holds_at(self, offset: int) -> Expr:
        return replace_vars(self.element.predicate, [(self.lane, self.first + offset)])

    def scope(self, inside: Expr | None) -> Scope:
        leaves = [self.leaf(leaf, inside) for leaf in self.element.leaves]
        return Scope(self.element.backend, leaves, self.lanes, usual_only=inside is None)

    def masked(self) -> Expr:
        """The whole formula, rare paths included, for the lanes that exist."""
        inside = self.across(self.element.predicate)
        scope, address = self.scope(inside), tirx.address_of(tirx.BufferLoad(self.element.output, self.start))
        store = tirx.call_llvm_intrin("void", "llvm.masked.store", scope.emit(*self.element.formulas), address, inside)
        return tirx.IfThenElse(self.holds_at(0), scope.before(tirx.Evaluate(store)), None)


def lower(element: Element, lane: Expr, lanes: int) -> Expr:
    zero, backend = tirx.const(0, dtype_of(lane)), element.backend
    wide, part = _Vector(element, lane, zero, lanes), tirx.Var("part", lane.ty)
    if element.is_very_long:
        return wide.masked()
    register_lanes = math.gcd(lanes, backend.target.vector_bytes // element.working_bytes)
    if register_lanes == 1:
        fallback = serial_loop(lane, zero + lanes, element.scalar())
    else:
        narrow = _Vector(element, lane, part * register_lanes, register_lanes)
        fallback = serial_loop(part, zero + lanes // register_lanes, narrow.masked())

    scope = wide.scope(None)
    store = tirx.BufferStore(element.output, scope.emit(*element.formulas), wide.indices)
    doubt = scope.doubt()
    doubt = doubt if doubt is None else llvm("bool", "expect", doubt, tirx.const(False))
    attempt = with_fallback(wide.holds_at(lanes - 1), sequence(scope.statements), doubt, store, fallback)
    return sequence([*wide.prefetches(), attempt]) if len(element.axes) > 1 else attempt


def lower_arranged(loop: Expr, backend: Backend) -> Expr:
    """The loop over a whole array's vectors, which the schedule has annotated with its `Arrangement`."""
    element, code, lanes = Element(loop.body.body, backend), Code(backend), loop.body.extent.value

    def start_of(array: Expr) -> Expr:
        return code.variable(address_of(tirx.address_of(tirx.BufferLoad(array, [0]))))

    def component(load: Expr) -> Component:
        array = Array(dtype_of(load), start_of(load.source))
        if (repeats := element.repeats_if(load)) is not None:
            copies = code.room(lanes * width(array.dtype) // 8)
            code.store(copies, splat(code.load(array.address, array.dtype), lanes))
            array = Array(array.dtype, choice(repeats, copies, array.address), choice(repeats, 0, -1))
        elif not element.follows_output(load):
            raise NotImplementedError("intervals can be arranged only where each element reads its own inputs")
        return Component(array, load.source if element.parts_in(load.source) == 2 else None, element.part_of(load))

    inputs, outputs, notes = (
        list(map(component, element.leaves)),
        list(map(component, element.places)),
        loop.annotations,
    )
    arrangement = Arrangement(lanes, str(notes["intervals"]), int(notes.get("tile", 0)), str(notes["divide"]))
    write_interleaved(code, element.unexpanded, inputs, outputs, element.shape[0], arrangement)
    return code.finished()
