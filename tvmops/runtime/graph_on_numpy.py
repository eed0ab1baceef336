"""Runs a graph on NumPy arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..graph.graph import Graph
from ..graph.numbers import Converter, converters
from ..graph.plan import Buffer, Layout
from .cpu import exported
from .graph_launch import Runner, cached_runner

_WRITEABLE = 0x400


def _allocator(shape: tuple[int, ...], dtype: str) -> Callable[[], np.ndarray]:
    return functools.partial(np.empty, shape, np.dtype("uint16" if dtype == "bfloat16" else dtype))


def _describable(array: np.ndarray) -> np.ndarray:
    """In a form that DLPack has: no bfloat16, no other byte order, and strides of whole elements."""
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(np.uint16) if array.dtype.kind == "V" else array


def _checked(convert: Converter, number: Any) -> Any:
    fitted = convert(number)
    return np.asarray(fitted) if isinstance(fitted, np.generic) else fitted


def _passing(operand: Any, convert: Converter) -> tuple[Converter | None, Layout]:
    """The conversion, if any, that operands like this one need before a kernel takes them, and their layout then."""
    if not isinstance(operand, np.ndarray):
        if convert is float:
            return None if type(operand) is float else float, ((), None)
        return functools.partial(_checked, convert), ((), None)
    array = _describable(operand)
    layout = array.shape, tuple(stride // array.itemsize for stride in array.strides)
    if array is not operand:
        return lambda x: exported(_describable(x)), layout
    return None if array.flags.num & _WRITEABLE else exported, layout


class NumPyRunner(Runner):
    """For operands with the types, shapes, strides and flags of these. Each is a plain array or a number."""

    def __init__(self, graph: Graph, operands: Sequence[Any]) -> None:
        passings = [_passing(*pair) for pair in zip(operands, converters(graph), strict=True)]
        super().__init__(graph, "cpu", [layout for _, layout in passings], _allocator, [each for each, _ in passings])
        if "bfloat16" in graph.result_dtypes:
            self._names["bfloat16"] = dtype_named("bfloat16")

    def _result(self, name: str, buffer: Buffer, axes: tuple[int, ...] | None) -> str:
        array = f"{name}.view(bfloat16)" if buffer.dtype == "bfloat16" else name
        return f"{array}.transpose({axes})" if axes else array if buffer.shape else f"{array}[()]"


def numpy_runner(graph: Graph, operands: Sequence[Any]) -> NumPyRunner:
    key: Any = tuple(
        [(x.dtype, x.shape, x.strides, x.flags.num) if type(x) is np.ndarray else type(x) for x in operands]
    )
    return cached_runner(graph, key, lambda: NumPyRunner(graph, operands))


def run_on_numpy(graph: Graph, operands: Sequence[Any]) -> list[Any]:
    """A result with no axes is a NumPy scalar."""
    return numpy_runner(graph, operands).run(operands)
