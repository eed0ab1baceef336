"""Runs the kernels of `all_orders`. Each function takes a C-contiguous z of float64 or complex128."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..abi.tables import Table
from .binding import Slot, bind
from .cpu import exported
from .fused_kernels import shipped_kernel
from .library import AddressedLibrary
from .modules import Compiled, load_kernel
from .threads import ONE_THREAD_BYTES, pace_of

_ALIGNED_COLUMNS = 8  # so that no vector is split between threads


@functools.cache
def table_kernel(symbol: str, device: str) -> Compiled:
    if (compiled := shipped_kernel(symbol, device)) is None:
        load_kernel(Kernel("jv", "value", "float64"), device)  # if no module is usable, this says why
        raise TvmopsError(f"no module holds {symbol}; rebuild with `tvmops build --target {device}`")
    return compiled


def column_ranges(columns: int, most: int) -> list[tuple[int, int]]:
    step = math.ceil(max(most, 1) / _ALIGNED_COLUMNS) * _ALIGNED_COLUMNS
    return [(first, min(first + step, columns)) for first in range(0, columns, step)]


def _on_cpu(run: Callable[[int, int], None], op: str, columns: int, nbytes: int) -> None:
    """Shares the columns among threads."""
    if nbytes <= ONE_THREAD_BYTES:
        run(0, columns)
        return
    pace = pace_of(("all_orders", op))
    threads, most = pace.split(columns, nbytes // columns)
    ranges = column_ranges(columns, most)
    pace.share(lambda piece: run(*ranges[piece]), len(ranges), threads, nbytes)


def on_numpy(table: Table, z: np.ndarray) -> np.ndarray:
    is_complex = z.itemsize == 16
    result = np.empty((table.count, *z.shape), complex if table.gives_complex(is_complex) else float)
    if result.size:
        symbol, numbers = table.launch(is_complex, z.size)
        arrays = exported(z.ravel().view(float)), result.ravel().view(float)
        _on_cpu(functools.partial(table_kernel(symbol, "cpu"), *arrays, *numbers), table.op, z.size, result.nbytes)
    return result


def on_addresses(library: AddressedLibrary, table: Table, z: Any) -> Any:
    is_complex, columns = library.dtype_of(z) == "complex128", math.prod(z.shape)
    result = library.empty((table.count, *z.shape), "complex128" if table.gives_complex(is_complex) else "float64", z)
    if size := table.count * columns:
        place, (symbol, numbers) = library.place_of(z), table.launch(is_complex, columns)
        floats = columns * numbers[-2], size * numbers[-1]
        arguments = [*(Slot("float64", (int(each),)) for each in floats), *numbers, *[Slot("int64", None)] * 2]
        bound = bind(table_kernel(symbol, place.device), place, arguments)
        run = functools.partial(bound, place.stream(), library.address_of(z), library.address_of(result))
        if place.device == "cpu":
            _on_cpu(run, table.op, columns, int(floats[1]) * 8)
        else:
            run(0, columns)
    return result
