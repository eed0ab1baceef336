"""Calls functions that a test compiles itself, for any target that this process can run. CUDA runs on the fake GPU."""

import pytest
import tvm_ffi
from tvm import s_tir

from tvmops.abi.manifest import home
from tvmops.compiler import toolchain
from tvmops.runtime.host import this_host
from tvmops.runtime.modules import why_cannot_run
from tvmops.schedules import apply_schedule
from tvmops.tuning.gpu import as_if_on_gpu


def default_schedule(function, target):
    return apply_schedule(s_tir.Schedule(function), target)


def library_of(unit):
    library = home() / f"{unit.path.stem}-{unit.target.name}.so"
    toolchain.link(unit.target, [unit.compile()], library)
    return library


def function_in(unit, symbol):
    """It takes NumPy arrays."""
    if unit.target.device == "cpu" and why_cannot_run(unit.target, this_host()):
        pytest.skip(f"this CPU lacks {unit.target.name}")
    function = tvm_ffi.load_module(library_of(unit)).get_function(symbol)
    return function if unit.target.device == "cpu" else lambda *arrays: function(*map(as_if_on_gpu, arrays))
