"""Writes TIR statement by statement. Addresses are int64, and integers are never negative where they are divided."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tvm
from tvm import tirx

from ..scalar.value import Value
from ..te.formula import Expr, dtype_of, lane_dtype_of, together
from .emit import Backend, Scope, allocate, lanes_of, new_slot, sequence, store


def integer(value: Any) -> Expr:
    return tirx.const(int(value), "int64") if isinstance(value, int) else value


def quotient(a: Expr, b: Expr) -> Expr:
    return tirx.Div(integer(a), integer(b))


def ceiling(a: Expr, b: Expr) -> Expr:
    return quotient(a + b - 1, b)


def least(*values: Expr) -> Expr:
    return integer(values[0]) if len(values) == 1 else tirx.Min(integer(values[0]), least(*values[1:]))


def equal(a: Expr, b: Expr) -> Expr:
    return tirx.EQ(a, tirx.const(b, dtype_of(a)) if isinstance(b, int) else b)


def is_among(a: Expr, values: Sequence[int]) -> Expr:
    return tirx.any(*(equal(a, value) for value in values))


def choice(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    return tirx.Select(condition, integer(chosen), integer(otherwise))


def pointer(address: Expr) -> Expr:
    return tirx.reinterpret("handle", tirx.Cast("uint64", address))


def address_of(pointer: Expr) -> Expr:
    return tirx.Cast("int64", tirx.reinterpret("uint64", pointer))


class Code:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._open: list[list[Expr]] = [[]]

    def add(self, *statements: Expr) -> None:
        self._open[-1] += statements

    def finished(self) -> Expr:
        return sequence(self._open[0])

    def variable(self, value: Any) -> Expr:
        """Something to `assign` to."""
        return new_slot(self._open[-1], integer(value))

    def assign(self, slot: Expr, value: Any) -> None:
        self.add(store(slot, integer(value)))

    def assign_all(self, slots: Iterable[Expr], values: Iterable[Any]) -> None:
        for slot, value in zip(slots, values, strict=True):
            self.assign(slot, value)

    def call_extern(self, name: str, *arguments: Any) -> None:
        """Calls a C or CUDA function for its effect."""
        self.add(tirx.Evaluate(tirx.call_extern("int32", name, *arguments)))

    def let(self, value: Any, name: str = "n") -> Expr:
        """An immutable value. Unlike a variable, it can pass from host code into a CUDA kernel."""
        value = integer(value)
        # The call is an identity, which keeps TVM's analyser from following one name into another.
        bound = tirx.Var(name, value.ty)
        self.add(tirx.Bind(bound, tirx.call_intrin(value.ty, "tirx.tvm_thread_invariant", value)))
        return bound

    @contextlib.contextmanager
    def inside(self, wrap: Callable[[Expr], Expr]) -> Iterator[None]:
        """What is written in the block becomes the body of `wrap(body)`."""
        self._open.append([])
        yield
        body = sequence(self._open.pop())
        self.add(wrap(body))

    def when(self, condition: Expr) -> contextlib.AbstractContextManager[None]:
        return self.inside(lambda body: tirx.IfThenElse(condition, body, None))

    def otherwise(self) -> contextlib.AbstractContextManager[None]:
        branch = self._open[-1].pop()
        return self.inside(lambda body: tirx.IfThenElse(branch.condition, branch.then_case, body))

    def while_loop(self, condition: Expr) -> contextlib.AbstractContextManager[None]:
        return self.inside(lambda body: tirx.While(condition, body))

    @contextlib.contextmanager
    def for_loop(self, stop: Expr, step: Any = 1, start: Any = 0) -> Iterator[Expr]:
        counter = self.variable(start)
        with self.while_loop(counter < stop):
            yield counter
            self.assign(counter, counter + step)

    def in_vectors(self, widest: int, count: Expr, work: Callable[[Expr, int], None]) -> None:
        """Calls `work(position, lanes)` for whole vectors, and then for single elements."""
        at = self.variable(0)
        for lanes in (widest, 1):
            with self.while_loop(at + lanes <= count):
                work(at, lanes)
                self.assign(at, at + lanes)

    def leave(self) -> None:
        """Returns from the function, with the status of success."""
        self.add(tirx.Return(tirx.const(0)))

    def require(self, condition: Expr, message: str) -> None:
        self.add(tirx.AssertStmt(condition, tvm.ir.StringImm("TypeError"), [tvm.ir.StringImm(message)]))

    def stack_space(self, size: int) -> Expr:
        """The address of so many bytes on the stack."""
        self.add(allocate(buffer := tirx.decl_buffer((-(-size // 64) or 1,), "uint32x16", "room", scope="local")))
        return self.variable(address_of(tirx.address_of(buffer)))

    def _place(self, address: Expr, dtype: str, lanes: int) -> tuple[Expr, list[Expr]]:
        buffer = tirx.decl_buffer((lanes,), dtype, "memory", data_alignment=1)
        self.add(tirx.DeclBuffer(buffer, data=tirx.reinterpret(buffer.data.ty, tirx.Cast("uint64", address))))
        return buffer, [tirx.Ramp(0, 1, lanes) if lanes > 1 else tirx.const(0)]

    def load(self, address: Expr, dtype: str, lanes: int = 1) -> Expr:
        return self.variable(tirx.BufferLoad(*self._place(address, dtype, lanes)))

    def store(self, address: Expr, value: Expr) -> None:
        buffer, index = self._place(address, lane_dtype_of(value), lanes_of(value))
        self.add(tirx.BufferStore(buffer, value, index))

    def emit(self, scope: Scope, formulas: Sequence[Value]) -> list[Expr]:
        """The values of prepared formulas. What the scope has computed before is not computed again."""
        values = scope.emit_all(formulas)
        self.add(*scope.statements)
        scope.statements.clear()
        return values

    def compute(self, formulas: Sequence[Value], leaves: Sequence[Expr], lanes: int = 1) -> list[Expr]:
        """The values of formulas whose parameters are `leaves`. It expands their primitives itself."""
        return self.emit(Scope(self.backend, leaves, lanes), self.backend.prepare(together(formulas)).args)

    def compute_in_function(self, formulas: Sequence[Value], leaves: Sequence[Expr]) -> list[Expr]:
        """As `compute`, in a CUDA function that all uses share. It returns the first value, and stores the others."""
        functions, name = self.backend.functions, f"formula_{together(formulas).digest}"
        others = [self.variable(tirx.const(0, formula.dtype)) for formula in formulas[1:]]
        arguments = [*leaves, *map(tirx.address_of, others)]
        if name not in functions:
            code, parameters = Code(self.backend), [tirx.Var("argument", x.ty) for x in arguments]
            first, *values = code.compute(formulas, parameters[: len(leaves)])
            for address, value in zip(parameters[len(leaves) :], values, strict=True):
                slot = tirx.decl_buffer((1,), dtype_of(value), "result", data_alignment=1)
                code.add(tirx.DeclBuffer(slot, data=address), tirx.BufferStore(slot, value, [0]))
            code.add(tirx.Return(first))
            function = tirx.PrimFunc(parameters, code.finished(), first.ty).with_attr("global_symbol", name)
            functions[name] = tvm.ir.GlobalVar(name), function
        return [self.variable(tirx.call_extern(formulas[0].dtype, name, *arguments)), *others]

    def call(self, name: str, write: Callable[..., None], *arguments: Any) -> None:
        """Calls a noinline function of integers. On its first use, `write(code, *parameters)` writes its body."""
        functions, status = self.backend.functions, tvm.ir.PrimType("int32")
        if name not in functions:
            code, parameters = Code(self.backend), [tirx.Var("argument", "int64") for _ in arguments]
            # TVM marks a compute scope as never to be inlined, but only one that takes a pointer.
            unused = tirx.Var("unused", "handle")
            with code.inside(lambda body: tirx.AttrStmt(0, "compute_scope", f"{name}_body", body)):
                code.add(tirx.Evaluate(address_of(unused)))
                write(code, *parameters)
            code.leave()
            functions[name] = tvm.ir.GlobalVar(name), tirx.PrimFunc([unused, *parameters], code.finished(), status)
        given = [pointer(integer(0)), *map(integer, arguments)]
        self.add(tirx.Evaluate(tvm.ir.Call(functions[name][0], given, ret_ty="int32")))
