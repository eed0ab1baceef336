"""A warp's sort for a very long formula, whose intervals are its methods.

Next to such a formula, memory traffic is negligible. So only the elements' indices are sorted, and a lane loads and
stores the element that it is given. Each method is written once, and so is the code that finds an element's interval.
"""

import functools
from collections.abc import Callable, Sequence

from tvm import tirx

from ...abi.kernels import storage_dtype
from ...scalar.specialise import cases
from ...scalar.value import Value, constant, expand, select
from ...te.formula import Expr, dtype_of, together
from ..code import Code, ceiling, equal, integer, least, quotient
from .arrangements import Elements
from .warps import WARP, Lane, Shared, ballot, count_bits, int32, launch, put, sync_warp

_WARPS_TO_FILL_A_GPU = 8192  # a few times what an H100 holds of these kernels


def _by_method(
    code: Code,
    formulas: Sequence[Value],
    load: Callable[[Expr], Sequence[Expr]],
    store: Callable[[Expr, Sequence[Expr]], None],
    length: Expr,
    capacity: int,
    warps: int,
) -> None:
    """A warp's work on its `length` elements, which are at most `capacity`."""
    found = cases(expand(together(formulas)))
    methods: dict[str, list[int]] = {}
    for number, case in enumerate(found):
        methods.setdefault(case.formula.digest, []).append(number)
    # Intervals that share a method get successive keys, and stay apart within its queue.
    key_of = {number: key for key, number in enumerate(number for own in methods.values() for number in own)}
    key = constant(key_of[len(found) - 1], "int32")
    for number in reversed(range(len(found) - 1)):
        key = select(found[number].condition, key_of[number], key)

    lane = Lane(code)
    keys, queue = (Shared(code, "uint16", capacity * warps, lane.warp * capacity) for _ in range(2))
    with code.for_loop(length, WARP, lane.number) as at:
        keys[at] = tirx.Cast("uint16", code.compute([key], load(at))[0])

    def enqueue(wanted: Expr, end: Expr) -> None:
        with code.for_loop(length, WARP, int32(0)) as start:
            own, at = code.variable(int32(-1)), start + lane.number
            with code.when(at < length):
                code.assign(own, int32(keys[at]))
            votes = ballot(code, equal(own, wanted))
            with code.when(equal(own, wanted)):
                queue[end + lane.votes_below(votes)] = tirx.Cast("uint16", at)
            code.assign(end, end + count_bits(votes))

    for numbers in methods.values():
        end = code.variable(int32(0))
        with code.for_loop(int32(key_of[numbers[-1]] + 1), start=int32(key_of[numbers[0]])) as wanted:
            enqueue(wanted, end)
        sync_warp(code)
        with code.for_loop(end, WARP, lane.number) as place:
            index = code.variable(int32(queue[place]))
            store(index, code.compute(found[numbers[0]].formula.args, load(index)))
        sync_warp(code)


def sort_by_method(
    code: Code,
    formulas: Sequence[Value],
    load: Callable[[Expr], Sequence[Expr]],
    store: Callable[[Expr, Sequence[Expr]], None],
    count: Expr,
    threads: int,
    most_rounds: int,
) -> None:
    """Launches a kernel that does `store(i, formulas of load(i))` for each i below `count`, in place if need be.

    A warp takes more elements as the array grows, up to `most_rounds` a lane, so a small one still fills the GPU.
    """
    rounds = least(most_rounds, tirx.Max(quotient(count, WARP * _WARPS_TO_FILL_A_GPU), integer(1)))
    tile, warps = code.let(rounds * WARP, "tile"), threads // WARP
    with launch(code, ceiling(count, tile * warps), threads) as (block, _):
        first = code.variable((block * warps + Lane(code).warp) * tile)
        length = code.variable(int32(least(count - first, tile)))  # not positive for a warp past the end

        def store_own(at: Expr, results: Sequence[Expr]) -> None:
            store(first + at, results)

        _by_method(code, formulas, lambda at: load(first + at), store_own, length, most_rounds * WARP, warps)


def evaluate_by_method(code: Code, formulas: Sequence[Value], elements: Elements, threads: int) -> Elements:
    """As `arrangements.evaluate`, from registers to registers. All of a warp's lanes must reach this code."""
    lane, capacity, warps = Lane(code), len(elements) * WARP, threads // WARP
    inputs, outputs = (
        [Shared(code, dtype, capacity * warps, lane.warp * capacity) for dtype in dtypes]
        for dtypes in (map(dtype_of, elements[0]), [storage_dtype(formula.dtype) for formula in formulas])
    )

    places = [lane.number + WARP * i for i in range(len(elements))]
    for at, leaves in zip(places, elements, strict=True):
        put(inputs, at, leaves)
    store = functools.partial(put, outputs)
    _by_method(code, formulas, lambda at: [each[at] for each in inputs], store, int32(capacity), capacity, warps)
    return [[each[at] for each in outputs] for at in places]
