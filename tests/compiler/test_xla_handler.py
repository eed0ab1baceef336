"""The generated handler: against XLA's header, and on a stand-in for XLA, which can pretend to have a GPU."""

import ctypes
import struct

import numpy as np
import pytest
import tvm_ffi
from programs import required, run

from tvmops.abi.xla_frame import HANDLER
from tvmops.compiler.xla_handler import API_VERSION, WORDS

jax = pytest.importorskip("jax")
jax_launch = pytest.importorskip("tvmops.interop.jax.launch")
BufferView = jax_launch.BufferView


def test_the_layouts_are_those_of_xlas_header(tmp_path):
    claims = [
        f"offsetof({structure}, {field}) == {8 * word}"
        for structure, fields in WORDS.items()
        for field, word in fields.items()
    ]
    claims += [f"XLA_FFI_API_MAJOR == {API_VERSION[0]}", f"XLA_FFI_API_MINOR >= {API_VERSION[1]}"]
    claims += ["offsetof(TVMFFIErrorCell, message) + sizeof(TVMFFIObject) == 40", "sizeof(TVMFFISeqCell) == 32"]
    source = tmp_path / "claims.cc"
    source.write_text(
        "#include <xla/ffi/api/c_api.h>\n#include <tvm/ffi/c_api.h>\n"
        + "".join(f"static_assert({claim});\n" for claim in claims)
    )
    folders = jax.ffi.include_dir(), tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()
    assert (
        run(required("g++"), "-std=c++17", "-fsyntax-only", *(f"-I{each}" for each in folders), source).returncode == 0
    )


class Xla:
    """Has GPU 3 with stream 77, and no threads."""

    def __init__(self):
        self.kept, self.errors, self.destroyed = [], [], []

        def answer(value):
            return lambda words: words.__setitem__(3, value)

        functions = {
            "Stream_Get": answer(77),
            "DeviceOrdinal_Get": answer(3),
            "ThreadPool_Schedule": lambda words: 5,
            "Error_Destroy": lambda words: self.destroyed.append(words[2]),
            "Error_Create": lambda words: self.errors.append(ctypes.string_at(words[2]).decode()) or 1,
        }
        callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64))
        self.callbacks = {f"XLA_FFI_{name}": callback(function) for name, function in functions.items()}

    def words(self, *words):
        self.kept.append((ctypes.c_int64 * len(words))(*words))
        return ctypes.addressof(self.kept[-1])

    def structure(self, name, fields):
        placed = {WORDS[f"XLA_FFI_{name}"][field]: value for field, value in fields.items()}
        return self.words(*(placed.get(word, 0) for word in range(max(placed) + 1)))

    def call(self, attributes, inputs, outputs):
        def array(name):
            return self.structure("Array", {"size": attributes[name].size, "data": attributes[name].ctypes.data})

        def buffers(addresses):
            return self.words(*(self.structure("Buffer", {"data": address}) for address in addresses))

        api = {name: ctypes.cast(callback, ctypes.c_void_p).value for name, callback in self.callbacks.items()}
        frame = {"api": self.structure("Api", api), "attrs.attrs": self.words(array("image"), 0, array("patches"))}
        frame |= {"args.size": len(inputs), "args.args": buffers(inputs), "rets.rets": buffers(outputs)}
        handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)((HANDLER, jax_launch.handler_library()))
        return handler(self.structure("CallFrame", frame))


def native(function):
    """A kernel that gets its arguments as (type index, value)."""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64), ctypes.c_int, ctypes.c_void_p)
    def packed(_, words, count, result):
        function(*zip(words[: 2 * count : 2], words[1 : 2 * count : 2], strict=True))
        return 0

    return tvm_ffi.Function.__from_extern_c__(ctypes.cast(packed, ctypes.c_void_p).value, keep_alive_object=packed)


def test_a_gpu_launch_is_on_xlas_device_and_stream():
    seen, gpu = [], tvm_ffi.device("cuda:3")

    def kernel(*tensors):
        seen.append(tvm_ffi.get_raw_stream(gpu))
        seen.extend(struct.unpack("qiii", ctypes.string_at(address, 20)) for _, address in tensors)

    callee = jax_launch.published("on a gpu", "cuda", native(kernel))
    call = jax_launch.attributes(callee, [[BufferView(0, "float32", (4,)), BufferView(1, "uint16", (2, 2), offset=8)]])
    with tvm_ffi.use_raw_stream(gpu, 11):
        assert Xla().call(call, [1000], [2000]) is None
        assert tvm_ffi.get_raw_stream(gpu) == 11
    assert seen == [77, (1000, 2, 3, 1), (2008, 2, 3, 2)]


def test_the_caller_does_every_piece_where_xla_has_no_threads():
    seen, xla = [], Xla()
    callee = jax_launch.published("pieces", "cpu", tvm_ffi.convert(lambda *arguments: seen.append(arguments)))
    pieces = [[number, 0.5, None] for number in range(3)]
    assert xla.call(jax_launch.attributes(callee, pieces, 3, then=[[-1, 2.0, None]]), [], []) is None
    assert (seen, xla.destroyed) == ([*map(tuple, pieces), (-1, 2.0, None)], [5, 5])


def test_a_table_arrives_as_an_array():
    seen = []
    callee = jax_launch.published("table", "cpu", tvm_ffi.convert(lambda table: seen.extend(table)))
    assert Xla().call(jax_launch.attributes(callee, [[(4, -1, 2**40)]]), [], []) is None
    assert seen == [4, -1, 2**40]


@pytest.mark.parametrize("published", [True, False])
def test_a_fault_is_an_error_of_xlas(published):
    callee = jax_launch.Callee("never loaded", "cpu")
    if published:
        callee = jax_launch.published("faulty", "cpu", tvm_ffi.get_global_func("ffi.ArraySize"))
    jax_launch.handler_library()
    with pytest.raises(Exception, match="ArraySize" if published else "has not loaded the tvmops kernel"):
        jax.block_until_ready(jax_launch.launch(jax_launch.attributes(callee, [[1]]), [], [((1,), np.float32)]))
