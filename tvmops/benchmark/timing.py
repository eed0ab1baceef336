"""Timing tvmops, a copy and the peers on one case, in turns, so that all meet the same machine."""

import functools
import gc
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.threads import set_num_threads
from ..tooling.libraries import Library, own_function
from .cases import Case

OWN, SERIAL, COPY = "tvmops", "tvmops, 1 thread", "copy"
_TURN_SECONDS = 0.002  # long beside the clock's step and a GPU's launch

Row = dict[str, Any]
"""What a suite gives for one case: its labels, and under "seconds" the time of one call for each contender."""


@dataclass
class Measurement:
    case: Case
    seconds: dict[str, float]
    """Of one call, for each contender."""

    @property
    def fastest_peer(self) -> str | None:
        peers = (name for name in self.seconds if name not in (OWN, SERIAL, COPY))
        return min(peers, key=self.seconds.__getitem__, default=None)

    def lead_over(self, name: str | None) -> float | None:
        """How many times as fast as a contender tvmops is."""
        return self.seconds[name] / self.seconds[OWN] if name in self.seconds else None

    @property
    def lead(self) -> float | None:
        return self.lead_over(self.fastest_peer)

    def as_json(self) -> dict[str, Any]:
        case = self.case._asdict()
        kernel = case.pop("kernel")._asdict()
        return kernel | case | {"seconds": self.seconds, "fastest_peer": self.fastest_peer, "lead": self.lead}


@dataclass
class Contender:
    library: Library
    call: Callable[[], Any]
    threads: int
    calls: int = 1
    best: float = math.inf

    def _repeat(self) -> None:
        call = self.call
        for _ in itertools.repeat(None, self.calls):
            call()

    def take_turn(self) -> None:
        set_num_threads(self.threads)
        if self.best < _TURN_SECONDS:
            self.call()  # brings its arrays back into the cache, after the others' turns
        self.best = min(self.best, self.library.seconds(self._repeat) / self.calls)
        self.calls = math.ceil(_TURN_SECONDS / max(self.best, 1e-7))


def contenders_for(case: Case, carrier: Library, peers: Sequence[Library], threads: int) -> dict[str, Contender]:
    op, mode, dtype = case.kernel
    arguments = case.arguments()
    # A peer's backward pass stands in for both first derivatives of a function of one real array.
    by_backward_pass = mode in ("vjp", "grad") and "vjp" in case.kernel.signature.modes(dtype)
    dy = [np.ones_like(arguments[0])] if by_backward_pass else []

    def arrays(library: Library) -> list[Any]:
        return [case.laid_out(source, library) for source in (*arguments, *dy)]

    def equivalent(peer: Library) -> Callable[[], Any] | None:
        if by_backward_pass:
            return peer.prepare(op, *arrays(peer))
        if mode != "value" and not case.kernel.signature.overload(dtype).is_holomorphic:
            return None  # no library has a derivative by one part alone
        return peer.prepare_derivative(op, case.kernel.multi_index[: len(arguments)], *arrays(peer))

    inputs = arrays(carrier)
    own = functools.partial(own_function(op, mode), *inputs[: case.kernel.inputs])
    own()  # loads the kernel
    contenders = {OWN: Contender(carrier, own, threads)}
    if threads > 1 and carrier.device == "cpu":
        contenders[SERIAL] = Contender(carrier, own, 1)
    contenders[COPY] = Contender(carrier, functools.partial(carrier.copy(), inputs[len(arguments) - 1]), threads)
    for peer in peers:
        takes_part = peer.supports(dtype) and (peer.has_strides or case.layout == "contiguous")
        if takes_part and (call := equivalent(peer)):
            contenders[peer.name] = Contender(peer, call, threads)
    return contenders


def take_turns(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    """The best of `rounds` turns for each, after one that finds how many calls fill a turn."""
    gc.disable()
    try:
        for _, contender in itertools.product(range(rounds + 1), contenders.values()):
            contender.take_turn()
    finally:
        gc.enable()
    return {name: contender.best for name, contender in contenders.items()}


def measure(case: Case, carrier: Library, peers: Sequence[Library], threads: int, rounds: int) -> Measurement:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return Measurement(case, take_turns(contenders_for(case, carrier, peers, threads), rounds))
