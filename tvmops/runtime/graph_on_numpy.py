"""Runs a graph on NumPy arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..graph.graph import Graph
from ..graph.numbers import Converter, converters
from ..graph.plan import Layout
from .cpu import exported
from .graph_launch import runner_for

_WRITEABLE = 0x400


def _empty_bits(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.empty(shape, "uint16" if dtype == "bfloat16" else dtype)


def _describable(array: np.ndarray) -> np.ndarray:
    """In a form that DLPack has: no bfloat16, no other byte order, and strides of whole elements."""
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(np.uint16) if array.dtype.kind == "V" else array


def _checked(convert: Converter, number: Any) -> Any:
    fitted = convert(number)
    return np.asarray(fitted) if isinstance(fitted, np.generic) else fitted


def _passing(operand: Any, convert: Converter) -> tuple[Converter | None, Layout]:
    """What makes an argument for a kernel of operands like this one, if anything must, and that argument's layout."""
    if not isinstance(operand, np.ndarray):
        if convert is float:
            return None if type(operand) is float else float, ((), None)
        return functools.partial(_checked, convert), ((), None)
    array = _describable(operand)
    layout = array.shape, tuple(stride // array.itemsize for stride in array.strides)
    if array is not operand:
        return lambda x: exported(_describable(x)), layout
    return None if array.flags.num & _WRITEABLE else exported, layout


class NumPyCall:
    """For operands with the types, shapes, strides and flags of these. Each is a plain array or a number."""

    def __init__(self, graph: Graph, operands: Sequence[Any]) -> None:
        passings = [_passing(*pair) for pair in zip(operands, converters(graph), strict=True)]
        self.runner = runner_for(graph, "cpu", tuple(layout for _, layout in passings))
        self._conversions = [(i, convert) for i, (convert, _) in enumerate(passings) if convert]
        results = enumerate(zip(graph.result_dtypes, self.runner.plan.results, strict=True))
        self._views = [
            (i, dtype_named(dtype), axes) for i, (dtype, (_, axes)) in results if axes or dtype == "bfloat16"
        ]
        self._empty = _empty_bits if any(b.dtype == "bfloat16" for b in self.runner.plan.buffers) else np.empty

    def __call__(self, operands: list[Any]) -> list[np.ndarray]:
        """It uses the list up."""
        for i, convert in self._conversions:
            operands[i] = convert(operands[i])
        results = self.runner(operands, self._empty)
        for i, dtype, axes in self._views:
            results[i] = results[i].view(dtype).transpose(axes) if axes else results[i].view(dtype)
        return results


def run_on_numpy(graph: Graph, operands: Sequence[Any]) -> list[np.ndarray]:
    return NumPyCall(graph, operands)(list(operands))
