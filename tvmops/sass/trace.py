"""Follows one thread through a kernel whose loops and branches depend on its arguments, as a fused kernel's do."""

import itertools
from collections.abc import Mapping, Sequence

from .integers import Registers
from .listing import Instruction
from .paths import SLOW_PATH_START, is_jump

_LONGEST = 1_000_000  # instructions


def _is_slow(instructions: Sequence[Instruction], start: int) -> bool:
    """Whether it leads straight to the slow path for special inputs, or to the slow case of a division or a root."""
    run = itertools.takewhile(lambda each: each.opcode not in ("BRA", "BSYNC", "EXIT"), instructions[start:])
    return any(each.opcode in (SLOW_PATH_START, "CALL") for each in run)


def trace(instructions: Sequence[Instruction], known: Mapping[str, int]) -> list[Instruction] | None:
    """All that the thread runs. None if the data decide how often a loop turns, or if it jumps through a table.

    Where the data decide a branch, it avoids the slow cases, and otherwise takes no shortcut, since lanes diverge.
    In a warp's vote, every other lane lies in the first interval. For `known`, see `Registers`.
    """
    places = {instruction.address: place for place, instruction in enumerate(instructions)}
    registers, path, returns, place = Registers(known), list[Instruction](), list[int](), 0
    while len(path) < _LONGEST:
        path.append(instruction := instructions[place])
        place, runs = place + 1, registers.get(instruction.guard)
        if is_jump(instruction):
            *conditions, address = instruction.operands
            target = places[int(address, 16)]
            if (jumps := registers.all_of([instruction.guard, *conditions])) is None:
                if target < place:
                    return None
                jumps = _is_slow(instructions, place)
            place = target if jumps else place
        elif instruction.opcode == "EXIT" and runs:
            return path
        elif instruction.opcode == "CALL" and runs:
            returns.append(place)
            place = places[int(instruction.operands[-1], 16)]
        elif instruction.opcode == "RET" and runs:
            place = returns.pop()
        elif instruction.opcode == "BRX" and runs != 0:
            return None
        elif runs != 0:
            registers.run(instruction, surely=bool(runs))
    return None
