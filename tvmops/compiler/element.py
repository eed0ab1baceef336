"""What a scheduled block computes for one element. A leaf is a load or an index that a formula takes."""

import functools
from collections.abc import Sequence

import tvm
from tvm import tirx

from ..scalar.value import Value
from ..schedules.choices import formulas_of, is_interleaved, is_plain, length_of
from ..te.formula import FORMULA_OP, Expr, calls, nodes_of, replace_vars, stores_of, together, working_bytes
from .emit import Backend, Scope, allocate, sequence


def depends_on(expr: Expr, var: Expr) -> bool:
    return any(var.same_as(found) for found in nodes_of(expr, tirx.Var))


def lane_step(expr: Expr, lane: Expr) -> tuple[int | None, Expr]:
    """How much `expr` grows from lane to lane, if that is a constant, and its value at lane 0."""
    line = tvm.sym.detect_linear_equation(expr, [lane])
    return (line[0].value, line[1]) if line and isinstance(line[0], tirx.IntImm) else (None, expr)


def is_formula_store(statement: Expr) -> bool:
    return isinstance(statement, tirx.BufferStore) and calls(statement.value, FORMULA_OP)


class Element:
    """`places = formulas(leaves)` where the predicate holds, with the axes at `position`."""

    def __init__(self, realize: Expr, backend: Backend) -> None:
        block, stores = realize.block, stores_of(realize.block)
        if not all(map(is_formula_store, stores)) or block.init is not None:
            raise NotImplementedError(f"the block {block.name_hint} is not an element-by-element formula")
        self.unexpanded, self.leaves = formulas_of(block)
        self.places = [tirx.BufferLoad(store.buffer, store.indices) for store in stores]
        """Where each formula's value goes."""
        self.backend, self.output, self._block = backend, stores[0].buffer, block
        self.is_plain = is_plain(block)
        self.working_bytes = working_bytes(*self.unexpanded)
        self.bound = list(zip((axis.var for axis in block.iter_vars), realize.iter_values, strict=True))
        self.axes = list(stores[0].indices) if len(stores) == 1 else [axis.var for axis in block.iter_vars]
        self.shape = list(self.output.shape) if len(stores) == 1 else [axis.dom.extent for axis in block.iter_vars]
        self.position = [replace_vars(index, self.bound) for index in self.axes]
        self.predicate = realize.predicate

    @functools.cached_property
    def formulas(self) -> Sequence[Value]:
        return self.backend.prepare(together(self.unexpanded)).args

    @property
    def is_very_long(self) -> bool:
        """As the schedule saw it."""
        return length_of(together(self.unexpanded))[1]

    def parts_in(self, array: Expr) -> int:
        """How many of an array's numbers make one element."""
        return 2 if is_interleaved(array, self._block) else 1

    def part_of(self, load: Expr) -> int:
        """1 for a load of an imaginary part, and else 0."""
        return lane_step(load.indices[0], self.axes[0])[1].value if self.parts_in(load.source) == 2 else 0

    def at(self, expr: Expr, position: Sequence[Expr]) -> Expr:
        return replace_vars(expr, list(zip(self.axes, position, strict=True)))

    @staticmethod
    def loads_in(leaf: Expr) -> list[Expr]:
        return nodes_of(leaf, tvm.ir.TensorLoad)

    def follows_output(self, load: Expr) -> bool:
        """Whether it reads, from an array of the same shape, the very element that is written."""
        if not isinstance(load, tvm.ir.TensorLoad) or len(load.indices) != len(self.axes):
            return False
        if self.parts_in(load.source) == 2:
            return lane_step(load.indices[0], self.axes[0])[0] == 2
        pairs = zip([*load.indices, *load.source.shape], [*self.axes, *self.shape], strict=True)
        return all(tvm.ir.prim.expr_deep_equal(a, b) for a, b in pairs)

    def repeats_if(self, load: Expr) -> Expr | None:
        """For a load from `one_or_each`, the condition under which every element reads the first."""
        if not isinstance(load, tvm.ir.TensorLoad) or len(load.indices) != 1 or len(self.axes) != 1:
            return None
        (index,), (axis,) = load.indices, self.axes
        if not isinstance(index, tirx.Select) or depends_on(index.condition, axis):
            return None
        is_first = isinstance(index.true_value, tirx.IntImm) and index.true_value.value == 0
        return index.condition if is_first and axis.same_as(index.false_value) else None

    def scalar(self) -> Expr:
        """The whole formula, rare paths included, for one element."""
        scope = Scope(self.backend, [], lanes=1)
        position = [index if isinstance(index, tirx.Var) else scope.bind(index) for index in self.position]
        scope.leaves = [self.at(leaf, position) for leaf in self.leaves]
        stores = self.stores(position, scope.emit_all(self.formulas))
        return tirx.IfThenElse(self.predicate, scope.before(*stores), None)

    def stores(self, position: Sequence[Expr], values: Sequence[Expr]) -> list[Expr]:
        places = (self.at(place, position) for place in self.places)
        return [tirx.BufferStore(place.source, x, place.indices) for place, x in zip(places, values, strict=True)]


def with_fallback(whole: Expr, usual: Expr, is_rare: Expr | None, store: Expr, fallback: Expr) -> Expr:
    """Tries the usual path on a whole vector. A tail, or a lane that needs a rare path, goes to the fallback instead.

    That keeps one copy of the rare paths out of the hot loop. Nothing is stored before the choice, so in place is safe.
    """
    if is_rare is None:
        return tirx.IfThenElse(whole, sequence([usual, store]), fallback)
    pending = tirx.decl_buffer((1,), "int32", "pending", scope="local")
    finish = sequence([store, tirx.BufferStore(pending, tirx.const(0, "int32"), [0])])
    return tirx.SeqStmt([
        allocate(pending),
        tirx.BufferStore(pending, tirx.const(1, "int32"), [0]),
        tirx.IfThenElse(whole, sequence([usual, tirx.IfThenElse(tirx.Not(is_rare), finish, None)]), None),
        tirx.IfThenElse(tirx.BufferLoad(pending, [0]) > 0, fallback, None),
    ])  # fmt: skip


def serial_loop(var: Expr, extent: Expr, body: Expr) -> Expr:
    return tirx.For(var, tirx.const(0, var.ty.dtype), extent, tirx.ForKind.SERIAL, body, None, {"disable_unroll": True})
