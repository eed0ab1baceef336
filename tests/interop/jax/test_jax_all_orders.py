"""`all_orders` on JAX arrays."""

import numpy as np
import pytest
from runtime_helpers import assert_same_bits
from table_checks import orders_of

import tvmops
from tvmops import all_orders
from tvmops.api.operators import function

jax = pytest.importorskip("jax")
jnp = jax.numpy
check_grads = pytest.importorskip("jax.test_util").check_grads
REAL, COMPLEX = np.array([0.8, 6.5]), np.array([0.8 - 1j, -6.5 + 0.5j])


@pytest.mark.parametrize(
    ("name", "z", "times"), [("spherical_yn", COMPLEX, 2), ("hankel1", REAL, 1), ("jve", COMPLEX, 1)]
)
def test_derivatives_pass_the_checker(name, z, times, no_compiler):
    f = all_orders(getattr(tvmops, name), 3)
    with jax.enable_x64(True):
        assert_same_bits(np.asarray(f(jnp.asarray(z))), f(z))
        check_grads(jax.jit(f), (jnp.asarray(z),), times, eps=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "bfloat16", "int32"])
def test_types_without_x64(dtype):
    f, z = all_orders(tvmops.jv, 3, 0.1), jnp.arange(1, 7).reshape(2, 3).astype(dtype)
    expected = f(np.asarray(z, "float32" if dtype == "int32" else None))
    assert_same_bits(np.asarray(jax.jit(jax.vmap(f, 1, 2))(z)), expected)
    assert f(z[:0]).shape == (3, 0, 3)


def test_a_scaled_derivative_does_not_cancel_in_single_precision():
    x = np.array([0.5, 20.0, 900.0, 1e5, 1e9], "float32")
    found = jax.jit(jax.vmap(jax.jacrev(all_orders(tvmops.ive, 4)), out_axes=1))(x)
    np.testing.assert_allclose(found, function("ive", "grad")(orders_of(4, 0, x), x.astype(float)), 1e-4)


def test_a_large_table_is_shared_among_threads():
    f, x = all_orders(tvmops.yv, 50), np.linspace(1, 90, 9001, dtype="float32")
    assert_same_bits(np.asarray(f(jnp.asarray(x))), f(x))
