"""Unpacks a fused kernel's call, which `abi/launch_table.py` describes."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import tvm_ffi
from tvm import tirx

from ...abi.dlpack import CUDA, HOST_DEVICE_TYPES
from ...abi.ffi_layout import AnyValue, ArrayObject, DLTensor, TensorObject, TypeIndex
from ...abi.launch_table import HEADER, MOST_AXES, PIECE, SKIP, SUM, words
from ...graph.promotion import INTEGERS
from ...graph.shipped import converts
from ...scalar.formats import FLOATS, complex_dtype, real_dtype, width
from ...scalar.value import Value, parameter
from ...te.formula import Expr
from ..code import Code, address_of, choice, equal, is_among
from ..storage import from_storage, size_of, stored_as, to_storage

_ENTRY = ctypes.sizeof(AnyValue)  # of the arguments, and of the table


def conversion(source: str, kind: str) -> Value:
    """From one stored element to another."""
    x = parameter(0, stored_as(source))
    if "bool" in (source, kind):
        x = to_storage(from_storage(x, "bool"), "bool")
    return x if kind == "bool" else to_storage(x, kind)


def number_formula(kind: str) -> Value:
    """From an argument's 64 bits to an element."""
    if kind in FLOATS:
        return to_storage(parameter(0, "int64").view("float64"), kind)
    return conversion("int64", "int64" if kind == "index" else kind)


def type_code(dtype: str) -> int:
    """The first two bytes of a DLDataType, which are its code and its bits."""
    return tvm_ffi.dtype(dtype).type_code + (width(dtype) << 8)


def converted_into(kind: str) -> list[str]:
    """The types that a converting kernel must convert for a read. Those with the same bits are read as they are."""
    if kind == "index":
        return []
    if kind in FLOATS:
        return [dtype for dtype in INTEGERS if dtype != stored_as(kind)]
    return [dtype for dtype in INTEGERS if width(dtype) != width(kind) or dtype == "bool" != kind]


def entry(code: Code, address: Expr, place: Expr = 0) -> Expr:
    return code.load(address + (place * _ENTRY + AnyValue.value.offset), "int64")


class Read(NamedTuple):
    kind: str
    source: Expr
    """An address, a number's bits, or an index's first value."""
    is_number: Expr
    axes: Expr
    description: Expr
    """The address in the table of the lengths and strides."""
    is_dense: Expr
    """Whether its elements lie in order, and need no converting."""
    source_type: Expr | None
    """In a kernel that converts its operands: the `type_code` of the array if it needs converting, or else 0."""


class Output(NamedTuple):
    dtype: str
    kind: str
    mode: Expr
    address: Expr
    partials: Expr
    """The address of its partial sums. A float64's rounding errors lie `Arguments.plane` bytes further."""


class Arguments:
    def __init__(self, code: Code, fusion: Value, arguments: Expr, count: Expr) -> None:
        self._code, self._next, self._converts = code, address_of(arguments), converts(fusion)
        expected = 2 + sum(kind != "index" for kind, *_ in fusion.payload) + len(fusion.args)
        usage = f"this kernel takes {expected} arguments: a table, operands, results and a workspace"
        code.require(equal(count, expected), usage)
        self.device = code.variable(tirx.const(0, "int32"))
        kind, table = self._argument()
        code.require(equal(kind, TypeIndex.ARRAY), "the first argument must be the table, an array of integers")
        self._at = code.variable(code.load(table + ArrayObject.data.offset, "int64"))
        self._end = code.variable(self._at + code.load(table + ArrayObject.size.offset, "int64") * _ENTRY)
        self.rows, self.terms, self.inner, self.accumulators, self.partials = (self._entry(name) for name in HEADER)
        self.places = code.let(self.rows * self.terms * self.inner, "places")
        self.plane = code.let(self.rows * self.partials * self.inner * 8, "plane")
        modes = [self._entry("mode") for _ in fusion.args]
        self.numbers = {i for i, read in enumerate(fusion.payload) if read.is_number}
        """The reads that were traced as numbers."""
        self.reads = [self._read(read.kind, read.part) for read in fusion.payload]
        addresses = [
            self._tensor(result.dtype, tirx.NE(mode, mode * 0 + SKIP))
            for result, mode in zip(fusion.args, modes, strict=True)
        ]
        self.summing = code.let(sum(choice(equal(mode, SUM), 1, 0) for mode in modes), "summing")
        partials, self.results = self._tensor("float64", self.summing > 0), []
        for result, mode, address in zip(fusion.args, modes, addresses, strict=True):
            self.results.append(Output(result.dtype, result.payload, mode, address, partials))
            partials = code.let(partials + choice(equal(mode, SUM), self.plane * words(result.dtype), 0), "partials")

    def piece(self) -> tuple[Expr, list[Expr]]:
        """Whether to finish the sums, and the table's optional range of places: by default all of them."""
        code = self._code
        piece = [code.variable(value) for value in (0, self.places, 1, 0, self.places)]
        is_whole = self._at + len(PIECE) * _ENTRY > self._end
        with code.when(tirx.Not(is_whole)):
            for place, slot in enumerate(piece):
                code.assign(slot, entry(code, self._at, place))
        return tirx.Or(is_whole, equal(piece[2], 0)), piece

    def _argument(self) -> tuple[Expr, Expr]:
        address, self._next = self._next, self._code.variable(self._next + _ENTRY)
        return self._code.load(address, "int32"), entry(self._code, address)

    def _skip(self, entries: Expr) -> Expr:
        start = self._code.variable(self._at)
        self._code.assign(self._at, start + entries * _ENTRY)
        self._code.require(self._at <= self._end, "the table is too short")
        return start

    def _entry(self, name: str) -> Expr:
        return self._code.let(entry(self._code, self._skip(1)), name)

    def _data(self, kind: Expr, value: Expr, dtype: str, source_type: Expr | None = None) -> Expr:
        code, device = self._code, self._code.backend.target.device
        code.require(is_among(kind, [TypeIndex.TENSOR, TypeIndex.DL_TENSOR]), f"expected a tensor of {dtype}")
        tensor = code.variable(value + choice(equal(kind, TypeIndex.TENSOR), TensorObject.tensor.offset, 0))
        bits = code.load(tensor + DLTensor.bits.offset, "uint8")
        fits = is_among(bits, sorted({width(dtype), width(real_dtype(dtype))}))
        if source_type is not None:
            own = code.variable(tirx.Cast("int64", code.load(tensor + DLTensor.type_code.offset, "uint16")))
            code.assign(source_type, choice(is_among(own, list(map(type_code, converted_into(dtype)))), own, 0))
            fits = tirx.Or(fits, source_type > 0)
        code.require(fits, f"a tensor's elements are not of the size of {dtype}")
        place = code.load(tensor + DLTensor.device_type.offset, "int32")
        is_there = is_among(place, HOST_DEVICE_TYPES if device == "cpu" else [CUDA])
        code.require(is_there, f"a tensor is not on the {device} device")
        code.assign(self.device, code.load(tensor + DLTensor.device_id.offset, "int32"))
        return code.load(tensor, "int64") + code.load(tensor + DLTensor.byte_offset.offset, "int64")

    def _tensor(self, dtype: str, is_used: Expr) -> Expr:
        (kind, value), address = self._argument(), self._code.variable(0)
        with self._code.when(is_used):
            self._code.assign(address, self._data(kind, value, dtype))
        return self._code.let(address, "address")

    def _read(self, kind: str, part: str | None) -> Read:
        code = self._code
        source, is_number = code.variable(self._entry("first") if kind == "index" else 0), code.variable(1)
        axes = self._entry("axes")
        code.require(tirx.And(axes >= 0, axes <= MOST_AXES), f"a read may have at most {MOST_AXES} axes")
        description, is_dense = code.variable(self._skip(2 * axes)), code.variable(0)
        source_type = code.variable(0) if self._converts and kind != "index" else None
        if kind != "index":
            given, value = self._argument()
            code.assign(source, value)
            with code.when(is_among(given, [TypeIndex.FLOAT] if kind in FLOATS else [TypeIndex.INT, TypeIndex.BOOL])):
                code.require(tirx.Or(equal(axes, 0), equal(self.places, 0)), "a number cannot be read along an axis")
            with code.otherwise():
                address = self._data(given, value, complex_dtype(kind) if part else kind, source_type)
                code.assign(source, address + size_of(kind) if part == "imag" else address)
                code.assign(is_number, 0)
            with code.when(equal(axes, 1) if source_type is None else tirx.And(equal(axes, 1), equal(source_type, 0))):
                code.assign(is_dense, choice(equal(entry(code, description, 1), 1), 1, 0))
        source, is_number, is_dense = map(code.let, (source, is_number, is_dense))
        source_type = None if source_type is None else code.let(source_type, "source_type")
        return Read(kind, source, is_number > 0, axes, description, is_dense > 0, source_type)


def with_each_type(code: Code, read: Read) -> Iterator[Callable[[Expr], Expr]]:
    """Opens a branch for each type that the array may have, and in it yields a function that loads an element."""

    def load(dtype: str, address: Expr) -> Expr:
        given = code.load(address, stored_as(dtype))
        return given if dtype == read.kind else code.compute([conversion(dtype, read.kind)], [given])[0]

    if read.source_type is None:
        yield functools.partial(load, read.kind)
        return
    with code.when(equal(read.source_type, 0)):
        yield functools.partial(load, read.kind)
    with code.otherwise():
        for dtype in converted_into(read.kind):
            with code.when(equal(read.source_type, type_code(dtype))):
                yield functools.partial(load, dtype)


def only_element(code: Code, read: Read) -> Expr:
    """The element of a read that has no axes."""
    element = code.variable(code.compute([number_formula(read.kind)], [read.source])[0])
    with code.when(tirx.Not(read.is_number)):
        for load in with_each_type(code, read):
            code.assign(element, load(read.source))
    return element
