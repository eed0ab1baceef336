"""Whole functions under `tvmops.jit`, with their gradients: beside `jax.jit`, and beside NumPy with SciPy."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tvmops

from ..accuracy.floats import rounded
from ..tooling.libraries import Library
from .timing import OWN, Contender, Row, take_turns

VALUE, BOTH = "value", "value and gradient"


# Each is written for a namespace `m`. Its gradient is by the parameters, as in a fit.


def rician(m: Any, x: Any, nu: Any, sigma: Any) -> Any:
    z = x * nu / sigma**2
    return m.sum(m.log(x / sigma**2 * m.i0e(z)) - (x - nu) ** 2 / (2 * sigma**2))


def kaiser(m: Any, x: Any, beta: Any) -> Any:
    return m.i0(beta * m.sqrt(1 - x * x)) / m.i0(beta)


def airy(m: Any, x: Any, scale: Any) -> Any:
    return (2 * m.j1(scale * x) / (scale * x)) ** 2


# NumPy has no gradients, so it gets them as someone would work them out, sharing what they can with the value.


def _rician_by_hand(m: Any, x: Any, nu: Any, sigma: Any) -> Any:
    variance, gap = sigma**2, x - nu
    z = x * (nu / variance)
    scaled, squares = m.i0e(z), gap * gap
    excess = m.i1e(z) / scaled - 1
    value = m.sum(m.log(x * scaled / variance) - squares / (2 * variance))
    return value, (m.sum(x * excess + gap) / variance, m.sum(squares / variance - 2 * z * excess - 2) / sigma)


def _kaiser_by_hand(m: Any, x: Any, beta: Any) -> Any:
    root, norm = m.sqrt(1 - x * x), float(m.i0(beta))
    value = m.i0(beta * root) / norm
    return value, ((m.sum(root * m.i1(beta * root)) - m.sum(value) * float(m.i1(beta))) / norm,)


def _airy_by_hand(m: Any, x: Any, scale: Any) -> Any:
    z = scale * x
    amplitude = 2 * m.j1(z) / z
    return amplitude**2, (4 * m.sum(amplitude * (m.j0(z) - amplitude)) / scale,)


class Example(NamedTuple):
    function: Callable[..., Any]
    by_hand: Callable[..., Any]
    span: tuple[float, float]
    """x is uniform in it."""
    parameters: tuple[float, ...]
    special: str
    """The special function that a peer must have."""
    is_closed: bool = True
    """Whether it reads only its arguments, so that `jit` traces it once."""


EXAMPLES = {
    "Rician": Example(rician, _rician_by_hand, (0.05, 8), (2.5, 1.2), "i0e"),
    "Kaiser": Example(kaiser, _kaiser_by_hand, (-0.999, 0.999), (8.6,), "i0"),
    "Airy": Example(airy, _airy_by_hand, (0.01, 10), (2.3,), "j1"),
}
EXAMPLES["Rician, not closed"] = EXAMPLES["Rician"]._replace(is_closed=False)


def _namespace(arrays: Any, special: Any) -> Any:
    return SimpleNamespace(**vars(special) | {"sum": arrays.sum, "log": arrays.log, "sqrt": arrays.sqrt})


def peer_call(peer: Library, example: Example, work: str, x: np.ndarray) -> Callable[[], Any] | None:
    if peer.name == "SciPy":
        function = example.function if work == VALUE else example.by_hand
        return functools.partial(function, _namespace(np, peer.module.special), x, *example.parameters)
    if peer.name != "JAX" or not hasattr(peer.module.scipy.special, example.special):
        return None
    jax = peer.module
    function = functools.partial(example.function, _namespace(jax.numpy, jax.scipy.special))

    def both(x: Any, *parameters: Any) -> Any:
        value, backward = jax.vjp(functools.partial(function, x), *parameters)
        return value, backward(jax.numpy.ones_like(value))

    jitted = jax.jit(function if work == VALUE else both)
    arguments = [peer.send(np.asarray(value, x.dtype)) for value in (x, *example.parameters)]
    return lambda: jax.block_until_ready(jitted(*arguments))


class Model:
    """It reads an attribute, so `jit` runs its Python at every call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def own_call(example: Example, work: str, x: Any) -> Callable[[], Any]:
    function: Any = functools.partial(example.function, tvmops)
    function = function if example.is_closed else Model(function)
    by = tuple(range(1, 1 + len(example.parameters)))
    return functools.partial(
        tvmops.jit(function if work == VALUE else tvmops.value_and_grad(function, by)), x, *example.parameters
    )


def measure(
    dtypes: Sequence[str], sizes: Sequence[int], carrier: Library, peers: Sequence[Library], threads: int, rounds: int
) -> Iterator[Row]:
    for (name, example), dtype, work, size in itertools.product(EXAMPLES.items(), dtypes, (VALUE, BOTH), sizes):
        low, high = example.span
        x = rounded(np.random.default_rng(0).uniform(low, high, size), dtype)
        contenders = {OWN: Contender(carrier, own_call(example, work, carrier.send(x)), threads)}
        for peer in peers:
            if peer.supports(dtype) and (call := peer_call(peer, example, work, x)):
                contenders[peer.name] = Contender(peer, call, threads)
        yield {"function": name, "dtype": dtype, "work": work, "size": size, "seconds": take_turns(contenders, rounds)}
