"""Joins a unit's host code and its compiled kernels into one object file. It needs no TVM, so a kit can do it too."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...abi.digests import digest
from ...abi.drafts import draft_of
from ...abi.targets import PTX, TARGETS
from .. import toolchain
from . import nvrtc


class Parts(NamedTuple):
    source: str
    """CUDA C++."""
    parameters: dict[str, list[str]]
    """By kernel, the C type in which the host code passes each argument."""
    host: bytes
    """An object file with the packed functions. They call `launch_<kernel>(device, blocks, threads, *arguments)`."""


def _compiled(source: str, architecture: str, cache: Path) -> Path:
    """Kept beside its source, so that a change to the compiler costs NVRTC's time only where the source changes."""
    path = cache / f"{digest(source, nvrtc.PRELUDE.read_text(), nvrtc.OPTIONS, nvrtc.require())}.{architecture}"
    if not path.exists():
        contents = {path.with_suffix(".cu"): source.encode(), path: nvrtc.compile_source(source, architecture)}
        for place, content in contents.items():
            with draft_of(place) as draft:
                draft.write_bytes(content)
    return path


def _buildable(architectures: Sequence[str]) -> list[str]:
    """Best first. A GPU that is newer than NVRTC gets PTX."""
    known = nvrtc.known_architectures()
    return [name for name in reversed(known) if name in architectures] + [PTX] * bool(set(architectures) - set(known))


def _glue(parts: Parts, architectures: Sequence[str]) -> str:
    """C that embeds the images, which lie in files named after their architectures, and launches each kernel."""
    lines, images = ['#include "launcher.h"'], ""
    for name in architectures:
        lines += [
            f'extern const __attribute__((visibility("hidden"))) char {name}[], {name}_end[];',
            f'asm(".pushsection .rodata; .balign 64; {name}: .incbin \\"{name}\\"; {name}_end: .popsection");',
        ]
        images += f"{{{name.partition('_')[2]}, {int(name == PTX)}, {name}, {name}_end}}, "
    listed = ", ".join(name.replace(PTX, f"sm_{nvrtc.OLDEST} and later") for name in architectures)
    lines.append(f'static const Image images[] = {{{images}{{0}}}}; static Library library = {{images, "{listed}"}};')
    for kernel, types in parts.parameters.items():
        declared = "".join(f", {kind} a{place}" for place, kind in enumerate(types))
        addresses = "".join(f"&a{place}, " for place in range(len(types)))
        lines += [
            f'__attribute__((visibility("default"))) Kernel {kernel} = {{&library, "{kernel}"}};',
            f"int launch_{kernel}(long device, long blocks, long threads{declared}) {{",
            f"  return tvmops_launch(&{kernel}, device, blocks, threads, (void*[]){{{addresses}0}});\n}}",
        ]
    return "\n".join(lines)


def write_object(parts: Parts, architectures: Sequence[str], output: Path, cache: Path) -> None:
    """The compiled images are kept in the folder `cache`."""
    chosen = _buildable(architectures)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        for name in chosen:
            Path(scratch, name).symlink_to(_compiled(parts.source, name, cache).absolute())
        Path(scratch, "host.o").write_bytes(parts.host)
        Path(scratch, "glue.c").write_text(_glue(parts, chosen))
        options = ["-r", "-nostdlib", f"-I{Path(__file__).parent}", "glue.c", "host.o", f"-o{output.absolute()}"]
        toolchain.compile_c(TARGETS["cuda"], options, folder=scratch)
