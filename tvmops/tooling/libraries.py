"""The array libraries that tvmops is compared with: how to move arrays in and out, and what each calls an operator."""

import functools
import importlib.util
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.errors import TvmopsError
from ..api import operators

Function = Callable[..., Any]


def own_function(op: str, mode: str) -> Function:
    """The call that runs a kernel."""
    return operators.function(op, mode)


def _unless_refused(make: Callable[[], Callable[[], Any] | None]) -> Callable[[], Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            if (call := make()) is not None:
                call()
    except (TypeError, RuntimeError):  # how they refuse a dtype
        return None
    return call


_COMPOSED: dict[str, tuple[list[str], Function]] = {
    "rsqrt": (["sqrt"], lambda sqrt, x: 1 / sqrt(x)),
    "sincos": (["sin", "cos"], lambda sin, cos, x: (sin(x), cos(x))),
    "jinc": (["j1"], lambda j1, x: 2 * j1(x) / x),
    "iv_ratio": (["ive"], lambda ive, v, x: ive(v + 1, x) / ive(v, x)),
    "iv_ratio_c": (["ive"], lambda ive, v, x: 1 - ive(v + 1, x) / ive(v, x)),
}
"""What a user would write where a library lacks an operator: the functions that it needs, and the expression."""


class Library:
    """NumPy, and what the others inherit."""

    name = "NumPy"
    package = "numpy"
    has_strides = True

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.module = self._import()

    def _import(self) -> Any:
        return np

    def _namespaces(self) -> list[Any]:
        """Where to look for an operator."""
        return [np]

    def is_usable(self) -> bool:
        return self.device == "cpu"

    def supports(self, dtype: str) -> bool:
        return True

    def limit_threads(self, count: int) -> None:
        """NumPy's and SciPy's elementwise functions use one."""

    def gpu_name(self) -> str | None:
        return None

    def send(self, x: np.ndarray) -> Any:
        return x

    def fetch(self, x: Any) -> np.ndarray:
        return np.asarray(x)

    def copy(self) -> Function:
        return self.module.copy

    def forward(self, op: str) -> Function | None:
        found = (getattr(namespace, name, None) for namespace in self._namespaces() for name in self._names(op))
        if (function := next(filter(None, found), None)) or op not in _COMPOSED:
            return function
        names, expression = _COMPOSED[op]
        parts = list(map(self.forward, names))
        return functools.partial(expression, *parts) if all(parts) else None

    def _names(self, op: str) -> list[str]:
        return [op]

    def backward(self, forward: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
        return None

    def bind(self, function: Function, *arrays: Any) -> Callable[[], Any]:
        return functools.partial(function, *arrays)

    def prepare(self, op: str, x: Any, dy: Any = None) -> Callable[[], Any] | None:
        """A call of the operator, or of its backward pass if dy is given. None if the library has no such thing."""
        forward = self.forward(op)
        if forward is None:
            return None
        return _unless_refused(lambda: self.bind(forward, x) if dy is None else self.backward(forward, x, dy))

    def derivative(self, op: str, multi_index: tuple[int, ...]) -> Function | None:
        """The nearest equivalent of a derivative at each element, taken so many times by each argument."""
        return None if any(multi_index) else self.forward(op)

    def prepare_derivative(self, op: str, multi_index: tuple[int, ...], *arguments: Any) -> Callable[[], Any] | None:
        function = self.derivative(op, multi_index)
        return function and _unless_refused(lambda: self.bind(function, *arguments))

    def seconds(self, work: Callable[[], Any]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


class SciPy(Library):
    name = "SciPy"
    package = "scipy"

    def _import(self) -> Any:
        import scipy.special

        return scipy

    def _namespaces(self) -> list[Any]:
        return [self.module.special]

    def _names(self, op: str) -> list[str]:
        """The logarithms are set against the scaled forms alone, which spares SciPy a pass."""
        return [{"log_iv": "ive", "log_kv": "kve"}.get(op, op)]

    def derivative(self, op: str, multi_index: tuple[int, ...]) -> Function | None:
        *by_others, times = multi_index
        if any(by_others) or not (function := self.forward(op)):
            return None
        if not times:
            return function
        if op.startswith("spherical"):
            return functools.partial(function, derivative=True) if times == 1 else None
        found = self.forward({"jn": "jv", "yn": "yv", "hankel1": "h1v", "hankel2": "h2v"}.get(op, op) + "p")
        return found and functools.partial(found, n=times)


class PyTorch(Library):
    name = "PyTorch"
    package = "torch"

    def _import(self) -> Any:
        import torch

        return torch

    def _namespaces(self) -> list[Any]:
        return [self.module.special, self.module]

    def is_usable(self) -> bool:
        return self.device == "cpu" or self.module.cuda.is_available()

    def limit_threads(self, count: int) -> None:
        self.module.set_num_threads(count)

    def gpu_name(self) -> str | None:
        return self.module.cuda.get_device_name() if self.device == "cuda" else None

    def send(self, x: np.ndarray) -> Any:
        # As bytes, because `from_numpy` does not know bfloat16.
        return self.module.from_numpy(x.view(np.uint8)).to(self.device).view(getattr(self.module, x.dtype.name))

    def fetch(self, x: Any) -> np.ndarray:
        data = x.detach().contiguous().view(self.module.uint8).cpu().numpy()
        return data.view(dtype_named(str(x.dtype).removeprefix("torch.")))

    def copy(self) -> Function:
        return self.module.clone

    def _names(self, op: str) -> list[str]:
        scaled = [f"scaled_modified_bessel_{op.removesuffix('e')}"] if op.endswith("e") else []
        return [op, f"bessel_{op}", f"modified_bessel_{op}", *scaled]

    def backward(self, forward: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
        if isinstance(forward, functools.partial):  # composed: a part with no gradient would count as a constant
            return None
        x = x.detach().requires_grad_()
        y = forward(x)
        grad = self.module.autograd.grad
        return (lambda: grad(y, x, dy, retain_graph=True)[0]) if y.requires_grad else None

    def seconds(self, work: Callable[[], Any]) -> float:
        if self.device == "cpu":
            return super().seconds(work)
        start, end = (self.module.cuda.Event(enable_timing=True) for _ in range(2))
        _between_events(start, work, end)
        return start.elapsed_time(end) / 1e3


class Jax(Library):
    name = "JAX"
    package = "jax"
    has_strides = False

    def _import(self) -> Any:
        import jax.scipy.special

        return jax

    def _namespaces(self) -> list[Any]:
        return [self.module.scipy.special, self.module.numpy, self.module.lax, self.module.nn]

    def is_usable(self) -> bool:
        self.module.config.update("jax_enable_x64", True)
        return self.device == "cpu" or self.module.default_backend() == "gpu"

    def send(self, x: np.ndarray) -> Any:
        return self.module.device_put(x, self.module.devices(self.device)[0])

    def backward(self, forward: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
        return self.bind(lambda x, dy: self.module.vjp(forward, x)[1](dy)[0], x, dy)

    def bind(self, function: Function, *arrays: Any) -> Callable[[], Any]:
        jitted = self.module.jit(function)
        if isinstance(self.module.eval_shape(jitted, *arrays), tuple):
            return lambda: self.module.block_until_ready(jitted(*arrays))
        return lambda: jitted(*arrays).block_until_ready()  # the method costs less

    def derivative(self, op: str, multi_index: tuple[int, ...]) -> Function | None:
        function = self.forward(op)
        for position in (position for position, times in enumerate(multi_index) for _ in range(times)):
            function = function and self.module.grad(lambda *xs, f=function: self.module.numpy.sum(f(*xs)), position)
        return function


class CuPy(Library):
    name = "CuPy"
    package = "cupy"

    def _import(self) -> Any:
        import cupy

        return cupy

    def _namespaces(self) -> list[Any]:
        import cupyx.scipy.special

        return [cupyx.scipy.special, self.module]

    def is_usable(self) -> bool:
        return self.device == "cuda" and self.module.is_available()

    def supports(self, dtype: str) -> bool:
        return dtype != "bfloat16"

    def gpu_name(self) -> str | None:
        runtime = self.module.cuda.runtime
        return runtime.getDeviceProperties(runtime.getDevice())["name"].decode()

    def send(self, x: np.ndarray) -> Any:
        return self.module.asarray(x)

    def fetch(self, x: Any) -> np.ndarray:
        return self.module.asnumpy(x)

    def seconds(self, work: Callable[[], Any]) -> float:
        start, end = self.module.cuda.Event(), self.module.cuda.Event()
        _between_events(start, work, end)
        return self.module.cuda.get_elapsed_time(start, end) / 1e3


def _between_events(start: Any, work: Callable[[], Any], end: Any) -> None:
    start.record()
    work()
    end.record()
    end.synchronize()


PEERS = {library.name.lower(): library for library in (Library, SciPy, PyTorch, Jax, CuPy)}


def installed(device: str, names: Sequence[str] = tuple(PEERS)) -> list[Library]:
    libraries = (PEERS[name](device) for name in names if importlib.util.find_spec(PEERS[name].package))
    return [library for library in libraries if library.is_usable()]


def carrier(device: str) -> Library:
    """The library whose arrays are passed to tvmops."""
    for name in ["numpy"] if device == "cpu" else ["pytorch", "cupy"]:
        for library in installed(device, [name]):
            return library
    raise TvmopsError("--target cuda needs a GPU, and PyTorch with CUDA or CuPy to hold arrays on it")
