"""What the tests of the runtime share. The reference is the bare kernel, so no layout logic checks itself."""

import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np

import tvmops
from tvmops.abi.kernels import Kernel
from tvmops.runtime.modules import load_kernel

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT_TYPES = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]

# Views of a three-dimensional array, written so that NumPy, PyTorch and CuPy all understand them.
VIEWS = {
    "contiguous": lambda a: a,
    "offset": lambda a: a.reshape(-1)[1:61].reshape(3, 4, 5),
    "strided": lambda a: a[:, ::2, ::3],
    "inner rows": lambda a: a[:, 1:-1, :],
    "matrices transposed": lambda a: a.swapaxes(1, 2),
    "fortran": lambda a: a.swapaxes(0, 2),
    "batch in the middle": lambda a: a.swapaxes(0, 1),
    "one element": lambda a: a[1:2, 2:3, 3::100],
    "empty": lambda a: a[:, :0],
}


def sample(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(0.5, 9, shape).astype(dtype)


def by_kernel(op, mode, *inputs, dtype=None):
    """An elementwise kernel's result on fresh contiguous copies."""
    dtype = np.dtype(dtype or inputs[0].dtype)
    kernel = Kernel(op, mode, dtype.name)
    arrays = [np.array(array, dtype, order="C") for array in np.broadcast_arrays(*inputs)]
    arrays.append(np.empty_like(arrays[0]))
    if arrays[0].size:
        load_kernel(kernel)(*[array.reshape(-1).view(kernel.storage) for array in arrays])
    return arrays[-1]


def assert_same_bits(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def run_python(code):
    """What a fresh interpreter prints."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(tvmops.__file__).parents[1])!r})\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def to_torch(array):
    import torch

    return torch.from_numpy(array.copy().view("uint8")).view(getattr(torch, array.dtype.name))


def from_torch(tensor):
    import torch

    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).cpu().numpy().view(BFLOAT16)
    return tensor.cpu().numpy()


def check_device_views(view, dtype, to_device, to_host):
    """Values, gradients, triangles and out= through one of VIEWS, for any library of mutable arrays."""
    x, dy = sample((5, 8, 11), dtype), sample((5, 8, 11), dtype, seed=1)
    on_x, on_dy = view(to_device(x)), view(to_device(dy))
    assert_same_bits(to_host(tvmops.j0(on_x)), by_kernel("j0", "value", view(x)))
    assert_same_bits(to_host(tvmops.grad(tvmops.k1)(on_x)), by_kernel("k1", "grad", view(x)))
    assert_same_bits(to_host(tvmops.vjp(tvmops.y0)(on_x, on_dy)), by_kernel("y0", "vjp", view(x), view(dy)))
    assert_same_bits(to_host(tvmops.vjp(tvmops.y0)(on_x, 0.5)), by_kernel("y0", "vjp", view(x), 0.5))
    assert_same_bits(to_host(tvmops.tril(on_x, 1)), np.tril(view(x), 1))
    assert_same_bits(to_host(tvmops.vjp(tvmops.triu)(on_x, on_dy, -1)), np.triu(view(dy), -1))

    whole, expected = to_device(dy), dy.copy()
    out = view(whole)
    assert tvmops.i0e(on_x, out=out) is out
    view(expected)[...] = by_kernel("i0e", "value", view(x))
    assert_same_bits(to_host(whole), expected)


def check_device_orders(view, dtype, to_device, to_host):
    v, x = sample((5, 8, 11), dtype, seed=1), sample((5, 8, 11), dtype)
    on_v, on_x = view(to_device(v)), view(to_device(x))
    for order, on_order in [(view(v), on_v), (view(v)[:1, :1], on_v[:1, :1]), (3, 3), (0.3, 0.3)]:
        assert_same_bits(to_host(tvmops.log_iv(on_order, on_x)), tvmops.log_iv(order, view(x)))
    assert_same_bits(to_host(tvmops.kve(on_v, 2.0)), tvmops.kve(view(v), 2.0))
    assert tvmops.ive(on_v, on_x, out=on_v) is on_v
    assert_same_bits(to_host(on_v), tvmops.ive(view(v), view(x)))


def check_device_overlaps(to_device, to_host):
    x = sample(1000)
    for source, target in [(slice(None), slice(None)), (slice(1, None), slice(-1)), (slice(-3), slice(3, None))]:
        on_x = to_device(x)
        tvmops.j1(on_x[source], out=on_x[target])
        assert_same_bits(to_host(on_x[target]), by_kernel("j1", "value", x[source]))
        on_dy = to_device(x)
        tvmops.vjp(tvmops.j1)(to_device(np.repeat(x[source], 2))[::2], on_dy[source], out=on_dy[target])
        assert_same_bits(to_host(on_dy[target]), by_kernel("j1", "vjp", x[source], x[source]))


def check_device_triangle_types(to_device, to_host):
    for dtype in ("bool", "uint8", "int16", "int64", "complex64", "complex128"):
        a = (sample((3, 6, 7)) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
        assert_same_bits(to_host(tvmops.tril(to_device(a), 2)), np.tril(a, 2))
        assert_same_bits(to_host(tvmops.triu(to_device(a).swapaxes(1, 2), -(10**30))), a.swapaxes(1, 2))
