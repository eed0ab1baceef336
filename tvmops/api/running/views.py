"""Arrays whose dimensions are labelled with a graph's axes, so that they can be moved and aligned as it says."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...graph import shapes
from ...scalar.value import Value
from ..libraries import library_for


class View(NamedTuple):
    array: Any
    axes: list[int]
    """For each of its dimensions, the axis of the graph that it is."""

    @property
    def shape(self) -> shapes.Shape:
        return dict(zip(self.axes, getattr(self.array, "shape", ()), strict=True))


class NamedAxes:
    """Moves and aligns the views of one call, whose operands give the shape terms their values."""

    def __init__(self, operands: Sequence[Any]) -> None:
        self.operands = operands
        self.library, self.leader = library_for(operands)
        self.shape = shapes.Evaluator(lambda i: tuple(getattr(operands[i], "shape", ())))

    def aligned(self, view: View, axes: Sequence[int], shape: shapes.Shape | None = None) -> Any:
        """The array with these axes, in order. Any that it lacks get length 1, or their length in `shape` if given."""
        array, own = view
        if not hasattr(array, "shape") or (not own and shape is None):
            return array
        new = [axis for axis in axes if axis not in own]
        array, own = array[(None,) * len(new)] if new else array, [*new, *own]
        lengths = tuple(array.shape) if shape is None else tuple(shape[axis] for axis in own)
        order = [own.index(axis) for axis in axes]
        as_it_is = lengths == tuple(array.shape) and order == sorted(order)
        return array if as_it_is else self.library.transposed(array, lengths, order)

    def moves(self, node: Value) -> dict[int, int]:
        """Where a relabel takes each axis that it keeps."""
        rule, undo = node.payload
        return shapes.moves(rule, undo, self.shape(node.args[1]))

    def moved(self, view: View, node: Value) -> View:
        moves = self.moves(node)
        kept = tuple(slice(None) if axis in moves else 0 for axis in view.axes)
        axes = [moves[axis] for axis in view.axes if axis in moves]
        return View(view.array if len(axes) == len(view.axes) else view.array[(*kept, ...)], axes)

    def apply(self, kernel: Callable[..., Any], views: Sequence[View]) -> View:
        axes = shapes.logical_order(dict.fromkeys(axis for view in views for axis in view.axes))
        shapes.broadcast([view.shape for view in views])
        return View(kernel(*(self.aligned(view, axes) for view in views)), axes)
