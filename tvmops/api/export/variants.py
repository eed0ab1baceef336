"""Which signatures to export, so that a Python number in an array's place gives what it gives under `jit`."""

import itertools
from collections.abc import Sequence

from ...graph import nodes
from ...graph.numbers import orders_of
from ...graph.promotion import INEXACT
from ...scalar.formats import COMPLEX, HALVES, real_dtype
from ...scalar.value import in_order
from ..functions.traced_function import TracedFunction

_MOST_VARIANTS, _MOST_COMBINED = 16, 8
_EXACT = ("cast", "neg", "relabel", "spread", "sum", "complex", *nodes.PARTS, *nodes.OPERANDS)


def groups_of(traced: TracedFunction, kinds: Sequence[str]) -> list[list[int]]:
    """Groups of arguments that need another signature if all are numbers, which Python combines in float64."""
    floats = {place for place, kind in enumerate(kinds) if kind in INEXACT}
    ordered = in_order(traced.graph.results)
    is_mapped = any(node.op == "level" for node in ordered)  # vmap does not map a number
    groups = {frozenset([place]) for place in floats if is_mapped or kinds[place] in HALVES}
    under: dict[str, frozenset[int]] = {}
    for node in ordered:
        own = [traced.sources[node.payload]] if node.op == "parameter" else []
        under[node.digest] = frozenset(own).union(*(under[arg.digest] for arg in nodes.data_of(node)))
        # An order is never rounded.
        parts = [node, node.args[0]] if orders_of(node) else [node]
        for group in (under[part.digest] for part in parts if node.op not in _EXACT):
            # float64 arithmetic is Python's already, except that Python adds booleans as integers.
            if (
                group
                and group <= floats
                and (node.op == "or" or any(real_dtype(kinds[place]) != "float64" for place in group))
            ):
                groups.add(group)
    return sorted(map(sorted, groups))


def variants_of(groups: Sequence[Sequence[int]], kinds: Sequence[str]) -> list[tuple[str, ...]]:
    """Signatures in which some groups are Python numbers. Those with numbers last, the likeliest, come first."""
    places = [place for place, kind in enumerate(kinds) if kind in INEXACT]
    choices = [tuple(places[count:]) for count in range(1, len(places))]
    if len(places) <= _MOST_COMBINED:
        choices += [each for count in range(1, len(places) + 1) for each in itertools.combinations(places, count)]
    numbers = ({place for group in groups if set(group) <= set(choice) for place in group} for choice in choices)
    as_numbers = ["complex" if kind in COMPLEX else "float" for kind in kinds]
    variants = (tuple(as_numbers[i] if i in own else kind for i, kind in enumerate(kinds)) for own in numbers if own)
    return [each for each in dict.fromkeys(variants) if not set(each) <= {"int", "float", "complex"}][:_MOST_VARIANTS]
