"""Functions and checks that the tests of graph mode share."""

import contextlib

import numpy as np
import pytest

import tvmops
from tvmops.accuracy.floats import differing
from tvmops.runtime import fused_kernels as libraries


def rician(x, nu, sigma):
    z = x * nu / sigma**2
    return (x - nu) ** 2 / (2 * sigma**2) - tvmops.log(x / sigma**2 * tvmops.i0e(z))


def positive(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 3, shape).astype(dtype)


def assert_same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert not differing(found.ravel(), expected.ravel()).any()


def numeric_gradient(f, args, position, step=1e-6):
    """Of sum(f), by central differences."""
    x, slopes = np.array(args[position], float), []
    for index in np.ndindex(x.shape):
        sides = []
        for sign in (1, -1):
            moved = x.copy()
            moved[index] += sign * step
            sides.append(np.sum(f(*args[:position], moved, *args[position + 1 :])))
        slopes.append((sides[0] - sides[1]) / (2 * step))
    return np.reshape(slopes, x.shape)


@contextlib.contextmanager
def compiling_nothing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libraries, "_cached_library", lambda *_: pytest.fail("a kernel was compiled or read from disk"))
        yield
