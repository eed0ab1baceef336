"""Reads a CUDA library with NVIDIA's cuobjdump and nvdisasm."""

import ctypes
import itertools
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from ctypes import POINTER, c_int, c_void_p
from pathlib import Path
from typing import NamedTuple

from ..abi.errors import TvmopsError

INSTRUCTION_BYTES = 16
_USAGE = re.compile(r"Function (\w+):\s+REG:(\d+) STACK:(\d+) .*LOCAL:(\d+)")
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


def _output_of(tool: str, content: bytes, *options: str) -> str:
    # NVIDIA's wheels put their programs beside the packages.
    wheels = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/cu*/bin")]
    if not (program := shutil.which(tool, path=os.pathsep.join([*wheels, *os.get_exec_path()]))):
        raise TvmopsError("reading machine code needs cuobjdump and nvdisasm: install the extra tvmops[sass]")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(content)
        done = subprocess.run([program, *options, file.name], capture_output=True, text=True, check=False)
    if done.returncode:
        raise TvmopsError(f"{tool} failed: {done.stderr.strip()}")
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
    _, *parts = re.split(r"^\.nv\.info\.(\w+)$", _output_of("cuobjdump", image, "--dump-elf"), flags=re.MULTILINE)
    found = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        starts = [int(word, 16) & 0xFFFF for word in re.findall(r"PARAM_CBANK\s+Format:.*\s+Value:\s+\w+ (\w+)", text)]
        places = re.findall(r"Ordinal : \w+\s+Offset\s+: (\w+)\s+Size\s+: (\w+)", text)
        found[name] = sorted((starts[0] + int(offset, 16), int(size, 16)) for offset, size in places)
    return found


def _code_sections(image: bytes) -> dict[str, bytes]:
    """By device function. A cubin is a 64-bit ELF file."""
    table, entry_bytes, count, of_names = struct.unpack_from("<Q10xHHH", image, 0x28)
    sections = [struct.unpack_from("<I20xQQ", image, table + number * entry_bytes) for number in range(count)]
    names, code = image[sections[of_names][1] :], {}
    for name_at, start, size in sections:
        if (name := names[name_at : names.index(0, name_at)].decode()).startswith(".text."):
            code[name.removeprefix(".text.")] = image[start : start + size]
    return code


def machine_code(images: Sequence[bytes], architecture: str) -> dict[str, Function]:
    """The device functions of cubins, by name. They are read as one, since nvdisasm is slow to start."""
    code = {name: section for image in images for name, section in _code_sections(image).items()}
    text = _output_of(
        "nvdisasm", b"".join(code.values()), "--binary", architecture.replace("sm_", "SM"), "--no-dataflow"
    )
    instructions = iter(parse_instructions(text))
    resources = "".join(_output_of("cuobjdump", image, "--dump-resource-usage") for image in images)
    usage = {
        name: (int(registers), int(stack) + int(local)) for name, registers, stack, local in _USAGE.findall(resources)
    }
    return {
        name: Function(*usage[name], list(itertools.islice(instructions, len(section) // INSTRUCTION_BYTES)))
        for name, section in code.items()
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
