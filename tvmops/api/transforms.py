"""grad, vjp, value_and_grad and vmap."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ..abi.errors import TvmopsError
from ..abi.kernels import mode_of, modes_of
from ..graph import operations
from ..graph.derivatives import Derivative
from ..graph.differentiate import enter_batch, enter_gradient, leave_batch, leave_gradient, leave_level
from ..graph.tracer import Tracer, lift
from ..graph.tracing import NUMBERS, RECORDING, Traced
from ..ops import OPERATORS
from ..ops.signature import MultiIndex
from ..runtime.task import Task
from ..scalar.formats import COMPLEX
from . import dispatch, eager, trees
from .dispatch import call
from .dynamo import dynamo_constant, dynamo_is_tracing
from .export.stored_gradient import stored_gradients
from .functions.base import GraphFunction, check_callable, kind_of, name_of
from .functions.python_function import RecordedFunction
from .functions.traced_function import TracedFunction
from .jit import Jitted
from .libraries import numba_type_of
from .operators import Function, function
from .recording.closed import Composed
from .recording.recorder import Recording, as_array
from .recording.stand_ins import Number, StandIn
from .running import by_operation

_USES_STORED = "uses the stored backward pass"
"""This key is in the cache of a loaded function's gradient once compiling it has failed."""

# A transform puts a step on the tape before those of its function, and one after them.


def _leave_gradient(count: int, has_dys: tuple[bool, ...], are_given: bool, *operands: Any) -> list[Tracer]:
    tracers, end = list(map(lift, operands)), count + len(has_dys)
    given = iter(tracers[end:])
    dys = [next(given) if has_dy else None for has_dy in has_dys] if are_given else None
    results, slopes = leave_gradient(tracers[:count], tracers[count:end], dys)
    return results + slopes


def _give_up() -> list[Tracer]:
    leave_level()
    return []


@contextlib.contextmanager
def _entered(recording: Recording, step: Any, options: Any, inputs: Sequence[Any]) -> Iterator[list[StandIn]]:
    entered = recording.add_several(step, options, inputs, len(inputs))
    for x, given in zip(entered, inputs, strict=True):
        is_number = type(given) in (*NUMBERS, Number)
        x.is_argument, x.is_immutable = True, is_number or getattr(given, "is_immutable", False)
        if is_number:
            x.model = complex if isinstance(given, complex) else float
        else:
            x.model = given.model if type(given) is StandIn else type(given)
    try:
        yield entered
    except BaseException:  # the caller may catch it, and go on
        recording.add_several(_give_up, (), (), 0)
        raise


class Transformed(RecordedFunction):
    def __init__(self, transform: str, f: Callable[..., Any]) -> None:
        check_callable(f, transform)
        super().__init__(f"{transform}({name_of(f)})", f)
        self.__module__ = "tvmops"
        self.static = f.static if isinstance(f, RecordedFunction) else frozenset()
        while isinstance(f, Transformed):
            f = f._function
        is_built_in = isinstance(f, Function) or any(f is each for each in eager.FUNCTIONS)
        self._needs_no_compiler = is_built_in or (transform == "vmap" and not isinstance(f, Jitted))

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._function)

    def run(self, traced: TracedFunction, operands: Sequence[Any]) -> list[Any]:
        if by_operation.is_one_operator(traced.graph, operands):
            return by_operation.run(traced.graph, operands)
        return super().run(traced, operands)

    def is_fused(self, traced: TracedFunction) -> bool:
        return super().is_fused(traced) and not by_operation.is_one_operator(traced.graph)


def _positions(argnums: Any) -> tuple[int, ...]:
    try:
        positions = tuple(map(operator.index, argnums if isinstance(argnums, tuple | list) else [argnums]))
    except TypeError:
        raise TypeError(f"argnums must be an integer or a tuple of integers, not {argnums!r}") from None
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"argnums must name one or more arguments, each once, not {argnums!r}")
    return positions


class Gradient(Transformed):
    def __init__(self, transform: str, f: Callable[..., Any], argnums: int | Sequence[int]) -> None:
        super().__init__(transform, f)
        self._transform, self._positions = transform, _positions(argnums)
        self._is_several = isinstance(argnums, tuple | list)
        if isinstance(f, Function):
            count = len(OPERATORS[f.op].signature.arrays) + (f.mode == "vjp")
            if not all(-count <= position < count for position in self._positions):
                raise ValueError(f"argnums must be below {count}, the arrays that {f.__name__} takes, not {argnums!r}")

    @property
    def _numba_type_(self) -> Any:
        return numba_type_of(self)

    def precompiled(self) -> Function | None:
        """The operator's mode that equals it on real numbers, if there is one."""
        f = self._function.precompiled() if isinstance(self._function, Gradient) else self._function
        if not isinstance(f, Function) or f.mode == "vjp" or self._transform != "grad" or self._is_several:
            return None
        if [result.dtype("float64") for result in OPERATORS[f.op].signature.results] != ["float64"]:
            return None
        times = list(modes_of(f.op)[f.mode])
        times[self._positions[0]] += 1
        return function(f.op, mode) if (mode := mode_of(f.op, tuple(times))) else None

    @property
    def __signature__(self) -> inspect.Signature:
        own = super().__signature__
        if self._transform != "vjp":
            return own
        # dy is the last positional argument, so the signature shows it after the required ones.
        required = list(takewhile(lambda p: p.default is p.empty and p.kind < p.KEYWORD_ONLY, own.parameters.values()))
        last = [inspect.Parameter("dy", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        return inspect.Signature(required if any(p.kind is p.VAR_POSITIONAL for p in required) else required + last)

    def _without_dy(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any], Any]:
        """The function's own arguments, and dy or None."""
        if self._transform != "vjp":
            return args, kwargs, None
        if "dy" in kwargs:
            return args, {name: x for name, x in kwargs.items() if name != "dy"}, kwargs["dy"]
        return args[:-1], kwargs, args[-1] if args else None

    def call_now(self, args: tuple[Any, ...], kwargs: dict[str, Any], key: Hashable) -> Any:
        if not (isinstance(f := self._function, GraphFunction) and f.is_loaded):
            return super().call_now(args, kwargs, key)
        traced, values = self.prepare(args, kwargs)  # which checks the arguments, and finds the results' types
        if _USES_STORED not in traced.graph.cache:
            try:
                return super().call_now(args, kwargs, key)
            except TvmopsError as error:
                if not by_operation.lacks_compiler(error):
                    raise
            traced.graph.cache[_USES_STORED] = True
        args, kwargs, dy = self._without_dy(args, kwargs)
        positions = [position % len(args) for position in self._positions]
        loaded, own_values = f.prepare(args, kwargs)
        dys = trees.spread_over(dy, loaded.results, "dy") if self._transform == "vjp" else None
        results = stored_gradients(f.__name__, loaded, own_values, dys, positions)
        if self._transform == "value_and_grad":
            results = trees.flatten(f(*args, **kwargs), opens_lists=True)[0] + results
        return traced.nested(list(map(eager.as_type, results, traced.graph.result_dtypes)), values)

    def recorded(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs, dy = self._without_dy(args, kwargs)
        if not all(-len(args) <= position < len(args) for position in self._positions):
            needs = ", and then dy" * (self._transform == "vjp")
            raise TypeError(
                f"{self.__name__} needs its arguments {self._positions} by position{needs}, and got {len(args)}"
            )
        positions = [position % len(args) for position in self._positions]
        inputs, tree = trees.flatten(tuple(args[position] for position in positions))
        if len(set(positions)) < len(positions) or any(child[0] == "static" for child in tree[2]):
            raise TypeError(f"{self.__name__} needs a different float argument at each of {self._positions}")
        with _entered(recording, enter_gradient, (), inputs) as varying:
            given = dict(zip(positions, trees.unflatten(tree, varying), strict=True))
            result = self._function(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)
            outputs, result_tree = trees.flatten(result, opens_lists=True)
            if not outputs:
                raise TypeError(f"{name_of(self._function)} returned no array to differentiate")
            is_vjp = self._transform == "vjp"
            dys = trees.spread_over(dy, result_tree, "dy") if is_vjp else []
            options = len(inputs), tuple(x is not None for x in (dys if is_vjp else outputs)), is_vjp
            operands = [*varying, *outputs, *(dy for dy in dys if dy is not None)]
            both = recording.add_several(_leave_gradient, options, operands, len(outputs) + len(inputs))
        gradient = trees.unflatten(tree, both[len(outputs) :])
        gradient = gradient if self._is_several else gradient[0]
        return (trees.unflatten(result_tree, both), gradient) if self._transform == "value_and_grad" else gradient


def _is_complex(x: Any) -> bool:
    if hasattr(type(x), "is_conj"):  # a PyTorch tensor, asked in a way that is quick and that Dynamo can read
        return x.dtype.is_complex
    if isinstance(x, Traced):
        return False
    if isinstance(dtype := getattr(x, "dtype", None), np.dtype):
        return dtype.kind == "c"
    return type(x) is complex if trees.is_number(x) else kind_of(as_array(x))[0] in COMPLEX


class _RealOrComplex(Function):
    """An operator's gradient whose precompiled kernel serves only real arrays. Complex ones go by way of a graph."""

    def __init__(self, op: str, mode: str) -> None:
        super().__init__(op, mode)
        self._call, self._as_graph = self._route, Jitted(function(op, mode), frozenset())

    def __reduce__(self) -> tuple[Any, ...]:
        return _variant, (_RealOrComplex, self.op, self.mode)

    def _new_plan(self, key: Hashable, *operands: Any) -> Callable[..., Any]:
        return self._unplanned if any(map(_is_complex, operands)) else super()._new_plan(key, *operands)

    def task_on(self, *operands: Any) -> Task:
        if any(map(_is_complex, operands)):
            raise TypeError(f"{self.__name__} has no precompiled kernel for complex numbers")
        return super().task_on(*operands)

    def _route(self, op: str, mode: str, operands: tuple[Any, ...], out: Any = None, whole_numbers: Any = ()) -> Any:
        # `call` starts the same way. Asking a small tensor for its type first would add a tenth to the time.
        latest = None if dynamo_is_tracing() else dispatch.LATEST[op].get(mode)
        if out is None and latest and not latest.is_complex and latest.guard(operands):
            return latest.run(operands, None)
        if not (_is_complex(operands[0]) or _is_complex(operands[-1])):
            return call(op, mode, operands, out, whole_numbers)
        if out is not None:
            raise TypeError(f"{self.__name__} takes no out with complex arrays")
        return self._as_graph(*(np.complex128(x) if type(x) is complex else x for x in operands[:1]), *operands[1:])


class _Zeros(Function):
    """A triangle's second derivative. It is the first, with a diagonal so far out that no element is kept."""

    def __init__(self, op: str, mode: str) -> None:
        super().__init__(op, mode)
        self.__name__ = self.__qualname__ = f"grad2({op})"
        self.__doc__ = f"The second derivative of {op}, which is zeros. It takes the arguments of grad({op})."
        keeps: Any = OPERATORS[op].signature.keeps
        self._call, self._far_diagonal = self._route, -(2**62) if keeps(0, 1) else 2**62

    def __reduce__(self) -> tuple[Any, ...]:
        return _variant, (_Zeros, self.op, self.mode)

    def _route(self, op: str, mode: str, operands: tuple[Any, ...], out: Any, whole_numbers: Any) -> Any:
        return call(op, mode, operands, out, (self._far_diagonal,))


@functools.cache
def _variant(kind: type[Function], op: str, mode: str) -> Function:
    """An object of that class, with the parameters of the operator's mode."""
    return type("Function", (kind, type(function(op, mode))), {})(op, mode)


def _precompiled(f: Any, argnums: Any, mode: str) -> Any:
    """The precompiled gradient of an operator with one array and one result, or None for any other function."""
    if not (isinstance(f, Function) and "vjp" in modes_of(f.op) and f.mode != "vjp"):
        return None
    if type(argnums) is not int or argnums != 0:
        return None
    if OPERATORS[f.op].signature.keeps and mode == f.mode == "grad":
        return _variant(_Zeros, f.op, mode)
    (times,) = modes_of(f.op)[f.mode]
    own = mode_of(f.op, (times + 1,)) if mode == "grad" else None if times else mode
    overload = OPERATORS[f.op].signature.complex
    if own and overload and not (own == "grad" and overload.is_holomorphic):
        return _variant(_RealOrComplex, f.op, own)
    return own and function(f.op, own)


@dynamo_constant
def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """The gradient of sum(f(...)) by the argument at `argnums`, or a tuple of those by several.

    It has that argument's shape and type, so dimensions along which it was broadcast are summed out. For an
    operator it is the derivative at each element, and one precompiled kernel: `grad(j0)(x)` is j0'(x).

    The gradient of a real result by z = x + iy is d/dx + i d/dy, as in PyTorch, so a step against it descends. For a
    complex result it is the derivative along the real axis: `grad(exp)(z)` is exp(z).
    """
    return _precompiled(f, argnums, "grad") or Gradient("grad", f, argnums)


@dynamo_constant
def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """A function that returns f(...), as it is and not summed, and `grad(f, argnums)(...)`. They share their work."""
    return Gradient("value_and_grad", f, argnums)


@dynamo_constant
def vjp(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Any:
    """The backward pass: `vjp(f)(*args, dy)` is the gradient of sum(dy * f(*args)).

    With several results, dy has one for each. For an operator it is one precompiled kernel: `vjp(j0)(x, dy)` is
    dy * j0'(x), and `vjp(tril)(a, dy, k)` is tril(dy, k). For a complex result the sum is of the real part of
    conj(dy) * f(*args), as in PyTorch.
    """
    return _precompiled(f, argnums, "vjp") or Gradient("vjp", f, argnums)


def _checked_axes(axes: Any, name: str) -> Any:
    if isinstance(axes, dict):
        return {key: _checked_axes(axis, name) for key, axis in axes.items()}
    if isinstance(axes, tuple | list):
        return tuple(_checked_axes(axis, name) for axis in axes)
    try:
        return None if axes is None else operator.index(axes)
    except TypeError:
        raise TypeError(f"{name} must be an integer, None, or a tuple of them, not {axes!r}") from None


class Mapped(Transformed):
    def __init__(self, f: Callable[..., Any], in_axes: Any, out_axes: Any) -> None:
        super().__init__("vmap", f)
        self._in_axes, self._out_axes = _checked_axes(in_axes, "in_axes"), _checked_axes(out_axes, "out_axes")

    def recorded(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, tree = trees.flatten((args, kwargs))
        axes = trees.spread_over((self._in_axes, 0), tree, "in_axes")
        # A Python number has no axis, and stays a number, which may be static.
        arrays = {i: x for i, x in enumerate(leaves) if type(x) not in (*NUMBERS, Number)}
        with _entered(recording, enter_batch, (tuple(axes[i] for i in arrays),), [*arrays.values()]) as entered:
            given = dict(zip(arrays, entered, strict=True))
            inner_args, inner_kwargs = trees.unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)])
            outputs, result_tree = trees.flatten(self._function(*inner_args, **inner_kwargs), opens_lists=True)
            out_axes = tuple(trees.spread_over(self._out_axes, result_tree, "out_axes"))
            return trees.unflatten(result_tree, recording.add_several(leave_batch, (out_axes,), outputs, len(outputs)))


@dynamo_constant
def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Any:
    """Map f over an axis of its arguments, in one launch.

    `in_axes` is that axis, or a tuple with one for each argument, where None leaves it whole. `out_axes` says likewise
    where the axis goes in the results.
    """
    return Mapped(f, in_axes, out_axes)


class _PartialDerivative(Composed):
    def __init__(self, op: str, multi_index: MultiIndex) -> None:
        self._op, self._multi_index = op, multi_index

    def __call__(self, *operands: Any) -> Any:
        results = [
            RECORDING.get().add(operations.partial_derivative, (self._op, self._multi_index, result), *operands)
            for result in range(len(OPERATORS[self._op].signature.results))
        ]
        return tuple(results) if len(results) > 1 else results[0]


@functools.cache
def partial_derivative(op: str, multi_index: MultiIndex) -> Callable[..., Any]:
    """A function of the operator's arrays that gives this derivative of each result, at each element.

    For a complex array, the multi-index has an entry for each part. What is not precompiled is compiled on first use.
    """
    is_complex = len(multi_index) > len(OPERATORS[op].signature.arrays)
    mode = Derivative(op, multi_index, is_complex=is_complex).mode
    return function(op, mode) if mode else Jitted(_PartialDerivative(op, multi_index), frozenset())
