"""The array libraries that tvmops is compared with: how to move arrays in and out, and what each calls an operator."""

import functools
import importlib
import importlib.util
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..abi.dtypes import dtype_named
from ..abi.errors import TvmopsError
from ..api.operators import function as _function

Function = Callable[..., Any]


def own_function(op: str, mode: str) -> Function:
    """The call that runs a kernel."""
    return _function(op, mode)


def _unless_refused(make: Callable[[], Callable[[], Any] | None]) -> Callable[[], Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            if (call := make()) is not None:
                call()
    except (TypeError, NotImplementedError):  # how they all refuse a dtype
        return None
    return call


def _first_of(modules: Sequence[str], names: Sequence[str]) -> Function | None:
    found = (getattr(importlib.import_module(module), name, None) for module in modules for name in names)
    return next(filter(None, found), None)


class Library:
    """NumPy, and what the others inherit."""

    name = "NumPy"
    package = "numpy"
    namespaces: tuple[str, ...] = ("numpy",)
    has_strides = True

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.module: Any = importlib.import_module(self.package)

    def is_usable(self) -> bool:
        return self.device == "cpu"

    def holds(self, dtype: str) -> bool:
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
        if op == "rsqrt" and self.package == "numpy":
            return lambda x: 1 / np.sqrt(x)
        return _first_of(self.namespaces, [op])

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

    def derivative(self, op: str, orders: tuple[int, ...]) -> Function | None:
        """The nearest equivalent of a derivative at each element, taken so many times by each argument."""
        return None if any(orders) else self.forward(op)

    def prepare_derivative(self, op: str, orders: tuple[int, ...], *arguments: Any) -> Callable[[], Any] | None:
        function = self.derivative(op, orders)
        return function and _unless_refused(lambda: self.bind(function, *arguments))

    def seconds(self, work: Callable[[], Any]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


class SciPy(Library):
    name = "SciPy"
    package = "scipy"
    namespaces = ("scipy.special",)

    def derivative(self, op: str, orders: tuple[int, ...]) -> Function | None:
        from scipy import special

        if len(orders) == 1 or orders[0]:
            return None
        if orders[1]:
            if op.startswith("spherical") and orders[1] == 1:
                return functools.partial(getattr(special, op), derivative=True)
            found = getattr(special, {"jn": "jv", "yn": "yv"}.get(op, op) + "p", None)
            return found and functools.partial(found, n=orders[1])
        if op == "iv_ratio":
            return lambda v, x: special.ive(v + 1, x) / special.ive(v, x)
        # The logarithms are set against the scaled forms alone, which spares SciPy a pass.
        return self.forward({"log_iv": "ive", "log_kv": "kve"}.get(op, op))


class PyTorch(Library):
    name = "PyTorch"
    package = "torch"
    namespaces = ("torch.special", "torch")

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

    def forward(self, op: str) -> Function | None:
        scaled = [f"scaled_modified_bessel_{op.removesuffix('e')}"] if op.endswith("e") else []
        return _first_of(self.namespaces, [op, f"bessel_{op}", f"modified_bessel_{op}", *scaled])

    def backward(self, forward: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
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
    namespaces = ("jax.scipy.special", "jax.numpy", "jax.lax", "jax.nn")
    has_strides = False

    def is_usable(self) -> bool:
        self.module.config.update("jax_enable_x64", True)
        return self.device == "cpu" or self.module.default_backend() == "gpu"

    def send(self, x: np.ndarray) -> Any:
        return self.module.device_put(x, self.module.devices(self.device)[0])

    def backward(self, forward: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
        return self.bind(lambda x, dy: self.module.vjp(forward, x)[1](dy)[0], x, dy)

    def bind(self, function: Function, *arrays: Any) -> Callable[[], Any]:
        jitted = self.module.jit(function)
        return lambda: jitted(*arrays).block_until_ready()

    def derivative(self, op: str, orders: tuple[int, ...]) -> Function | None:
        function = self.forward(op)
        for position in (position for position, times in enumerate(orders) for _ in range(times)):
            function = function and self.module.grad(lambda *xs, f=function: f(*xs).sum(), position)
        return function


class CuPy(Library):
    name = "CuPy"
    package = "cupy"
    namespaces = ("cupyx.scipy.special", "cupy")

    def is_usable(self) -> bool:
        return self.device == "cuda" and self.module.is_available()

    def holds(self, dtype: str) -> bool:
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
