"""A reference that is a thousand times faster than Arb, by interpolating Arb's values.

It shares nothing with the kernels' formulas. Each binade is halved until an interpolant agrees with Arb at its ends
and its middle, where the error of interpolation at Chebyshev points peaks. Far out, an oscillating function is
P(x) cos x + Q(x) sin x with smooth P and Q, which are its values where the cosine or the sine is 1.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from flint import arb, ctx

from ..ops import Elementwise
from .conventions import DERIVATIVES, with_conventions
from .exact import evaluate, long_doubles
from .floats import from_bits, limits, rounded, to_bits, widened
from .ulp import local_size

TOLERANCE = 2.0**-59
"""How far a piece may be from Arb, relative to its largest value."""

_NODES = -np.cos(np.pi * (np.arange(28) + 0.5) / 28)
_LARGEST_SPREAD = 20  # of the sizes within a piece, so that the tolerance is nearly a relative one
_ENVELOPES_FROM = 1024.0  # a binade then has enough periods to put a node close to every Chebyshev point


def lagrange_basis(nodes: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Each node's Lagrange polynomial at t, by the barycentric formula: shape (len(t), len(nodes))."""
    weights = 1 / (np.subtract.outer(nodes, nodes) + np.eye(nodes.size)).prod(axis=1)
    distances = np.subtract.outer(t, nodes)
    distances[distances == 0] = 1e-100
    terms = weights / distances
    return terms / terms.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Interpolant:
    centre: float
    radius: float
    nodes: np.ndarray
    values: np.ndarray
    """Shape (parts, 4, nodes). The one part is the function; two are P and Q."""

    @property
    def oscillates(self) -> bool:
        return len(self.values) == 2

    def parts(self, x: np.ndarray) -> np.ndarray:
        t = (x.astype(np.longdouble) - self.centre) / self.radius
        return np.stack(
            [lagrange_basis(nodes, t).dot(part.T).T for nodes, part in zip(self.nodes, self.values, strict=True)]
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        parts, x = self.parts(x), x.astype(np.longdouble)
        return parts[0] * np.cos(x) + parts[1] * np.sin(x) if self.oscillates else parts[0]


@dataclass(frozen=True)
class Piece:
    """A run of floats of one sign and one spacing, by the bits of their magnitudes."""

    bits: range
    interpolant: Interpolant | None
    """None where there are so few floats that Arb itself is quicker."""
    size: np.ndarray | None = None
    """For the value and two derivatives, what errors are relative to. Infinite where every result overflows."""


class PiecewiseReference:
    """Call it with any floats of its type. A binade is fitted when first needed."""

    def __init__(self, operator: Elementwise, dtype: str) -> None:
        self.operator, self.dtype = operator, dtype
        self._limits = limits(dtype)
        self._binades: dict[tuple[int, int], list[Piece]] = {}

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return with_conventions(self.operator, x, self._at_sorted)

    @property
    def exponents(self) -> range:
        return range(math.frexp(self._limits.smallest)[1], math.frexp(self._limits.largest)[1] + 1)

    def pieces(self, exponent: int, sign: int) -> list[Piece]:
        """Those that cover 2**(exponent - 1) <= sign * x < 2**exponent, as far as the domain goes."""
        if (exponent, sign) not in self._binades:
            end = -self.operator.lowest if sign < 0 else np.inf
            with np.errstate(over="ignore"):
                start, stop = to_bits(rounded(np.ldexp([0.5, 1.0], exponent).clip(max=end), self.dtype)).tolist()
            self._binades[exponent, sign] = list(self._cover(range(start, stop), sign))
        return self._binades[exponent, sign]

    def _at_sorted(self, x: np.ndarray) -> np.ndarray:
        reference = np.empty((4, x.size), np.longdouble)
        for sign in (1, -1):
            where = np.flatnonzero(sign * x > 0)[::sign]
            bits = to_bits(rounded(abs(x[where]), self.dtype)).astype(np.int64)
            for exponent in np.unique(np.frexp(x[where])[1]).tolist():
                for piece in self.pieces(exponent, sign):
                    inside = where[slice(*np.searchsorted(bits, [piece.bits.start, piece.bits.stop]))]
                    if piece.interpolant is None:
                        reference[:, inside] = evaluate(self.operator, x[inside].tolist())
                    elif inside.size:
                        reference[:, inside] = piece.interpolant(x[inside])
        return reference

    def _cover(self, bits: range, sign: int) -> Iterator[Piece]:
        if len(bits) <= 2 * _NODES.size + 8:
            yield Piece(bits, None)
        elif piece := self._fit(bits, sign):
            yield piece
        else:
            yield from self._cover(bits[: len(bits) // 2], sign)
            yield from self._cover(bits[len(bits) // 2 :], sign)

    def _fit(self, bits: range, sign: int) -> Piece | None:
        probes = sign * widened(from_bits([bits[0], bits[len(bits) // 2], bits[-1]], self.dtype))
        centre, radius = float(probes[1]), float(abs(probes[1] - probes[0]))
        envelopes = self.operator.oscillates and abs(probes[0]) >= _ENVELOPES_FROM
        if self.operator.oscillates and not envelopes and radius > 4:
            return None

        exact = evaluate(self.operator, probes.tolist())
        sizes = np.stack([local_size(probes, exact, derivative) for derivative in DERIVATIVES]).clip(
            min=self._limits.smallest_normal
        )
        beyond = 4 * np.longdouble(self._limits.largest)
        overflows = np.append(abs(exact[:-1]).min(axis=1) > beyond, False)
        if np.any(~overflows[:-1] & (sizes.max(axis=1) > _LARGEST_SPREAD * sizes.min(axis=1))):
            return None

        # Where nothing is in range, as over most of the range of an exponential, the nodes would add nothing.
        vanishes = abs(exact[:-1]).max(axis=1) < TOLERANCE * np.longdouble(self._limits.smallest_normal)
        if np.all(overflows[:-1] | vanishes):
            nodes, values = np.zeros((1, 1), np.longdouble), exact[None, :, 1:2].clip(-beyond, beyond)
        else:
            nodes, values = self._at_nodes(centre, radius, (0, 1) if envelopes else (None,))
            values[:, overflows] = np.copysign(beyond, exact[overflows, :1])
        interpolant = Interpolant(centre, radius, nodes, values)
        size = np.where(overflows[:-1], np.inf, sizes.max(axis=1))
        agrees = abs(interpolant(probes) - exact)[:-1].max(axis=1) <= TOLERANCE * size
        return Piece(bits, interpolant, size) if agrees.all() else None

    def _at_nodes(
        self, centre: float, radius: float, quarters: tuple[int | None, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nodes in [-1, 1] and values. Given a quarter, each node moves to where x is that many right angles."""
        nodes, values = [], []
        for quarter in quarters:
            with ctx.workprec(128 + max(0, math.frexp(centre)[1])):
                points = [arb(centre) + arb(radius) * node for node in _NODES.tolist()]
                if quarter is not None:
                    turn = 2 * arb.pi()
                    points = [(((x / turn).mid().floor() + quarter / 4) * turn).mid() for x in points]
                nodes.append(long_doubles((x - centre) / radius for x in points))
            values.append(evaluate(self.operator, points))
        return np.stack(nodes), np.stack(values)
