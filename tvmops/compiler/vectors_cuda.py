"""Lowers a vectorised loop for CUDA: 128-bit accesses around scalar lanes, and a scalar path for all the rest."""

import functools
import itertools
import math

import tvm
import tvm_ffi
from tvm import tirx

from ..scalar.formats import width
from ..te.formula import Expr, dtype_of, replace_vars
from .element import Element, lane_step, serial_loop, with_fallback
from .emit import Scope, allocate, sequence

ACCESS_BITS = 128
_LOCKSTEP = 2  # with four lanes at once, float32 y1 spills


def _flat_index(element: Element) -> Expr | None:
    """The element's number in row-major order, if the position is what fusing all the axes gives."""
    position, shape = element.position, element.shape
    flat = position[-1].a if len(position) > 1 and isinstance(position[-1], tirx.FloorMod) else position[-1]
    analyzer = tvm.sym.Analyzer()
    for axis, index in enumerate(position):
        outer, inner = (math.prod(shape[first:]) for first in (axis, axis + 1))
        expected = (flat % outer if axis else flat) // inner
        if not tvm.ir.prim.expr_deep_equal(index, expected) and not analyzer.can_prove_equal(index, expected):
            return None
    return flat


def can_vectorise(element: Element, lane: Expr) -> bool:
    """Lanes must be successive elements of the output. Each gets its own copy of the formula."""
    flat = _flat_index(element)
    return flat is not None and lane_step(flat, lane)[0] == 1 and not element.is_very_long


def _unravel(scope: Scope, flat: Expr, shape: list[Expr]) -> list[Expr]:
    position: list[Expr] = []
    for extent in reversed(shape[1:]):
        rest = scope.bind(tirx.Div(flat, extent))  # nothing is negative, so truncation will do
        position.insert(0, scope.bind(flat - rest * extent))
        flat = rest
    return [flat, *position]


def _advance(scope: Scope, position: list[Expr], shape: list[Expr]) -> list[Expr]:
    """The next element's position, by carrying. Dividing for each lane would cost more than the memory traffic."""
    position, carry = list(position), tirx.const(True)
    for axis in reversed(range(1, len(position))):
        moved = scope.bind(position[axis] + tirx.Cast(dtype_of(position[axis]), carry))
        carry = scope.bind(tirx.EQ(moved, shape[axis]))
        position[axis] = scope.bind(tirx.Select(carry, tirx.const(0, dtype_of(moved)), moved))
    return [position[0] + tirx.Cast(dtype_of(position[0]), carry), *position[1:]]


class _Staged:
    """One array's elements for all the lanes, in registers. Where `repeats` holds, each is the array's first."""

    def __init__(self, array: Expr, start: Expr, lanes: int, repeats: Expr | None = None) -> None:
        self.array, self.start, self.lanes, self.repeats = array, start, lanes, repeats
        self.step = math.gcd(lanes, ACCESS_BITS // width(str(array.dtype)))
        self.bits = self.step * width(str(array.dtype))
        self.flat = tirx.decl_buffer([math.prod(array.shape)], array.dtype, f"{array.name}_flat")
        self.registers = tirx.decl_buffer([lanes], array.dtype, f"{array.name}_lanes", scope="local")

    def declare(self) -> Expr:
        return sequence([tirx.DeclBuffer(self.flat, data=self.array.data), allocate(self.registers)])

    def misalignment(self) -> Expr:
        address = tirx.reinterpret("uint64", tirx.address_of(tirx.BufferLoad(self.flat, [self.start])))
        excess = address & tirx.const(self.bits // 8 - 1, "uint64")
        return excess if self.repeats is None else tirx.Select(self.repeats, tirx.const(0, "uint64"), excess)

    def fetch(self) -> Expr:
        if self.repeats is None:
            return self.copy(store=False)
        only = tirx.BufferLoad(self.flat, [0])
        fill = sequence([tirx.BufferStore(self.registers, only, [number]) for number in range(self.lanes)])
        return tirx.IfThenElse(self.repeats, fill, self.copy(store=False))

    def copy(self, store: bool) -> Expr:
        dtype = f"uint32x{self.bits // 32}" if self.bits > 32 else f"uint{self.bits}"
        statements = []
        for first in range(0, self.lanes, self.step):
            near, far = (tirx.decl_buffer([1], dtype, name) for name in ("registers", "memory"))
            statements += [
                tirx.DeclBuffer(near, data=tirx.address_of(tirx.BufferLoad(self.registers, [first]))),
                tirx.DeclBuffer(far, data=tirx.address_of(tirx.BufferLoad(self.flat, [self.start + first]))),
                tirx.BufferStore(far if store else near, tirx.BufferLoad(near if store else far, [0]), [0]),
            ]
        return sequence(statements)


def lower(element: Element, lane: Expr, lanes: int) -> Expr:
    zero, shape = tirx.const(0, dtype_of(lane)), element.shape
    start = replace_vars(_flat_index(element), [(lane, zero)])
    inputs, outputs = dict[Expr, _Staged](), dict[Expr, _Staged]()

    def register_of(load: Expr, number: int, staged: dict[Expr, _Staged]) -> tuple[Expr, list[int]]:
        parts = element.parts_in(load.source)
        if load.source not in staged:
            staged[load.source] = _Staged(load.source, start * parts, lanes * parts, element.repeats_if(load))
        return staged[load.source].registers, [number * parts + element.part_of(load)]

    def from_registers(number: int, load: Expr) -> Expr:
        contiguous = element.follows_output(load) or element.repeats_if(load) is not None
        return tirx.BufferLoad(*register_of(load, number, inputs)) if contiguous else load

    scope = Scope(element.backend, [], lanes=1, usual_only=True)
    position, results, runs = _unravel(scope, start, shape), [], []
    for number in range(lanes):
        read = (tvm.ir.TensorLoad, functools.partial(from_registers, number))
        leaves = [element.at(tvm_ffi.structural_map(leaf, read), position) for leaf in element.leaves]
        own = Scope(element.backend, leaves, lanes=1, usual_only=True)
        for place, value in zip(element.places, own.emit_all(element.formulas), strict=True):
            registers, index = register_of(place, number, outputs)
            results.append(tirx.BufferStore(registers, value, index))
        runs.append(own.statements)
        scope.rare_conditions += own.rare_conditions
        position = _advance(scope, position, shape)
    # Each division and root ends a basic block. In lockstep, the lanes still share the loading of each coefficient.
    for first in range(0, lanes, _LOCKSTEP):
        scope.statements += itertools.chain.from_iterable(zip(*runs[first : first + _LOCKSTEP], strict=True))

    with element.backend.literal_coefficients():
        fallback = serial_loop(lane, zero + lanes, element.scalar())
    arrays = [*inputs.values(), *outputs.values()]
    misaligned = functools.reduce(tirx.BitwiseOr, (array.misalignment() for array in arrays))
    last_exists = replace_vars(element.predicate, [(lane, zero + (lanes - 1))])
    attempt = with_fallback(
        whole=tirx.And(last_exists, tirx.EQ(misaligned, tirx.const(0, "uint64"))),
        usual=sequence([*(array.fetch() for array in inputs.values()), *scope.statements]),
        is_rare=scope.needs_rare_path(),
        store=sequence([*results, *(array.copy(store=True) for array in outputs.values())]),
        fallback=fallback,
    )
    return sequence([*(array.declare() for array in arrays), attempt])
