"""The Bessel family beside SciPy, called as a user who moves over from it would call them."""

import itertools
from collections.abc import Iterator, Sequence

import tvmops

from ..abi.kernels import Kernel, catalogue
from ..tooling.libraries import Library
from .cases import Case
from .timing import OWN, Contender, Row, take_turns

SIZE = 20_000
_REAL = dict.fromkeys(("jv", "yv", "airy", "gammaln", "digamma"), "uniform") | {"hankel1": "order-0"}
_ZEROS = ("jn_zeros", "yn_zeros", "jnp_zeros", "ynp_zeros")


def _work() -> list[tuple[str, str, str]]:
    """A function's name, its type and its inputs."""
    of_an_order = (k.op for k in catalogue(dtypes=["complex128"]) if k.takes_order and k.mode == "value")
    of_complex = (op for op in of_an_order if op not in ("jn", "yn"))  # in SciPy these add nothing to jv and yv
    rows = [(op, "complex128", inputs) for op in of_complex for inputs in ("uniform", "order-0", "order-1")]
    rows += [(op, "float64", inputs) for op, inputs in _REAL.items()]
    return rows + [(name, "float64", "order-1") for name in _ZEROS]


def measure(
    ops: Sequence[str] | None, sizes: Sequence[int], scipy: Library, threads: int, rounds: int
) -> Iterator[Row]:
    """The operator `jn_zero` selects the list `jn_zeros`, and so on."""
    for size, (name, dtype, inputs) in itertools.product(sizes, _work()):
        if ops is None or name.removesuffix("s") in ops:
            case = Case(Kernel(name, "value", dtype), (size,), inputs, "contiguous")
            arguments = [1, size] if name in _ZEROS else case.arguments()
            functions = {OWN: getattr(tvmops, name), scipy.name: scipy.forward(name)}
            contenders = {
                who: Contender(scipy, scipy.bind(f, *arguments), threads) for who, f in functions.items() if f
            }
            seconds = take_turns(contenders, rounds)
            yield {"function": name, "dtype": dtype, "inputs": inputs, "size": size, "seconds": seconds}
