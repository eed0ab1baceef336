"""What a call costs through a framework: beside the same call on NumPy arrays, and beside the framework's own."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..abi.errors import TvmopsError
from ..abi.kernels import Kernel
from ..scalar.formats import FLOATS
from ..tooling.libraries import Function, Library, own_function
from .cases import Case
from .timing import OWN, Contender, Row, take_turns

FORWARD, BOTH = "forward", "forward and backward"
_WORK = [(FORWARD, 8), (BOTH, 8), (FORWARD, 250_000), (BOTH, 1_000_000)]


def _both_in_pytorch(library: Library, function: Function, x: Any, dy: Any) -> Callable[[], Any] | None:
    x, grad = x.detach().requires_grad_(), library.module.autograd.grad
    return (lambda: grad(function(x), x, dy)) if function(x).requires_grad else None


def _both_in_jax(library: Library, function: Function, x: Any, dy: Any) -> Callable[[], Any]:
    jax = library.module

    @jax.jit
    def both(x: Any, dy: Any) -> Any:
        y, backward = jax.vjp(function, x)
        return y, *backward(dy)

    return lambda: jax.block_until_ready(both(x, dy))


BOTH_PASSES = {"PyTorch": _both_in_pytorch, "JAX": _both_in_jax}
"""By framework, what makes a call that takes a function forward and backward, or None if it has no gradient."""


def _contenders(library: Library, case: Case, work: str, threads: int) -> dict[str, Contender]:
    values = case.values()
    x, dy = library.send(values), library.send(values.copy())
    ours, theirs = own_function(case.kernel.op, "value"), library.forward(case.kernel.op)
    functions = {OWN: ours} | ({"own": theirs} if theirs and library.prepare(case.kernel.op, x) else {})
    calls = {
        name: library.bind(function, x) if work == FORWARD else BOTH_PASSES[library.name](library, function, x, dy)
        for name, function in functions.items()
    }
    contenders = {name: Contender(library, call, threads) for name, call in calls.items() if call}
    if work == FORWARD and library.device == "cpu":
        contenders["tvmops on NumPy"] = Contender(Library(), functools.partial(ours, values), threads)
    return contenders


def measure(kernels: Sequence[Kernel], libraries: Sequence[Library], threads: int, rounds: int) -> Iterator[Row]:
    frameworks = [library for library in libraries if library.name in BOTH_PASSES]
    values = (k for k in kernels if k.mode == "value" and k.dtype in FLOATS and not k.signature.core_axes)
    kernels = [k for k in values if "vjp" in k.signature.modes(k.dtype)]
    if not (frameworks and kernels):
        raise TvmopsError(f"--frameworks needs {' or '.join(BOTH_PASSES)}, and a function of one float argument")
    for library, kernel, (work, size) in itertools.product(frameworks, kernels, _WORK):
        contenders = _contenders(library, Case(kernel, (size,), "uniform", "contiguous"), work, threads)
        labels = {"framework": library.name, "op": kernel.op, "dtype": kernel.dtype, "work": work, "size": size}
        yield labels | {"seconds": take_turns(contenders, rounds)}
