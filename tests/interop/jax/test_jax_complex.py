"""What is special to complex arrays in JAX. The gradient checks of test_jax.py cover them too."""

import functools

import numpy as np
import pytest
from runtime_helpers import assert_same_bits, sample
from signature_cases import CASES, COMPLEX, ONE_OF_EACH_KIND

import tvmops
from tvmops.api.dispatch import unpacked

jax = pytest.importorskip("jax")
jnp = jax.numpy
KINDS = [case for case in COMPLEX if case in ONE_OF_EACH_KIND]
TO_COMPLEX = [x for x in CASES if x in ONE_OF_EACH_KIND and x.signature.results[0].kind == "complex" and x not in KINDS]


@pytest.mark.parametrize("case", KINDS + TO_COMPLEX, ids=str)
def test_single_precision_has_numpys_bits_without_x64(case):
    z = np.complex64([1.5 - 2j, 1e-40 + 1e-44j, complex(-3, -0.0), complex(1e-36, 0), 0.5 + 95j])
    z = z if case in KINDS else abs(z)
    for mode in case.modes:
        f = case.of_last(mode)
        jax.tree.map(assert_same_bits, jax.jit(f)(z), f(z))


@pytest.mark.parametrize("case", KINDS + TO_COMPLEX, ids=str)
def test_single_precision_has_the_derivatives_of_double_without_x64(case):
    def loss(z):
        return sum((y * (1 + 2j)).real.sum() for y in unpacked(case.of_last()(z)))

    def derivatives(z):
        return *jax.jvp(jax.grad(loss), [z], [z]), jax.grad(lambda z: abs(jax.grad(loss)(z)).sum())(z)

    z = case.arrays()[-1]
    with jax.enable_x64(True):
        expected = jax.jit(derivatives)(z)
    for result, wanted in zip(jax.jit(derivatives)(z), expected, strict=True):
        assert result.dtype == case.single.dtype
        np.testing.assert_allclose(result, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize("case", KINDS, ids=str)
def test_a_backward_pass_launches_one_kernel_if_the_function_is_holomorphic(case):
    gradient = jax.grad(lambda z: sum(y.real.sum() for y in unpacked(case.of_last()(z))))
    text = jax.jit(gradient).lower(case.arrays()[-1]).as_text()
    assert text.count("custom_call @tvmops") == (1 if case.signature.complex.is_holomorphic else 2)


def wave(library, z, k):
    return 0.25j * library.exp(z * k) + library.abs(z), library.sum(z * z)


JITTED = tvmops.jit(lambda z, k: wave(tvmops, z, k))


@pytest.mark.parametrize("ours", [functools.partial(wave, tvmops), JITTED], ids=["operators", "jitted"])
@pytest.mark.parametrize("k", [0.5, 0.5 - 0.25j], ids=type)
def test_derivatives_have_jaxs_convention(ours, k):
    def everything(f, z):
        results, backward = jax.vjp(f, z, k)
        return results, backward(results), jax.jvp(f, [z, k], [z * z, k]), jax.vmap(f, (1, None))(z, k)

    z = sample((2, 3), "float64") / 4 + 1j * sample((2, 3), "float64", seed=1)
    with jax.enable_x64(True):
        results, expected = (jax.jit(functools.partial(everything, f))(z) for f in (ours, functools.partial(wave, jnp)))
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-12, strict=True), results, expected)


def test_a_holomorphic_gradient_is_the_derivative():
    third = functools.reduce(lambda f, _: jax.grad(f, holomorphic=True), range(3), tvmops.log)
    np.testing.assert_allclose(jax.jit(third)(1 + 2j), 2 / (1 + 2j) ** 3, 1e-5)
