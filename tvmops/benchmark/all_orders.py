"""Tables of `all_orders`, beside the same function on an array of orders, and beside a recurrence in Numba."""

import functools
import importlib.util
from collections.abc import Iterator, Sequence

import numpy as np

import tvmops

from ..abi.tables import FUNCTIONS
from ..tooling.libraries import Library
from .timing import OWN, Contender, Row, take_turns

COLUMNS = 2000
_COUNT = 121


def _plain_recurrence(x: np.ndarray, count: int) -> np.ndarray:
    """Of spherical_yn, as a user would write it for Numba: a row at a time, which is quicker than by columns."""
    y = np.empty((count, x.size))
    y[0] = -np.cos(x) / x
    y[1] = (y[0] - np.sin(x)) / x
    for n in range(1, count - 1):
        for i in range(x.size):
            y[n + 1, i] = (2 * n + 1) / x[i] * y[n, i] - y[n - 1, i]
    return y


def measure(
    ops: Sequence[str] | None, sizes: Sequence[int], numpy: Library, threads: int, rounds: int
) -> Iterator[Row]:
    rng, orders = np.random.default_rng(0), np.arange(float(_COUNT))[:, None]
    for size in sizes:
        x, z = rng.uniform(0.1, 100, size), rng.uniform(0.1, 60, size) * np.exp(1j * rng.uniform(-np.pi, np.pi, size))
        for op in dict.fromkeys(FUNCTIONS[op] for op in ops or FUNCTIONS if op in FUNCTIONS):
            for points in (x, z):
                f = getattr(tvmops, op)
                calls = {
                    OWN: functools.partial(tvmops.all_orders(f, _COUNT), points),
                    "order by order": functools.partial(f, orders, points),
                }
                if op == "spherical_yn" and points is x and importlib.util.find_spec("numba"):
                    import numba

                    calls["Numba"] = functools.partial(numba.njit(_plain_recurrence), x, _COUNT)
                    calls["Numba"]()  # compiles it
                seconds = take_turns({who: Contender(numpy, call, threads) for who, call in calls.items()}, rounds)
                yield {"function": op, "dtype": str(points.dtype), "table": f"{_COUNT} x {size}", "seconds": seconds}
