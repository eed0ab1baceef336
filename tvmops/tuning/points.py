"""The points of a search space, each of which gives a value to every decision of one loop structure."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

from .records import Decisions

Design: TypeAlias = dict[str, Sequence[Any]]
"""The options of each choice, in one loop structure. Strings pick the structure, so such a choice has only one."""


def points_of(designs: Sequence[Design]) -> list[Decisions]:
    return [
        dict(zip(design, values, strict=True)) for design in designs for values in itertools.product(*design.values())
    ]


def options_in(designs: Sequence[Design]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for design in designs for name in design)
    return {
        name: list(dict.fromkeys(option for design in designs for option in design.get(name, ()))) for name in names
    }


def contains(design: Design, decisions: Decisions) -> bool:
    return design.keys() == decisions.keys() and all(decisions[name] in design[name] for name in design)


def nearest(designs: Sequence[Design], wanted: Decisions, otherwise: Decisions) -> Decisions:
    """The point with the most of the `wanted` decisions, and for the rest with the most of `otherwise`."""

    def within(design: Design) -> Decisions:
        return {
            name: next((each[name] for each in (wanted, otherwise) if each.get(name) in options), options[0])
            for name, options in design.items()
        }

    def agreement(point: Decisions) -> list[int]:
        return [len(point.items() & each.items()) for each in (wanted, otherwise)]

    return max(map(within, designs), key=agreement)


def other_structures(designs: Sequence[Design], point: Decisions) -> list[Decisions]:
    """The point in each other loop structure. These choices matter most, and no model predicts them."""
    words = [(name, word) for name, options in options_in(designs).items() for word in options if isinstance(word, str)]
    return [nearest(designs, {name: word}, point) for name, word in words if point.get(name, word) != word]
