"""Symbolic shapes. A graph holds no length or number of axes, so one compiled kernel serves every shape.

A *shape term* is an expression over the operands' shapes, such as "operands 0 and 1 broadcast together". It is
evaluated at a call, to a `Shape`. `vmap` hides an axis by giving it a name, its *level*. A hidden axis takes no part in
NumPy's broadcasting, so `vmap` needs no rule for any operation.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..scalar.value import Value

Shape: TypeAlias = dict[int, Any]
"""Lengths by axis: -1 is the last visible one, -2 the one before it, and 0, 1, ... are vmap's levels."""
Rule: TypeAlias = tuple[Any, ...]
"""A way to rearrange axes; see `renaming`."""

SHAPE = "shape"
SCALAR = Value("joint", SHAPE)
_PARTS = ("collapsed", "hidden", "level")  # terms that broadcast to their own operand


def extent(operand: Value) -> Value:
    """An operand's own shape."""
    return Value("extent", SHAPE, (operand,))


def fixed(lengths: Sequence[int]) -> Value:
    """A known shape, for a graph that serves one block of a larger call."""
    return Value("fixed", SHAPE, payload=tuple(lengths))


def _atoms(term: Value) -> Sequence[Value]:
    return term.args if term.op == "joint" else (term,)


def joint(*terms: Value) -> Value:
    """The shape that they broadcast to, in a normal form: results whose terms are equal can share a kernel."""
    if len({term.digest for term in terms}) == 1:
        return terms[0]
    atoms = {atom.digest: atom for term in terms for atom in _atoms(term)}
    kept = [
        atom
        for _, atom in sorted(atoms.items())
        if atom.op not in _PARTS or any(whole.digest not in atoms for whole in _atoms(atom.args[0]))
    ]
    return kept[0] if len(kept) == 1 else Value("joint", SHAPE, kept)


def collapsed(term: Value, axes: tuple[int, ...] | None) -> Value:
    """With length 1 on these visible axes, or on all of them."""
    return Value("collapsed", SHAPE, (term,), axes)


def hidden(term: Value) -> Value:
    """Only the axes of vmap."""
    return Value("hidden", SHAPE, (term,))


def level(term: Value, number: int) -> Value:
    """Only one axis of vmap."""
    return Value("level", SHAPE, (term,), number)


def renamed(term: Value, rule: Rule) -> Value:
    return Value("renamed", SHAPE, (term,), rule)


def as_shape(lengths: Sequence[Any]) -> Shape:
    return dict(enumerate(lengths, -len(lengths)))


def rank(shape: Shape) -> int:
    return sum(axis < 0 for axis in shape)


def visible(shape: Shape) -> tuple[Any, ...]:
    return tuple(shape[axis] for axis in range(-rank(shape), 0))


def terms(source: Shape, target: Shape) -> int:
    """How many elements go into each sum from one shape down to another."""
    return math.prod(length for axis, length in source.items() if target.get(axis, 1) == 1)


def logical_order(shape: Shape) -> list[int]:
    """Its axes as an array has them: those of vmap first."""
    return sorted(shape, key=lambda axis: (axis < 0, axis))


def _indexed(axes: list[int | None], pattern: str) -> list[int | None]:
    """In the pattern, "+" is a new axis, ":" a whole one, and "." all the rest."""
    if (spare := len(axes) - pattern.count(":")) < 0:
        raise IndexError(f"too many indices for an array of {len(axes)} dimensions")
    source = iter(axes)
    return [None if mark == "+" else next(source) for mark in pattern.replace(".", ":" * spare)]


def renaming(rule: Rule, shape: Shape) -> dict[int, int | None]:
    """For each axis after the rule, the one that it was before, or None if it is new."""
    axes: list[int | None] = list(range(-rank(shape), 0))
    levels: dict[int, int | None] = {axis: axis for axis in shape if axis >= 0}
    match rule:
        case ("enter", number, axis):
            levels[number] = axes.pop(normalize_axis_index(axis, len(axes), "in_axes"))
        case ("leave", number, axis):
            axes.insert(normalize_axis_index(axis, len(axes) + 1, "out_axes"), levels.pop(number))
        case ("drop", dropped):
            gone = normalize_axis_tuple(dropped, len(axes))
            axes = [axis for position, axis in enumerate(axes) if position not in gone]
        case ("index", pattern):
            axes = _indexed(axes, pattern)
        case ("reverse",):
            axes.reverse()
        case ("swap", *pair):
            a, b = (normalize_axis_index(axis, len(axes)) for axis in pair)
            axes[a], axes[b] = axes[b], axes[a]
    return levels | as_shape(axes)


def moves(rule: Rule, undo: bool, before: Shape) -> dict[int, int]:
    """Where a rule, or its undoing, takes each axis that it keeps."""
    kept = [(old, new) for new, old in renaming(rule, before).items() if old is not None]
    return {new: old for old, new in kept} if undo else dict(kept)


def axes_of(axis: Any) -> tuple[int, ...] | None:
    """The `axis` of a sum, as a tuple, or None for all."""
    if axis is None or type(axis) is int:
        return None if axis is None else (axis,)
    try:
        return tuple(map(operator.index, axis if isinstance(axis, Sequence) else [axis]))
    except TypeError as error:
        raise TypeError(f"axis must be None, an integer or a tuple of integers: {error}") from None


def broadcast(shapes: Sequence[Shape]) -> Shape:
    result: Shape = {}
    for shape in shapes:
        for axis, length in shape.items():
            known = result.setdefault(axis, length)
            if axis >= 0 and known != length:
                raise ValueError(f"vmap got axes of different lengths: {known} and {length}")
            if known != length and length != 1:
                if known != 1:
                    listed = " ".join(str(visible(shape)) for shape in shapes)
                    raise ValueError(f"operands could not be broadcast together with shapes {listed}")
                result[axis] = length
    return result


class Evaluator:
    """Evaluates shape terms, given the operands' shapes."""

    def __init__(self, operand_shape: Callable[[int], Sequence[Any]]) -> None:
        self._operand_shape = operand_shape
        self._known: dict[str, Shape] = {}

    def __call__(self, root: Value) -> Shape:
        pending = [root]
        while pending:
            term = pending[-1]
            if missing := [arg for arg in term.args if arg.dtype == SHAPE and arg.digest not in self._known]:
                pending += missing
            elif pending.pop().digest not in self._known:
                self._known[term.digest] = self._evaluate(term)
        return self._known[root.digest]

    def _evaluate(self, term: Value) -> Shape:
        if term.op == "extent":
            return as_shape(self._operand_shape(term.args[0].payload))
        if term.op == "fixed":
            return as_shape(term.payload)
        shapes = [self._known[arg.digest] for arg in term.args]
        if term.op == "joint":
            return broadcast(shapes)
        (shape,) = shapes
        if term.op == "renamed":
            return {new: 1 if old is None else shape[old] for new, old in renaming(term.payload, shape).items()}
        if term.op == "collapsed":
            count = rank(shape)
            positions = range(count) if term.payload is None else normalize_axis_tuple(term.payload, count)
            return shape | {position - count: 1 for position in positions}
        if term.op == "level":
            return {term.payload: shape[term.payload]}
        return {axis: length for axis, length in shape.items() if axis >= 0}


def matrices(shape: Shape, op: str) -> Shape:
    if rank(shape) < 2:
        raise ValueError(f"{op} needs two or more dimensions, and the input has {rank(shape)}: shape {visible(shape)}")
    return shape


def permutation(axes: Sequence[int]) -> tuple[int, ...] | None:
    """The transposition that sorts an array's axes, or None if they are sorted."""
    return None if list(axes) == sorted(axes) else tuple(np.argsort(axes).tolist())
