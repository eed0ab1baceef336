"""A kernel's formula for one element, which branches where a vector would compute both sides.

`scalar_calls.c` calls it, and says how. It has the bits of the vector kernel, since it does the same operations.
"""

import functools
from collections.abc import Sequence
from typing import Any

from tvm import s_tir, tirx

from ..abi.kernels import SCALAR_SLOT_BYTES, Kernel
from ..abi.targets import TARGETS, Target
from ..scalar.formats import width
from ..scalar.specialise import Case, cases
from ..scalar.value import Value, expand, in_order
from ..te.formula import Expr, dtype_of, nodes_of, together
from .code import Code, address_of
from .element import Element
from .emit import Backend, Scope, store
from .lower import Unscheduled
from .objects import Unit
from .workload import workload

# One lane gains nothing from AVX-512. Without FMA, the time goes into emulating it, so the vector kernel will do.
_COMPILED_FOR = {"avx512": "avx2", "avx2": "avx2", "aarch64": "aarch64"}
_FEWEST_SKIPPED = 12  # operations that pay for a branch which may be mispredicted


class _Branching(Scope):
    """Work that only one side of a `select` needs is done only if that side is chosen."""

    def inner(self) -> Scope:
        scope = _Branching(self.backend, self.leaves, self.lanes)
        scope.known = self.known.new_child()
        return scope

    def _sides(self, nodes: Sequence[Value], roots: Sequence[Value]) -> dict[str, frozenset[tuple[str, int]]]:
        """For each node, the sides that all its uses lie on. A side is a condition's digest and an operand's place."""
        sides = {root.digest: frozenset[tuple[str, int]]() for root in roots}
        for node in reversed(nodes):
            for place, arg in enumerate(self._operands(node)):
                own = sides[node.digest] | ({(node.args[0].digest, place)} if node.op == "select" and place else set())
                sides[arg.digest] = sides.get(arg.digest, own) & own
        return sides

    def emit_all(self, formulas: Sequence[Value]) -> list[Expr]:
        while True:
            nodes = [node for node in in_order(formulas, self._operands) if node.digest not in self.known]
            sides, skipped = self._sides(in_order(formulas, self._operands), formulas), dict[str, int]()
            for node in nodes:
                for condition, _ in sides[node.digest]:
                    skipped[condition] = skipped.get(condition, 0) + _cost(node)
            always = [node for node in nodes if not sides[node.digest]]
            forks = [x for x in always if x.op == "select" and skipped.get(x.args[0].digest, 0) >= _FEWEST_SKIPPED]
            if not forks:
                return super().emit_all(formulas)
            group = self._independent([x for x in forks if x.args[0].digest == forks[0].args[0].digest])
            needed = {x.digest for x in in_order(group, self._operands)} - {x.digest for x in group}
            self.emit_all([group[0].args[0], *(node for node in always if node.digest in needed)])
            self._fork(group)

    def _fork(self, selects: Sequence[Value]) -> None:
        results, bodies = [self.bind(tirx.const(0, _stored(node))) for node in selects], []
        for place in (1, 2):
            side = self.inner()
            values = side.emit_all([node.args[place] for node in selects])
            bodies.append(side.before(*(store(y, x.astype(y.ty.dtype)) for y, x in zip(results, values, strict=True))))
        self.statements.append(tirx.IfThenElse(self.known[selects[0].args[0].digest], *bodies))
        for node, result in zip(selects, results, strict=True):
            self.known[node.digest] = self.bind(result > 0) if node.dtype == "bool" else result


def _stored(node: Value) -> str:
    return "int32" if node.dtype == "bool" else node.dtype


def _cost(node: Value) -> int:
    return _FEWEST_SKIPPED if node.op in ("loop", "div", "sqrt") else bool(node.args)


def _write(kernel: Kernel, backend: Backend) -> Any:
    function, code = workload(kernel), Code(backend)
    (block,) = (each for each in nodes_of(function.body, s_tir.SBlockRealize) if each.block.iter_vars)
    element = Element(block, backend)
    parameters = [tirx.Var(f"argument{at}", kind) for at, kind in enumerate(("handle", "handle", "int32", "handle"))]

    def address(load: Expr) -> Expr:
        slot = next(at for at, array in enumerate(function.params) if array.same_as(load.source))
        offset = slot * SCALAR_SLOT_BYTES + element.part_of(load) * width(dtype_of(load)) // 8
        return address_of(parameters[1]) + offset

    def emit(scope: Scope, formulas: Sequence[Value]) -> list[Expr]:
        values = scope.emit_all(formulas)
        code.add(*scope.statements)
        scope.statements.clear()
        return values

    def first_that_holds(scope: Scope, case: Case, *others: Case) -> None:
        if not others:
            for place, y in zip(element.places, emit(scope, backend.prepare(case.formula).args), strict=True):
                code.store(address(place), y)
            return
        with code.when(*emit(scope, [backend.prepare(case.condition)])):
            first_that_holds(scope.inner(), case)
        with code.otherwise():
            first_that_holds(scope.inner(), *others)

    leaves = [code.load(address(leaf), dtype_of(leaf)) for leaf in element.leaves]
    first_that_holds(_Branching(backend, leaves, 1), *cases(expand(together(element.unexpanded))))
    code.leave()
    return tirx.PrimFunc(parameters, code.finished())


def single_lane_unit(kernel: Kernel, content: str, target: Target) -> Unit | None:
    """For the kernels that are worth the bytes. On scalars, any other runs as a vector kernel on one element."""
    is_wanted = kernel.mode == "value" and kernel.dtype in ("float32", "float64", "complex128")
    if (orders := kernel.signature.orders) and orders.are_whole:  # for `derivative=True`
        is_wanted |= (kernel.mode, kernel.dtype) == ("grad", "float64")
    if not is_wanted or kernel.signature.core_axes or target.name not in _COMPILED_FOR:
        return None
    function = Unscheduled(content, functools.partial(_write, kernel), is_packed=True)
    return Unit(TARGETS[_COMPILED_FOR[target.name]], {f"single_lane_{content[:12]}": function})
