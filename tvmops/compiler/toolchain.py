"""The linker and nvcc. TVM's own nvcc call is never used, because it turns on fast math."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import tvm_ffi.libinfo

from ..runtime.errors import TvmopsError
from ..targets import Target


def _run(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise TvmopsError(f"{Path(command[0]).name} failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


def find_nvcc() -> str | None:
    """In CUDA_HOME if that is set, and otherwise on the PATH."""
    home = os.environ.get("CUDA_HOME")
    return shutil.which("nvcc", path=Path(home, "bin") if home else None)


def _nvcc() -> str:
    if (nvcc := find_nvcc()) is None:
        raise TvmopsError("building for CUDA needs nvcc: put it on the PATH or set CUDA_HOME")
    return nvcc


@functools.cache
def nvcc_version() -> str:
    return _run([_nvcc(), "--version"])


def known_architectures() -> list[str]:
    return _run([_nvcc(), "--list-gpu-code"]).split()


def checked_architectures(names: Sequence[str]) -> list[str]:
    """Names such as sm_89, 89 or 8.9 as nvcc spells them, oldest first."""
    known = known_architectures()
    chosen = {"sm_" + re.sub(r"^sm_?|\.", "", name.strip().lower()): name for name in names if name.strip()}
    if unknown := [name for spelled, name in chosen.items() if spelled not in known] or not chosen:
        raise TvmopsError(f"this nvcc builds for {', '.join(known)}, not for {unknown if chosen else 'nothing'}")
    return sorted(chosen, key=lambda name: int(name[3:]))


def compile_cuda(source: Path, output: Path, architectures: Sequence[str], unit: str) -> None:
    """Machine code for each architecture, and PTX for later ones."""
    oldest = architectures[0].replace("sm", "compute")
    includes = {tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()}
    _run([
        *(_nvcc(), "-c", source, "-o", output, "-std=c++17", "-w", "-Xcompiler", "-fPIC,-O1"),
        *("-fmad=false", "-ftz=false", "-prec-div=true", "-prec-sqrt=true"),
        f"-gencode=arch={oldest},code=[{','.join([*architectures, oldest])}]",
        f"-D__tvm_ffi__library_ctx=library_ctx_{unit}",  # every exported source defines it
        *(f"-I{folder}" for folder in includes),
    ])  # fmt: skip


def linker(target: Target) -> list[str]:
    if target.device == "cuda":
        libraries = Path(_nvcc()).parents[1] / "lib"  # NVIDIA's wheels put them here, and nvcc looks in lib64
        return [_nvcc(), "-Wno-deprecated-gpu-targets", f"-L{libraries}", "-Xlinker", "-s"]
    native = target.machine == platform.machine()
    command = shlex.split(os.environ.get("CC", "cc")) if native else [f"{target.machine}-linux-gnu-gcc"]
    if not command or shutil.which(command[0]) is None:
        raise TvmopsError(f"linking for {target.name} needs a C compiler, and {shlex.join(command)} was not found")
    return [*command, "-s"]


def link(target: Target, objects: Sequence[Path], output: Path) -> None:
    """tvm-ffi's symbols stay undefined: whoever loads the library has loaded libtvm_ffi already."""
    _run([*linker(target), "-shared", "-o", output, *objects])
