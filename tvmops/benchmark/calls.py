"""What a small call on a GPU costs on the host, beside its floor: allocating the result, and one bare launch.

With no GPU, PyTorch's CPU tensors pose as CUDA ones, and the launcher gets a driver whose functions do nothing.
"""

import contextlib
import ctypes
import functools
import math
import re
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import tvmops

from ..abi.digests import PACKAGE
from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.targets import TARGETS, nvrtc_version
from ..api.libraries import library_of
from ..api.operators import function
from ..runtime import driver
from ..runtime.binding import Place, Slot, bind
from ..runtime.modules import load_kernel
from ..tooling.libraries import Library, installed
from .timing import OWN, Row

_SHAPE = (25, 40)
_CALLS = 200  # in a turn; a GPU's queue holds as many, so the host never waits


@contextlib.contextmanager
def _simulated_gpu() -> Iterator[list[Library]]:
    from ..compiler.toolchain import compile_c

    if not (libraries := installed("cpu", ["pytorch"])):
        raise TvmopsError("without a GPU, --calls needs PyTorch")
    names = re.findall(r"X\((cu\w+),", (PACKAGE / "compiler" / "cuda" / "launcher.c").read_text())
    names.append("cuDeviceGetCount")  # which lists no GPU, so that no tuned schedule applies
    # Each function succeeds, and its answer is that of one sm_90.
    answers = {"cuDeviceGetAttribute": "*(int*)out = part == 75 ? 9 : 0", "cuLibraryLoadData": "*(void**)out = out"}
    answers |= {"cuDeviceGet": "*(int*)out = 0", "cuCtxGetDevice": "*(int*)out = 0"}
    answers["cuLibraryGetKernel"] = answers["cuLibraryLoadData"]
    source = "".join(f"int {name}(void* out, int part) {{ {answers.get(name, '')}; return 0; }}\n" for name in names)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "idle.c").write_text(source)
        options = ["-shared", "-fvisibility=default", f"-Wl,-soname,{driver.LIBRARY}", "idle.c", "-o", "idle.so"]
        compile_c(TARGETS["cuda"], options, scratch)
        ctypes.CDLL(str(Path(scratch, "idle.so")))
    from ..interop.torch.memory import TensorMemory

    # In place of the current stream, which this build of PyTorch lacks, another integer from its C library.
    place = Place("cuda", 0, libraries[0].module.get_num_threads)
    with mock.patch.object(TensorMemory, "place_of", return_value=place):
        yield libraries


def _work(library: Library) -> dict[str, Callable[[], Any]]:
    x = library.send(np.random.default_rng(0).uniform(0.1, 30, _SHAPE).astype("float32"))
    flat, dy, j0 = x.reshape(-1), x * 2, function("j0", "value")
    own: Any = library_of(x)
    place = own.place_of(x)
    bare = bind(
        load_kernel(Kernel("j0", "value", "float32"), "cuda"), place, [Slot("float32", (math.prod(_SHAPE),))] * 2
    )
    stream, address = place.stream, own.address_of
    calls: dict[str, tuple[Any, ...]] = {
        "empty_like": (library.module.empty_like, x),
        "launch": (lambda: bare(stream(), address(x), address(dy)),),
        "j0, 1-D": (j0, flat),
        "j0, 2-D": (j0, x),
        "j0, transposed": (j0, x.T),
        "kv, a number as the order": (function("kv", "value"), 2.5, x),
        "tril": (function("tril", "value"), x, 1),
        "vjp of j0": (function("j0", "vjp"), x, dy),
        "sum": (tvmops.sum, x),
        "sum of rows": (tvmops.sum, x, 1),
    }
    if nvrtc_version():
        calls["jitted"] = tvmops.jit(lambda x, scale: j0(x * scale) / (1 + x)), x, 1.5
    return {name: functools.partial(f, *arguments) for name, (f, *arguments) in calls.items()}


def measure(rounds: int) -> Iterator[Row]:
    """A row's "added" is what the call takes beyond its floor, as a multiple of `empty_like`."""
    real = installed("cuda", ["pytorch", "cupy"]) if driver.architectures() else None
    if real == []:
        raise TvmopsError("--calls needs CuPy or a CUDA build of PyTorch")
    with contextlib.nullcontext(real) if real else _simulated_gpu() as libraries:
        for library in libraries:
            work, best = _work(library), dict[str, float]()
            for _ in range(20 * rounds):
                for name, call in work.items():
                    library.seconds(call)  # which waits for the GPU's queue to empty
                    best[name] = min(best.get(name, math.inf), timeit.timeit(call, number=_CALLS) / _CALLS)
            floor = {name: best.pop(name) for name in ("empty_like", "launch")}
            for name, seconds in best.items():
                added = (seconds - sum(floor.values())) / floor["empty_like"]
                yield {"library": library.name, "call": name, "seconds": {OWN: seconds} | floor, "added": added}
