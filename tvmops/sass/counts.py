"""Counts what is on a kernel's common path, and predicts its time from that."""

from collections.abc import Sequence
from typing import NamedTuple

from ..scalar.formats import width
from .listing import Function, Instruction
from .paths import ACCESS_BITS, common_path, is_narrow, is_wide

PREDICTED_ELEMENTS = 2**26
# An H100's rates, fitted to its times for that many elements.
_BYTES_PER_MICROSECOND, _MICROSECONDS_PER_INSTRUCTION, _MICROSECONDS_PER_FP64 = 3.0e6, 2.33, 5.3
_FP64 = {"DADD", "DMUL", "DFMA", "DSETP", "DMNMX"}
_CONVERSIONS = {"F2F", "F2I", "I2F", "FRND"}


def microseconds(bytes_moved: float, instructions: float, fp64: float, elements: int) -> tuple[float, float]:
    """For the memory traffic and for the arithmetic, from the counts for each element. The two overlap."""
    arithmetic = max(instructions * _MICROSECONDS_PER_INSTRUCTION, fp64 * _MICROSECONDS_PER_FP64)
    return bytes_moved * elements / _BYTES_PER_MICROSECOND, arithmetic * elements / PREDICTED_ELEMENTS


class Counts(NamedTuple):
    instructions: float | None
    """For each element. None if no path reaches a 128-bit store."""
    fp64_instructions: float | None
    bytes_moved: float | None
    registers: int
    local_bytes: int
    wide_loads: int
    wide_stores: int
    narrow_accesses: int
    in_vectors: bool = True
    """A very long formula takes one element at a time, and is not expected to have 128-bit accesses."""

    @property
    def problems(self) -> list[str]:
        checks = {
            "spills": self.local_bytes,
            "no 128-bit store": self.in_vectors and not self.wide_stores,
            "narrow accesses": self.in_vectors and self.narrow_accesses,
        }
        return [problem for problem, found in checks.items() if found]

    def _microseconds(self) -> tuple[float, float] | None:
        """How often a long formula's loops turn is not known."""
        if self.instructions is None or self.fp64_instructions is None or not self.bytes_moved:
            return None
        return microseconds(self.bytes_moved, self.instructions, self.fp64_instructions, PREDICTED_ELEMENTS)

    @property
    def predicted_microseconds(self) -> float | None:
        return max(times) if (times := self._microseconds()) else None

    @property
    def share_of_budget(self) -> float | None:
        """Above 1, the arithmetic is expected to take longer than the memory traffic."""
        return times[1] / times[0] if (times := self._microseconds()) else None


def is_fp64(instruction: Instruction) -> bool:
    return instruction.opcode in _FP64 or (instruction.opcode in _CONVERSIONS and "F64" in instruction.modifiers)


def count(function: Function, result_dtypes: Sequence[str], in_vectors: bool = True) -> Counts:
    path = common_path(function.instructions, in_vectors)
    loads, stores = (sum(is_wide(instruction, opcode) for instruction in path) for opcode in ("LDG", "STG"))
    elements = stores * ACCESS_BITS // sum(map(width, result_dtypes)) if in_vectors else 1
    return Counts(
        instructions=len(path) / elements if elements else None,
        fp64_instructions=sum(map(is_fp64, path)) / elements if elements else None,
        bytes_moved=(loads + stores) * ACCESS_BITS / 8 / elements if elements else None,
        registers=function.registers,
        local_bytes=function.local_bytes,
        wide_loads=loads,
        wide_stores=stores,
        narrow_accesses=sum(map(is_narrow, path)),
        in_vectors=in_vectors,
    )
