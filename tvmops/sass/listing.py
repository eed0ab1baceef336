"""Reads a CUDA library with NVIDIA's cuobjdump."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..runtime.errors import TvmopsError

_MOST_NAMED = 36  # each function that is named is disassembled alone, so beyond this it is quicker to take all
_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(@!?\w+ )?\s*([\w.]+)([^;]*);", re.MULTILINE)


class Instruction(NamedTuple):
    address: int
    predicated: bool
    opcode: str
    modifiers: tuple[str, ...]
    operands: str


class Function(NamedTuple):
    registers: int
    local_bytes: int
    """Of stack and local memory, where registers are spilled."""
    instructions: list[Instruction]


def _cuobjdump(library: Path, *options: str) -> str:
    # NVIDIA's wheels put their programs beside the packages, and cuobjdump looks for nvdisasm on the PATH.
    wheels = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/cu*/bin")]
    path = os.pathsep.join([*wheels, *os.get_exec_path()])
    if not all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")):
        raise TvmopsError("reading machine code needs cuobjdump and nvdisasm: install the extra tvmops[sass]")
    command = ["cuobjdump", *options, str(library)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path}, check=False)
    if done.returncode:
        raise TvmopsError(f"cuobjdump failed: {done.stderr.strip()}")
    return done.stdout


def parse_instructions(text: str) -> list[Instruction]:
    return [
        Instruction(int(address, 16), bool(predicate), name.split(".")[0], tuple(name.split(".")[1:]), operands.strip())
        for address, predicate, name, operands in _INSTRUCTION.findall(text)
    ]


def machine_code(library: Path, architecture: str, names: Collection[str]) -> dict[str, Function]:
    """The device functions of these names, and perhaps others."""
    only = ["--function", ",".join(names)] if len(names) <= _MOST_NAMED else []
    text = _cuobjdump(library, "--dump-resource-usage", "--dump-sass", "--gpu-architecture", architecture, *only)
    usage = {
        name: (int(registers), int(stack) + int(local))
        for name, registers, stack, local in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) .*LOCAL:(\d+)", text)
    }
    _, *parts = re.split(r"Function : (\w+)", text)
    return {
        name: Function(*usage[name], parse_instructions(body))
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def ptx_entries(library: Path) -> set[str]:
    """The device functions that a later GPU's driver can compile."""
    return set(re.findall(r"\.entry (\w+)", _cuobjdump(library, "--dump-ptx")))
