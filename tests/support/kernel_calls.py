"""Calls that reach every path of a kernel, each with the result that it must give."""

import functools
import io
import itertools
import struct
from typing import NamedTuple

import numpy as np

from tvmops.abi.dtypes import dtype_named
from tvmops.abi.kernels import Kernel, storage_dtype
from tvmops.accuracy import spec_samples
from tvmops.accuracy.floats import differing, from_bits, from_parts, rounded, widened
from tvmops.accuracy.samples import sample, special_inputs
from tvmops.runtime.modules import load_kernel
from tvmops.scalar.formats import FLOATS, real_dtype, width

AT_THE_FENCE = -1
DRAWN = 6000
DRAWN_BY_SPEC = 1200
MOST_ARRAYS = 8
WIDEST_VECTOR_BYTES = 8 * 64
# (rounding, flush to zero)
UNUSUAL_MODES = [(0, True), (1, False), (2, False), (3, True)]
SHAPES = [
    *((2, rows, columns) for rows in (1, 2, 5) for columns in (1, 2, 3, 4, 7, 8, 9, 15, 16, 17)),
    *((1, 3, columns) for columns in (31, 32, 33, 63, 64, 65, 127, 129, 300)),
    *[(1, 1, 1), (1, 70, 1), (1, 70, 3), (1, 67, 67), (90, 7, 7), (300, 1, 1), (40, 2, 2), (3, 16, 16)],
    *[(7, 5, 3), (8, 5, 3), (9, 11, 13), (8, 1024, 4), (8, 1025, 4)],  # around the limits of small_matrices.py
]


class KernelCall(NamedTuple):
    kernel: Kernel
    inputs: list
    expected: list
    """One array for each result."""
    offsets: tuple = ()
    """In bytes past a 64-byte boundary, for each input and then each result. Those that are left out are 0."""
    overwritten: int = -1
    """The input that the first result takes the place of."""
    k: int | None = None
    float_mode: tuple = (0, False)

    @property
    def nbytes(self):
        return sum(y.nbytes for y in self.expected)

    def packed(self, symbol, device):
        """As kernel_driver.c reads it."""
        arrays, words = [*self.inputs, *self.expected], []
        for array, offset in itertools.zip_longest(arrays, self.offsets[: len(arrays)], fillvalue=0):
            stored = np.ascontiguousarray(array).view(
                storage_dtype(array.dtype.name) if self.k is None else self.kernel.storage
            )
            words += [
                "iuf".index(stored.dtype.kind),
                8 * stored.itemsize,
                stored.ndim,
                *(*stored.shape, 0, 0)[:3],
                offset,
            ]
        settings = [len(self.inputs), len(arrays), self.overwritten, self.k is not None, self.k or 0, *self.float_mode]
        words = [{"cpu": 1, "cuda": 2}[device], *settings, *words, *[0] * 7 * (MOST_ARRAYS - len(arrays))]
        header = struct.pack(f"=128s{len(words)}q", f"__tvm_ffi_{symbol}".encode(), *words)
        return b"".join([header, *map(np.ndarray.tobytes, self.inputs)])

    def __str__(self):
        settings = {name: getattr(self, name) for name in ("offsets", "overwritten", "k", "float_mode")}
        return f"{self.kernel.name} on shape {self.expected[0].shape} with {settings}"

    def fault_in(self, output):
        """None if all results are right."""
        stream = io.BytesIO(output)
        return next(filter(None, (self._fault_in(stream.read(y.nbytes), y) for y in self.expected)), None)

    def _fault_in(self, output, expected):
        """A computed NaN may be any NaN, but one that a triangle moves keeps its bits."""
        if output == expected.tobytes():
            return None
        actual, expected = np.frombuffer(output, expected.dtype), expected.ravel()
        if self.k is not None:
            actual, expected = (array.view(f"V{array.itemsize}") for array in (actual, expected))
        wrong = np.flatnonzero(differing(actual, expected))
        if not wrong.size:
            return None
        at = wrong[0]
        given = [array.ravel()[at % array.size] for array in self.inputs]
        got, wanted, *bits = (item.tobytes()[::-1].hex() for item in (actual[at], expected[at], *given))
        return f"{self}: {wrong.size} differ. Element {at}, of {given} (bits {bits}), is {got} and not {wanted}"


def results_of(kernel, inputs):
    """By this CPU's best module, on fresh contiguous copies."""
    inputs = [np.array(x) for x in np.broadcast_arrays(*inputs)]
    results = [np.empty(inputs[0].shape, dtype_named(dtype)) for dtype in kernel.result_dtypes]
    load_kernel(kernel)(*(x.view(storage_dtype(x.dtype.name)) for x in (*inputs, *results)))
    return results


def random_bits(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.8
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * width(dtype) // 8), dtype_named(dtype)).reshape(shape)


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
    arrays = len(dtypes := (*kernel.input_dtypes, *kernel.result_dtypes))
    fence = (AT_THE_FENCE,) * arrays
    # On a GPU a complex element is aligned as a whole.
    sizes = [width(dtype) // 8 if device == "cuda" and not kernel.signature.core_axes else 1 for dtype in dtypes]
    return [
        {"offsets": ()},
        {"offsets": fence},
        *({"offsets": (*[0] * moved, max(shift, sizes[moved]))} for moved in range(arrays) for shift in shifts),
        *(
            {"offsets": offsets, "overwritten": i}
            for i in range(inputs)
            for offsets in [(), fence]
            if dtypes[i] == kernel.result_dtypes[0]
        ),
    ]


def one_variable_calls(kernel, device):
    rng, x = np.random.default_rng(1), inputs_for(kernel.operator, kernel.dtype)
    inputs = [x]
    if kernel.mode == "vjp":
        heads = ordinary(rng, x.size, kernel.dtype), random_bits(rng, x.size, kernel.dtype)
        inputs.append(np.where(rng.random(x.size) < 0.75, *heads))
    expected = results_of(kernel, inputs)

    def call(part, **settings):
        return KernelCall(kernel, [x[part] for x in inputs], [y[part] for y in expected], **settings)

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


@functools.lru_cache(maxsize=4)
def special_combinations(operator, dtype):
    """Every special value of each component with every one of the others. Orders get some ordinary ones too."""
    signature, special = operator.signature, widened(special_inputs(real_dtype(dtype)))
    choices = [special] * len(signature.arrays)
    if signature.is_complex(dtype):
        choices[-1] = from_parts(*np.meshgrid(special, special)).ravel()
    if signature.orders:
        choices[0] = np.append(special, [0.5, -0.5, 2, -3, 150, 1e4, 1e6, *signature.spec(dtype).order_edges])
    dtypes = Kernel(operator.name, "value", dtype).input_dtypes
    return list(map(rounded, zip(*itertools.product(*choices), strict=True), dtypes))


def arrays_for(operator, dtype):
    """All kinds of input shuffled, then the same in order of size, so that whole vectors take one path."""
    rng = np.random.default_rng(0)
    aimed = spec_samples.sample(operator, dtype, DRAWN_BY_SPEC)
    large = np.rint(rng.uniform(1e3, 1e4, 200))  # too slow for Arb
    last = large * rng.uniform(0.8, 1.2, 200)
    if operator.signature.is_complex(dtype):
        last = last * np.exp(1j * rng.uniform(-np.pi, np.pi, 200))
    special = special_combinations(operator, dtype)
    some = rng.permutation(special[0].size)[:600]
    arrays = [
        np.concatenate([x, rounded(big, x.dtype.name), odd[some], random_bits(rng, 200, x.dtype.name), -x[:100]])
        for x, big, odd in zip(aimed, [*[large] * (len(aimed) - 1), last], special, strict=True)
    ]
    with np.errstate(all="ignore"):
        by_size = np.argsort(np.max([abs(widened(x)) for x in arrays], axis=0))
    places = np.concatenate([rng.permutation(by_size), by_size])
    return [x[places] for x in arrays]


def spec_calls(kernel, device):
    inputs = arrays_for(kernel.operator, kernel.dtype)
    inputs = [*inputs, *[inputs[0][::-1].copy()] * (kernel.mode == "vjp")]
    expected = results_of(kernel, inputs)

    def call(part, **settings):
        return KernelCall(kernel, [x[part] for x in inputs], [y[part] for y in expected], **settings)

    yield call(slice(None))
    yield call(slice(300))
    places = placements(kernel, device)
    for length, place in zip([*range(1, 18), 31, 32, 33, 63, 65], itertools.cycle(places)):
        part = slice(7 * length, 8 * length)
        yield from (call(part, **each) for each in (places[1], place))
        if kernel.takes_order and place.get("overwritten") != 0:
            with_one_order = [inputs[0][length : length + 1], *(x[part] for x in inputs[1:])]
            yield KernelCall(kernel, with_one_order, results_of(kernel, with_one_order), **place)
    if device == "cpu":
        yield from (call(slice(i, None, 40), float_mode=mode) for i, mode in enumerate(UNUSUAL_MODES))


def triangle_calls(kernel, device):
    rng, places = np.random.default_rng(2), placements(kernel, device)
    others, modes = itertools.cycle(places[2:]), itertools.cycle(UNUSUAL_MODES if device == "cpu" else [(0, False)])
    for shape in SHAPES:
        _, rows, columns = shape
        inputs = [random_bits(rng, shape, kernel.dtype) for _ in range(kernel.inputs)]
        source = np.ones_like(inputs[0]) if kernel.mode == "grad" else inputs[-1]
        for k in sorted({-rows, 1 - rows, -1, 0, 1, columns // 2, columns - 1, columns}):
            expected = [getattr(np, kernel.op)(source, k)]
            yield from (KernelCall(kernel, inputs, expected, k=k, **place) for place in places[:2])
            yield KernelCall(kernel, inputs, expected, k=k, float_mode=next(modes), **next(others))


def calls_of(kernel, device):
    """A triangle must equal NumPy's, and all else what this CPU's best module gives on one long array."""
    if kernel.signature.core_axes:
        return list(triangle_calls(kernel, device))
    return list((one_variable_calls if kernel.spec.one_variable else spec_calls)(kernel, device))
