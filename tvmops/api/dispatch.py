"""The rules of a call that hold in every array library: types, shapes and `out`. All are checked before any write."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..abi.kernels import Kernel, computing_dtype, dtypes_of, kernel_dtype
from ..graph.tracing import RECORDING, Traced, weakened
from ..ops import OPERATORS
from ..runtime.library import AddressedLibrary, Library
from ..runtime.planned import plan_on_addresses
from ..runtime.task import Task
from ..scalar.formats import COMPLEX, FLOATS, SIGNED, UNSIGNED, complex_dtype
from .dynamo import call_as_dynamo_node, dynamo_is_tracing
from .libraries import library_for, library_of

NUMBERS = frozenset((bool, int, float, complex))
"""They are weak: they take the precision of the arrays beside them."""
_REAL = frozenset((*FLOATS, "bool", *SIGNED, *UNSIGNED))
_INEXACT = frozenset((*FLOATS, *COMPLEX))
_REMEMBERED_PLANS = 4096

_addressed = AddressedLibrary.by_class


@dataclass(slots=True)
class _FastPath:
    run: Callable[[Sequence[Any], Any], Any]
    whole_numbers: tuple[int, ...]
    is_complex: bool
    guard: Any
    """See `AddressedLibrary.guard_of`."""


_fast_paths: dict[Hashable, _FastPath | None] = {}
LATEST: defaultdict[str, dict[str, _FastPath]] = defaultdict(dict)
"""By operator and mode. Its guard is quicker than a search of the others."""


def call(op: str, mode: str, operands: tuple[Any, ...], out: Any = None, whole_numbers: tuple[Any, ...] = ()) -> Any:
    """Run an operator on its arrays, which for a vjp are followed by dy. Several results come as a tuple."""
    if out is not None:
        out = _unwrapped_out(op, out)
    if dynamo_is_tracing():
        results = unpacked(call_as_dynamo_node(call, op, mode, operands, out, whole_numbers))
        outs = (None,) * len(results) if out is None else unpacked(out)
        return packed([y if own is None else own for y, own in zip(results, outs, strict=True)])
    if out is not None and (recording := RECORDING.get()):
        recording.check_write((*operands, *unpacked(out)))
    addressed = _addressed.get(type(operands[-1]))
    for number in whole_numbers:
        if type(number) is not int:  # it is traced or symbolic
            addressed = None
    if addressed:
        latest = LATEST[op].get(mode)
        if out is None and latest and latest.whole_numbers == whole_numbers and latest.guard(operands):
            return latest.run(operands, None)
        if (result := call_as_planned(addressed, op, mode, operands, out, whole_numbers)) is not None:
            return result
    for operand in operands + whole_numbers:
        if isinstance(operand, Traced):
            return operand.record(op, mode, operands, out, whole_numbers)
    library, leader = library_for(operands)
    if (taken := library.take_over(op, mode, operands, out, whole_numbers)) is not NotImplemented:
        return taken
    task, inputs = prepare(library, leader, op, mode, operands, whole_numbers)
    results = library.run(task, inputs, check_out(library, task, inputs[0], out))
    return weakened(results[0], *operands) if len(results) == 1 else tuple([weakened(y, *operands) for y in results])


def packed(results: Sequence[Any]) -> Any:
    """As a call returns them: one result as it is, and several as a tuple."""
    return results[0] if len(results) == 1 else tuple(results)


def unpacked(results: Any) -> Sequence[Any]:
    return results if type(results) is tuple else (results,)


def _unwrapped_out(op: str, out: Any) -> Any:
    """None, the array for an operator's one result, or a tuple for its several."""
    count = len(OPERATORS[op].signature.results)
    if type(out) is not tuple and count == 1:
        return out
    if type(out) is not tuple or len(out) != count:
        error, given = (ValueError, f"one of {len(out)}") if type(out) is tuple else (TypeError, type(out).__name__)
        raise error(f"out must be a tuple with an array for each result of {op}, so of length {count}, not {given}")
    return None if all(each is None for each in out) else packed(out)


def call_as_planned(
    library: AddressedLibrary, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[int, ...]
) -> Any:
    """What `call` returns, or None if this call has no fast path."""
    if (layouts := library.layouts_of(operands if out is None else (*operands, out))) is None:
        return None
    try:
        path = _fast_paths[library, op, mode, whole_numbers, layouts]
    except KeyError:
        path = _new_fast_path(library, op, mode, operands, out, whole_numbers)
        if len(_fast_paths) >= _REMEMBERED_PLANS:
            _fast_paths.clear()
        _fast_paths[library, op, mode, whole_numbers, layouts] = path
    if path and path.guard:
        LATEST[op][mode] = path
    return path and path.run(operands, out)


def _new_fast_path(
    library: AddressedLibrary, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[int, ...]
) -> _FastPath | None:
    arrays = [x for x in (*operands, out) if isinstance(x, library.array_type)]
    if any(x.device != arrays[0].device for x in arrays):
        return None
    task, inputs = task_of(library, arrays[0], op, mode, operands, whole_numbers)
    check_out(library, task, arrays[0], out)
    # Any other type of result is the library's default, which may change.
    is_settled = any(type(x) not in NUMBERS and library.dtype_of(x) == task.kernel.dtype for x in inputs)
    run = plan_on_addresses(library, task, operands, out) if is_settled else None
    guard = library.guard_of(operands) if run and out is None else None
    return _FastPath(run, whole_numbers, task.kernel.dtype in COMPLEX, guard) if run else None


def prepare(
    library: Library, leader: Any, op: str, mode: str, operands: Sequence[Any], whole_numbers: tuple[Any, ...] = ()
) -> tuple[Task, list[Any]]:
    """The work that a call asks for, and its operands as the library's arrays, on the device of `leader`."""
    task, inputs = task_of(library, leader, op, mode, operands, whole_numbers)
    for at, x in enumerate(inputs):
        if type(x) in NUMBERS:
            inputs[at] = library.constant(x, task.computing.input_dtypes[at], leader)
    return task, inputs


def task_of(
    library: Library, leader: Any, op: str, mode: str, operands: Sequence[Any], whole_numbers: tuple[Any, ...] = ()
) -> tuple[Task, list[Any]]:
    """As `prepare`, but a Python number that is weak stays a number."""
    signature, kept = OPERATORS[op].signature, dtypes_of(op, mode)
    inputs = list(operands)
    dtypes: list[Any] = [None] * len(inputs)
    for at, x in enumerate(operands):
        # The only array of an operator is never weak, not even beside dy.
        if type(x) not in NUMBERS or (at == 0 and len(signature.arrays) == 1):
            inputs[at] = x = library.accept(x, leader)
            dtypes[at] = dtype = library.dtype_of(x)
        else:
            dtype = "complex128" if type(x) is complex else "float64"
        if dtype not in _REAL:
            _check_not_real(op, mode, at, dtype)
    if len(inputs) == 1:
        dtype, shape = dtypes[0] if dtypes[0] in kept else library.default_float(), tuple(inputs[0].shape)
    else:
        dtype, shape = _promoted(library, op, mode, inputs, dtypes), _broadcast(library, op, mode, inputs)
    if dtype not in kept:  # the derivative by an imaginary part takes a real array as a complex one
        dtype = complex_dtype(dtype)
    if signature.core_axes and len(own := tuple(inputs[0].shape)) < signature.core_axes:
        raise ValueError(f"{op} needs two or more dimensions, and the input has {len(own)}: shape {own}")
    computing = computing_dtype(op, dtype, dtypes[0] or inputs[0]) if signature.orders else kernel_dtype(op, dtype)
    return Task(Kernel(op, mode, dtype), shape, whole_numbers, None if computing == dtype else computing), inputs


def _check_not_real(op: str, mode: str, at: int, dtype: str) -> None:
    """For the operand at a position, whose type is not real. Only the last of an operator's arrays may be complex."""
    arrays, subject = OPERATORS[op].signature.arrays, op if mode == "value" else f"{mode}({op})"
    if at == len(arrays):
        raise TypeError(f"dy in {subject} does not support the type {dtype}")
    if dtype not in dtypes_of(op, mode):
        raise TypeError(f"{subject} does not support the type {dtype}")
    if at < len(arrays) - 1:
        raise TypeError(f"{subject} does not support the type {dtype} for {_operand_name(op, at)}, which must be real")


def _operand_name(op: str, at: int) -> str:
    arrays = OPERATORS[op].signature.arrays
    return "dy" if at == len(arrays) else "the order" if arrays[at].orders else arrays[at].name


def _promoted(library: Library, op: str, mode: str, inputs: Sequence[Any], dtypes: Sequence[Any]) -> str:
    """The type that the library gives to the product of the operands. Numbers and integer orders have no say in it."""
    if mode == "vjp":  # dy multiplies the derivative, which is a float
        dtype = dtypes[0] if dtypes[0] in FLOATS else library.default_float()
        return library.product_type(dtype, *inputs) if dtypes[1] else dtype
    start = int(OPERATORS[op].signature.orders is not None and dtypes[0] not in FLOATS)
    first = None
    for at in range(start, len(dtypes)):
        # In PyTorch an array with no axes yields to one that has some, so the product starts from such a one.
        if dtypes[at] in _INEXACT and (first is None or inputs[at].shape or dtypes[at] in COMPLEX):
            first = at
    dtype = library.default_float() if first is None else dtypes[first]
    for at in range(start, len(dtypes)):
        if first is not None and at != first and dtypes[at]:
            dtype = library.product_type(dtype, inputs[first], inputs[at])
    return complex_dtype(dtype) if dtypes[-1] in COMPLEX or type(inputs[-1]) is complex else dtype


def _broadcast(library: Library, op: str, mode: str, inputs: Sequence[Any]) -> tuple[int, ...]:
    main = len(inputs) - 1 - (mode == "vjp")
    shape = () if type(inputs[main]) in NUMBERS else tuple(inputs[main].shape)
    for at, x in enumerate(inputs):
        if at != main and type(x) not in NUMBERS and (own := tuple(x.shape)):
            try:
                shape = library.broadcast_shapes(shape, own)
            except ValueError:
                name = _operand_name(op, at)
                raise ValueError(f"{name} has shape {own}, which does not broadcast with the input's {shape}") from None
    return shape


def check_out(library: Library, task: Task, x: Any, out: Any) -> Sequence[Any]:
    """Raise unless the results can be written to `out`, on the device of x. Gives an array or None for each result."""
    dtypes = task.kernel.result_dtypes
    if out is None:
        return (None,) * len(dtypes)
    outs = unpacked(out)
    for each, dtype in zip(outs, dtypes, strict=True):
        if each is None:
            continue
        if library_of(each) is not library or not isinstance(each, library.array_type):
            raise TypeError(f"out must be a {library.name} array like the input, not {type(each).__name__}")
        library.check_out(library.accept(each, x))
        if library.dtype_of(each) != dtype:
            raise TypeError(f"out has type {library.dtype_of(each)}, and the result has type {dtype}")
        if tuple(each.shape) != task.shape:
            raise ValueError(f"out has shape {tuple(each.shape)}, and the result has shape {task.shape}")
        if library.overlaps_itself(each):
            raise ValueError("out overlaps itself: its elements share memory, as those of a broadcast array do")
    for one, other in itertools.combinations(outs, 2):
        if one is not None and other is not None and library.share_memory(one, other):
            raise ValueError("two arrays in out share memory, so one result would overwrite another")
    return outs
