"""The software forms of fma and of the half conversions give the hardware's bits."""

import platform
from fractions import Fraction

import numpy as np
import pytest
from tvm import te

import tvmops.te as ops
from tvmops.abi.dtypes import dtype_named
from tvmops.accuracy.floats import differing
from tvmops.scalar import emulation
from tvmops.scalar.formats import FORMATS
from tvmops.scalar.value import fma, parameter
from tvmops.te.formula import wrap


def evaluate(function, result_dtype, *arrays, target="cpu"):
    n = te.var("n", "int64")
    tensors = [te.placeholder((n,), array.dtype.name, f"x{i}") for i, array in enumerate(arrays)]
    formula = function(*(parameter(i, array.dtype.name) for i, array in enumerate(arrays)))
    stage = te.compute((n,), lambda i: wrap(formula, [tensor(i) for tensor in tensors], result_dtype))
    return ops.compile(tensors, [stage], target)(*arrays)[0]


@np.errstate(all="ignore")
def hard_triples(dtype, count=60_000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def short(exponents):  # few significant bits make ties
        return np.ldexp(
            1 + rng.choice([0, 1, 2, 3, 2**10, 2**11 + 1], count) * info.eps * rng.choice([1, 2**11], count), exponents
        )

    anywhere = rng.integers(0, 256, (3, count * info.bits // 8), "uint8").view(dtype)
    a, b = anywhere[:2]
    cancelling = a, b, -(a * b) * (1 + rng.integers(-2, 3, count) * info.eps).astype(dtype)
    low = rng.integers(info.minexp - info.nmant, 0, count)
    lowest = (
        short(low),
        short(info.minexp - low - rng.integers(-3, info.nmant + 4, count)),
        info.smallest_subnormal * rng.integers(-3, 4, count),
    )
    ties = short(0), -short(0), short(rng.integers(-2 * info.nmant - 9, info.nmant + 9, count))
    highest = short(info.maxexp // 2), short(info.maxexp // 2), -short(info.maxexp - rng.integers(1, 4, count))
    special = np.array([0, 1, np.inf, np.nan, info.max, info.smallest_subnormal, info.smallest_normal])
    specials = [axis.ravel() for axis in np.meshgrid(*[np.r_[special, -special]] * 3)]
    return [
        np.concatenate(parts).astype(dtype)
        for parts in zip(anywhere, cancelling, lowest, ties, highest, specials, strict=True)
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_software_fma(dtype):
    a, b, c = hard_triples(dtype)
    software = evaluate(emulation.fused_multiply_add, dtype, a, b, c)
    assert not differing(software, evaluate(fma, dtype, a, b, c)).any()
    if platform.machine() == "x86_64":
        assert not differing(software, evaluate(fma, dtype, a, b, c, target="x86-64")).any()
    for i in np.flatnonzero(np.isfinite([a, b, c, software]).all(axis=0))[::50]:
        exact = Fraction(float(a[i])) * Fraction(float(b[i])) + Fraction(float(c[i]))
        assert software[i] == FORMATS[dtype].round(exact)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@np.errstate(all="ignore")
def test_half_conversions(dtype):
    bits = np.arange(2**16, dtype="uint16")
    wide = bits.view(dtype_named(dtype)).astype("float32")
    assert not differing(evaluate(lambda x: emulation.widen_half(x.view(dtype)), "float32", bits), wide).any()

    ties = ((wide[:-1].astype(float) + wide[1:]) / 2).astype("float32")
    x = np.r_[wide, ties, np.float32([65520, 1e10, np.finfo("float32").max]), np.uint32([2**32 - 1]).view("float32")]
    x = np.r_[x, np.nextafter(x, np.float32(0)), np.nextafter(x, 2 * x)]
    narrow = evaluate(lambda x: emulation.narrow_to_half(x, dtype).bits, "uint16", x)
    assert not differing(narrow.view(dtype_named(dtype)), x.astype(dtype_named(dtype))).any()
