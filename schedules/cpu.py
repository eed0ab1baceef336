"""The CPU schedule: serial outer loops, the last axis in vectors of several registers, and the intervals."""

from collections.abc import Sequence
from typing import Any

from ..abi.targets import TARGETS, Target
from ..scalar.specialise import cases
from ..scalar.value import Value, cached_by_digest, expand, in_order, usual_operands
from ..te.formula import is_very_long, together
from .choices import Choose, Facts, formulas_of, is_plain, preferring

# A polynomial is one long chain of dependent operations. Interleaving several registers fills the gaps in it.
INTERLEAVE = {"avx512": 4, "avx2": 2, "x86-64": 4, "aarch64": 2}
_REGISTERS = (0.5, 1, 2, 3, 4, 6, 8)  # below one, a narrower register; above, interleaving
_TILES = (512, 1024, 2048, 4096)
_TILE_BYTES = 8 << 10  # so that a tile, its queue and its results fit the smallest L1 cache
# The operations that sorting must save in each register: with one array in and one out, and for each further array.
# Those of AVX-512 and AVX2 are measured. The others move one element at a time, and x86-64 computes fma in software.
_COST_OF_SORTING = {"avx512": (18, 22), "avx2": (12, 6), "x86-64": (4, 0), "aarch64": (64, 32)}
_DIVISION = 4  # operations
# The cycles that Intel's divider takes for 512 bits. The other figures follow llvm-mca's model of Skylake.
_SLOW_DIVIDER = {("div", "float32"): 11, ("sqrt", "float32"): 19, ("div", "float64"): 16, ("sqrt", "float64"): 31}
_REFINED_ROOT, _CYCLES_PER_OPERATION = 16, 0.65


def _operations(target: Target, *formulas: Value) -> int:
    """How many lie on the usual path. AVX-512 folds a select into its neighbour."""

    def operands(node: Value) -> Sequence[Value]:
        if node.op == "alternatives":
            return [node.args[0 if target.has_masks else 1]]
        return node.args[:1] if node.op == "intervals" else usual_operands(node)

    free = ("view", "alternatives", "intervals", "results", *["select"] * target.has_masks)
    counted = [node.op for node in in_order(formulas, operands) if node.args and node.op not in free]
    return sum(_DIVISION if op in ("div", "sqrt") else 1 for op in counted)


@cached_by_digest
def arrangements(results: Value, target: Target) -> list[str]:
    """The options of `compiler/loop_cpu.py`. The default sorts if that pays even in the costliest interval."""
    whole = expand(results)
    if len(parts := cases(whole)) == 1:
        return ["all"]
    if is_very_long(whole):
        return ["sort", "all"]
    conditions = _operations(target, *(case.condition for case in parts))
    saved = _operations(target, whole) - max(_operations(target, case.formula) for case in parts) - conditions
    arrays = [*(node for node in in_order([results]) if node.op == "parameter"), *results.args]
    least, each = _COST_OF_SORTING[target.name]
    cost = least + each * (len(arrays) - 2 + any(array.dtype == "uint16" for array in arrays))
    return preferring("sort" if saved >= cost else "branch", ["sort", "branch", "all"])


@cached_by_digest
def _dividing(formula: Value) -> tuple[list[str], str]:
    """The ways to divide on AVX-512, and the best for a slow divider. In narrower registers no divider is slow."""

    def slow_steps(formula: Value) -> list[Value]:
        return [node for node in in_order([formula], usual_operands) if (node.op, node.dtype) in _SLOW_DIVIDER]

    def waits_for_root(formula: Value) -> bool:
        steps = slow_steps(formula)
        cycles = sum(_SLOW_DIVIDER[node.op, node.dtype] for node in steps)
        if not (roots := sum(node.op == "sqrt" for node in steps)):
            return False
        others = _operations(TARGETS["avx512"], formula) - _DIVISION * len(steps)
        return cycles > (others + _REFINED_ROOT * roots) * _CYCLES_PER_OPERATION

    whole = expand(formula)
    ops = {node.op for node in slow_steps(whole)}
    options = ["hardware", *["refined-roots"] * ("sqrt" in ops), *["refined"] * ("div" in ops)]
    return options, "refined-roots" if any(waits_for_root(case.formula) for case in cases(whole)) else "hardware"


def schedule(sch: Any, target: Target, choose: Choose) -> None:
    block = sch.get_sblock("out")
    facts, loops = Facts.of(sch, block), sch.get_loops(block)
    if not loops:
        return
    (formulas, _), plain = formulas_of(sch.get(block)), is_plain(sch.get(block))
    formula, intervals, divide = together(formulas), "all", "hardware"
    if len(loops) == 1:
        if len(options := arrangements(formula, target)) > 1:
            intervals = choose(sch, "intervals", options)
        if target.name == "avx512" and not facts.is_very_long and len(_dividing(formula)[0]) > 1:
            ways, on_slow_divider = _dividing(formula)
            # In a long float32 formula llvm-mca finds no gain.
            refines = not facts.is_long or facts.working_bytes == 8
            divide = choose(sch, "divide", ways, slow_divider=on_slow_divider if refines else "hardware")
    if plain and (intervals, divide) == ("all", "hardware"):
        _evaluate_all(sch, loops, facts, target, choose)
        return
    register = target.vector_bytes // facts.working_bytes
    # One interval's formula needs fewer registers than all of them together.
    interleave = 4 if intervals == "sort" else INTERLEAVE[target.name]
    if facts.is_very_long:
        # Functions of any order compute in float64, whatever their type. Complex arithmetic interleaves by itself.
        interleave = facts.working_bytes // 2 if plain and target.name in ("avx512", "avx2") else 2
    lanes = choose(sch, "lanes", [register * times for times in preferring(interleave, (1, 2, 4))])
    vectors, lane = sch.split(loops[0], [None, lanes])
    sch.annotate(vectors, "intervals", intervals)
    sch.annotate(vectors, "divide", divide)
    if intervals != "all":
        sch.annotate(vectors, "tile", choose(sch, "tile", preferring(_TILE_BYTES // facts.working_bytes, _TILES)))
    sch.vectorize(lane)


def _evaluate_all(sch: Any, loops: Sequence[Any], facts: Facts, target: Target, choose: Choose) -> None:
    register = target.vector_bytes // facts.working_bytes
    interleave = INTERLEAVE[target.name] if facts.is_long else 1
    registers: Sequence[float] = _REGISTERS
    if facts.is_very_long:  # each register is another copy to compile
        interleave, registers = 2, (0.5, 1, 2, 4)
    elif target.name == "x86-64":  # its fma returns a vector through a pointer, which TVM allows only without padding
        registers = (0.5, 1, 2, 4, 8)
    lanes = choose(sch, "lanes", preferring(register * interleave, [int(register * times) for times in registers]))
    vectors, unrolled, lane = sch.split(loops[-1], [None, choose(sch, "unroll", facts.unrollings), lanes])
    if len(loops) > 1:
        _, row = sch.split(loops[-2], [None, choose(sch, "tile_rows", [1, 2, 4, 8])])
        sch.reorder(vectors, row)
    sch.unroll(unrolled)
    sch.vectorize(lane)
