"""The CPU schedule: serial outer loops, and the last axis in vectors of several registers."""

from typing import Any

from ..targets import Target
from .choices import Choose, Facts, preferring

# A polynomial is one long chain of dependent operations. Interleaving several registers fills the gaps in it.
_INTERLEAVE = {"avx512": 4, "avx2": 2, "x86-64": 1, "aarch64": 2}
_LONG_FORMULA = 10


def schedule(sch: Any, target: Target, choose: Choose) -> None:
    block = sch.get_sblock("out")
    facts, loops = Facts.of(sch, block), sch.get_loops(block)
    if not loops:
        return
    register = target.vector_bytes // facts.working_bytes
    interleave = _INTERLEAVE[target.name] if facts.operations >= _LONG_FORMULA else 1
    lanes = choose(sch, "lanes", preferring(register * interleave, [register * times for times in (1, 2, 3, 4, 6, 8)]))
    _, inner = sch.split(loops[-1], [None, lanes])
    sch.vectorize(inner)
