"""The C compiler, which links modules and compiles their few lines of glue."""

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..abi.digests import PACKAGE, digest, folder_digest, source_digest
from ..abi.drafts import draft_of
from ..abi.errors import TvmopsError
from ..abi.ffi import tvm_ffi
from ..abi.manifest import home
from ..abi.targets import Target

_LAUNCHER = Path(__file__).parent / "cuda" / "launcher.c"
_C_OPTIONS = ("-O2", "-fPIC", "-fvisibility=hidden")


def _run(command: Sequence[str | Path], folder: str | None = None) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, cwd=folder)
    if done.returncode:
        raise TvmopsError(f"{Path(command[0]).name} failed:\n{done.stderr.strip()[-2000:]}")


def linker(target: Target) -> list[str]:
    native = target.machine in (None, platform.machine())
    command = shlex.split(os.environ.get("CC", "cc")) if native else [f"{target.machine}-linux-gnu-gcc"]
    if not command or (found := shutil.which(command[0])) is None:
        raise TvmopsError(f"linking for {target.name} needs a C compiler, and {shlex.join(command)} was not found")
    return [str(Path(found).absolute()), *command[1:]]


def compile_c(target: Target, options: Sequence[str | Path], folder: str | None = None) -> None:
    _run([*linker(target), *_C_OPTIONS, *options], folder)


def ffi_includes() -> list[str]:
    """The options that find tvm-ffi's headers."""
    return [f"-I{tvm_ffi.libinfo.find_include_path()}", f"-I{tvm_ffi.libinfo.find_dlpack_include_path()}"]


def object_of(source: Path, target: Target) -> Path:
    """The cached object file of one of the package's C files, which may include tvm-ffi's headers."""
    key = digest(
        folder_digest(source.relative_to(PACKAGE).parts[0]),
        source_digest(),
        target.machine or platform.machine(),
        tvm_ffi.__version__,
    )
    path = home() / "objects" / target.name / f"{source.stem}-{key}.o"
    if not path.exists():
        with draft_of(path) as draft:
            compile_c(target, ["-c", source, "-o", draft, *ffi_includes()])
    return path


def link(target: Target, objects: Sequence[Path], output: Path) -> None:
    """tvm-ffi's symbols stay undefined: whoever loads the library has loaded libtvm_ffi already."""
    extra: list[str | Path] = []
    if target.device == "cuda":
        # libc's symbols stay undefined too, or dlopen would be tied to this machine's version of libc.
        extra = [object_of(_LAUNCHER, target), "-nostdlib", "-Wl,-Bsymbolic"]
    _run([*linker(target), "-s", "-shared", "-o", output, *objects, *extra])
