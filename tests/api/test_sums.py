"""Sums and means, eager and fused."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, positive

import tvmops
from tvmops.abi.launch_table import TERMS_PER_PARTIAL, partial_sums
from tvmops.runtime import graph_launch as launch


def wild(*shape, dtype="float32"):
    """So widely spread that any change of order changes the sum."""
    rng = np.random.default_rng(shape)
    half = rng.normal(size=shape) * 2.0 ** rng.integers(-60, 60, shape)
    return (half - np.flip(half) + rng.normal(size=shape)).astype(dtype)


def in_documented_order(terms):
    accumulators, count = partial_sums(len(terms))
    partials = [0.0] * count
    for i, term in enumerate(terms.tolist()):
        partials[i // (accumulators * TERMS_PER_PARTIAL) * accumulators + i % accumulators] += term
    while len(partials) > 1:
        kept = -(-len(partials) // TERMS_PER_PARTIAL)
        partials = [np.cumsum(partials[i::kept])[-1] for i in range(kept)]
    return np.float32(partials[0])


@pytest.mark.parametrize("count", [2, 63, 64, 65, 129, 1000, 2048, 2049, 2060, 5000, 150_001])
def test_the_order_is_the_documented_one_along_any_axis(count):
    x = wild(count)
    expected = in_documented_order(x)
    assert_same_bits(tvmops.sum(x), expected)
    columns = np.repeat(x[:, None], 9, axis=1)
    for matrix, axis in ((columns, 0), (columns.T.copy(), 1), (columns.T, -1)):
        assert_same_bits(tvmops.sum(matrix, axis), np.full(9, expected))


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64"])
def test_any_axes_need_no_compiler(dtype):
    x = np.random.default_rng(0).integers(-3, 4, (3, 1, 70, 5)).astype(dtype)
    choices = [None, -1, *(axes for count in range(5) for axes in itertools.combinations(range(4), count))]
    with compiling_nothing():
        for axis, keepdims, view in itertools.product(choices, (False, True), (x, x.T, x[::-1, :, ::2])):
            for own, exact in ((tvmops.sum, np.sum), (tvmops.mean, np.mean)):
                expected = exact(view.astype(float), axis, keepdims=keepdims)
                found = own(view, axis, keepdims)
                assert found.dtype == dtype and np.array_equal(found, expected.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((700_001,), 0), ((90, 9001), 0), ((3, 5000, 47), 1), ((20_001, 17), 1), ((601, 703), None)]
)
def test_neither_threads_nor_layout_nor_fusion_changes_a_bit(shape, axis, dtype, monkeypatch):
    x, scale = wild(*shape, dtype=dtype), positive(shape[-1], dtype=dtype)
    expected = tvmops.sum(x * scale, axis)
    assert_same_bits(tvmops.sum(np.asfortranarray(x * scale), axis), expected)
    for threads in (1, 2, 7):
        monkeypatch.setattr(launch.Pace, "threads_for", lambda *_, threads=threads: threads)
        assert_same_bits(tvmops.jit(lambda x, scale: tvmops.sum(x * scale, axis))(x, scale), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_hundred_million_terms_are_rounded_once(dtype):
    row = np.random.default_rng(1).uniform(0, 1, 10_000).astype(dtype)
    terms = np.broadcast_to(row, (8192 + 4096, row.size))
    exact = math.fsum([*(row.astype(float) * 8192), *(row.astype(float) * 4096)])
    assert tvmops.sum(terms) == np.dtype(dtype).type(exact)
    assert tvmops.mean(np.broadcast_to(row[0], 10**8)) == row[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(dtype):
    largest = np.finfo(dtype).max
    for terms, expected in [
        ([1, np.inf], np.inf),
        ([-np.inf, np.inf], np.nan),
        ([np.nan, 1], np.nan),
        ([largest] * 2, np.inf),
        ([], 0),
    ]:
        assert_same_bits(tvmops.sum(np.array(terms, dtype)), np.array(expected, dtype))
    assert np.isnan(tvmops.mean(np.empty((0, 3), dtype), 0)).tolist() == [True] * 3
    assert tvmops.sum(np.empty((0, 3), dtype), 1).shape == (0,)


def test_bad_axes_are_named():
    with pytest.raises(np.exceptions.AxisError, match="axis 2 is out of bounds"):
        tvmops.sum(positive(2, 3), 2)
    with pytest.raises(ValueError, match="repeated axis"):
        tvmops.sum(positive(2, 3), (1, -1))
    with pytest.raises(TypeError, match="axis must be"):
        tvmops.sum(positive(2, 3), 1.0)
    with pytest.raises(TypeError, match="sum does not support the type object"):
        tvmops.sum([None])


def test_work_may_follow_a_sum():
    def normalised(x):
        for axis in (0, 1, None, 0):
            centred = x - tvmops.mean(x, axis, keepdims=True)
            x = tvmops.j0(centred / tvmops.sqrt(tvmops.mean(centred**2, axis, keepdims=True)))
        return x, tvmops.sum(x, 0), tvmops.sum(tvmops.sum(x, 1) ** 2)

    x = positive(70, 130, dtype="f")
    for pair in zip(tvmops.jit(normalised)(x), normalised(x), strict=True):
        assert_same_bits(*pair)
