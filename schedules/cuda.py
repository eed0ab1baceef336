"""The CUDA schedule: all axes as one, so that every shape fills its warps, and 128 bits to a thread."""

from typing import Any

from ..targets import Target
from .choices import Choose, Facts


def schedule(sch: Any, target: Target, choose: Choose) -> None:
    block = sch.get_sblock("out")
    access = target.vector_bytes // Facts.of(sch, block).element_bytes
    threads = choose(sch, "threads", [256, 64, 128, 512, 1024])
    lanes = choose(sch, "lanes", [access, access // 2, access * 2])
    blocks, thread, lane = sch.split(
        sch.fuse(*(sch.get_loops(block) or [sch.add_unit_loop(block)])), [None, threads, lanes]
    )
    sch.bind(blocks, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    sch.vectorize(lane)
