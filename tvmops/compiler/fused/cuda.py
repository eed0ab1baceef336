"""A fused kernel for CUDA, which is written out as two sweeps.

The fast one takes vectors of 128 bits and arranges the intervals, where the call's size, layouts and addresses allow.
The general one takes single elements: those of any other call, and the tail that the fast one leaves.
"""

from collections.abc import Mapping, Sequence

from tvm import tirx

from ...abi.dlpack import CUDA
from ...abi.launch_table import STORE, SUM, TERMS_PER_PARTIAL
from ...scalar.formats import COMPLEX
from ...schedules.fused import Sweep
from ...te.formula import Expr
from ..code import Code, choice, equal, integer, least, quotient
from ..cuda.warps import int32, launch
from ..storage import size_of
from . import cuda_sums
from .arguments import Arguments, Output, only_element
from .cuda_reads import Addressing, Reader, access_bytes, is_multiple, move
from .cuda_segments import Registers
from .cuda_walk import Walk
from .segments import Cut


def _store(code: Code, result: Output, place: Expr, parts: Sequence[Sequence[Expr]]) -> None:
    """A vector of elements, given as one of real numbers or as two of complex parts. Only a vector is known aligned."""
    numbers, size = [part for element in zip(*parts, strict=True) for part in element], size_of(result.dtype)
    address = result.address + place * (size * len(parts))
    for offset, slots in enumerate([numbers] if len(parts[0]) > 1 else [[number] for number in numbers]):
        move(code, address + offset * size, result.dtype, slots, store=True)


def _sweep(code: Code, call: Arguments, cut: Cut, walk: Walk, arrays: Mapping[int, Addressing]) -> None:
    """A read that is not among `arrays` must have one element."""
    sweep, modes = walk.sweep, [code.let(int32(result.mode), "mode") for result in call.results]
    steps = {i: each.step(walk.step) for i, each in arrays.items()}
    with launch(code, walk.blocks, sweep.threads) as (block, thread):
        place, turns, first_partial = walk.share(block, thread)
        readers, reads = list[Reader](), list[tuple[Expr, list[Expr]]]()
        for i, read in enumerate(call.reads):
            if i in arrays:
                readers.append(Reader(code, arrays[i], place, steps[i], sweep.batch, sweep.lanes))
                reads.append((readers[-1].only, readers[-1].elements))
            else:
                reads.append((only := only_element(code, read), [only] * sweep.batch * sweep.lanes))
        registers = Registers(code, cut, sweep, {i: each.varies for i, each in arrays.items()}, reads)
        partials = {
            i: cuda_sums.Partials(code, call, result, sweep.lanes, walk.owned)
            for i, result in enumerate(call.results)
            if result.kind != "store"
        }
        # Every thread goes round as often, so that a warp can vote and sort.
        with code.for_loop(walk.most_turns, sweep.batch, int32(0)) as turn:
            exist = [turns - turn > at for at in range(sweep.batch)]
            for reader in readers:
                reader.fetch(place, exist)
            registers.compute()
            for i, result in enumerate(call.results):
                with code.when(equal(modes[i], STORE)):
                    for at, parts in enumerate(zip(*map(registers.vectors, cut.stored[i]), strict=True)):
                        with code.when(exist[at]):
                            _store(code, result, place + walk.step * at, parts)
                if i in partials:
                    with code.when(equal(modes[i], SUM)):
                        partials[i].add(list(zip(exist, registers.vectors(cut.unrounded[i]), strict=True)))
            code.assign(place, place + walk.step * sweep.batch)
        for i, own in partials.items():
            with code.when(tirx.And(equal(modes[i], SUM), turns > 0)):
                own.store(first_partial)


def _fast_units(code: Code, call: Arguments, sweep: Sweep, reads: Mapping[int, Addressing], units: Expr) -> Expr:
    """How many of the first units the fast sweep takes."""
    lanes, width, span = sweep.lanes, call.accumulators * call.inner, call.terms * call.inner
    suits = [tirx.Not(reads[i].varies) for i in sorted(call.numbers)]
    if lanes > 1:
        suits += [each.takes_vectors(lanes) for each in reads.values()]
        for each in call.results:
            alignment = access_bytes(each.dtype, lanes * (2 if each.dtype in COMPLEX else 1))
            suits.append(tirx.Or(tirx.Not(equal(each.mode, STORE)), is_multiple(each.address, alignment)))
    taken = code.variable(0)
    with code.when(tirx.all(tirx.const(True), *suits)):
        with code.when(equal(call.summing, 0)):
            # A small array can afford neither a second launch for its tail, nor the long queues of a sort.
            is_large = units >= sweep.fill * (8 if sweep.intervals == "sort" else lanes)
            takes = is_large if sweep.intervals == "sort" else tirx.Or(is_large, is_multiple(units, lanes))
            code.assign(taken, choice(takes, units & -lanes, 0))
        with code.otherwise():
            divides_evenly = tirx.Or(is_multiple(width, lanes), equal(width & (width - 1), 0))
            # The last batch is evaluated whole, which short sums of a costly formula cannot afford.
            least_turns = 0 if sweep.intervals == "all" else 4 * (sweep.batch - 1)
            is_long = span >= tirx.Max(width, integer(lanes)) * least_turns
            with code.when(tirx.all(divides_evenly, is_long, units >= sweep.fill * least(width, lanes))):
                whole_blocks = choice(equal(call.rows, 1), quotient(span, width * TERMS_PER_PARTIAL) * width, 0)
                code.assign(taken, choice(is_multiple(span, lanes), units, whole_blocks))
    return taken


def write(code: Code, call: Arguments, cut: Cut, sweeps: tuple[Sweep | None, Sweep]) -> None:
    device = code.let(call.device, "device")
    code.add(tirx.Evaluate(tirx.call_packed("__tvm_set_device", CUDA, device)))
    (fast, general), taken = sweeps, integer(0)
    reads = {i: Addressing(code, read) for i, read in enumerate(call.reads)}
    units = code.let(choice(call.summing > 0, quotient(call.plane, 8), call.places), "units")
    if fast:
        taken = _fast_units(code, call, fast, reads, units)
        with code.when(taken > 0):
            arrays = {i: each for i, each in reads.items() if i not in call.numbers}
            _sweep(code, call, cut, Walk(code, call, fast, integer(0), taken), arrays)
    with code.when(taken < units):
        _sweep(code, call, cut, Walk(code, call, general, taken, units), reads)
    if any(result.kind != "store" for result in call.results):
        cuda_sums.finish(code, call)
