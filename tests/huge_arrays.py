"""Arrays of more than 2^31 elements. They take 5 GB, so run them by name: `pytest tests/huge_arrays.py`."""

import numpy as np
import pytest

import tvmops
from tvmops.abi.kernels import Kernel
from tvmops.runtime.modules import load_kernel

# A public call hands its kernel one piece at a time, so the kernel is also given the whole array.
both_ways = pytest.mark.parametrize("whole", [False, True], ids=["public", "kernel"])


@both_ways
def test_elementwise(whole):
    row = np.linspace(0, 30, 65_539).astype("float16")
    x = np.tile(row, (32_768, 1))
    assert x.size > 2**31
    if whole:
        bits = x.view("uint16").ravel()
        load_kernel(Kernel("j0", "value", "float16"))(bits, bits)
    else:
        tvmops.j0(x, out=x)
    expected = tvmops.j0(row).view("uint16")
    assert all((each == expected).all() for each in x.view("uint16"))


@both_ways
@pytest.mark.parametrize(
    ("shape", "k"), [((1, 46_400, 46_400), -3), ((1, 2, 2**31 + 9), 2**31 + 2), ((44_000_000, 7, 7), 1)]
)
def test_tril(whole, shape, k):
    a = np.ones(shape, "uint8")
    if whole:
        load_kernel(Kernel("tril", "value", "uint8"))(a, a, k)
    else:
        tvmops.tril(a, k, out=a)
    for i in range(shape[1]):
        kept = min(max(i + k + 1, 0), shape[2])
        assert a[:, i, :kept].all()
        assert not a[:, i, kept:].any()
