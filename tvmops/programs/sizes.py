"""What the shapes of a call's arrays say: the value of each size, and whether a load would leave its array."""

from collections.abc import Mapping, Sequence

from ..compiler.programs.nests import Leaf, Nest
from ..te.indices import DIVISIONS, Index
from ..te.ranges import Box, Range

_MOST_BOXES = 400  # to search for one stray load


def solved(equations: Sequence[tuple[Index, int]], known: Mapping[str, Index]) -> dict[str, Index]:
    """The sizes that give the extents their values. A size that is an extent by itself is taken from the first such."""
    sizes = dict(known)
    while True:
        found = []
        for extent, value in equations:
            if len((rest := extent.where(sizes)).names) == 1 and (line := rest.line(name := min(rest.names))):
                found.append((rest != Index.of(name), name, (-line[1] + value) // line[0]))
        if not found:
            return sizes
        _, name, sizes[name] = min(found, key=lambda each: each[0])


def negative_divisor(nest: Nest, sizes: Mapping[str, Index]) -> int | None:
    """A size that is divided by, and so was taken to be positive, but is negative."""
    if any((span.extent.where(sizes).number or 0) <= 0 for span in nest.loops.values()):
        return None
    divisors = {atom.args[1] for index in nest.indices() for atom in index.atoms() if atom.kind in DIVISIONS}
    return next((value for divisor in divisors if (value := divisor.where(sizes).number or 0) < 0), None)


def stray_index(nest: Nest, load: Leaf, shape: Sequence[int], sizes: Mapping[str, Index]) -> tuple[int, int] | None:
    """An axis, and an index beyond it, that the load is found to reach."""
    box = Box({name: Range(*(limit.where(sizes) for limit in span)) for name, span in nest.loops.items()})
    if any((span.extent.number or 0) <= 0 for span in box.values()):
        return None
    load = load.where(sizes)
    for axis, (index, extent) in enumerate(zip(load.indices, shape, strict=True)):
        for inside in Range.below(Index.of(extent)).holds(index):
            if box.proves(inside) or any(box.proves(inside - condition) for condition in load.guard):
                continue
            if (point := _point_where([-inside - 1, *load.guard], box)) is not None:
                return axis, index.where(point).number or 0
    return None


def _point_where(conditions: list[Index], whole: Box) -> dict[str, Index] | None:
    """Halves the box until the conditions are decided. Gives up after a while."""
    pending = [whole]
    for _ in range(_MOST_BOXES):
        if not pending:
            break
        box = pending.pop()
        if any(box.proves(-condition - 1) for condition in conditions):
            continue
        names = {name for condition in conditions if not box.proves(condition) for name in condition.names}
        if not names:
            return {name: span.first for name, span in box.items()}
        name = max(sorted(names), key=lambda name: box[name].extent.number or 0)
        first, last = box[name]
        middle = (first + last) // 2
        pending += [
            Box(box | {name: half}) for half in (Range(middle + 1, last), Range(first, middle)) if first != last
        ]
    return None
