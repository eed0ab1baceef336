"""The rules of a call that hold in every array library: types, shapes and `out`. All are checked before any write."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..abi.kernels import Kernel, computing_dtype, dtypes_of
from ..graph.tracing import Traced, weakened
from ..ops import OPERATORS, OfOrder
from ..runtime.library import AddressedLibrary, Library
from ..runtime.planned import PlannedCall, plan_call
from ..runtime.task import Task
from ..scalar.formats import FLOATS, SIGNED, UNSIGNED
from .dynamo import call_unread, dynamo_is_reading
from .libraries import library_for, library_of

_REAL = frozenset((*FLOATS, "bool", *SIGNED, *UNSIGNED))
_NUMBERS = (bool, int, float)
_REMEMBERED_PLANS = 4096

_addressed = AddressedLibrary.by_class


@dataclass(slots=True)
class _Plan:
    run: PlannedCall
    k: int | None
    guard: Any


_plans: dict[Hashable, _Plan | None] = {}
_latest: defaultdict[str, dict[str, _Plan]] = defaultdict(dict)
"""By operator and mode. Its guard is quicker than a search of the plans."""


def call(op: str, mode: str, operands: tuple[Any, ...], out: Any, k: int | None = None) -> Any:
    """Run one kernel on (x,) or (v, x), or for a vjp on (x, dy)."""
    if dynamo_is_reading():
        result = call_unread(call, op, mode, operands, out, k)
        return result if out is None else out
    if (addressed := _addressed.get(type(operands[-1]))) and (k is None or type(k) is int):
        if out is None and (latest := _latest[op].get(mode)) and latest.k == k and latest.guard(operands):
            return latest.run(operands, None)
        if (result := call_as_planned(addressed, op, mode, operands, out, k)) is not None:
            return result
    for operand in (*operands, k):
        if isinstance(operand, Traced):
            return operand.record(op, mode, operands, out, k)
    library, leader = library_for(operands)
    if (taken := library.take_over(op, mode, operands, out, k)) is not NotImplemented:
        return taken
    task, inputs = prepare(library, leader, op, mode, operands, k)
    if out is not None:
        check_out(library, task, inputs[0], out)
    return weakened(library.run(task, inputs, out), *operands)


def call_as_planned(
    library: AddressedLibrary, op: str, mode: str, operands: Sequence[Any], out: Any, k: int | None
) -> Any:
    """The result, or None if the call has no plan."""
    if (layouts := library.layouts_of(operands if out is None else (*operands, out))) is None:
        return None
    try:
        plan = _plans[library, op, mode, k, layouts]
    except KeyError:
        plan = _new_plan(library, op, mode, operands, out, k)
        if len(_plans) >= _REMEMBERED_PLANS:
            _plans.clear()
        _plans[library, op, mode, k, layouts] = plan
    if plan and plan.guard:
        _latest[op][mode] = plan
    return plan and plan.run(operands, out)


def _new_plan(
    library: AddressedLibrary, op: str, mode: str, operands: Sequence[Any], out: Any, k: int | None
) -> _Plan | None:
    arrays = [x for x in (*operands, out) if isinstance(x, library.array_type)]
    if any(x.device != arrays[0].device for x in arrays):
        return None
    task, inputs = _task_of(library, arrays[0], op, mode, operands, k)
    if out is not None:
        check_out(library, task, arrays[0], out)
    # Any other type of result is the library's default, which may change.
    is_settled = any(type(x) not in _NUMBERS and library.dtype_of(x) == task.kernel.dtype for x in inputs)
    run = plan_call(library, task, operands, out) if is_settled else None
    return _Plan(run, k, library.guard_of(operands) if out is None else None) if run else None


def prepare(
    library: Library, leader: Any, op: str, mode: str, operands: Sequence[Any], k: int | None = None
) -> tuple[Task, list[Any]]:
    """The work that a call asks for, and its operands as the library's arrays."""
    task, inputs = _task_of(library, leader, op, mode, operands, k)
    return task, [library.constant(x, task.computing.dtype, leader) if type(x) in _NUMBERS else x for x in inputs]


def _task_of(
    library: Library, leader: Any, op: str, mode: str, operands: Sequence[Any], k: int | None
) -> tuple[Task, list[Any]]:
    """As `prepare`, but a Python number beside another operand stays one."""
    if isinstance(OPERATORS[op], OfOrder):
        return _task_with_order(library, leader, op, mode, operands)
    x = library.accept(operands[0], leader)
    inputs, shape, dtype = [x], tuple(x.shape), library.dtype_of(x)
    if dtype not in dtypes_of(op, mode):
        _check_real(dtype, op if mode == "value" else f"{mode}({op})")
        dtype = library.default_float()
    if k is not None and len(shape) < 2:
        raise ValueError(f"{op} needs two or more dimensions, and the input has {len(shape)}: shape {shape}")
    if mode == "vjp":
        dy, dtype = _cotangent(library, operands[1], x, dtype, op)
        inputs.append(dy)
        shape = _broadcast(library, shape, _shape_of(dy), "dy")
    return Task(Kernel(op, mode, dtype), shape, k), inputs


def _task_with_order(
    library: Library, leader: Any, op: str, mode: str, operands: Sequence[Any]
) -> tuple[Task, list[Any]]:
    """Python numbers and integer orders take the type of the other operand. All else promotes as in a product."""
    v, x = (operand if type(operand) in _NUMBERS else library.accept(operand, leader) for operand in operands)
    v_type, x_type = (None if type(each) in _NUMBERS else library.dtype_of(each) for each in (v, x))
    for name in filter(None, (v_type, x_type)):
        _check_real(name, op)
    if v_type not in FLOATS:
        dtype = x_type if x_type in FLOATS else library.default_float()
    elif x_type is None:
        dtype = v_type
    else:
        dtype = library.product_type(x_type, x, v) if x_type in FLOATS else library.product_type(v_type, v, x)
    computing = computing_dtype(op, dtype, v_type or v)
    shape = _broadcast(library, _shape_of(x), _shape_of(v), "the order")
    return Task(Kernel(op, mode, dtype), shape, wider=None if computing == dtype else computing), [v, x]


def _shape_of(operand: Any) -> tuple[int, ...]:
    return () if type(operand) in _NUMBERS else tuple(operand.shape)


def _check_real(dtype: str, subject: str) -> None:
    if dtype not in _REAL:
        raise TypeError(f"{subject} does not support the type {dtype}")


def _cotangent(library: Library, dy: Any, x: Any, dtype: str, op: str) -> tuple[Any, str]:
    """dy as an array or a number, and the type that the library would give to dy * grad(op)(x)."""
    if type(dy) in _NUMBERS:
        return dy, dtype
    dy = library.accept(dy, x)
    _check_real(library.dtype_of(dy), f"dy in vjp({op})")
    return dy, library.product_type(dtype, x, dy)


def _broadcast(library: Library, shape: tuple[int, ...], other: tuple[int, ...], name: str) -> tuple[int, ...]:
    try:
        return library.broadcast_shapes(shape, other)
    except ValueError:
        raise ValueError(f"{name} has shape {other}, which does not broadcast with the input's {shape}") from None


def check_out(library: Library, task: Task, x: Any, out: Any) -> None:
    if library_of(out) is not library or not isinstance(out, library.array_type):
        raise TypeError(f"out must be a {library.name} array like the input, not {type(out).__name__}")
    library.check_out(out, x)
    if (dtype := library.dtype_of(out)) != task.kernel.dtype:
        raise TypeError(f"out has type {dtype}, and the result has type {task.kernel.dtype}")
    if tuple(out.shape) != task.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, and the result has shape {task.shape}")
    if library.overlaps_itself(out):
        raise ValueError("out overlaps itself: its elements share memory, as those of a broadcast array do")
