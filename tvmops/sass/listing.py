"""Reads a CUDA library with NVIDIA's cuobjdump."""

import ctypes
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_int, c_void_p
from pathlib import Path
from typing import NamedTuple

from ..abi.errors import TvmopsError

_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(?:@(!?\w+) )?\s*([\w.]+)([^;]*);", re.MULTILINE)


class Instruction(NamedTuple):
    address: int
    guard: str
    """The predicate under which it runs. PT always holds."""
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


class Function(NamedTuple):
    registers: int
    local_bytes: int
    """Of stack and local memory, where registers are spilled."""
    instructions: list[Instruction]


def _cuobjdump(image: bytes, *options: str) -> str:
    # NVIDIA's wheels put their programs beside the packages, and cuobjdump looks for nvdisasm on the PATH.
    wheels = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/cu*/bin")]
    path = os.pathsep.join([*wheels, *os.get_exec_path()])
    if not all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")):
        raise TvmopsError("reading machine code needs cuobjdump and nvdisasm: install the extra tvmops[sass]")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(image)
        command = ["cuobjdump", *options, file.name]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path}, check=False)
    if done.returncode:
        raise TvmopsError(f"cuobjdump failed: {done.stderr.strip()}")
    return done.stdout


def parse_instructions(text: str) -> list[Instruction]:
    instructions = []
    for address, guard, name, listed in _INSTRUCTION.findall(text):
        opcode, *modifiers = name.split(".")
        operands = tuple(each.strip().replace(".reuse", "") for each in listed.split(",") if each.strip())
        instructions.append(Instruction(int(address, 16), guard or "PT", opcode, tuple(modifiers), operands))
    return instructions


def parameters_of(image: bytes) -> dict[str, list[tuple[int, int]]]:
    """By kernel of a cubin, each parameter's offset in constant memory, and its size."""
    _, *parts = re.split(r"^\.nv\.info\.(\w+)$", _cuobjdump(image, "--dump-elf"), flags=re.MULTILINE)
    found = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        starts = [int(word, 16) & 0xFFFF for word in re.findall(r"PARAM_CBANK\s+Format:.*\s+Value:\s+\w+ (\w+)", text)]
        places = re.findall(r"Ordinal : \w+\s+Offset\s+: (\w+)\s+Size\s+: (\w+)", text)
        found[name] = sorted((starts[0] + int(offset, 16), int(size, 16)) for offset, size in places)
    return found


def machine_code(image: bytes) -> dict[str, Function]:
    """The device functions of a cubin, by name."""
    text = _cuobjdump(image, "--dump-resource-usage", "--dump-sass")
    usage = {
        name: (int(registers), int(stack) + int(local))
        for name, registers, stack, local in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) .*LOCAL:(\d+)", text)
    }
    _, *parts = re.split(r"Function : (\w+)", text)
    return {
        name: Function(*usage[name], parse_instructions(body))
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


class _Image(ctypes.Structure):
    """As in compiler/cuda/launcher.h."""

    _fields_ = (("architecture", c_int), ("is_ptx", c_int), ("code", c_void_p), ("end", c_void_p))


def images_of(library: Path, kernel: str) -> dict[str, bytes]:
    """What a library holds for a device function, by names such as sm_90 and compute_75."""
    # A kernel's record starts with the address of its library's, which starts with that of the images.
    images = POINTER(POINTER(_Image)).in_dll(ctypes.CDLL(str(library), os.RTLD_LAZY), kernel).contents
    return {
        f"{'compute' if image.is_ptx else 'sm'}_{image.architecture}": ctypes.string_at(
            image.code, image.end - image.code
        )
        for image in itertools.takewhile(lambda image: image.code, (images[place] for place in itertools.count()))
    }
