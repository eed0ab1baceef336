"""A machine of a fleet, borrowed from TVM's RPC tracker. tvmops only connects: it never listens."""

import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import rpc

from ..abi.errors import TvmopsError
from ..runtime.identity import gpu_name
from . import timer
from .devices import Turn
from .worker import Candidate, Fleet

_CONNECT_SECONDS = 5
_TURN_MILLISECONDS = 2


def count_servers(fleet: Fleet) -> int:
    try:
        socket.create_connection((fleet.host, fleet.port), _CONNECT_SECONDS).close()  # TVM would retry for a minute
        summary = rpc.connect_tracker(fleet.host, fleet.port).summary()
    except (OSError, RuntimeError) as error:
        raise TvmopsError(f"no RPC tracker answers at {fleet.host}:{fleet.port}: {error}") from error
    keys = [server["key"].split(":")[1] for server in summary["server_info"]]
    if fleet.key not in keys:
        raise TvmopsError(f"the tracker has no server with the key {fleet.key!r}; its keys are {sorted(set(keys))}")
    return keys.count(fleet.key)


class Remote:
    def __init__(self, fleet: Fleet, device: str, seconds: float) -> None:
        """After `seconds` the server ends the session, and with it a candidate that hangs."""
        self.device = device
        self._session = rpc.connect_tracker(fleet.host, fleet.port).request(fleet.key, session_timeout=seconds)
        self._place = self._session.device(device)
        self._modules: dict[str, Any] = {}

    def gpu_name(self) -> str:
        if not self._place.exist:
            raise TvmopsError("the RPC server has no GPU, or its TVM was built without CUDA")
        return gpu_name(self._place.device_name, self._place.compute_version)

    def _module(self, candidate: Candidate) -> Any:
        if candidate.library not in self._modules:
            self._session.upload(candidate.library)
            self._modules[candidate.library] = self._session.load_module(Path(candidate.library).name)
        return self._modules[candidate.library]

    def send(self, x: np.ndarray) -> Any:
        return tvm.runtime.tensor(x, self._place)

    def fetch(self, x: Any) -> np.ndarray:
        return x.numpy()

    def run(self, candidate: Candidate, arguments: Sequence[Any]) -> None:
        self._module(candidate).get_function(candidate.symbol)(*arguments)

    def turn(self, candidate: Candidate, arguments: Sequence[Any]) -> Turn:
        """The server does the timing, so the network is not counted."""
        if self.device == "cuda":
            return timer.graph_turn(self._module(candidate), candidate.symbol, arguments)
        evaluate = self._module(candidate).time_evaluator(
            candidate.symbol, self._place, number=1, min_repeat_ms=_TURN_MILLISECONDS
        )
        return lambda: float(evaluate(*arguments).mean)
