"""Where kernels tend to go wrong: zeros, thresholds of overflow and underflow, and changes of method."""

import functools
import itertools
import math

import numpy as np

from ..ops import Elementwise
from ..scalar.formats import FORMATS
from .conventions import DERIVATIVES
from .exact import exact_reference
from .floats import from_bits, limits, rounded, to_bits, widened

_SCAN = (2.0**-4, 0.5, 1.0, 2.0, 4.0, 8.0)
_NEAR_SEEDS = np.arange(1.0, 100.0, 2.0)
_FAR_SEEDS = np.geomspace(100.0, 2.0**52, 48)


@functools.cache
@np.errstate(all="ignore")  # a seed may run off to the origin, and is then dropped
def _oscillation_zeros(operator: Elementwise) -> np.ndarray:
    """The first zeros of the function and of its derivatives, and a thinning selection of later ones."""
    zeros = []
    for derivative in DERIVATIVES:
        x = np.concatenate([_NEAR_SEEDS, _FAR_SEEDS])
        moving = np.ones(x.size, bool)
        for _ in range(8):
            reference = exact_reference(operator, x[moving])
            # Unlike Newton's step, this one lands on a zero of a sinusoid from anywhere.
            stepped = abs(x[moving] - np.arctan(reference[derivative] / reference[derivative + 1]).astype(np.float64))
            x[moving], moving[moving.copy()] = stepped, stepped != x[moving]
        zeros.append(x[~moving])
    return np.concatenate(zeros)


def _crossings(operator: Elementwise, dtype: str, sign: int) -> list[int]:
    """The bits of each |x| where the value or a derivative changes sign, overflows, turns subnormal or vanishes."""
    limit = limits(dtype)
    levels = np.array([np.longdouble(limit.smallest) / 2, limit.smallest_normal, limit.largest])

    @functools.cache
    def regime(bits: int) -> tuple[int, ...]:
        values = exact_reference(operator, sign * widened(from_bits([bits], dtype)))[:-1, 0]
        signs = [] if operator.oscillates else (values < 0).tolist()
        return (*np.searchsorted(levels, abs(values)).tolist(), *signs)

    def between(low: int, high: int) -> list[int]:
        if regime(low) == regime(high):
            return []
        middle = (low + high) // 2
        return [high] if middle == low else between(low, middle) + between(middle, high)

    # An oscillating function has countless tiny values later on.
    last = FORMATS[dtype].encode(0.5) if operator.oscillates else limit.infinity_bits - 1
    scan = [1, *(bits for bits in map(FORMATS[dtype].encode, _SCAN) if bits < last), last]
    return [bits for low, high in itertools.pairwise(scan) for bits in between(low, high)]


@functools.cache
def landmarks(operator: Elementwise, dtype: str) -> dict[str, np.ndarray]:
    """The bits of the landmarks' magnitudes, by kind. No kind is empty."""
    limit = limits(dtype)

    def bits_in_range(sizes: np.ndarray) -> np.ndarray:
        return to_bits(rounded(sizes[(sizes >= limit.smallest) & (sizes <= limit.largest)], dtype))

    signs = (1, -1) if operator.symmetry == "none" else (1,)
    edges = np.abs([*operator.edges, operator.lowest, 1.0, limit.smallest, limit.smallest_normal, limit.largest])
    zeros = _oscillation_zeros(operator) if operator.oscillates else np.empty(0)
    found = {
        "edges": bits_in_range(edges),
        "thresholds": np.array([bits for sign in signs for bits in _crossings(operator, dtype, sign)]),
        "zeros": bits_in_range(zeros[zeros < math.ldexp(1.0, FORMATS[dtype].precision)]),
    }
    return {kind: np.unique(bits.astype(np.int64)) for kind, bits in found.items() if bits.size}
