"""The arrays of any other library that speaks DLPack. Kernels run on views of them, and nothing is copied."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.dlpack import CUDA, CUDA_MANAGED, HOST_ARRAY_TYPES
from ..abi.errors import TvmopsError
from ..abi.tables import Table
from ..api.all_orders import tabulate
from ..api.dispatch import packed, unpacked
from ..api.libraries import library_of, package_importer
from .wrapper import OperatorCall, Wrapper, run_unwrapped


def _view(array: Any) -> Any:
    """The array as NumPy's or CuPy's. DLPack makes the consumer's stream wait for the producer's, but not the host."""
    kind, device = type(array).__name__, array.__dlpack_device__()[0]
    if device in HOST_ARRAY_TYPES:
        return np.from_dlpack(array)
    if device not in (CUDA, CUDA_MANAGED):
        raise TypeError(f"a {kind} on a device of DLPack type {int(device)} is not supported, only on the CPU and CUDA")
    try:
        import cupy
    except ImportError as error:
        raise TvmopsError(f"a {kind} on a GPU needs CuPy, which allocates the result") from error
    return cupy.from_dlpack(array)


def _like(model: Any, result: Any) -> Any:
    if isinstance(result, np.generic):
        result = np.asarray(result)
    if not hasattr(model, "__array_namespace__"):
        return package_importer(type(model))(result)
    namespace = model.__array_namespace__()
    result = namespace.from_dlpack(result)
    # A library may have several devices in the host's memory.
    elsewhere = getattr(result, "device", None) != getattr(model, "device", None)
    return result.to_device(model.device) if elsewhere else result


class DLPack(Wrapper):
    name = "DLPack"

    def _views(self, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
        """The first array of this kind, and the operands with a view in place of each."""
        first, *others = [each for each in operands if library_of(each) is self]
        for other in others:
            if type(other) is not type(first):
                raise TypeError(f"cannot mix {type(first).__name__} and {type(other).__name__} arrays in one call")
            if (device := getattr(other, "device", None)) != getattr(first, "device", None):
                raise ValueError(f"the arrays of one call must share a device, not {first.device} and {device}")
        return first, [_view(each) if library_of(each) is self else each for each in operands]

    def apply(self, call: OperatorCall, operands: Sequence[Any]) -> list[Any]:
        model, views = self._views(operands)
        return [_like(model, result) for result in call.results(*views)]

    def take_over_graph(self, graph: Any, operands: Sequence[Any]) -> list[Any]:
        model, views = self._views(operands)
        return [_like(model, result) for result in run_unwrapped(graph, *views)]

    def take_over_table(self, table: Table, z: Any) -> Any:
        return _like(z, tabulate(table, _view(z)))

    def operand_type(self, array: Any) -> tuple[str, bool]:
        return super().operand_type(_view(array))

    def apply_into(self, call: OperatorCall, operands: Sequence[Any], out: Any) -> Any:
        model, views = self._views([*operands, *unpacked(out)])
        results = call(*views[: len(operands)], out=tuple(views[len(operands) :]))
        returned = []
        for result, given in zip(unpacked(results), unpacked(out), strict=True):
            # Importing it also makes the owner's stream wait for the kernel.
            imported = result if result is given else _like(model, result)
            returned.append(imported if given is None else given)
        return packed(returned)


LIBRARY = DLPack()
