"""Other libraries' errors in the same measure, on the inputs where they are at their best."""

from collections.abc import Sequence

import numpy as np

from ..ops import Elementwise
from ..tooling.libraries import Library
from .exact import exact_reference
from .floats import rounded, widened
from .samples import generator
from .ulp import ulp_errors

POINTS = 2000
RANGE = (0, 30)


@np.errstate(all="ignore")
def peer_errors(operator: Elementwise, dtype: str, peers: Sequence[Library]) -> list[dict[str, float]]:
    """For the value and for the derivative, the worst error of each peer that has it."""
    rng = generator(operator, dtype, 0)
    signs = rng.choice([-1, 1], POINTS) if operator.symmetry == "none" else 1
    x = rounded(rng.uniform(*RANGE, POINTS) * signs, dtype)
    reference = exact_reference(operator, x)
    worst: list[dict[str, float]] = [{}, {}]
    for peer in (peer for peer in peers if peer.supports(dtype)):
        for derivative, dy in enumerate([None, peer.send(np.ones_like(x))]):
            if call := peer.prepare(operator.name, peer.send(x), dy):
                y = rounded(widened(peer.fetch(call())), dtype)
                worst[derivative][peer.name] = float(ulp_errors(operator, derivative, x, y, reference).max())
    return worst
