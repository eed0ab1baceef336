"""Calls that reach every path of a kernel, each with the result that it must give."""

import functools
import itertools
import struct
from typing import NamedTuple

import numpy as np
from runtime_helpers import by_kernel

from tvmops.abi.kernels import Kernel
from tvmops.accuracy import order_samples
from tvmops.accuracy.floats import differing, from_bits, numpy_dtype, rounded, widened
from tvmops.accuracy.samples import sample
from tvmops.ops import Elementwise, OfOrder, Triangle
from tvmops.scalar.formats import FLOATS, width

AT_THE_FENCE = -1
DRAWN = 6000
DRAWN_WITH_ORDER = 1200
WIDEST_VECTOR_BYTES = 8 * 64
# (rounding, flush to zero)
UNUSUAL_MODES = [(0, True), (1, False), (2, False), (3, True)]
SHAPES = [
    *((2, rows, columns) for rows in (1, 2, 5) for columns in (1, 2, 3, 4, 7, 8, 9, 15, 16, 17)),
    *((1, 3, columns) for columns in (31, 32, 33, 63, 64, 65, 127, 129, 300)),
    *[(1, 1, 1), (1, 70, 1), (1, 70, 3), (1, 67, 67), (90, 7, 7), (300, 1, 1), (40, 2, 2), (3, 16, 16)],
    *[(7, 5, 3), (8, 5, 3), (9, 11, 13), (8, 1024, 4), (8, 1025, 4)],  # around the limits of small_matrices.py
]


class Call(NamedTuple):
    kernel: Kernel
    inputs: list
    expected: np.ndarray
    offsets: tuple = (0, 0, 0)
    """In bytes past a 64-byte boundary, for each input and then the output."""
    overwritten: int = -1
    k: int | None = None
    float_mode: tuple = (0, False)

    def packed(self, symbol, device):
        """As kernel_driver.c reads it."""
        stored = self.expected.view(self.kernel.storage)
        words = [
            *({"cpu": 1, "cuda": 2}[device], "iuf".index(stored.dtype.kind), 8 * stored.itemsize),
            *(stored.ndim, *(*stored.shape, 0, 0)[:3], len(self.inputs), self.overwritten, *self.offsets),
            *(self.inputs[0].size < self.expected.size, self.k is not None, self.k or 0, *self.float_mode),
        ]
        return b"".join(
            [struct.pack("=128s17q", f"__tvm_ffi_{symbol}".encode(), *words), *map(np.ndarray.tobytes, self.inputs)]
        )

    def __str__(self):
        settings = {name: getattr(self, name) for name in ("offsets", "overwritten", "k", "float_mode")}
        return f"{self.kernel.name} on shape {self.expected.shape} with {settings}"

    def fault_in(self, output):
        """None if the output is right. A computed NaN may be any NaN, but one that a triangle moves keeps its bits."""
        if output == self.expected.tobytes():
            return None
        actual, expected = np.frombuffer(output, self.expected.dtype), self.expected.ravel()
        if self.k is not None:
            actual, expected = (array.view(f"V{array.itemsize}") for array in (actual, expected))
        wrong = np.flatnonzero(differing(actual, expected))
        if not wrong.size:
            return None
        at = wrong[0]
        given = [array.ravel()[at % array.size] for array in self.inputs]
        got, wanted, *bits = (item.tobytes()[::-1].hex() for item in (actual[at], expected[at], *given))
        return f"{self}: {wrong.size} differ. Element {at}, of {given} (bits {bits}), is {got} and not {wanted}"


def random_bits(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.8
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * width(dtype) // 8), numpy_dtype(dtype)).reshape(shape)


def ordinary(rng, count, dtype):
    return rounded(rng.uniform(0.01, 30, count), dtype)


@functools.lru_cache(maxsize=8)
def inputs_for(operator, dtype):
    """All kinds of input shuffled, then sorted so that whole vectors take one path, then a few among ordinary ones."""
    rng = np.random.default_rng(0)
    aimed = sample(operator, dtype, DRAWN)
    if dtype not in FLOATS:
        return np.concatenate([rng.permutation(aimed), np.sort(aimed)])
    patterns = from_bits(np.arange(1 << 16), dtype) if width(dtype) == 16 else random_bits(rng, DRAWN, dtype)
    everything = np.concatenate([aimed, patterns])
    sprinkled = ordinary(rng, DRAWN, dtype)
    sprinkled[::67] = rng.choice(aimed, sprinkled[::67].size)
    return np.concatenate([rng.permutation(aimed), everything[np.argsort(widened(everything))], sprinkled])


def placements(kernel, device):
    """Where the arrays lie: aligned, each alone misaligned, at the end of memory, and in place."""
    itemsize, inputs = np.dtype(kernel.storage).itemsize, kernel.inputs
    shifts = [itemsize, 1] if device == "cpu" else [itemsize, 8]
    fence = (AT_THE_FENCE,) * 3
    return [
        {"offsets": (0, 0, 0)},
        {"offsets": fence},
        *(
            {"offsets": tuple(shift * (i == moved) for i in range(3))}
            for moved in range(inputs + 1)
            for shift in shifts
        ),
        *({"offsets": offsets, "overwritten": i} for i in range(inputs) for offsets in [(0, 0, 0), fence]),
    ]


def elementwise_calls(kernel, device):
    rng, x = np.random.default_rng(1), inputs_for(kernel.operator, kernel.dtype)
    inputs = [x]
    if kernel.mode == "vjp":
        heads = ordinary(rng, x.size, kernel.dtype), random_bits(rng, x.size, kernel.dtype)
        inputs.append(np.where(rng.random(x.size) < 0.75, *heads))
    expected = by_kernel(kernel.op, kernel.mode, *inputs)

    def call(part, **settings):
        return Call(kernel, [array[part] for array in inputs], expected[part], **settings)

    yield call(slice(None))
    # Lanes that need a rare path make the kernel read its input again, which it may have overwritten by then.
    shuffled, sprinkled = slice(300), slice(-1100, None)
    places = placements(kernel, device)
    for place in places:
        yield from (call(part, **place) for part in (shuffled, sprinkled))
    longest = WIDEST_VECTOR_BYTES // max(x.itemsize, 4) if kernel.dtype in FLOATS else WIDEST_VECTOR_BYTES // x.itemsize
    for length, other in zip(range(1, longest + 2), itertools.cycle(places[2:])):
        for place, pool in zip([*places[:2], other], itertools.cycle(rng.permutation([0, x.size - DRAWN]))):
            start = pool + rng.integers(DRAWN - length)
            yield call(slice(start, start + length), **place)
    if device == "cpu":
        step = x.size // 1500
        yield from (call(slice(i, None, step), float_mode=mode) for i, mode in enumerate(UNUSUAL_MODES))


@functools.lru_cache(maxsize=2)
def pairs_for(operator, dtype):
    """Rows of v and x: all kinds shuffled, then the same in order of size, so that whole vectors take one path."""
    rng = np.random.default_rng(0)
    aimed = order_samples.sample(operator, dtype, DRAWN_WITH_ORDER)
    large = np.rint(rng.uniform(1e3, 1e4, 200)) * [np.ones(200), rng.uniform(0.8, 1.2, 200)]  # too slow for Arb
    others = [order_samples.special_pairs(operator, dtype), random_bits(rng, (2, 200), dtype), -aimed[:, :100]]
    pairs = np.hstack([aimed, rounded(large, dtype), *others])
    return np.hstack([rng.permutation(pairs, axis=1), pairs[:, np.argsort(abs(widened(pairs)).max(axis=0))]])


def order_calls(kernel, device):
    v, x = pairs_for(kernel.operator, kernel.dtype)
    expected = by_kernel(kernel.op, kernel.mode, v, x)

    def call(part, **settings):
        return Call(kernel, [v[part], x[part]], expected[part], **settings)

    yield call(slice(None))
    yield call(slice(300))
    places = placements(kernel, device)
    for length, place in zip([*range(1, 18), 31, 32, 33, 63, 65], itertools.cycle(places)):
        part = slice(7 * length, 8 * length)
        yield from (call(part, **each) for each in (places[1], place))
        if place.get("overwritten") != 0:
            order = v[length : length + 1]
            yield Call(kernel, [order, x[part]], by_kernel(kernel.op, kernel.mode, order, x[part]), **place)
    if device == "cpu":
        yield from (call(slice(i, None, 40), float_mode=mode) for i, mode in enumerate(UNUSUAL_MODES))


def triangle_calls(kernel, device):
    rng, places = np.random.default_rng(2), placements(kernel, device)
    others, modes = itertools.cycle(places[2:]), itertools.cycle(UNUSUAL_MODES if device == "cpu" else [(0, False)])
    for shape in SHAPES:
        _, rows, columns = shape
        inputs = [random_bits(rng, shape, kernel.dtype) for _ in range(kernel.inputs)]
        source = inputs[-1] if kernel.mode in ("value", "vjp") else np.full_like(inputs[0], kernel.mode == "grad")
        for k in sorted({-rows, 1 - rows, -1, 0, 1, columns // 2, columns - 1, columns}):
            expected = getattr(np, kernel.op)(source, k)
            yield from (Call(kernel, inputs, expected, k=k, **place) for place in places[:2])
            yield Call(kernel, inputs, expected, k=k, float_mode=next(modes), **next(others))


def calls_of(kernel, device):
    """A triangle must equal NumPy's, and all else what this CPU's best module gives on one long array."""
    makers = {Elementwise: elementwise_calls, OfOrder: order_calls, Triangle: triangle_calls}
    return list(makers[type(kernel.operator)](kernel, device))
