"""Finds the instructions that a kernel runs for ordinary input, and how often a thread runs each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from .listing import INSTRUCTION_BYTES, Instruction

ACCESS_BITS = 128
_ACCESSES = ("LDG", "STG", "LD", "ST")
SLOW_PATH_START = "FLO"  # finds the next element that needs the slow path, in a mask of them

Edges = Mapping[int, list[int]]


def is_wide(instruction: Instruction, *opcodes: str) -> bool:
    return instruction.opcode in opcodes and str(ACCESS_BITS) in instruction.modifiers


def is_look_up(instruction: Instruction) -> bool:
    """A table's entries alone are loaded with the demand that they be kept in L1."""
    return instruction.opcode == "LDG" and "SM" in instruction.modifiers


def is_narrow(instruction: Instruction) -> bool:
    return instruction.opcode in _ACCESSES and not is_wide(instruction, *_ACCESSES) and not is_look_up(instruction)


def is_jump(instruction: Instruction) -> bool:
    """Not one that is taken only if the warp has diverged, and leads to a slow copy of a vote."""
    if instruction.opcode == "CALL":  # on sm_80, a long loop is left by a call to just past the branch that closes it
        return instruction.operands[-1] == hex(instruction.address + 2 * INSTRUCTION_BYTES)
    return instruction.opcode == "BRA" and "DIV" not in instruction.modifiers


def _successors(instructions: Sequence[Instruction]) -> dict[int, list[int]]:
    """A subroutine call ends a path: calls are the slow cases of division and square root."""
    places = {instruction.address: place for place, instruction in enumerate(instructions)}
    after = {}
    for place, instruction in enumerate(instructions):
        jumps = is_jump(instruction)
        after[place] = [places[int(instruction.operands[-1], 16)]] if jumps else []
        leaves = len(instruction.operands) == 1 if jumps else instruction.opcode in ("CALL", "EXIT", "RET")
        if not leaves or instruction.guard != "PT":
            after[place].append(place + 1)
    return after


def _reachable(starts: Iterable[int], edges: Edges) -> set[int]:
    seen, waiting = set(), list(starts)
    while waiting:
        if (place := waiting.pop()) not in seen:
            seen.add(place)
            waiting += edges.get(place, [])
    return seen


def _between(starts: Iterable[int], ends: Iterable[int], after: Edges) -> set[int]:
    before = defaultdict(list)
    for place, successors in after.items():
        for successor in successors:
            before[successor].append(place)
    return _reachable(starts, after) & _reachable(ends, before)


def _route(first: int, last: int, after: Edges, best: Callable[..., list[int]]) -> list[int]:
    """The longest or shortest way through a loop's body."""
    routes = {last: [last]}
    for place in range(last - 1, first - 1, -1):
        if onward := [routes[successor] for successor in after.get(place, []) if successor in routes]:
            routes[place] = [place, *best(onward, key=len)]
    return routes[first]


def common_path(instructions: Sequence[Instruction], in_vectors: bool = True) -> list[Instruction]:
    """What a thread runs between the entry and a 128-bit store, with each instruction as often as it is run.

    Both sides of a branch count, since lanes diverge. What serves tails, misaligned arrays and the slow path does not.
    Where a warp sorts, all its elements count as lying on the costlier side, and one more round on the cheaper.
    """
    stores = [
        i for i, each in enumerate(instructions) if each.opcode == "STG" and (is_wide(each, "STG") or not in_vectors)
    ]
    usual = {i: after for i, after in _successors(instructions).items() if instructions[i].opcode != SLOW_PATH_START}
    wide = {i: after for i, after in usual.items() if not (in_vectors and is_narrow(instructions[i]))}
    path = sorted(_between([0], stores, wide) or _between([0], stores, usual))
    turns = [(after, place) for place in path for after in usual.get(place, []) if after <= place]
    if in_vectors and len(turns) == 1 and any(instructions[place].opcode == "VOTE" for place in path):
        (first, last), edges = turns[0], {place: usual[place] for place in path}
        longest, shortest = (_route(first, last, edges, best) for best in (max, min))
        outside = [place for place in path if not first <= place <= last]
        # A thread writes each result to the queue in some round, and reads it back after the last.
        results, written = (
            sum(instructions[place].opcode == opcode for place in places)
            for opcode, places in (("LDS", outside), ("STS", longest))
        )
        path = outside + longest * (results // written) + shortest
    return [instructions[place] for place in path]
