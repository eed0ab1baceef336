"""Generates the handler of `tvmops.abi.xla_frame`."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.tirx.build import tir_to_runtime

from ..abi.digests import digest, source_digest
from ..abi.manifest import home
from ..abi.targets import Target
from ..abi.xla_frame import HANDLER, KERNELS, Base, Header
from ..te.formula import Expr
from .emit import allocate, sequence
from .lower import tvm_target
from .object_code import object_code

API_VERSION = (0, 3)
WORDS = {
    "XLA_FFI_CallFrame": {
        **{"extension_start": 1, "api": 2, "ctx": 3, "args.size": 7, "args.args": 9},
        **{"rets.rets": 14, "attrs.attrs": 20},
    },
    "XLA_FFI_Api": {
        **{"XLA_FFI_Error_Create": 6, "XLA_FFI_Error_Destroy": 8, "XLA_FFI_Stream_Get": 10},
        **{"XLA_FFI_ThreadPool_Schedule": 17, "XLA_FFI_DeviceOrdinal_Get": 23},
    },
    "XLA_FFI_Array": {"size": 1, "data": 2},
    "XLA_FFI_Buffer": {"data": 3},
    "XLA_FFI_Metadata_Extension": {"extension_base.type": 1, "metadata": 3},
    "XLA_FFI_Metadata": {"api_version": 1, "traits": 4, "state_type_id": 5},
}
"""Where fields lie in the structures of xla/ffi/api/c_api.h, in 64-bit words."""
_METADATA_EXTENSION, _INTERNAL_ERROR, _DLPACK_CUDA = 1, 13, 2
_ERROR_MESSAGE = 5  # the word of a TVMFFIErrorCell's message, after the object's header

# What TIR cannot say: a global, a pointer as a result, a function's address, a call through one, and an atomic sum.
_PRIMITIVES = f"""
@{KERNELS} = global ptr null
declare i32 @tvmops_xla_serve(ptr, ptr, ptr, ptr)
declare i32 @tvmops_xla_help(ptr)
define ptr @{HANDLER}(ptr %frame) {{
  %slot = alloca ptr
  store ptr null, ptr %slot
  %kernels = load atomic ptr, ptr @{KERNELS} acquire, align 8
  call i32 @tvmops_xla_serve(ptr %frame, ptr %slot, ptr %kernels, ptr @tvmops_xla_help)
  %error = load ptr, ptr %slot
  ret ptr %error
}}
define hidden ptr @tvmops_xla_call(ptr %function, ptr %argument) {{
  %result = call ptr %function(ptr %argument)
  ret ptr %result
}}
define hidden i64 @tvmops_xla_add(ptr %word, i64 %amount) {{
  %before = atomicrmw add ptr %word, i64 %amount seq_cst
  ret i64 %before
}}
"""


def _word(number: Any) -> Expr:
    return tirx.const(int(number), "int64") if isinstance(number, int) else number


class _Code:
    """Statements in the order they are written. Every value, and every address, is an int64."""

    def __init__(self) -> None:
        self.statements: list[Expr] = []

    def let(self, value: Expr) -> Expr:
        name = tirx.Var("value", "int64")
        self.statements.append(tirx.Bind(name, value))
        return name

    def _memory(self, address: Expr) -> Expr:
        memory = tirx.decl_buffer((1,), "int64", "memory", data_alignment=8)
        pointer = tirx.reinterpret(tvm.ir.PointerType(tvm.ir.PrimType("int64")), address)
        self.statements.append(tirx.DeclBuffer(memory, data=pointer))
        return memory

    def load(self, address: Expr, index: Any = 0) -> Expr:
        return self.let(tirx.BufferLoad(self._memory(address + 8 * _word(index)), [0]))

    def store(self, address: Expr, index: Any, *values: Any) -> None:
        for offset, value in enumerate(values):
            self.statements.append(
                tirx.BufferStore(self._memory(address + 8 * _word(index + offset)), _word(value), [0])
            )

    def field(self, address: Expr, structure: str, name: str) -> Expr:
        return self.load(address, WORDS[f"XLA_FFI_{structure}"][name])

    def on_stack(self, *values: Any) -> Expr:
        room = tirx.decl_buffer((len(values),), "int64", "room", scope="local")
        self.statements.append(allocate(room))
        address = self.let(tirx.reinterpret("int64", tirx.address_of(room)))
        self.store(address, 0, *values)
        return address

    def call(self, name: str, *arguments: Any, returns: str = "int64") -> Expr:
        return self.let(tirx.call_extern(returns, name, *map(_word, arguments)).astype("int64"))

    def add(self, image: Expr, word: Header, amount: int) -> Expr:
        """Atomically; the value is that from before."""
        return self.call("tvmops_xla_add", image + 8 * int(word), amount)

    @contextlib.contextmanager
    def _nested(self, wrap: Any) -> Iterator[None]:
        outer, self.statements = self.statements, []
        yield
        self.statements = [*outer, wrap(sequence(self.statements))]

    def when(self, condition: Expr) -> Any:
        return self._nested(lambda body: tirx.IfThenElse(condition, body, None))

    def forever(self) -> Any:
        return self._nested(lambda body: tirx.While(tirx.const(True), body))

    def break_if(self, condition: Expr) -> None:
        self.statements.append(tirx.IfThenElse(condition, tirx.Evaluate(tirx.break_loop()), None))

    @contextlib.contextmanager
    def each(self, start: Any, stop: Expr) -> Iterator[Expr]:
        index = tirx.Var("index", "int64")
        with self._nested(lambda body: tirx.For(index, _word(start), stop - start, tirx.ForKind.SERIAL, body)):
            yield index

    def finish(self) -> None:
        self.statements.append(tirx.Return(tirx.const(0, "int32")))


def _run_call(code: _Code, image: Expr, number: Expr) -> None:
    count = code.load(image, Header.ARGUMENTS)
    arguments = code.let(image + 8 * len(Header) + 16 * (count + 1) * number)
    function, result = code.load(image, Header.KERNEL), code.let(arguments + 16 * count)
    failed = code.call("TVMFFIFunctionCall", function, arguments, count, result, returns="int32") != 0
    with code.when(failed), code.when(tirx.EQ(code.add(image, Header.FAILURES, 1), _word(0))):
        code.call("TVMFFIErrorMoveFromRaised", image + 8 * int(Header.ERROR))


def _run_pieces(code: _Code, image: Expr) -> None:
    with code.forever():
        number = code.add(image, Header.CLAIMED, 1)
        code.break_if(number >= code.load(image, Header.PIECES))
        _run_call(code, image, number)
        code.add(image, Header.DONE, 1)


def _release(code: _Code, image: Expr) -> None:
    """A helper may come after the call has returned, so the last to leave frees the image."""
    helpers = code.load(image, Header.HELPERS)
    with code.when(tirx.EQ(code.add(image, Header.RELEASED, 1), helpers)):
        code.call("free", image)


def _help(code: _Code, image: Expr) -> None:
    _run_pieces(code, image)
    _release(code, image)


class _Serving:
    """The handler proper. It leaves an error of XLA's, if there is one, in `slot`."""

    def __init__(self, code: _Code, frame: Expr, slot: Expr, kernels: Expr, helper: Expr) -> None:
        self.code, self.frame, self.slot = code, frame, slot
        self._answer_metadata()
        attributes = code.field(frame, "CallFrame", "attrs.attrs")
        words, patches = code.load(attributes, 0), code.load(attributes, 2)
        source, size = code.field(words, "Array", "data"), 8 * code.field(words, "Array", "size")
        function = self._find(kernels, code.load(source, Header.KERNEL))

        on_gpu, stream, gpu = code.load(source, Header.ON_GPU) != 0, code.on_stack(0), code.on_stack(0)
        with code.when(on_gpu):
            code.store(stream, 0, self._ask("Stream_Get"))
            code.store(gpu, 0, self._ask("DeviceOrdinal_Get"))
        image = code.call("malloc", size)
        self._fail_if(tirx.EQ(image, _word(0)), "tvmops is out of memory")
        code.call("memcpy", image, source, size)
        code.store(image, Header.KERNEL, function)
        self._patch(image, patches, code.load(gpu))

        def swap_streams() -> None:
            with code.when(on_gpu):
                code.call(
                    "TVMFFIEnvSetStream", _DLPACK_CUDA, code.load(gpu), code.load(stream), stream, returns="int32"
                )

        swap_streams()
        self._run(image, helper)
        swap_streams()
        error = code.load(image, Header.ERROR)
        _release(code, image)
        with code.when(error != 0):
            self._fail(code.load(error, _ERROR_MESSAGE))
            code.call("TVMFFIObjectDecRef", error, returns="int32")

    def _api(self, name: str, *fields: Any) -> tuple[Expr, Expr]:
        """Calls XLA with a structure of these fields, after its size and extension. Gives the result and structure."""
        code = self.code
        function = code.field(code.field(self.frame, "CallFrame", "api"), "Api", f"XLA_FFI_{name}")
        structure = code.on_stack(8 * (2 + len(fields)), 0, *fields)
        return code.call("tvmops_xla_call", function, structure), structure

    def _ask(self, name: str) -> Expr:
        error, structure = self._api(name, self.code.field(self.frame, "CallFrame", "ctx"), 0)
        with self.code.when(error != 0):
            self.code.store(self.slot, 0, error)
            self.code.finish()
        return self.code.load(structure, 3)

    def _fail(self, message: Expr) -> None:
        self.code.store(self.slot, 0, self._api("Error_Create", message, _INTERNAL_ERROR)[0])

    def _fail_if(self, condition: Expr, message: str) -> None:
        text = message.encode() + b"\0"
        with self.code.when(condition):
            self._fail(
                self.code.on_stack(*(int.from_bytes(text[at : at + 8], "little") for at in range(0, len(text), 8)))
            )
            self.code.finish()

    def _answer_metadata(self) -> None:
        code, places = self.code, WORDS["XLA_FFI_Metadata"]
        extension = code.field(self.frame, "CallFrame", "extension_start")
        with code.when(extension != 0):
            kind = code.field(extension, "Metadata_Extension", "extension_base.type").astype("int32")
            with code.when(tirx.EQ(kind, tirx.const(_METADATA_EXTENSION, "int32"))):
                metadata = code.field(extension, "Metadata_Extension", "metadata")
                code.store(metadata, places["api_version"], 24, 0, API_VERSION[0] | API_VERSION[1] << 32)
                code.store(metadata, places["traits"], 0)
                code.store(metadata, places["state_type_id"], 0)
                code.finish()

    def _find(self, kernels: Expr, key: Expr) -> Expr:
        code, place = self.code, self.code.on_stack(kernels)
        with code.forever():
            entry = code.load(place)
            self._fail_if(tirx.EQ(entry, _word(0)), "this process has not loaded the tvmops kernel: trace it here")
            code.break_if(tirx.EQ(code.load(entry, 1), key))
            code.store(place, 0, code.load(entry))
        return code.load(code.load(place), 2)

    def _patch(self, image: Expr, patches: Expr, gpu: Expr) -> None:
        code = self.code
        count, inputs, outputs = (
            code.field(self.frame, "CallFrame", name) for name in ("args.size", "args.args", "rets.rets")
        )
        pairs = code.field(patches, "Array", "data")
        with code.each(0, code.field(patches, "Array", "size") >> 1) as index:
            place, base = code.load(pairs, 2 * index), code.load(pairs, 2 * index + 1)
            amount = code.on_stack(tirx.Select(tirx.EQ(base, _word(Base.IMAGE)), image, gpu << 32))
            with code.when(base >= 0):
                buffer = code.load(tirx.Select(base < count, inputs, outputs - 8 * count), base)
                code.store(amount, 0, code.field(buffer, "Buffer", "data"))
            code.store(image, place, code.load(image, place) + code.load(amount))

    def _run(self, image: Expr, helper: Expr) -> None:
        """As in `runtime.threads`, the caller works too, and waits only for pieces that have begun."""
        code = self.code
        with code.each(0, code.load(image, Header.HELPERS)):
            refusal, _ = self._api("ThreadPool_Schedule", code.field(self.frame, "CallFrame", "ctx"), helper, image)
            with code.when(refusal != 0):
                self._api("Error_Destroy", refusal)
                code.add(image, Header.RELEASED, 1)
        _run_pieces(code, image)
        pieces = code.load(image, Header.PIECES)
        with code.forever():
            code.break_if(code.add(image, Header.DONE, 0) >= pieces)
            code.call("sched_yield", returns="int32")
        with code.each(pieces, code.load(image, Header.CALLS)) as number:
            _run_call(code, image, number)


def _function(symbol: str, parameters: int, write: Any, target: Any) -> Any:
    code, names = _Code(), [tirx.Var("address", "int64") for _ in range(parameters)]
    write(code, *names)
    code.finish()
    function = tirx.PrimFunc(names, sequence(code.statements), tvm.ir.PrimType("int32"))
    return function.with_attr({"global_symbol": symbol, "target": target})


def _compile(target: Any, folder: Path) -> None:
    parts = {"tvmops_xla_serve": (4, _Serving), "tvmops_xla_help": (1, _help)}
    module = tvm.IRModule({symbol: _function(symbol, *part, target) for symbol, part in parts.items()})
    (folder / "handler.o").write_bytes(object_code(tir_to_runtime(tirx.transform.LowerIntrin()(module), {}, target)))
    source = folder / "primitives.ll"
    source.write_text(f'target triple = "{target.attrs["mtriple"]}"{_PRIMITIVES}')
    (folder / "primitives.o").write_bytes(object_code(tvm_ffi.load_module(source)))


def handler_objects(target: Target) -> list[Path]:
    """What to link into a target's module, from the object cache. A CUDA module needs nothing."""
    if target.device != "cpu":
        return []
    folder = home() / "objects" / target.name
    paths = {
        part: folder / f"xla-{part}-{digest(source_digest(), tvm.__version__)}.o" for part in ("handler", "primitives")
    }
    if not all(path.exists() for path in paths.values()):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _compile(tvm_target(target), Path(scratch))
            for part, path in paths.items():
                Path(scratch, f"{part}.o").replace(path)
    return list(paths.values())
