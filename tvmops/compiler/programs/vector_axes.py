"""Chooses which loop of a nest runs in vectors. That fixes a sum's order, so it is the same on every target."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...te.indices import ONE, ZERO, Index, greatest, offset_of
from ...te.ranges import Box, Range
from .nests import Leaf, Nest

PARTIAL_RESULTS = 16
"""A reduction that is vectorised along one of its own axes has so many partial results."""
SHUFFLED_STEPS = tuple(map(Index.of, (-1, 2, 3, 4)))
"""Lanes so far apart are loaded together with what lies between them."""
_GATHER_COST = 8  # in loads of a vector
_FOLD_COST = 12


class VectorAxes(NamedTuple):
    lane: str | None
    """The axis that runs in vectors."""
    row: str | None = None
    """An axis of which several elements are computed together, because they share the loads of vectors."""


def flattened(nest: Nest, shapes: Mapping[int, Sequence[Index]]) -> Nest:
    """With one index for each load, and with as few loops as can be, each from zero."""
    starts = {name: span.first + Index.of(name) * (span.first != span.last) for name, span in nest.loops.items()}
    axes, reduced = (
        Box({name: Range.below(span.extent) for name, span in box.items() if span.first != span.last})
        for box in (nest.axes, nest.reduced)
    )

    def flat(leaf: Leaf) -> Leaf:
        offset = () if leaf.array is None else (nest.loops.rejoined(offset_of(leaf.indices, shapes[leaf.array])),)
        return leaf._replace(indices=offset or leaf.indices)

    nest = _renamed(replace(nest, leaves=tuple(map(flat, nest.leaves))), starts, axes, reduced)
    for outer, inner in [*itertools.pairwise(axes), *itertools.pairwise(reduced)]:
        nest = _fused(nest, outer, inner)
    return nest


def _renamed(nest: Nest, values: Mapping[str, Index], axes: Box, reduced: Box) -> Nest:
    leaves = tuple(leaf.where(values) for leaf in nest.leaves)
    where = tuple(condition.where(values) for condition in nest.where)
    return replace(nest, axes=axes, reduced=reduced, leaves=leaves, where=where)


def _fused(nest: Nest, outer: str, inner: str) -> Nest:
    """Two neighbouring loops as one, if nothing can tell the difference."""
    loops = nest.loops
    as_one = {outer: ZERO, inner: Index.of(outer) * loops[inner].extent + Index.of(inner)}
    for index in (index for index in nest.indices() if index.uses(as_one)):
        if index.line(inner) is None or index.where({outer: ZERO}).where({inner: as_one[inner]}) != index:
            return nest
    # The product of two negative extents must stay empty.
    extents = [loops[name].extent if name in nest.axes else greatest([loops[name].extent, ZERO]) for name in as_one]
    whole = Range.below(extents[0] * extents[1])
    axes, reduced = (
        Box({name: whole if name == inner else span for name, span in box.items() if name != outer})
        for box in (nest.axes, nest.reduced)
    )
    return _renamed(nest, {outer: ZERO}, axes, reduced)


def place_in(nest: Nest) -> Index:
    return offset_of(map(Index.of, nest.axes), (span.extent for span in nest.axes.values()))


def step_of(index: Index, name: str) -> Index | None:
    line = index.line(name)
    return None if line is None else line[0]


def gathers(nest: Nest, lane: str) -> int:
    """How many of the loads would fetch each lane by itself."""
    return sum(step_of(leaf.indices[0], lane) not in (ZERO, ONE, *SHUFFLED_STEPS) for leaf in nest.loads)


def _cost(nest: Nest, lane: str) -> int:
    """The cost of one vector, if this axis is the lanes'."""
    scatters = lane in nest.axes and step_of(place_in(nest), lane) != ONE
    shuffles = sum(step_of(leaf.indices[0], lane) in SHUFFLED_STEPS for leaf in nest.loads)
    return 2 + shuffles + _GATHER_COST * gathers(nest, lane) + scatters * (1 if nest.reduction else _GATHER_COST)


def _best(nest: Nest, box: Box) -> str | None:
    def cost_of_an_element(name: str) -> float:
        extent = max(box[name].extent.number or PARTIAL_RESULTS, 1)
        return _cost(nest, name) * math.ceil(extent / PARTIAL_RESULTS) / extent

    return min(reversed(box), key=cost_of_an_element, default=None)


def _work(nest: Nest, lane: str) -> Index:
    others = Box({name: span for name, span in nest.loops.items() if name != lane})
    work = others.volume * ((nest.loops[lane].extent + (PARTIAL_RESULTS - 1)) // PARTIAL_RESULTS) * _cost(nest, lane)
    return work + nest.axes.volume * _FOLD_COST * (lane in nest.reduced)


def _vector_axes(nest: Nest, lane: str | None) -> VectorAxes:
    varying = [leaf.indices[0] for leaf in nest.loads if lane in leaf.indices[0].names]
    rows = [name for name in nest.axes if name != lane and not any(name in each.names for each in nest.where)]
    rows = [name for name in rows if any(name not in index.names for index in varying)]

    def shared(name: str) -> int:
        return sum(name not in index.names for index in varying)

    return VectorAxes(lane, max(reversed(rows), key=shared, default=None) if nest.reduced else None)


def vector_axes_for(nest: Nest) -> list[tuple[Index, VectorAxes]]:
    """Choices, each with a condition on the sizes. The first whose condition holds is to be used."""
    across, along = _best(nest, nest.axes), _best(nest, nest.reduced)
    if across is None or along is None:
        return [(ZERO, _vector_axes(nest, across or along))]
    saving = _work(nest, along) - _work(nest, across)
    if saving.number is None and gathers(nest, across) == gathers(nest, along):
        return [(saving, _vector_axes(nest, across)), (ZERO, _vector_axes(nest, along))]
    usual = saving.where(dict.fromkeys(saving.names, Index.of(4 * PARTIAL_RESULTS)))
    return [(ZERO, _vector_axes(nest, across if (usual.number or 0) >= 0 else along))]
