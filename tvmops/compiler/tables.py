"""Generates the kernels of `abi/tables.py`. A CPU vector or a CUDA thread takes its columns through all the rows."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tvm import tirx

from ..abi.digests import digest, source_digest
from ..abi.tables import FAMILIES, symbol_of
from ..abi.targets import Target
from ..ops.bessel.tables import recurrence
from ..ops.bessel.tables.recurrence import STEPS_IN_RANGE, Family, Request, Seeds, State, Steps, is_present
from ..ops.bessel.tables.wide import Wide, as_factors, each_part, either, from_parts, parts_of
from ..scalar.complex import Complex
from ..scalar.value import Value, parameter, select
from ..te.formula import Expr
from .code import Code, address_of, ceiling, choice, equal, least, pointer
from .cuda.warps import launch
from .emit import Backend, any_lane, masked_load, masked_store, splat
from .lower import Unscheduled
from .objects import Unit

_THREADS = 64  # in a block. The seeds need many registers.
_REGISTERS = 2  # in a vector. With one, each step would wait for the one before.
_PREFETCH_BYTES = 128


class _Arguments(NamedTuple):
    z: Expr
    table: Expr
    function: Expr
    start: Expr
    rows: Expr
    negatives: Expr
    columns: Expr
    z_parts: Expr
    table_parts: Expr
    first: Expr
    last: Expr


def _mapped(f: Callable[[Any], Any], tree: Any) -> Any:
    """Applies f to the leaves of nested tuples, lists and complex numbers."""
    if isinstance(tree, Complex):
        return Complex(f(tree.real), f(tree.imag))
    if isinstance(tree, tuple | list):
        items = [_mapped(f, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else items
    return f(tree)


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, tree)
    return found


def _real(number: Any) -> Expr:
    return tirx.const(number, "float64") if isinstance(number, int | float) else tirx.Cast("float64", number)


def _flag(condition: Value) -> Value:
    """A mask cannot be kept in a variable."""
    return select(condition, 1.0, parameter(0, "float64").like(0.0))


class _Columns:
    """Writes the work on a vector of neighbouring columns. Where the formulas have values, it has variables."""

    def __init__(self, code: Code, family: Family, call: _Arguments, column: Expr, lanes: int) -> None:
        self.code, self.family, self.call, self.lanes = code, family, call, lanes
        self.present = code.variable(least(call.last - column, lanes))
        self.origin = code.variable(call.table + column * call.table_parts * 8)
        self.z = self._load(code.variable(call.z + column * call.z_parts * 8), call.z_parts)

    def _apply(self, formula: Callable[..., Any], *arguments: Any, lanes: int | None = None) -> Any:
        positions = itertools.count()
        results = formula(*_mapped(lambda _: parameter(next(positions), "float64"), arguments))
        values = iter(self.code.compute(_leaves(results), _leaves(arguments), lanes or self.lanes))
        return _mapped(lambda _: self.code.variable(next(values)), results)

    def _assign(self, variables: Any, values: Any) -> None:
        for variable, value in zip(_leaves(variables), _leaves(values), strict=True):
            self.code.assign(variable, splat(value, self.lanes))

    def _if_any(self, flag: Expr) -> contextlib.AbstractContextManager[None]:
        return self.code.when(any_lane(flag > splat(_real(0), self.lanes)))

    def _zeros(self) -> Any:
        count = 1 + self.family.is_complex
        return from_parts([self.code.variable(splat(_real(0), self.lanes)) for _ in range(count)])

    def _each_layout(self, parts: Expr) -> Iterator[int]:
        """The complex family also reads and writes real arrays."""
        if not self.family.is_complex:
            yield 1
            return
        with self.code.when(equal(parts, 2)):
            yield 2
        with self.code.otherwise():
            yield 1

    def _mask(self, parts: int) -> Expr:
        floats = self.lanes * parts
        return tirx.LT(tirx.Ramp(0, 1, floats), splat(tirx.Cast("int32", self.present * parts), floats))

    def _interleaved(self, parts: Sequence[Expr]) -> Expr:
        order = [part * self.lanes + lane for lane in range(self.lanes) for part in range(len(parts))]
        return self.code.variable(tirx.Shuffle(parts, order))

    def _load(self, address: Expr, given_parts: Expr) -> Any:
        """Lanes past the end copy the first, so that they ask for no method of their own."""
        code, lanes, number = self.code, self.lanes, self._zeros()
        for parts in self._each_layout(given_parts):
            found = [code.load(address + 8 * part, "float64") for part in range(parts)]
            if lanes > 1:
                floats = self._interleaved([splat(x, lanes) for x in found])
                code.assign(floats, masked_load(pointer(address), self._mask(parts), floats))
                found = [tirx.Shuffle([floats], list(range(part, lanes * parts, parts))) for part in range(parts)]
            self._assign(parts_of(number)[:parts], found)
        return number

    def _store(self, address: Expr, number: Any) -> None:
        code, lanes = self.code, self.lanes
        for parts in self._each_layout(self.call.table_parts):
            values = parts_of(number)[:parts]
            if lanes == 1:
                for part, value in enumerate(values):
                    code.store(address + 8 * part, value)
                continue
            floats = self._interleaved(values)
            with code.when(equal(self.present, lanes)):
                code.store(address, floats)
                for ahead in range(_PREFETCH_BYTES, _PREFETCH_BYTES + 8 * lanes * parts, 64):
                    hint = tirx.call_llvm_intrin("void", "llvm.prefetch", pointer(address + ahead), 1, 3, 1)
                    code.add(tirx.Evaluate(hint))
            with code.otherwise():
                code.add(masked_store(pointer(address), self._mask(parts), floats))

    def _factors(self, exponent: Expr) -> list[Expr]:
        return self._apply(lambda own: as_factors(own, self.family.is_complex), exponent)

    def _has_any(self, flag: Expr) -> Expr:
        found = self.code.variable(0)
        with self._if_any(flag):
            self.code.assign(found, 1)
        return found > 0

    def _run(self, steps: Steps, state: State, count: Expr, write: Callable[[Any, Any], None] | None = None) -> None:
        """Takes so many steps. Before each, `write` is given the mantissa and the factors of its power of two."""
        code, is_tiny = self.code, self._has_any(steps.growth)
        with code.for_loop(count, STEPS_IN_RANGE) as done:
            factors = self._factors(state.exponent)
            with code.for_loop(code.variable(least(count - done, STEPS_IN_RANGE))):
                if write:
                    write(state.here, factors)
                self._assign(state, self._apply(recurrence.step, steps, state))
                with code.when(is_tiny):
                    self._assign(state.exponent, self._apply(Value.__add__, state.exponent, steps.growth))
                    self._assign(factors, self._factors(state.exponent))
            self._assign(state, self._apply(recurrence.normalised, state))

    def _of_seed(self, seed: Wide) -> tuple[Any, Any]:
        mantissa, exponent = self._apply(lambda own: own.normalised, seed)
        return mantissa, self._factors(exponent)

    def _seeds(self, bottom: Request, top: Request) -> tuple[Seeds, Sequence[Wide]]:
        """Those at the bottom, and the falling ones at the top. A loop keeps their long formula to one copy."""
        code, family = self.code, self.family

        def pair() -> list[Wide]:
            return [Wide(self._zeros(), parts_of(self._zeros())[0]) for _ in range(2)]

        seeds, at_top = Seeds(pair(), pair()), pair()
        size, wanted = (code.variable(splat(x, self.lanes)) for x in (bottom.size, _real(1)))
        with code.for_loop(2) as turn, self._if_any(wanted):
            found = self._apply(lambda own, flag: family.seeds(own, flag > 0.0), bottom._replace(size=size), wanted)
            self._assign(at_top, found.falling)
            with code.when(equal(turn, 0)):
                self._assign(seeds, found)
                flag = self._apply(lambda own, x: _flag(is_present(x) & recurrence.needs_top_seeds(own)), top, at_top)
                self._assign([size, wanted], [top.size, flag])
        return seeds, at_top

    def _falling(self, top: Request, seeds: Any, at_top: Any, count: Expr, address: Expr, stride: Expr) -> None:
        """The first run finds the factor. The second repeats it exactly, so that their rounding errors cancel."""
        code, family = self.code, self.family
        steps = self._apply(lambda own: recurrence.steps_of(family, own, -1), top)
        state = self._apply(
            lambda *x: recurrence.falling_start(family, x[0], x[1], x[2], is_present(x[3])), top, steps, at_top, seeds
        )
        self._run(steps, bottom := _mapped(code.variable, state), count - 1)
        factor = self._apply(recurrence.missing_factor, steps, bottom, seeds)
        self._assign(state.exponent, factor.exponent)
        row = code.variable(address + (count - 1) * stride)

        def write(here: Any, factors: Any) -> None:
            mantissa = self._apply(operator.mul, here, factor.mantissa)
            self._store(row, self._apply(recurrence.entry, self.z, mantissa, factors))
            code.assign(row, row - stride)

        self._run(steps, state, count - 1, write)
        self._store(address, self._apply(recurrence.entry, self.z, *self._of_seed(seeds[0])))

    def _rising(self, bottom: Request, seeds: Seeds, count: Expr, address: Expr, stride: Expr) -> None:
        """It is added to the falling solution, in the lanes that have one."""
        code, family, row = self.code, self.family, self.code.variable(address)
        steps = self._apply(lambda own: recurrence.steps_of(family, own, 1), bottom)
        state = self._apply(functools.partial(recurrence.rising_start, family), bottom, steps, seeds.rising)
        flags = self._apply(lambda own: [_flag(is_present(each)) for each in own], seeds)
        adds = self._has_any(flags[0])

        def total(has: Sequence[Value], falling: Any, rising: Any) -> Any:
            return either(
                has[0] > 0.0, either(has[1] > 0.0, each_part(Value.__add__, falling, rising), falling), rising
            )

        def write(mantissa: Any, factors: Any) -> None:
            entry = self._apply(recurrence.entry, self.z, mantissa, factors)
            with code.when(adds):
                self._assign(entry, self._apply(total, flags, self._load(row, self.call.table_parts), entry))
            self._store(row, entry)
            code.assign(row, row + stride)

        write(*self._of_seed(seeds.rising[0]))
        self._run(steps, state, count - 1, write)

    def write(self) -> None:
        """Segment by segment, away from order 0: first through the negative orders, and then through the others."""
        code, call, done = self.code, self.call, self.code.variable(0)
        with code.while_loop(done < call.rows):
            is_negative = done < call.negatives
            row = code.variable(choice(is_negative, call.negatives - 1 - done, done))
            sign = code.variable(choice(is_negative, -1, 1))
            size = self._apply(lambda start, at: abs(start + at), call.start, _real(row), lanes=1)
            bottom = Request(_real(call.function), size, _real(sign), self.z)
            most = self._apply(self.family.rows, bottom._replace(z=()), call.start, _real(row), lanes=1)
            count = code.variable(least(choice(is_negative, call.negatives, call.rows) - done, most.astype("int64")))
            top = bottom._replace(size=self._apply(Value.__add__, size, _real(count - 1), lanes=1))
            pitch = call.columns * call.table_parts * 8
            place = count, code.variable(self.origin + row * pitch), code.variable(sign * pitch)

            seeds, at_top = self._seeds(bottom, top)
            with self._if_any(self._apply(lambda own: _flag(is_present(own.falling)), seeds)):
                self._falling(top, seeds.falling, at_top, *place)
            with self._if_any(self._apply(lambda own: _flag(is_present(own.rising) | ~is_present(own.falling)), seeds)):
                self._rising(bottom, seeds, *place)
            code.assign(done, done + count)


def _write(family: Family, backend: Backend) -> Any:
    code, names = Code(backend), _Arguments._fields
    arrays = [tirx.decl_buffer((tirx.Var(f"{x}_floats", "int64"),), "float64", x, data_alignment=1) for x in names[:2]]
    numbers = [tirx.Var(name, "float64" if name == "start" else "int64") for name in names[2:]]
    call = _Arguments(*(code.let(address_of(array.data), "address") for array in arrays), *numbers)
    if backend.on_gpu:
        with launch(code, ceiling(call.last - call.first, _THREADS), _THREADS) as (block, thread):
            column = code.variable(call.first + block * _THREADS + thread)
            with code.when(column < call.last):
                _Columns(code, family, call, column, 1).write()
    else:
        lanes = _REGISTERS * backend.target.vector_bytes // 8
        with code.for_loop(call.last, lanes, call.first) as column:
            _Columns(code, family, call, column, lanes).write()
    return tirx.PrimFunc([*arrays, *numbers], code.finished())


def units(target: Target, architectures: Sequence[str] = ()) -> list[Unit]:
    functions = {
        symbol_of(family): Unscheduled(digest(family.name, source_digest()), functools.partial(_write, family))
        for family in FAMILIES
    }
    return [Unit(target, {symbol: function}, tuple(architectures)) for symbol, function in functions.items()]
