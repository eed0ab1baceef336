"""What a call needs to know of an array library. Types go by their NumPy names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..abi.dtypes import dtype_name, dtype_named
from .binding import Place
from .layout import Layout
from .task import Task

if TYPE_CHECKING:
    from ..abi.tables import Table
    from ..graph.graph import Graph
    from ..graph.traits import Traits


class Binding:
    """How tvmops treats one kind of array. It may take a call over, if the array is traced, labelled or lazy."""

    name: str
    precedence = 1
    """The operand with the highest decides who serves a call. It is 0 for NumPy, and above 1 for a wrapper."""

    def take_over(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> Any:
        """What an operator's call returns, or NotImplemented if a kernel can run on the operands as they are.

        For an operator with several results, `out` is None or a tuple, in which None asks for a new array.
        """
        return NotImplemented

    def take_over_function(
        self, f: Callable[..., Any], op: str, operands: Sequence[Any], whole_numbers: tuple[int, ...]
    ) -> Any:
        """As `take_over`, for a Python function with the arrays and results of the operator `op`."""
        return NotImplemented

    def take_over_graph(self, graph: "Graph", operands: Sequence[Any]) -> list[Any]:
        """A graph's results. Each operand is a Python number, or an array of the type that the graph has for it."""
        raise TypeError(f"{self.name} arrays cannot be passed to a function that runs as a graph")

    def take_over_table(self, table: "Table", z: Any) -> Any:
        """What `all_orders` returns."""
        raise TypeError(f"all_orders adds an axis, so it takes no {self.name} object; pass the array that it holds")

    def in_parts(self, function: Callable[..., Any], operands: Sequence[Any], is_elementwise: bool) -> Any:
        """The function of each column or variable, so that each keeps its own type. NotImplemented if all are one."""
        return NotImplemented

    def operand_type(self, array: Any) -> tuple[str, bool]:
        """Its type, and whether it is weak: whether it yields to another float type, as a Python number does."""
        return dtype_name(array.dtype), False

    def promotion(self) -> tuple[str, bool, int, bool]:
        """The fields of a `graph.promotion.Promotion`. These are NumPy's."""
        return "float64", True, 64, True

    def takes_as_number(self, scalar: np.generic) -> bool:
        """Whether a NumPy scalar beside its arrays promotes as a Python number does."""
        return False

    def survives_in_list(self) -> bool:
        """Whether NumPy may convert a list of its arrays: that either loses nothing, or raises."""
        return True

    def converted(self, array: Any, dtype: str) -> Any:
        """A copy in that type."""
        return array.astype(dtype_named(dtype))

    def snapshot(self, array: Any, earlier: Any) -> Any:
        """A copy that later writes leave alone. It may be `earlier`, a previous snapshot, if nothing has changed."""
        return array

    def disagreement(self, traits: "Traits", operands: Sequence[Any]) -> str | None:
        """What a function cannot do as a graph on these operands, because their own arithmetic would differ."""
        return None

    has_views = False
    """Whether it has `transposed` and `constant`, so that vmap and grad of an operator need no fused kernel."""


class Library(Binding, ABC):
    """A binding whose arrays kernels run on. `api/dispatch.py` checks a call by asking it these questions."""

    array_type: type[Any]
    has_views = True

    def transposed(self, array: Any, shape: tuple[int, ...], axes: Sequence[int]) -> Any:
        """A view, broadcast to `shape` and then transposed."""
        return (array if array.shape == shape else np.broadcast_to(array, shape)).transpose(tuple(axes))

    @abstractmethod
    def accept(self, value: Any, leader: Any) -> Any:
        """An operand as an array on the leader's device. Raises for one whose meaning a kernel would lose."""

    @abstractmethod
    def constant(self, number: complex, dtype: str, beside: Any) -> Any:
        """A 0-d array on another's device."""

    @abstractmethod
    def dtype_of(self, array: Any) -> str: ...

    @abstractmethod
    def default_float(self) -> str: ...

    @abstractmethod
    def product_type(self, dtype: str, x: Any, dy: Any) -> str:
        """The type of dy times an array of x's shape and the given float or complex type."""

    @abstractmethod
    def layout_of(self, array: Any) -> Layout: ...

    @abstractmethod
    def run(self, task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        """The results. Each is written to its entry of `outs`, unless that is None."""

    def broadcast_shapes(self, shape: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape if shape == other or not other else np.broadcast_shapes(shape, other)

    def check_out(self, out: Any) -> None:
        """Raise if this array of the library's cannot be written to, for a reason of the library's own."""

    def overlaps_itself(self, out: Any) -> bool:
        return self.layout_of(out).may_overlap_itself()

    def share_memory(self, out: Any, other: Any) -> bool:
        return self.layout_of(out).shares_elements(self.layout_of(other))

    def refuse_numpy_array(self, value: Any) -> None:
        if isinstance(value, np.ndarray):
            raise TypeError(f"cannot mix {self.name} and NumPy arrays in one call")

    @staticmethod
    def check_same_device(array: Any, leader: Any) -> None:
        if array.device != leader.device:
            raise ValueError(f"the arrays of one call must share a device, not {leader.device} and {array.device}")


class AddressedLibrary(Library):
    """A library whose arrays reach a kernel as bare addresses. All of its work is queued on its current stream."""

    by_class: ClassVar[dict[type, "AddressedLibrary"]] = {}
    """The libraries that have been imported, by the class of their arrays."""

    address_of: Callable[[Any], int]

    @abstractmethod
    def layouts_of(self, operands: Sequence[Any]) -> tuple[Any, ...] | None:
        """All that a plan for these arrays and numbers depends on, or None if their call must not go by a plan."""

    def guard_of(self, operands: Sequence[Any]) -> Callable[[Sequence[Any]], bool] | None:
        """A quicker way, if there is one, to tell that other operands have the `layouts_of` these."""
        return None

    def can_address(self, operands: Sequence[Any]) -> bool:
        """Whether a fused kernel can take them as they are: numbers, and aligned arrays on one device."""
        arrays = [x for x in operands if type(x) not in (bool, int, float)]
        if not all(isinstance(x, self.array_type) and x.device == arrays[0].device for x in arrays):
            return False
        return not any(step % x.itemsize for x in map(self.layout_of, arrays) for step in (x.address, *x.strides))

    @abstractmethod
    def place_of(self, array: Any) -> Place: ...

    @abstractmethod
    def allocator_like(self, model: Any, dtype: str) -> Callable[[Any], Any]:
        """A function that takes an array laid out as the model, and makes a dense one with that order of axes."""

    def empty(self, shape: tuple[int, ...], dtype: str, beside: Any) -> Any:
        return self.allocator(shape, dtype, beside)()

    @abstractmethod
    def allocator(self, shape: tuple[int, ...], dtype: str, model: Any) -> Callable[[], Any]:
        """A function that makes a dense array on the model's device. It keeps no reference to the model."""

    @abstractmethod
    def copy(self, source: Any, destination: Any) -> None:
        """Broadcasts and converts the source as needed."""

    def mark_written(self, out: Any) -> None:
        """Called before a kernel overwrites an array."""

    def permuted(self, result: Any, axes: tuple[int, ...]) -> Any:
        return result.transpose(axes)
