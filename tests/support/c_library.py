"""Calls a library of `export_c` through ctypes, knowing only what its header says."""

import ctypes
import re

import numpy as np

from tvmops.abi.dtypes import dtype_named

_C_TYPES = {"double": ctypes.c_double, "int64_t": ctypes.c_int64, "int": ctypes.c_int}
_GUARD = 0xA5


class CLibrary:
    def __init__(self, path):
        self.prefix, self.header_path = path.name, path.with_name(f"{path.name}.h")
        self.path = path.with_name(f"lib{path.name}.so")
        self.header, self.handle = self.header_path.read_text(), ctypes.CDLL(str(self.path))

    def status(self, name):
        return int(re.search(rf"_STATUS_{name} = (\d+)", self.header)[1])

    def text(self, name, *arguments):
        function = getattr(self.handle, f"{self.prefix}_{name}")
        function.restype = ctypes.c_char_p
        return function(*arguments).decode()

    def raw(self, name, *arguments):
        """The status. An array is passed as its address."""
        function = getattr(self.handle, f"{self.prefix}_{name}")
        declared = re.search(rf"int {self.prefix}_{name}\((.*)\);", self.header)[1].split(", ")
        function.argtypes = [_C_TYPES.get(each.rpartition(" ")[0], ctypes.c_void_p) for each in declared]
        return function(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments))

    def call(self, name, *arguments, n, place=()):
        """The results. `place` is the device and the stream, for the CUDA form."""
        comment = self.header[: self.header.index(f"int {self.prefix}_{name}(")].rpartition("/*")[2]
        found = re.findall(r"result, (n|one) elements? of (\w+)", comment)
        kinds = [(n if count == "n" else 1, dtype_named(dtype)) for count, dtype in found]
        memory = [np.full(count * dtype.itemsize + 64, _GUARD, np.uint8) for count, dtype in kinds]
        numbers = [part for x in arguments for part in ((x.real, x.imag) if type(x) is complex else (x,))]
        status = self.raw(name, *numbers, *memory, n, *place)
        assert status == 0, self.text("status_message", status)
        assert all((each[-64:] == _GUARD).all() for each in memory)
        return [each[:-64].view(dtype) for each, (_, dtype) in zip(memory, kinds, strict=True)]
