"""where, minimum, maximum and sum keep integers exact, in the type that the caller's library gives."""

import itertools
import tracemalloc

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from graph_helpers import compiling_nothing

import tvmops
from tvmops.graph.promotion import INTEGERS

PAIRS = list(itertools.product(INTEGERS, repeat=2))


def spread(dtype, *shape, seed=0):
    """Over the type's whole range, with both its ends."""
    rng = np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x.flat[:2] = limits.min, limits.max
    return x


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(found, expected)


def choices(library, condition, x, y):
    return library.where(condition, x, y), library.minimum(x, y), library.maximum(x, y)


def assert_all_same(found, expected):
    for pair in zip(found, expected, strict=True):
        assert_same(*pair)


def test_every_pair_of_types_in_every_layout_needs_no_compiler():
    with compiling_nothing():
        for a, b in [*PAIRS, *itertools.product(INTEGERS, ("float16", "float32", "float64"))]:
            x, condition = spread(a, 41, 67), spread(a, 41, 67, seed=2) * spread("bool", 41, 67)
            y = spread(b, 41, 67, seed=1) if b in INTEGERS else spread("int8", 41, 67).astype(b)
            for views in [(condition, x, y), (condition.T, y.T[::-1], x[:, 0]), (condition[1], x[0, 1], y[::2])]:
                assert_all_same(choices(tvmops, *views), choices(np, *views))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_sums_and_means(dtype):
    x = spread(dtype, 7, 300, 33)
    with compiling_nothing():
        for view, axis in itertools.product((x, x.T[::-1, ::3], x[:0]), (None, 0, 1, (0, 2))):
            assert_same(tvmops.sum(view, axis), np.sum(view, axis))
        for axis in (None, 0, 1):
            assert_same(tvmops.mean(x, axis), tvmops.mean(x.astype(float), axis))


def test_python_numbers():
    flags = spread("bool", 9)
    for dtype in INTEGERS[1:]:
        x, limits = spread(dtype, 9), np.iinfo(dtype)
        for n in (1, limits.max - 1, limits.min + 1, True, 0.5):
            assert_all_same(choices(tvmops, flags, x, n), choices(np, flags, x, n))
        for n in (limits.max + 1, limits.min - 1):  # after the same call with a number that fits
            with pytest.raises(OverflowError, match=f"{n} is out of bounds for {dtype}"):
                tvmops.maximum(x, n)
    for x, y in [(2**53 + 1, 0), (True, False), (flags, 2), (flags, False), (1, 2.5), ([1, 2**60 + 1] * 4 + [0], 7)]:
        assert_all_same(choices(tvmops, flags, x, y), choices(np, flags, x, y))
    assert_same(tvmops.sum(True), np.sum(True))


def test_nothing_is_copied():
    flags, small = np.ones(10**7, bool), np.ones(10**7, "int8")
    for call, result in [
        (lambda: tvmops.sum(flags), 0),
        (lambda: tvmops.mean(small), 0),
        (lambda: tvmops.where(small, flags, small), 1),
        (lambda: tvmops.maximum(small, flags.view("uint8")), 2),
        (lambda: tvmops.minimum(small, 0.5), 8),
    ]:
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < (result + 0.5) * small.size


def test_pytorch():
    flags, promoting = torch.from_numpy(spread("bool", 50)), ("bool", "uint8", "int8", "int16", "int32", "int64")
    with compiling_nothing():
        for a, b in itertools.product(promoting, (*promoting, "float16", "float32")):
            x = torch.from_numpy(spread(a, 50))
            y = torch.from_numpy(spread(b, 50, seed=1) if b in INTEGERS else spread("int8", 50).astype(b))
            assert_all_same(choices(tvmops, flags, x, y), choices(torch, flags, x, y))
            assert_all_same(choices(tvmops, flags, x, y[5] > 0), choices(torch, flags, x, y[5] > 0))
        for dtype in INTEGERS:
            assert_same(tvmops.sum(x := torch.from_numpy(spread(dtype, 5, 50)), 1), x.to(torch.int64).sum(1))
        assert_same(tvmops.where(flags, 1, 0), torch.where(flags, 1, 0))
        assert tvmops.maximum(torch.tensor([2**24 + 1]), 0).item() == 2**24 + 1
        bits = torch.tensor([3, 9], dtype=torch.uint16)
        assert tvmops.maximum(bits, torch.tensor([4.0, 4]).bfloat16()).tolist() == [4, 9]
        weights, counts = torch.tensor([1.0, 2, 3], requires_grad=True), torch.tensor([3, 2, 1])
        tvmops.maximum(counts, weights).sum().backward()
    assert weights.grad.tolist() == [0, 0.5, 1]
    x = torch.from_numpy(spread("int16", 4, 50))

    def f(x):
        return tvmops.sum(tvmops.maximum(x, flags))

    assert_same(torch.vmap(f)(x), torch.maximum(x, flags).sum(1))
    assert_same(torch.compile(f, backend="aot_eager", fullgraph=True)(x), torch.maximum(x, flags).sum())


@pytest.mark.parametrize("x64", [False, True])
def test_jax(x64):
    with jax.enable_x64(x64), compiling_nothing():
        flags = jnp.asarray(spread("bool", 50))
        for a, b in [("bool", "bool"), ("int8", "uint8"), ("uint32", "int32"), ("uint16", "uint64"), ("bool", "int64")]:
            x, y = jnp.asarray(spread(a, 50)), jnp.asarray(spread(b, 50, seed=1))
            for other in (y, 1):
                assert_all_same(choices(tvmops, flags, x, other), choices(jnp, flags, x, other))
            assert_all_same(jax.jit(jax.vmap(tvmops.sum))(jnp.stack([x, x])), [jnp.sum(x)] * 2)
            assert_same(tvmops.sum(y), jnp.sum(y))
        x = spread("int32", 50)
        assert_same(tvmops.maximum(jnp.asarray(x), np.arange(50)), jnp.maximum(x, np.arange(50)))
        slopes = jax.grad(lambda w: tvmops.maximum(jnp.array([3, 2, 1]), w).sum())(jnp.array([1.0, 2, 3]))
        assert slopes.tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64"])
@pytest.mark.parametrize("wrap", [lambda x: da.from_array(x, 17), pd.Series, xr.DataArray])
def test_arrays_that_hold_others(wrap, dtype):
    flags, x, y = spread("bool", 50), spread(dtype, 50), spread("uint16", 50, seed=1)
    with compiling_nothing():
        assert_all_same(choices(tvmops, wrap(flags), wrap(x), wrap(y)), choices(np, flags, x, y))
        assert_same(tvmops.maximum(wrap(x), 1), np.maximum(x, 1))
        assert_same(tvmops.sum(wrap(x)), np.sum(x))


def test_columns_and_variables_keep_their_own_types():
    big = [2**60 + 1, -(2**60) - 1, 0]
    frame = pd.DataFrame({"n": big, "x": np.float32([0.5, -1, 2]), "m": pd.array([1, None, -3], "Int8")}, [7, 7, 5])
    for f in (
        tvmops.maximum,
        tvmops.jit(tvmops.maximum),
        lambda x, n: tvmops.where((x > n).fillna(True).astype(bool), x, n),
    ):
        pd.testing.assert_frame_equal(f(frame, 0), frame.clip(lower=0), check_exact=True)
    limits = pd.Series({"x": 1, "n": 2**60, "m": 0})
    assert tvmops.minimum(limits, frame)["n"].tolist() == [2**60, *big[1:]]
    data = xr.Dataset({"n": ("t", big), "x": ("t", np.float32([0.5, -1, 2]))})
    for f, expected in [(lambda x: tvmops.minimum(x, 1), np.minimum(data, 1)), (tvmops.sum, data.sum())]:
        for found in (f(data), tvmops.jit(f)(data)):
            assert_all_same(found.values(), expected.values())


def test_a_sum_that_skips_missing_values_needs_no_compiler(no_compiler):
    assert_same(tvmops.sum(pd.Series([2**60, None, 1], dtype="UInt64")), np.uint64(2**60 + 1))
    x = np.ma.array(spread("int16", 4, 9), mask=spread("bool", 4, 9))
    assert_same(tvmops.sum(x, 1), x.sum(1))
    assert_same(tvmops.mean(x, 1), x.mean(1))


def counted(x, y):
    chosen = *choices(tvmops, x > 3, x, y), tvmops.where(y > 0, 1, 0), tvmops.where(y > 0, 1.0, 0.1)
    return *chosen, tvmops.sum(x, -1), tvmops.sum(y > 0), tvmops.maximum(x, 7), tvmops.where(x > 3, y > 0, True)


@pytest.mark.parametrize(
    ("wrap", "a", "b"),
    [
        (np.asarray, "int64", "int8"),
        (np.asarray, "uint64", "uint8"),
        (np.asarray, "int16", "float32"),
        (torch.from_numpy, "uint8", "int32"),
        (jnp.asarray, "uint8", "int32"),
    ],
)
def test_a_jitted_call_gives_what_the_plain_one_gives(wrap, a, b):
    x, y = wrap(spread(a, 3, 200)), wrap(spread(b, 3, 200, seed=1) if b in INTEGERS else np.ones((3, 200), b))
    assert_all_same(tvmops.jit(counted)(x, y), counted(x, y))


def test_a_jitted_call_takes_python_ints_as_the_plain_one_does():
    f = tvmops.jit(lambda x, n: (tvmops.maximum(x, n), tvmops.where(x > 3, n, x)))
    for dtype in ("int8", "uint64"):
        x, limits = spread(dtype, 9), np.iinfo(dtype)
        for n in (1, min(limits.max, 2**63) - 1):  # an argument travels as an int64
            assert_all_same(f(x, n), (np.maximum(x, n), np.where(x > 3, n, x)))
        for n in (limits.max + 1, limits.min - 1):
            with pytest.raises(OverflowError):
                f(x, n)


def test_transforms_and_export(tmp_path):
    x, y = spread("int64", 3, 200), spread("int8", 3, 200, seed=1)
    assert_same(tvmops.vmap(tvmops.sum)(x), x.sum(1))
    assert_same(tvmops.vmap(tvmops.maximum)(x, y), np.maximum(x, y))
    assert_same(tvmops.grad(lambda w, y: w * tvmops.sum(y))(np.ones(2), y), np.full(2, float(y.sum())))
    tvmops.export(path := tmp_path / "f.tvmops", {"f": counted}, dtypes=[("int64", "int8")])
    assert_all_same(tvmops.load(path).f(x, y), counted(x, y))
