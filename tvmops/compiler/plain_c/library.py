"""Builds the library of `export_c`: fused kernels for each target, generated C that launches them, and glue."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...abi.ffi_layout import ArrayObject
from ...abi.targets import Target
from ...graph.stages import symbol_of
from .. import toolchain
from ..fused import Decisions, object_file
from .header import header_of, statuses
from .interface import Interface
from .source import kernel_name, source_of

_HERE = Path(__file__).parent


def build(
    interface: Interface, file_name: str, decisions: Mapping[Target, Mapping[str, Decisions]], gpus: Sequence[str]
) -> tuple[str, bytes]:
    """The header and the library. `decisions` has each target's tuning, by symbol."""
    fusions = {symbol_of(fusion): fusion for fusion in interface.fusions}
    # Every object has weak copies of LLVM's helpers, and the linker keeps the first: so the plainest target is first.
    objects = [
        object_file(
            {kernel_name(target, symbol): fusion for symbol, fusion in fusions.items()},
            target,
            {kernel_name(target, symbol): chosen for symbol, chosen in decisions[target].items()},
            gpus,
        ).absolute()
        for target in reversed(interface.targets)
    ]
    header = header_of(interface)
    generated = {
        "header.h": header,
        "statuses.h": statuses(""),
        "functions.c": source_of(interface, list(fusions)),
        "exports.map": f"{{ global: {'; '.join(interface.symbols)}; local: *; }};",
    }
    options: list[str | Path] = ["-I.", f"-I{_HERE}", *toolchain.ffi_includes(), "-s", "-shared", "-olibrary.so"]
    options += [f"-DTABLE_DATA={ArrayObject.data.offset}", f"-DTABLE_SIZE={ArrayObject.size.offset}"]
    options += [f"-Wl,-soname,{file_name},--version-script=exports.map,-z,noexecstack"]
    options += ["functions.c", _HERE / "calls.c", *(_HERE / f"{device}.c" for device in interface.devices), *objects]
    # As in toolchain.link, naming libc would tie dlopen to this machine's version of it.
    options.append("-nostdlib" if "cuda" in interface.devices else "-Wl,-z,defs")
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in generated.items():
            Path(scratch, name).write_text(text)
        toolchain.compile_c(interface.targets[0], options, scratch)
        return header, Path(scratch, "library.so").read_bytes()
