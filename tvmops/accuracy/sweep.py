"""Every input of a type of up to 32 bits.

A float32 piece has up to 2**23 floats. It is cut into blocks of consecutive ones, so short that a polynomial through
eight values of the piece's interpolant holds across each. All blocks share one basis, so the reference at every float
is a matrix product. Far out, the cosine and the sine of the offset within a block are folded into that basis.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..abi.errors import TvmopsError
from ..ops import Elementwise
from ..scalar.formats import FORMATS, width
from ..tooling.libraries import Library
from .conventions import DERIVATIVES, mirror
from .exact import exact_reference
from .floats import from_bits, limits, to_bits, widened
from .judge import Judge
from .piecewise import Interpolant, Piece, PiecewiseReference, lagrange_basis
from .results import Result
from .ulp import local_size, ulp

_BLOCK = 1 << 12
_BLOCK_NODES = -np.cos(np.pi * (np.arange(8) + 0.5) / 8)
_FEWEST_BLOCKS = 32  # in a piece, for the blocks to be short enough
_CHUNK = 1 << 15  # floats at a time, so that the work stays in the cache
_PRODUCT_ROWS = 4  # so few that OpenBLAS starts no threads, which crawl on busy cores
_SLACK = 2.0**-44  # the blocks' uncertainty, relative to the piece's size
_EXPONENT_MASK = 0x7FF << 52


def _chunks(bits: range, dtype: str, sign: int = 1) -> Iterator[np.ndarray]:
    offset = FORMATS[dtype].sign_mask if sign < 0 else 0
    steps = np.arange(min(len(bits), _CHUNK), dtype=f"uint{width(dtype)}")
    for start in bits[::_CHUNK]:
        yield from_bits(steps[: bits.stop - start] + (offset + start), dtype)


def _block_references(
    interpolant: Interpolant, first: float, spacing: float, count: int, wanted: slice
) -> Iterator[np.ndarray]:
    """The wanted rows of the float64 reference at first + spacing * (0, 1, ... count - 1), a chunk at a time."""
    starts = first + spacing * np.arange(0, count, _BLOCK)
    nodes = np.add.outer(starts.astype(np.longdouble), spacing * _BLOCK * (_BLOCK_NODES + 1) / 2)
    weights = interpolant.parts(nodes.ravel()).clip(-1e300, 1e300).astype(np.float64).reshape(-1, 4, *nodes.shape)
    basis = np.ascontiguousarray(lagrange_basis(_BLOCK_NODES, np.arange(_BLOCK) * (2 / _BLOCK) - 1).T)
    if interpolant.oscillates:
        (p, q), cos, sin = weights, np.cos(starts)[:, None], np.sin(starts)[:, None]
        offsets = spacing * np.arange(_BLOCK)
        weights = np.concatenate([p * cos + q * sin, q * cos - p * sin], axis=-1)
        basis = np.concatenate([basis * np.cos(offsets), basis * np.sin(offsets)])
    weights = weights.reshape(4, len(starts), -1)[wanted]
    # One buffer serves all chunks, because fresh pages would cost more than the arithmetic.
    reference = np.zeros((4, _CHUNK))
    buffer = reference[wanted].reshape(-1, _PRODUCT_ROWS, _BLOCK)
    for rows in np.split(weights, count // _CHUNK, axis=1):
        np.matmul(rows.reshape(*buffer.shape[:2], -1), basis, out=buffer)
        yield reference


def _least(values: np.ndarray) -> float:
    """No magnitude among them is smaller."""
    return max(values.min(), -values.max(), 0.0)


class _Sweep:
    def __init__(self, operator: Elementwise, dtype: str, library: Library, derivatives: Sequence[int]) -> None:
        self.operator, self.dtype = operator, dtype
        self.reference = PiecewiseReference(operator, dtype)
        self.judges = [Judge(operator, dtype, derivative, library) for derivative in derivatives]
        self._derivatives = list(derivatives)
        self._mirror = mirror(operator)
        self._rng = np.random.default_rng(0)
        self._smallest_normal = limits(dtype).smallest_normal

    def specials(self) -> None:
        """Zero, each end of the domain, and the NaNs and numbers that lie past it."""
        form = FORMATS[self.dtype]
        for sign, end in (1, form.encode(np.inf)), (-1, form.encode(-self.operator.lowest)):
            for bits in range(1), range(end, end + 1), range(end + 1, form.sign_mask):
                for x in _chunks(bits, self.dtype, sign):
                    for judge in self.judges:
                        y = judge.run(x)
                        if bits.start <= end or not np.isnan(widened(y)).all():
                            judge.consider(x, y, self.reference(x))

    def piece(self, piece: Piece, sign: int) -> None:
        chunks = _chunks(piece.bits, self.dtype, sign)
        if piece.interpolant is None or piece.size is None or len(piece.bits) < _FEWEST_BLOCKS * _BLOCK:
            for x in chunks:
                self._chunk(x, self.reference(x), None)
            return
        first, second = (sign * widened(from_bits(piece.bits[:2], self.dtype))).tolist()
        wanted = slice(min(self._derivatives), max(self._derivatives) + 2)
        references = _block_references(piece.interpolant, first, second - first, len(piece.bits), wanted)
        spot_checked = self._rng.integers(len(piece.bits) // _CHUNK)
        for index, (x, reference) in enumerate(zip(chunks, references, strict=True)):
            if index == spot_checked:
                self._spot_check(x, reference, _SLACK * piece.size)
            self._chunk(x, reference, _SLACK * piece.size)

    def _spot_check(self, x: np.ndarray, reference: np.ndarray, slack: np.ndarray) -> None:
        at = [0, *self._rng.integers(x.size, size=3), -1]
        distances = abs(reference[:, at] - exact_reference(self.operator, x[at]))
        if not np.all(distances[self._derivatives] <= slack[self._derivatives, None]):
            raise TvmopsError(f"the fast reference for {self.operator.name} disagrees with Arb near {x[0]}")

    def _chunk(self, x: np.ndarray, reference: np.ndarray, slacks: np.ndarray | None) -> None:
        negated = from_bits(to_bits(x) | FORMATS[self.dtype].sign_mask, self.dtype)
        for judge in self.judges:
            y = judge.run(x)
            if slacks is None:
                judge.consider(x, y, reference)
            else:
                self._screen(judge, x, y, reference, float(slacks[judge.derivative]))
            if self._mirror is None:
                continue
            # A result that mirrors its positive twin has the same error.
            mirrored, factor = judge.run(negated), self._mirror[judge.derivative, 0]
            if not np.all(np.isnan(mirrored) if np.isnan(factor) else mirrored == (y if factor > 0 else -y)):
                judge.consider(negated, mirrored, reference * self._mirror)

    def _screen(self, judge: Judge, x: np.ndarray, y: np.ndarray, reference: np.ndarray, slack: float) -> None:
        """Pass on to the judge all but the results that are plainly no worse than the worst so far."""
        exact = reference[judge.derivative]
        if slack == np.inf:
            suspects, slack = np.flatnonzero(y != np.copysign(np.inf, exact[0])), 0.0
        else:
            distance = np.subtract(y, exact)
            np.abs(distance, out=distance)
            # Over most chunks the size hardly changes, and its least value clears them all at once.
            least = _least(exact)
            if judge.bound.local:
                least = max(least, min(1.0, abs(float(x[0]))) * _least(reference[judge.derivative + 1]))
            if distance.max() + slack <= judge.threshold * ulp(np.array(least - slack), self.dtype):
                return
            size = local_size(x, reference, judge.derivative) if judge.bound.local else abs(exact)
            size -= slack
            np.clip(size, self._smallest_normal, limits(self.dtype).largest, out=size)
            size.view(np.int64)[:] &= _EXPONENT_MASK
            size *= judge.threshold * 2.0 ** -FORMATS[self.dtype].fraction_bits
            size -= slack
            suspects = np.flatnonzero(~(distance <= size))
        if suspects.size and judge.threshold < np.inf:
            judge.consider(x[suspects], y[suspects], reference[:, suspects], slack)


@np.errstate(all="ignore")
def sweep(
    operator: Elementwise,
    dtype: str,
    library: Library,
    exponents: range | None = None,
    derivatives: Sequence[int] = DERIVATIVES,
) -> list[Result]:
    """The worst errors of these derivatives, over all inputs, or over some binades and the specials."""
    work = _Sweep(operator, dtype, library, derivatives)
    # Errors are largest around 1, and the sooner the worst is known, the fewer results need a close look.
    for exponent in sorted(exponents or work.reference.exponents, key=abs):
        for sign in (1, -1) if operator.symmetry == "none" else (1,):
            for piece in work.reference.pieces(exponent, sign):
                work.piece(piece, sign)
    work.specials()
    return [judge.result for judge in work.judges]
