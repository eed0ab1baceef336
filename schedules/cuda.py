"""The CUDA schedules. The default takes all axes as one, so that every shape fills its warps, 128 bits to a thread."""

from collections.abc import Sequence
from typing import Any

from ..abi.targets import TARGETS, Target
from ..scalar.specialise import cases
from ..scalar.value import Value, cached_by_digest, expand, in_order
from ..te.formula import together
from .choices import Choose, Facts, formulas_of, preferring

THREADS = [256, 64, 128, 512, 1024]
_HEAVY = 200  # operations, which J and Y have
_MEMORY_BOUND = 70  # operations for each float32 input, up to which a lean formula keeps up with memory
_MOST_QUEUES = 8  # of one vector for each thread, in a block's shared memory


@cached_by_digest
def has_intervals(formula: Value) -> bool:
    return len(cases(expand(formula))) > 1


def schedule(sch: Any, target: Target, choose: Choose) -> None:
    block = sch.get_sblock("out")
    facts, loops = Facts.of(sch, block), sch.get_loops(block) or [sch.add_unit_loop(block)]
    formulas, leaves = formulas_of(sch.get(block))
    if len(loops) == 1 and has_intervals(together(formulas)):
        arrays = max(len(leaves), len(formulas))
        intervals = _arrangement(sch, facts, arrays, _fits_a_table(formulas), choose)
        if intervals != "all":
            _by_interval(sch, loops[0], facts, arrays, intervals, choose)
            return
    walk = choose(sch, "walk", ["blocks", "grid-stride", *["tiles"] * (len(loops) > 1)])
    if walk == "tiles":
        _in_tiles(sch, loops, choose)
        return
    access = target.vector_bytes // facts.element_bytes
    # With large blocks, ptxas would sooner spill than give a very long formula the registers that it needs.
    threads = choose(sch, "threads", preferring(64, THREADS) if facts.is_very_long else THREADS)
    lanes = choose(sch, "lanes", [1] if facts.is_very_long else [access, access // 2, access * 2])
    # A thread's successive vectors lie a whole block apart, so that each access of a warp stays contiguous.
    inside = [choose(sch, "unroll", facts.unrollings), threads, lanes]
    flat = sch.fuse(*loops)
    if walk == "blocks":
        blocks, step, unrolled, thread, lane = sch.split(flat, [None, choose(sch, "steps", [1, 2, 4]), *inside])
    else:
        grid = choose(sch, "grid", [1024, 512, 2048, 4096])
        step, blocks, unrolled, thread, lane = sch.split(flat, [None, grid, *inside])
    sch.reorder(blocks, thread, step, unrolled)
    sch.bind(blocks, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    sch.unroll(unrolled)
    sch.vectorize(lane)


def _fits_a_table(formulas: Sequence[Value]) -> bool:
    """Whether there is one result, and its costly part is a function of one number."""
    return len(formulas) == 1 and all(len(node.args) == 1 for node in in_order(formulas) if node.op == "primitive")


def _arrangement(sch: Any, facts: Facts, arrays: int, fits_a_table: bool, choose: Choose) -> Any:
    """How to arrange the intervals. For one real result, the defaults at each size were measured on an H100."""
    if facts.is_very_long:
        return choose(sch, "intervals", ["sort", "all"])
    if arrays > _MOST_QUEUES or (facts.element_bytes == 2 and not fits_a_table):
        return choose(sch, "intervals", ["lean", "all"])
    if facts.element_bytes == 2:
        options = ["table", "lean"] if facts.operations > _HEAVY else ["lean", "table"]
        return choose(sch, "intervals", [*options, "all"], cache="table", memory="table")
    if facts.element_bytes == 8:
        return choose(sch, "intervals", ["all", "lean", "vote", "sort"], cache="sort", memory="sort")
    is_memory_bound = facts.operations <= _MEMORY_BOUND * arrays
    return choose(sch, "intervals", ["lean", "all", "vote", "sort"], memory="lean" if is_memory_bound else "sort")


def _by_interval(sch: Any, loop: Any, facts: Facts, arrays: int, intervals: str, choose: Choose) -> None:
    """compiler/cuda/elementwise.py writes the kernel, from these loops' extents and the annotations."""
    annotations, lanes = {"intervals": intervals}, TARGETS["cuda"].vector_bytes // facts.element_bytes
    if facts.is_very_long:
        threads, vectors, lanes = choose(sch, "threads", [64, 128]), choose(sch, "rounds", [16, 4, 8, 32]), 1
    elif intervals == "sort":
        # The queues of all arrays share 48 KiB. Longer ones spread the cost of the one round that is partly empty.
        most = _MOST_QUEUES // arrays
        vectors = most if facts.element_bytes == 8 or facts.operations > _HEAVY else min(most, 4)
        threads = choose(sch, "threads", [128, 64])
        vectors = choose(sch, "vectors", preferring(vectors, [max(most // 2, 1), most]))
        annotations["round"] = choose(sch, "round", preferring(lanes, [2, 4]))
    elif intervals == "table":
        threads = choose(sch, "threads", [256, 128, 512])
        vectors = choose(sch, "vectors", [1, 2, 4], memory=2 // arrays)
    else:
        threads = choose(sch, "threads", [128, 64, 256])
        vectors = choose(sch, "vectors", [1, 2] if intervals == "lean" else [2, 1])
    blocks, vector, thread, lane = sch.split(loop, [None, vectors, threads, lanes])
    sch.reorder(thread, vector)
    sch.bind(blocks, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    sch.vectorize(lane)
    for name, value in annotations.items():
        sch.annotate(blocks, name, value)


def _in_tiles(sch: Any, loops: Sequence[Any], choose: Choose) -> None:
    """A block of threads to a rectangle of each matrix. A thread finds its place once, and then walks down a column."""
    *batch, rows, columns = loops
    down, step, row = sch.split(rows, [None, choose(sch, "steps", [4, 1, 2, 8]), choose(sch, "tile_rows", [8, 2, 4])])
    across, column = sch.split(columns, [None, choose(sch, "tile_columns", [32, 8, 64, 128])])
    sch.reorder(down, across, row, column, step)
    sch.bind(sch.fuse(*batch, down, across), "blockIdx.x")
    sch.bind(sch.fuse(row, column), "threadIdx.x")
    sch.unroll(step)


def naive(sch: Any) -> None:
    """One element to a thread, the least that runs on a GPU."""
    blocks, thread = sch.split(sch.fuse(*sch.get_loops(sch.get_sblock("out"))), [None, THREADS[0]])
    sch.bind(blocks, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
