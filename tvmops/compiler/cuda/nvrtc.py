"""NVIDIA's compiler library, from its wheel. It needs no toolkit and no driver."""

import ctypes
import functools
import importlib.metadata
import re
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ...abi.errors import TvmopsError
from ...abi.targets import NVRTC, PTX, nvrtc_version

PRELUDE = Path(__file__).with_name("prelude.cuh")
OLDEST = int(PTX.removeprefix("compute_"))
# No fast math, flushing or contraction, so that results have the CPU's bits.
OPTIONS = ("-std=c++17", "-w", "-fmad=false", "-ftz=false", "-prec-div=true", "-prec-sqrt=true", "-Xptxas=-v")
_SPILLING = re.compile(r"Function properties for (\w+)\n.* [1-9]\d* bytes spill stores")  # in the log, by -v
_PTX_OF_CUDA_12 = b".version 8.0"


def require() -> str:
    """The version."""
    if (found := nvrtc_version()) is None:
        raise TvmopsError(f"compiling for CUDA needs {NVRTC}, which the extra tvmops[cuda] installs")
    return found


@functools.cache
def _library() -> ctypes.CDLL:
    require()
    path = importlib.metadata.distribution(NVRTC).locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    library = ctypes.CDLL(str(path))
    library.nvrtcGetErrorString.restype = c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise TvmopsError(f"{name} failed: {_library().nvrtcGetErrorString(status).decode()}")


def _fetch(program: c_void_p, part: str) -> bytes:
    _call(f"nvrtcGet{part}Size", program, byref(size := c_size_t()))
    _call(f"nvrtcGet{part}", program, content := ctypes.create_string_buffer(size.value))
    return content.raw


def _texts(*texts: str) -> Any:
    return (c_char_p * len(texts))(*(text.encode() for text in texts))


def known_architectures() -> list[str]:
    """Oldest first."""
    _call("nvrtcGetNumSupportedArchs", byref(count := c_int()))
    _call("nvrtcGetSupportedArchs", numbers := (c_int * count.value)())
    return [f"sm_{number}" for number in sorted(numbers) if number >= OLDEST]


def checked_architectures(names: Sequence[Any]) -> list[str]:
    """Names such as sm_89, 89 or 8.9 as NVRTC spells them, oldest first."""
    known, given = known_architectures(), [str(name).strip() for name in names]
    chosen = {"sm_" + re.sub(r"^sm_?|\.", "", name.lower()): name for name in given if name}
    if unknown := [name for spelled, name in chosen.items() if spelled not in known] or not chosen:
        raise TvmopsError(f"NVRTC builds for {', '.join(known)}, not for {unknown if chosen else 'nothing'}")
    return [name for name in known if name in chosen]


def compile_source(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as sm_89, or PTX for one such as compute_75."""
    options = [f"-arch={architecture}", *OPTIONS]
    if int(require().split(".")[1]) >= 9:
        options.append("-no-cache")  # its cache lies in the driver, which it would start
    program, header = c_void_p(), (_texts(PRELUDE.read_text()), _texts(PRELUDE.name))
    _call("nvrtcCreateProgram", byref(program), source.encode(), b"kernels.cu", 1, *header)
    try:
        failed = _library().nvrtcCompileProgram(program, len(options), _texts(*options))
        log = _fetch(program, "ProgramLog").decode(errors="replace").strip("\0\n")
        if failed:
            raise TvmopsError(f"NVRTC failed for {architecture}:\n{log[:2000]}")
        # ptxas spills a register or two to fit one more block, unless it is told that a single block will do.
        roomy = re.sub(rf"(__launch_bounds__\(\d+)(\) (?:{'|'.join(_SPILLING.findall(log))})\()", r"\1, 1\2", source)
        if roomy != source:
            return compile_source(roomy, architecture)
        if architecture.startswith("sm"):
            return _fetch(program, "CUBIN")
        # A driver refuses PTX that is marked as newer than itself, and these kernels use nothing new.
        return re.sub(rb"\.version \d+\.\d+", _PTX_OF_CUDA_12, _fetch(program, "PTX"), count=1)
    finally:
        _call("nvrtcDestroyProgram", byref(program))
