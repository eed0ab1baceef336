"""Arrays of any library with `transposed`, whose dimensions are named as a graph names its axes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...graph import shapes
from ...scalar.value import Value
from .. import trees
from ..libraries import library_for, library_of
from ..operators import function


class View(NamedTuple):
    array: Any
    axes: list[int]
    """What each of its dimensions is."""

    @property
    def shape(self) -> shapes.Shape:
        return dict(zip(self.axes, getattr(self.array, "shape", ()), strict=True))


class NamedAxes:
    def __init__(self, operands: Sequence[Any]) -> None:
        self.operands = operands
        self.library, self.leader = library_for(operands or [0.0])
        self.shape = shapes.Evaluator(lambda i: tuple(getattr(operands[i], "shape", ())))

    def array(self, value: Any, dtype: str) -> Any:
        if trees.is_number(value):
            # It goes by way of a float, in which the largest integers would round out of range.
            value = min(value, 2**63 - 1024) if dtype == "int64" else value
            return self.library.constant(value, dtype, self.leader)
        return value if library_of(value).operand_type(value)[0] == dtype else self.library.converted(value, dtype)

    def aligned(self, view: View, axes: Sequence[int], shape: shapes.Shape | None = None) -> Any:
        """With these dimensions. Those that it lacks have length 1, or else their length in `shape`."""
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
        (rule, undo), before = node.payload, self.shape(node.args[1])
        return shapes.moves(rule, undo, before)

    def moved(self, view: View, node: Value) -> View:
        moves = self.moves(node)
        kept = tuple(slice(None) if axis in moves else 0 for axis in view.axes)
        axes = [moves[axis] for axis in view.axes if axis in moves]
        return View(view.array if len(axes) == len(view.axes) else view.array[(*kept, ...)], axes)

    def apply(self, kernel: Callable[..., Any], views: Sequence[View]) -> View:
        axes = shapes.logical_order(dict.fromkeys(axis for view in views for axis in view.axes))
        shapes.broadcast([view.shape for view in views])
        return View(kernel(*(self.aligned(view, axes) for view in views)), axes)

    def triangle(self, view: View, mask: Value, k: Any) -> View:
        """What a keeps node keeps of it."""
        shape = shapes.broadcast([shapes.matrices(self.shape(mask.args[1]), mask.payload), view.shape])
        axes = shapes.logical_order(shape)
        return View(function(mask.payload, "value")(self.aligned(view, axes, shape), k), axes)

    def summed(self, view: View, node: Value) -> View:
        from .. import eager

        source, target = map(self.shape, node.args[1:])
        axes = shapes.logical_order(source)
        summed = tuple(i for i, axis in enumerate(axes) if target.get(axis, 1) == 1 and source[axis] != 1)
        array = self.aligned(view, axes, source)
        array = getattr(eager, node.payload)(array, summed, keepdims=True) if summed else array
        kept = tuple(slice(None) if axis in target else 0 for axis in axes)
        return View(array[(*kept, ...)], [axis for axis in axes if axis in target])

    def result(self, view: View, result: Value, copy: bool = False) -> Any:
        """With the result's whole shape, and so copied if it must be broadcast."""
        shape = self.shape(result.args[1])
        array = self.aligned(view, shapes.logical_order(shape), shape)
        if copy or any(view.shape.get(axis, 1) != length for axis, length in shape.items()):
            array = self.library.converted(array, result.dtype)
        return array if shape else array[()]
