"""Tracing follows an operator's signature: several arrays, several results, and kernels of a wider type."""

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, positive

import tvmops
from tvmops.api.transforms import partial_derivative
from tvmops.graph.derivatives import Derivative
from tvmops.ops import OPERATORS


@pytest.mark.parametrize("name", [name for name, op in OPERATORS.items() if not op.signature.core_axes])
def test_every_operator_traces_with_its_signatures_types(name):
    signature, f = OPERATORS[name].signature, tvmops.jit(getattr(tvmops, name))
    for dtype in {"float32", "float64", "complex64", "complex128"} & set(signature.dtypes):
        x = np.ones(2, dtype)
        graph = f.prepare((*[x.real] * (len(signature.arrays) - 1), x), {})[0].graph
        assert graph.result_dtypes == tuple(result.dtype(dtype) for result in signature.results)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_two_arrays_and_two_results(dtype):
    x, y = positive(3, 5, dtype=dtype), positive(5, dtype=dtype)
    found = tvmops.jit(lambda x, y: (*tvmops.sincos(x), tvmops.hypot(x, y)))(x, y)
    for pair in zip(found, (*tvmops.sincos(x), tvmops.hypot(x, y)), strict=True):
        assert_same_bits(*pair)


def test_several_results_of_a_number():
    f, x = tvmops.jit(lambda x, a: x * tvmops.sincos(a)[1]), positive(3, dtype="f")
    for a in (0.5, 2.0):
        assert_same_bits(f(x, a), x * float(tvmops.cos(a)))


def test_transforms_of_one_operator_use_its_kernels():
    x, y = positive(3, 5), positive(3, seed=1)
    with compiling_nothing():
        for pair in zip(tvmops.vmap(tvmops.sincos, 1)(x), tvmops.sincos(x.T), strict=True):
            assert_same_bits(*pair)
        by_x, by_y = tvmops.vmap(tvmops.grad(tvmops.hypot, (0, 1)))(x, y)
    size = np.hypot(x, y[:, None])
    np.testing.assert_allclose(by_x, x / size, rtol=1e-14)
    np.testing.assert_allclose(by_y, (y[:, None] / size).sum(1), rtol=1e-14)


def test_the_gradient_of_several_results_needs_no_compiler(no_compiler):
    x, dy = positive(4), positive(4, seed=1)
    np.testing.assert_allclose(tvmops.grad(tvmops.sincos)(x), np.cos(x) - np.sin(x), atol=1e-15)
    np.testing.assert_allclose(tvmops.vjp(tvmops.sincos)(x, (None, dy)), -dy * np.sin(x), rtol=1e-14)


def test_partial_derivatives_that_are_not_precompiled():
    x, y = positive(4), positive(4, seed=1)
    np.testing.assert_allclose(partial_derivative("hypot", (1, 1))(x, y), -x * y / np.hypot(x, y) ** 3, rtol=1e-13)
    np.testing.assert_allclose(partial_derivative("sincos", (3,))(x), (-np.cos(x), np.sin(x)), rtol=1e-14)
    np.testing.assert_allclose(partial_derivative("log", (1, 1))(z := x + 1j * y), -1j / z**2, rtol=1e-14)


def test_names_in_exported_files_keep_their_meaning():
    for name, derivative in {
        "j0 1": Derivative("j0", (1,)),
        "iv/single 0 2": Derivative("iv", (0, 2), is_single=True),
        "exp/complex/1 0 0": Derivative("exp", (0, 0), 1, is_complex=True),
    }.items():
        assert Derivative.named(name) == derivative and derivative.name == name
