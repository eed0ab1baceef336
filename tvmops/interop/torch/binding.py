"""A call goes straight to its kernel if PyTorch has no need to see it, and else through `torch.ops.tvmops`."""

import functools
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch._C import (
    DispatchKey,
    DispatchKeySet,
    _dispatch_keys,
    _dispatch_tls_local_include_set,
    _len_torch_dispatch_stack,
)
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad

from ...abi.kernels import computing_dtype, is_float32, kernel_dtype
from ...abi.tables import Table
from ...api.all_orders import types_of
from ...api.dispatch import call, check_out, packed, prepare, unpacked
from ...api.dynamo import NODE_BODIES
from ...api.functions.base import GraphFunction
from ...api.libraries import with_numbers
from ...api.operators import Function
from ...api.scalars import new_plan, serve_in_c
from ...graph.graph import Graph
from ...graph.promotion import INEXACT
from ...ops import OPERATORS
from ...runtime.library import AddressedLibrary
from ...scalar.formats import COMPLEX
from ..uploads import Uploads
from .graphs import GraphRules, run_on_memory
from .memory import DOUBLES, MEMORY, TensorMemory, never_compiled
from .ops import ALL_ORDERS, GRAPH, Tvmops, operator_for
from .rules import OperatorRules
from .tables import TableRules

IN_DYNAMO_GRAPH: ContextVar[bool] = ContextVar("in_dynamo_graph", default=False)
_LARGEST_NUMBER = 2**62  # a schema's integers have 64 bits


def _all_keys_but(*names: str) -> int:
    return ~functools.reduce(DispatchKeySet.__or__, (DispatchKeySet(getattr(DispatchKey, n)) for n in names)).raw_repr()


# Every transform, tracer, mode and lazy view has a dispatch key, so one that is unknown today is noticed too.
_MORE_THAN_MEMORY = _all_keys_but(
    "CPU", "CUDA", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA", "ADInplaceOrView"
)
_WATCHING = _all_keys_but("BackendSelect", "ADInplaceOrView")


def _is_unwatched(operands: Sequence[Any]) -> bool:
    """Whether no transform, tracer, subclass or lazy view needs to see a call. Reverse mode still may."""
    # Dynamo's graphs enter forward mode without telling `forward_ad`.
    if forward_ad._current_level >= 0 or IN_DYNAMO_GRAPH.get():
        return False
    if _dispatch_tls_local_include_set().raw_repr() & _WATCHING:
        return False
    for operand in operands:  # noqa: SIM110 - a generator takes longer
        if not (_is_memory(operand) or type(operand) in (float, int, complex)):
            return False
    return True


def _is_memory(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor or type(tensor) is torch.nn.Parameter
    return is_plain and not _dispatch_keys(tensor).raw_repr() & _MORE_THAN_MEMORY


def _leader(operands: Sequence[Any]) -> torch.Tensor:
    """The first tensor, whose device the other operands share."""
    return next(operand for operand in operands if isinstance(operand, torch.Tensor))


def _needs_gradient(operands: Sequence[Any]) -> bool:
    for operand in operands:
        if getattr(operand, "requires_grad", False):
            return torch.is_grad_enabled()
    return False


def _on_one_device(operands: Sequence[Any]) -> Sequence[Any]:
    """As in PyTorch's own operators, a 0-d CPU tensor may stand beside those of another device."""
    device = next((x.device for x in operands if isinstance(x, torch.Tensor) and not x.is_cpu), None)
    on_cpu = [at for at, x in enumerate(operands) if device and isinstance(x, torch.Tensor) and x.is_cpu and not x.ndim]
    if not on_cpu:
        return operands
    return [_moved(x, device) if at in on_cpu else x for at, x in enumerate(operands)]


def _moved(scalar: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A product passes the number by value. A copy would wait for the GPU, and break a CUDA graph's capture."""
    if scalar.is_complex():  # a complex product would turn an infinite part into NaN
        return torch.complex(_moved(scalar.real, device), _moved(scalar.imag, device))
    return torch.ones((), dtype=scalar.dtype, device=device) * scalar


def _from_numpy(array: np.ndarray, dtype: str, device: torch.device) -> torch.Tensor:
    native = np.array(array, "float32" if dtype == "bfloat16" else dtype)
    return _converted(torch.tensor(native, device=device), dtype)


@functools.cache
def _uploads(device: torch.device, dtype: str) -> Uploads:
    def upload(array: np.ndarray) -> torch.Tensor:
        with torch.inference_mode(False):  # a later backward pass could not save an inference tensor
            return _from_numpy(array, dtype, torch.device("cpu")).to(device)

    return Uploads(upload, functools.partial(torch.cuda.synchronize, device))


class PyTorch(TensorMemory):
    def layouts_of(self, operands: Sequence[Any]) -> tuple[Any, ...] | None:
        layouts: list[Any] = []
        for x in operands:
            if (kind := type(x)) is torch.Tensor or kind is torch.nn.Parameter:
                if x.requires_grad and torch.is_grad_enabled():
                    return None
                if (keys := _dispatch_keys(x).raw_repr()) & _MORE_THAN_MEMORY:
                    return None
                layouts += x.dtype, x.shape, x.stride(), x.get_device(), keys
            elif kind is float or kind is int:
                layouts += kind, is_float32(x)
            elif kind is complex:
                layouts.append(kind)
            else:
                return None
        return tuple(layouts) if _is_unwatched(()) else None

    def guard_of(self, operands: Sequence[Any]) -> Callable[[Sequence[Any]], bool] | None:
        """One of Dynamo's guards compares types, layouts, devices and dispatch keys in a single call."""
        places = [at for at, x in enumerate(operands) if isinstance(x, torch.Tensor)]
        if any(operands[at].requires_grad for at in places):
            return None
        check = TensorGuards(*[operands[at] for at in places], dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        numbers = [(at, type(x), x) for at, x in enumerate(operands) if at not in places]
        get_default, in_dynamo_graph = torch.get_default_dtype, IN_DYNAMO_GRAPH.get
        count, default = len(operands), get_default()
        tensors_in = operator.itemgetter(*places if len(places) > 1 else [slice(places[0], places[0] + 1)])
        tensor, strided = torch.Tensor, torch.strided

        def guard(operands: Sequence[Any]) -> bool:
            if len(operands) != count:
                return False
            tensors = tensors_in(operands) if numbers else operands
            for x in tensors:  # the check would end the process at a tensor that has no strides
                if type(x) is not tensor or x.is_nested or x.layout is not strided:
                    return False
            if not check(*tensors) or _len_torch_dispatch_stack():  # it overlooks modes, such as a tracer's
                return False
            for at, kind, number in numbers:
                x = operands[at]
                if type(x) is not kind:
                    return False
                if x != number and kind is not complex and is_float32(x) is not is_float32(number):
                    return False  # as an order, it would need another kernel
            return forward_ad._current_level < 0 and not in_dynamo_graph() and get_default() is default

        return guard

    @never_compiled
    def take_over(self, op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...]) -> Any:
        if len(operands) > 1 and (moved := _on_one_device(operands)) is not operands:
            return call(op, mode, tuple(moved), out, whole_numbers)
        tensors = operands if out is None else (*operands, *(each for each in unpacked(out) if each is not None))
        if not _is_unwatched(tensors):
            return _recorded_call(op, mode, operands, out, whole_numbers)
        if _needs_gradient(tensors):
            if len(tensors) > 1:
                return _recorded_call(op, mode, operands, out, whole_numbers, dispatch=False)
            rules = OperatorRules(op, mode, whole_numbers)
            return Tvmops.apply(rules, rules.results, *operands)
        return NotImplemented

    @never_compiled
    def take_over_graph(self, graph: Graph, operands: Sequence[Any]) -> list[torch.Tensor]:
        leader = _leader(operands := _on_one_device(operands))
        if leader.is_cuda and _is_unwatched([leader]):
            pairs = zip(operands, graph.operands, strict=True)
            operands = [self._uploaded(x, kind.dtype, leader) if type(x) is np.ndarray else x for x, kind in pairs]
        is_unwatched = _is_unwatched(operands)
        if is_unwatched and not _needs_gradient(operands):
            return run_on_memory(graph, operands, leader)
        tensors = [self._graph_operand(x, kind.dtype, leader) for x, kind in zip(operands, graph.operands, strict=True)]
        if not is_unwatched:
            return GRAPH(tensors, graph.text)
        rules = GraphRules(graph)
        return list(Tvmops.apply(rules, rules.results, *tensors))

    @never_compiled
    def take_over_table(self, table: Table, z: torch.Tensor) -> torch.Tensor:
        wide, narrowing = types_of(MEMORY, table, z)
        z = _converted(z, wide)
        is_plain = _is_unwatched([z]) and not _needs_gradient([z])
        result = TableRules(table).results([z]) if is_plain else ALL_ORDERS(z, *table)
        return functools.reduce(_converted, narrowing, result)

    def _uploaded(self, array: np.ndarray, dtype: str, leader: torch.Tensor) -> torch.Tensor:
        with torch.cuda.device(leader.device):
            return _uploads(leader.device, dtype).copy_of(array, torch.cuda.is_current_stream_capturing())

    def _graph_operand(self, operand: Any, dtype: str, leader: torch.Tensor) -> torch.Tensor:
        if isinstance(operand, np.ndarray | np.generic):  # a number, or a constant of the function
            if np.ma.isMaskedArray(operand):
                self.refuse_numpy_array(operand)
            if operand.ndim or dtype not in INEXACT:
                return _from_numpy(np.asarray(operand), dtype, leader.device)
            operand = complex(operand) if dtype in COMPLEX else float(operand)  # a fill needs no copy from the host
        if not isinstance(operand, torch.Tensor):
            wide = DOUBLES[dtype in COMPLEX] if dtype in INEXACT else torch.int64
            return _converted(_as_tensor(operand, wide, leader), dtype)
        return self.accept(operand, leader)

    def survives_in_list(self) -> bool:
        return forward_ad._current_level < 0

    def snapshot(self, array: torch.Tensor, earlier: Any) -> torch.Tensor:
        # The version counter misses a write through `.data`, so compare the values, unless that waits for a GPU.
        if earlier is not None and _is_unwatched([array]) and array.is_cpu and torch.equal(array, earlier):
            return earlier
        return array.clone()

    def overlaps_itself(self, out: torch.Tensor) -> bool:
        # A watched tensor may have no address. It is written to by `copy_`, which makes this check itself.
        return _is_unwatched([out]) and super().overlaps_itself(out)

    def share_memory(self, out: torch.Tensor, other: torch.Tensor) -> bool:
        return out is other or (_is_unwatched([out, other]) and super().share_memory(out, other))


LIBRARY = PyTorch()
AddressedLibrary.by_class.update(dict.fromkeys((torch.Tensor, torch.nn.Parameter), LIBRARY))
never_compiled(call)
never_compiled(Function._planned)
never_compiled(serve_in_c)
never_compiled(new_plan)
never_compiled(GraphFunction.call)
for _body in NODE_BODIES:
    never_compiled(_body)


def _recorded_call(
    op: str, mode: str, operands: Sequence[Any], out: Any, whole_numbers: tuple[Any, ...], dispatch: bool = True
) -> Any:
    """A call as steps that PyTorch can follow. Without `dispatch` it is quicker, but only reverse mode can follow."""
    leader = _leader(operands)
    operands = [_without_symbol(op, x, position, leader) for position, x in enumerate(with_numbers(operands))]
    task, inputs = prepare(MEMORY, leader, op, mode, operands, whole_numbers)
    outs = check_out(LIBRARY, task, leader, out)
    if out is not None and _needs_gradient([*inputs, *outs]):
        raise RuntimeError(f"{op} cannot take out= while autograd records it: a tensor requires a gradient")
    # Convert first, because PyTorch's promotion depends on the numbers of axes, which vmap changes.
    inputs = list(map(_converted, inputs, task.computing.input_dtypes))
    if dispatch:
        clamped = [min(max(n, -_LARGEST_NUMBER), _LARGEST_NUMBER) if type(n) is int else n for n in whole_numbers]
        results = operator_for(op, mode)(*inputs, *clamped)
    else:
        rules = OperatorRules(op, mode, whole_numbers)
        results = Tvmops.apply(rules, rules.results, *inputs)
    if out is None and not task.wider:
        return results
    narrowed = [functools.reduce(_converted, own, y) for own, y in zip(task.narrowings, unpacked(results), strict=True)]
    return packed([y if own is None else own.copy_(y) for own, y in zip(outs, narrowed, strict=True)])


def _converted(tensor: torch.Tensor, dtype: str) -> torch.Tensor:
    return tensor if MEMORY.dtype_of(tensor) == dtype else tensor.to(getattr(torch, dtype))


def _as_tensor(number: Any, dtype: torch.dtype, beside: torch.Tensor) -> torch.Tensor:
    if isinstance(number, torch.SymFloat):  # torch.compile keeps one symbolic only in plain arithmetic
        return torch.ones((), dtype=dtype, device=beside.device) * number
    return torch.full((), number, dtype=dtype, device=beside.device)


def _without_symbol(op: str, operand: Any, position: int, leader: torch.Tensor) -> Any:
    """Turns a symbolic number into a tensor if that gives the same bits, and else fixes it at its present value."""
    if not isinstance(operand, torch.SymInt | torch.SymFloat):
        return operand
    if position == 0 and OPERATORS[op].signature.orders:
        if leader.dtype in DOUBLES:
            return _as_tensor(operand, torch.float64, leader)
        if isinstance(operand, torch.SymInt) and computing_dtype(op, "float32", "int64") == kernel_dtype(op, "float32"):
            return _as_tensor(operand, torch.int64, leader)
    return int(operand) if isinstance(operand, torch.SymInt) else float(operand)
