"""Seeded inputs that cover the whole range of a type, and aim at the landmarks of a function of one variable."""

import zlib

import numpy as np

from ..abi.dtypes import dtype_named
from ..ops import Elementwise, Operator
from ..scalar.formats import FORMATS
from .floats import from_bits, limits, rounded, to_bits
from .landmarks import landmarks

# The kernels work on |x| unless there is no symmetry, so few points are spent on the other half.
_NEGATIVE_SHARE = {"none": 0.5, "even": 0.15, "odd": 0.15, "undefined": 0.05}


def generator(operator: Operator, dtype: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(f"{operator.name} {dtype}".encode())])


def special_inputs(dtype: str) -> np.ndarray:
    limit = limits(dtype)
    sizes = np.array([0.0, limit.smallest, limit.smallest_normal, 1.0, limit.largest, np.inf, np.nan])
    signalling_nan = from_bits([limit.infinity_bits + 1], dtype)
    return np.concatenate([rounded(sizes, dtype), rounded(-sizes, dtype), signalling_nan])


def _finite(bits: np.ndarray, dtype: str) -> np.ndarray:
    return from_bits(np.clip(bits, 1, limits(dtype).infinity_bits - 1), dtype)


def around(centres: np.ndarray, dtype: str, count: int, rng: np.random.Generator, reach: float) -> np.ndarray:
    """Positive floats up to 2**reach places from the centres (given as bits), with every scale as likely."""
    offsets = (np.exp2(rng.uniform(-1, reach, count)) * rng.choice([-1, 1], count)).astype(np.int64)
    return _finite(rng.choice(centres, count) + offsets, dtype)


def beside_landmarks(operator: Elementwise, dtype: str) -> np.ndarray:
    """The floats on both sides of every edge and threshold, and the one nearest each zero."""
    steps = {"zeros": [0], "edges": [-1, 0, 1], "thresholds": [-1, 0]}
    marks = landmarks(operator, dtype)
    x = _finite(np.concatenate([np.add.outer(bits, steps[kind]).ravel() for kind, bits in marks.items()]), dtype)
    return np.concatenate([x, -x]) if operator.symmetry == "none" else x


def random_inputs(operator: Elementwise, dtype: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """Equal shares: even over the floats, in (0, 30), over the common magnitudes, and around the landmarks."""
    form, marks = FORMATS[dtype], landmarks(operator, dtype)
    share = -(-count // 8)
    widest = min(2.0 ** (form.precision + 8), limits(dtype).largest)
    parts = [
        _finite(rng.integers(1, limits(dtype).infinity_bits, 2 * share), dtype),
        rounded(rng.uniform(0, 30, 2 * share), dtype),
        rounded(np.exp(rng.uniform(np.log(1e-3), np.log(1e3), share)), dtype),
        rounded(widest ** rng.uniform(-1, 1, share), dtype),
        *(around(bits, dtype, -(-2 * share // len(marks)), rng, form.precision - 3) for bits in marks.values()),
    ]
    bits = rng.permutation(to_bits(np.concatenate(parts)))[:count]
    bits[rng.random(count) < _NEGATIVE_SHARE[operator.symmetry]] |= form.sign_mask
    return bits.view(dtype_named(dtype))


def _integers(dtype: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """The extremes, the small ones, and random ones of every length."""
    info = np.iinfo(dtype)
    drawn = rng.integers(info.min, info.max, count, endpoint=True)
    drawn[::2] >>= rng.integers(0, info.bits, drawn[::2].size)
    return np.concatenate([[info.min, info.min + 1, info.max - 1, info.max], np.arange(-40, 41), drawn]).astype(dtype)


def sample(operator: Elementwise, dtype: str, count: int, seed: int = 0) -> np.ndarray:
    """The special inputs, those beside the landmarks, and `count` random ones."""
    rng = generator(operator, dtype, seed)
    if dtype not in FORMATS:
        return _integers(dtype, count, rng)
    drawn = random_inputs(operator, dtype, count, rng)
    return np.concatenate([special_inputs(dtype), beside_landmarks(operator, dtype), drawn])
