"""Generates the handler of `tvmops.abi.xla_frame`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.tirx.build import tir_to_runtime

from ..abi.dlpack import CUDA
from ..abi.drafts import draft_of
from ..abi.ffi_layout import ErrorObject
from ..abi.targets import Target
from ..abi.xla_frame import HANDLER, KERNELS, Base, Header
from ..te.formula import Expr
from .code import Code, choice, equal, integer
from .emit import Backend
from .lower import tvm_target
from .object_code import object_code
from .objects import object_path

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
_METADATA_EXTENSION, _INTERNAL_ERROR = 1, 13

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


def _load(code: Code, address: Expr, word: Any = 0) -> Expr:
    """Every value here, and every address, is an int64."""
    return code.load(address + 8 * integer(word), "int64")


def _store(code: Code, address: Expr, word: Any, *values: Any) -> None:
    for offset, value in enumerate(values):
        code.store(address + 8 * integer(word + offset), integer(value))


def _field(code: Code, address: Expr, structure: str, name: str) -> Expr:
    return _load(code, address, WORDS[f"XLA_FFI_{structure}"][name])


def _on_stack(code: Code, *values: Any) -> Expr:
    _store(code, address := code.stack_space(8 * len(values)), 0, *values)
    return address


def _call(code: Code, name: str, *arguments: Any, returns: str = "int64") -> Expr:
    return code.variable(tirx.call_extern(returns, name, *map(integer, arguments)).astype("int64"))


def _add(code: Code, image: Expr, word: Header, amount: int) -> Expr:
    """Atomically. Returns the value from before."""
    return _call(code, "tvmops_xla_add", image + 8 * word, amount)


def _run_call(code: Code, image: Expr, number: Expr) -> None:
    count = _load(code, image, Header.ARGUMENTS)
    arguments = code.variable(image + 8 * len(Header) + 16 * (count + 1) * number)
    function, result = _load(code, image, Header.KERNEL), arguments + 16 * count
    failed = _call(code, "TVMFFIFunctionCall", function, arguments, count, result, returns="int32") != 0
    with code.when(failed), code.when(equal(_add(code, image, Header.FAILURES, 1), 0)):
        _call(code, "TVMFFIErrorMoveFromRaised", image + 8 * Header.ERROR)


def _run_pieces(code: Code, image: Expr) -> None:
    number = _add(code, image, Header.CLAIMED, 1)
    with code.while_loop(number < _load(code, image, Header.PIECES)):
        _run_call(code, image, number)
        _add(code, image, Header.DONE, 1)
        code.assign(number, _add(code, image, Header.CLAIMED, 1))


def _release(code: Code, image: Expr) -> None:
    """A helper may come after the call has returned, so the last to leave frees the image."""
    helpers = _load(code, image, Header.HELPERS)
    with code.when(equal(_add(code, image, Header.RELEASED, 1), helpers)):
        _call(code, "free", image)


def _help(code: Code, image: Expr) -> None:
    _run_pieces(code, image)
    _release(code, image)


class _Handler:
    """Serves one custom call. It leaves an error of XLA's, if there is one, in `slot`."""

    def __init__(self, code: Code, frame: Expr, slot: Expr, kernels: Expr, helper: Expr) -> None:
        self.code, self.frame, self.slot = code, frame, slot
        self._answer_metadata()
        attributes = self._of_frame("attrs.attrs")
        words, patches = _load(code, attributes, 0), _load(code, attributes, 2)
        source, size = _field(code, words, "Array", "data"), 8 * _field(code, words, "Array", "size")
        function = self._find(kernels, _load(code, source, Header.KERNEL))

        on_gpu, stream, gpu = _load(code, source, Header.ON_GPU) != 0, _on_stack(code, 0), code.variable(0)
        with code.when(on_gpu):
            _store(code, stream, 0, self._ask("Stream_Get"))
            code.assign(gpu, self._ask("DeviceOrdinal_Get"))
        image = _call(code, "malloc", size)
        self._fail_if(equal(image, 0), "tvmops is out of memory")
        _call(code, "memcpy", image, source, size)
        _store(code, image, Header.KERNEL, function)
        self._patch(image, patches, gpu)

        def swap_streams() -> None:
            with code.when(on_gpu):
                _call(code, "TVMFFIEnvSetStream", CUDA, gpu, _load(code, stream), stream, returns="int32")

        swap_streams()
        self._run(image, helper)
        swap_streams()
        error = _load(code, image, Header.ERROR)
        _release(code, image)
        with code.when(error != 0):
            self._fail(code.load(error + ErrorObject.message.offset, "int64"))
            _call(code, "TVMFFIObjectDecRef", error, returns="int32")

    def _of_frame(self, name: str) -> Expr:
        return _field(self.code, self.frame, "CallFrame", name)

    def _api(self, name: str, *fields: Any) -> tuple[Expr, Expr]:
        """Calls XLA with a structure of these fields, after its size and extension. Gives the result and structure."""
        function = _field(self.code, self._of_frame("api"), "Api", f"XLA_FFI_{name}")
        structure = _on_stack(self.code, 8 * (2 + len(fields)), 0, *fields)
        return _call(self.code, "tvmops_xla_call", function, structure), structure

    def _ask(self, name: str) -> Expr:
        error, structure = self._api(name, self._of_frame("ctx"), 0)
        with self.code.when(error != 0):
            _store(self.code, self.slot, 0, error)
            self.code.leave()
        return _load(self.code, structure, 3)

    def _fail(self, message: Expr) -> None:
        _store(self.code, self.slot, 0, self._api("Error_Create", message, _INTERNAL_ERROR)[0])

    def _fail_if(self, condition: Expr, message: str) -> None:
        text = message.encode().ljust(len(message) // 8 * 8 + 8, b"\0")
        with self.code.when(condition):
            self._fail(_on_stack(self.code, *memoryview(text).cast("q")))
            self.code.leave()

    def _answer_metadata(self) -> None:
        code, places, extension = self.code, WORDS["XLA_FFI_Metadata"], self._of_frame("extension_start")
        with code.when(extension != 0):
            kind = _field(code, extension, "Metadata_Extension", "extension_base.type").astype("int32")
            with code.when(equal(kind, _METADATA_EXTENSION)):
                metadata = _field(code, extension, "Metadata_Extension", "metadata")
                _store(code, metadata, places["api_version"], 24, 0, API_VERSION[0] | API_VERSION[1] << 32)
                _store(code, metadata, places["traits"], 0)
                _store(code, metadata, places["state_type_id"], 0)
                code.leave()

    def _find(self, kernels: Expr, key: Expr) -> Expr:
        code, entry, function = self.code, self.code.variable(kernels), self.code.variable(0)
        with code.while_loop(equal(function, 0)):
            self._fail_if(equal(entry, 0), "this process has not loaded the tvmops kernel: trace it here")
            code.assign(function, choice(equal(_load(code, entry, 1), key), _load(code, entry, 2), 0))
            code.assign(entry, _load(code, entry))
        return function

    def _patch(self, image: Expr, patches: Expr, gpu: Expr) -> None:
        code, pairs = self.code, _field(self.code, patches, "Array", "data")
        count, inputs, outputs = map(self._of_frame, ("args.size", "args.args", "rets.rets"))
        with code.for_loop(_field(code, patches, "Array", "size"), 2) as index:
            place, base = _load(code, pairs, index), _load(code, pairs, index + 1)
            amount = code.variable(choice(equal(base, int(Base.IMAGE)), image, gpu << 32))
            with code.when(base >= 0):
                buffer = _load(code, choice(base < count, inputs, outputs - 8 * count), base)
                code.assign(amount, _field(code, buffer, "Buffer", "data"))
            _store(code, image, place, _load(code, image, place) + amount)

    def _run(self, image: Expr, helper: Expr) -> None:
        """As in `runtime.threads`, the caller works too, and waits only for pieces that have begun."""
        code = self.code
        with code.for_loop(_load(code, image, Header.HELPERS)):
            refusal, _ = self._api("ThreadPool_Schedule", self._of_frame("ctx"), helper, image)
            with code.when(refusal != 0):
                self._api("Error_Destroy", refusal)
                _add(code, image, Header.RELEASED, 1)
        _run_pieces(code, image)
        pieces, done = _load(code, image, Header.PIECES), _add(code, image, Header.DONE, 0)
        with code.while_loop(done < pieces):
            _call(code, "sched_yield", returns="int32")
            code.assign(done, _add(code, image, Header.DONE, 0))
        with code.for_loop(_load(code, image, Header.CALLS), start=pieces) as number:
            _run_call(code, image, number)


def _handler_module(target: Target, scratch: Path) -> Any:
    def function(symbol: str, parameters: int, write: Callable[..., Any]) -> Any:
        code, names = Code(Backend(target)), [tirx.Var("address", "int64") for _ in range(parameters)]
        write(code, *names)
        code.leave()
        written = tirx.PrimFunc(names, code.finished(), tvm.ir.PrimType("int32"))
        return written.with_attr({"global_symbol": symbol, "target": tvm_target(target)})

    serve, helper = function("tvmops_xla_serve", 4, _Handler), function("tvmops_xla_help", 1, _help)
    module = tvm.IRModule({"tvmops_xla_serve": serve, "tvmops_xla_help": helper})
    return tir_to_runtime(tirx.transform.LowerIntrin()(module), {}, tvm_target(target))


def _primitives_module(target: Target, scratch: Path) -> Any:
    source = scratch / "primitives.ll"
    source.write_text(f'target triple = "{tvm_target(target).attrs["mtriple"]}"{_PRIMITIVES}')
    return tvm_ffi.load_module(source)


def handler_objects(target: Target) -> list[Path]:
    """What to link into a target's module, from the object cache. A CUDA module needs nothing."""
    parts = {"handler": _handler_module, "primitives": _primitives_module} if target.device == "cpu" else {}
    paths = [object_path(target, "xla", part) for part in parts]
    for path, module_for in zip(paths, parts.values(), strict=True):
        if not path.exists():
            with draft_of(path) as draft:
                draft.write_bytes(object_code(module_for(target, draft.parent)))
    return paths
