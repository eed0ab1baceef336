"""Calls on numbers beside SciPy's: alone, and inside its integrator and its root finder."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tvmops

from ..ops import OPERATORS
from ..tooling.libraries import Library
from .timing import OWN, Contender, Row, take_turns

_REPEATS = 20  # of a lone call in one timed function, whose own call would otherwise count for a third of the time


def _work() -> Iterator[tuple[str, str, int]]:
    """An operator, an expression in which it is `f`, and how often to repeat that."""
    for op, operator in OPERATORS.items():
        signature = operator.signature
        if not signature.core_axes and len(signature.arrays) == 1 + bool(signature.orders):
            order = "" if not signature.orders else "3, " if signature.orders.are_whole else "2.3, "
            for x in ["1.5", "30.0"] + ["10 + 5j"] * bool(signature.complex):
                yield op, f"f({order}{x})", _REPEATS
    yield "j0", "quad(f, 0, 100, limit=200)", 1
    yield "j1", "quad(lambda x: x * f(x) ** 2, 0, 30)", 1
    yield "kv", "quad(lambda x: x * f(0.3, x), 1, 30)", 1
    yield "j0", "brentq(f, 2, 3)", 1
    yield "jv", "brentq(lambda x: f(2.3, x), 4, 7)", 1


def _repeated(work: str, repeats: int, names: dict[str, Any], f: Any) -> Callable[[], Any]:
    return eval(f"lambda: ({f'{work}, ' * repeats})", names | {"f": f})


def measure(ops: Sequence[str] | None, scipy: Library, rounds: int) -> Iterator[Row]:
    from scipy import integrate, optimize, special

    for op, work, repeats in _work():
        if (ops is None or op in ops) and hasattr(special, op):
            timed = functools.partial(_repeated, work, repeats, {"quad": integrate.quad, "brentq": optimize.brentq})
            calls = {OWN: timed(getattr(tvmops, op)), scipy.name: timed(getattr(special, op))}
            seconds = take_turns({who: Contender(scipy, call, 1) for who, call in calls.items()}, rounds)
            shown = work.replace("f(", f"{op}(").replace("(f,", f"({op},")
            yield {"call": shown, "seconds": {who: each / repeats for who, each in seconds.items()}}
