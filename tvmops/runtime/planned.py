"""The fast path of an operator's call.

Types, layouts and the kernel are worked out at the first call of a kind. What remains for later calls is written out as
a Python function with no loop, since they have about a microsecond to spend. For `kv(2.5, x)` on NumPy it is roughly:

    def run(x0, x1, out):
        shape, size = x1.shape, x1.size
        ...  # what this function cannot do goes to `otherwise`
        y0 = empty(shape, type2)
        kernel(array([x0], type0), x1, y0)
        return y0
"""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..abi.kernels import Kernel
from ..graph.tracing import RECORDING, weakened
from .binding import bind
from .cpu import PLAIN, STAGED_BYTES, array_types, narrowed
from .cuda import STAGED_ELEMENTS
from .library import AddressedLibrary
from .modules import Compiled, load_kernel
from .task import Task
from .threads import ONE_THREAD_BYTES, pace_of

_compiled_source = functools.cache(compile)
_NUMPY_NAMES: dict[str, Any] = {
    "array": np.array,
    "empty": np.empty,
    "ndarray": np.ndarray,
    "may_share_memory": np.may_share_memory,
    "narrowed": narrowed,
    "recording": RECORDING.get,
    "weakened": weakened,
}


def written_out(name: str, parameters: Sequence[str], body: Sequence[str], names: dict[str, Any]) -> Callable[..., Any]:
    """A function with these lines, and `names` as its globals."""
    source = "\n    ".join([f"def {name}({', '.join(parameters)}):", *body])
    exec(_compiled_source(source, "<tvmops>", "exec"), names, defined := dict[str, Any]())
    return defined[name]


def plan_on_numpy(task: Task, operands: Sequence[Any], otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the operands and `out`, for numbers and plain NumPy arrays of the types that these have.

    It serves dense arrays of one shape that need one thread, and passes any other call to `otherwise`.
    """
    kernel, (dtypes, storages, itemsize, *_) = task.computing, array_types(task.computing)
    xs, ys = _names("x", operands), _names("y", kernel.result_dtypes)
    arrays = [x for x, operand in zip(xs, operands, strict=True) if type(operand) is np.ndarray]
    give_up = f"    return otherwise({', '.join(xs)}, out)"

    inputs = []
    for at, (x, operand) in enumerate(zip(xs, operands, strict=True)):
        if x in arrays:
            inputs.append(x if operand.dtype == dtypes[at] else f"{x}.astype(type{at})")
        else:
            is_repeated = bool(arrays) and not (at == 0 and kernel.takes_order)
            inputs.append(f"array([{x}], type{at})" + ".repeat(size).reshape(shape)" * is_repeated)
    views = [f".view(storage{at})" * (dtype != storages[at]) for at, dtype in enumerate(dtypes)]

    def launch(flatten: str) -> str:
        return f"kernel({', '.join(x + flatten + view for x, view in zip(inputs + ys, views, strict=True))})"

    results = [f"narrowed({y}, {own})" if own else y for y, own in zip(ys, task.narrowings, strict=True)]
    allocations = [f"{y} = empty(shape, type{at})" for at, y in enumerate(ys, len(xs))]
    if not arrays:
        results = [f"weakened({result}[0], {', '.join(xs)})" for result in results]
        body = ["if out is not None:", give_up, "shape, kernel = 1, compiled", *allocations, launch("")]
    else:
        # A large array is better converted a block at a time. An order costs little to copy, beside its formula.
        converts = task.wider or inputs[kernel.takes_order :] != xs[kernel.takes_order :]
        limit = (STAGED_BYTES if converts else ONE_THREAD_BYTES) // itemsize
        body = [f"shape, size = {arrays[-1]}.shape, {arrays[-1]}.size"]
        if kernel.takes_order and len(arrays) > 1:
            body += [f"if x0.flags.num & {PLAIN} != {PLAIN} and x0.size <= {limit}:", "    x0 = x0.copy()"]
        body += [f"kernel = compiled if size <= {limit} else {'None' if converts or inputs != xs else 'timed(size)'}"]
        body += [f"if kernel is None or not ({_can_serve(task, arrays)}):", give_up]
        body += [allocations[0] + " if out is None else out", *allocations[1:]]
        body += ["if len(shape) == 1:", "    " + launch(""), "else:", "    " + launch(".ravel()")]

    compiled = load_kernel(kernel)
    names = _NUMPY_NAMES | {"compiled": compiled, "otherwise": otherwise, "timed": _timer(kernel, compiled)}
    names |= dict(zip(_names("type", dtypes) + _names("storage", storages), dtypes + storages, strict=True))
    return written_out("run", [*xs, "out"], [*body, f"return {', '.join(results)}"], names)


def _can_serve(task: Task, arrays: Sequence[str]) -> str:
    """The condition that the named arrays, and `out`, can go to the kernel as they lie."""
    conditions = ["shape", "size", *(f"{x}.shape == shape" for x in arrays[:-1])]
    conditions += [f"{x}.flags.num & {PLAIN} == {PLAIN}" for x in arrays]
    if task.wider or len(task.kernel.result_dtypes) > 1:
        return " and ".join([*conditions, "out is None"])
    suits = ["type(out) is ndarray", "out.flags.carray", "out.shape == shape", f"out.dtype == type{task.kernel.inputs}"]
    for x in arrays:
        is_order = x == "x0" and task.kernel.takes_order  # which must lie outside `out` if it is one element
        suits += [f"not may_share_memory({x}, out)" if is_order else f"(out is {x} or not may_share_memory({x}, out))"]
    return " and ".join([*conditions, f"(out is None or {' and '.join(suits)} and not recording())"])


def _names(prefix: str, items: Sequence[Any]) -> list[str]:
    return [f"{prefix}{at}" for at in range(len(items))]


def _timer(kernel: Kernel, compiled: Compiled) -> Callable[[int], Compiled | None]:
    """A function of a large size. If one thread should do it in one piece, it gives the kernel, timed."""
    pace, itemsize = pace_of((kernel, True)), array_types(kernel).itemsize

    def timed(size: int, *arrays: np.ndarray) -> None:
        start = time.perf_counter()
        compiled(*arrays)
        pace.record(size * itemsize, time.perf_counter() - start)

    return lambda size: functools.partial(timed, size) if pace.split(size, itemsize) == (1, size) else None


def plan_on_addresses(
    library: AddressedLibrary, task: Task, operands: Sequence[Any], out: Any
) -> Callable[[Sequence[Any], Any], Any] | None:
    """A function of the operands and `out`, for arrays of PyTorch or CuPy with the layouts that these have.

    It gives None if `out` partly overlaps an operand. There is no plan for a call that takes more than one launch into
    dense results: `cpu.run` and `cuda.run` do all that.
    """
    kernel, xs, ys = task.computing, _names("x", operands), _names("y", task.computing.result_dtypes)
    has_number = kernel.takes_order and type(operands[0]) in (int, float)
    if not all(isinstance(x, library.array_type) for x in operands[has_number:]):
        return None
    has_lone_order = has_number or (kernel.takes_order and library.layout_of(operands[0]).is_one_element())
    model = next((at for at, x in enumerate(operands) if at >= has_number and x.shape == task.shape), None)
    if model is None or not (size := math.prod(task.shape)):
        return None
    like, place = operands[model], library.place_of(operands[model])
    if place.device == "cpu" and size * library.layout_of(like).itemsize > ONE_THREAD_BYTES:
        return None
    names: dict[str, Any] = {
        f"new_{dtype}": library.allocator_like(like, dtype) for dtype in {*kernel.input_dtypes, *kernel.result_dtypes}
    }
    result = names[f"new_{kernel.result_dtypes[0]}"](like) if out is None else out
    turned, axes = task.in_memory_order(library.layout_of(result).strides)

    def is_ready(array: Any, dtype: str, is_lone: bool = False) -> bool:
        own = library.layout_of(array)
        is_dense = is_lone or (own.shape == task.shape and own.transposed(axes).is_contiguous())
        return is_dense and own.address % own.itemsize == 0 and library.dtype_of(array) == dtype

    dtypes = kernel.input_dtypes
    staged = [
        at for at in range(has_number, len(xs)) if not is_ready(operands[at], dtypes[at], has_lone_order and not at)
    ]
    if not is_ready(result, kernel.result_dtypes[0]) or (has_lone_order and 0 in staged):
        return None
    if (staged or task.wider) and (out is not None or size > STAGED_ELEMENTS):
        return None

    body = [f"{', '.join(xs)}, = operands"]
    if out is None:
        body += [f"copy(x{at}, x{at} := new_{dtypes[at]}(x{model}))" for at in staged]
        spare = {dtypes[at]: xs[at] for at in staged}  # kernels work in place, so a copy can take a result
        body += [
            f"{y} = {spare.pop(dtype, f'new_{dtype}(x{model})')}"
            for y, dtype in zip(ys, kernel.result_dtypes, strict=True)
        ]
    elif has_lone_order == has_number and {*dtypes[has_number:]} == {*kernel.result_dtypes}:
        nbytes = size * library.layout_of(out).itemsize
        overlaps = " or ".join(f"0 < abs(address({x}) - target) < {nbytes}" for x in xs[has_number:])
        body += ["target = address(y0 := out)", f"if {overlaps}:", "    return None", "mark_written(out)"]
    else:
        return None
    values = ["float(x0)"] * has_number + [f"address({x})" for x in (*xs[has_number:], *ys)]
    results = [f"reduce(converted, {own}, {y})" if own else y for y, own in zip(ys, task.narrowings, strict=True)]
    body += [f"kernel(stream(), {', '.join(values)})", f"return {', '.join(results)}"]

    names["kernel"] = bind(load_kernel(turned.computing, place.device), place, turned.slots(has_lone_order))
    names |= {"stream": place.stream, "address": library.address_of, "mark_written": library.mark_written}
    names |= {"copy": library.copy, "converted": library.converted, "reduce": functools.reduce}
    return written_out("run", ["operands", "out"], body, names)
