"""`all_orders` on PyTorch tensors."""

import runpy

import numpy as np
import pytest
from programs import ROOT
from runtime_helpers import assert_same_bits
from table_checks import NAMES, orders_of

import tvmops
from tvmops import all_orders
from tvmops.api.operators import function

torch = pytest.importorskip("torch")
REAL, COMPLEX = np.array([0.8, 6.5]), np.array([0.8 - 1j, -6.5 + 0.5j])


@pytest.mark.parametrize("z", [REAL, COMPLEX], ids=["real", "complex"])
@pytest.mark.parametrize("name", NAMES)
def test_derivatives_pass_the_checkers(name, z, no_compiler):
    f = all_orders(getattr(tvmops, name), 3, 0 if name.startswith("spherical") else -0.7)
    x = torch.tensor(z, requires_grad=True)
    assert_same_bits(f(x).detach().numpy(), f(z))
    assert torch.autograd.gradcheck(f, x, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(f, x, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", ["ive", "kve", "hankel1e", "hankel2e", "yv", "spherical_jn"])
def test_derivatives_keep_their_bound_near_and_far(name):
    f, x = getattr(tvmops, name), np.array([0.0, 1e-3, 2.0, 900.0, 5e3, 3e6, 1e12, 1e100])
    x = x[1:] if name.startswith("hankel") else x
    _, found = torch.func.jvp(all_orders(f, 30), (torch.tensor(x),), (torch.ones(x.size, dtype=torch.float64),))
    slope = function(name, "grad")
    np.testing.assert_allclose(found, slope(orders_of(30, 0, x), x), rtol=1e-9)


def test_types_and_views():
    f, z = all_orders(tvmops.hankel1, 4), torch.tensor(COMPLEX)
    assert_same_bits(f(z.conj()).numpy(), f(COMPLEX.conj()))
    assert_same_bits(f(z.imag.float()).numpy(), f(COMPLEX.imag.astype("f4")))
    assert_same_bits(f(z.real).numpy(), f(COMPLEX.real))
    assert all_orders(tvmops.jv, 2)(torch.arange(3)).dtype == torch.float32
    assert all_orders(tvmops.jv, 2)(torch.ones(3, dtype=torch.bfloat16)).dtype == torch.bfloat16
    assert f(z[:0]).shape == (4, 0) and f(z.to("meta")).shape == (4, 2)


def test_func_transforms():
    f, x = all_orders(tvmops.jv, 4), torch.linspace(0, 9, 6, dtype=torch.float64)
    assert torch.equal(torch.func.vmap(f, 1)(x.reshape(2, 3)), f(x.reshape(2, 3)).movedim(2, 0))
    third = torch.func.vmap(torch.func.jacrev(torch.func.jacfwd(torch.func.jacrev(f))), out_dims=1)(x)
    np.testing.assert_allclose(third, tvmops.jvp(orders_of(4, 0, x), x.numpy(), 3), atol=1e-14)


def test_compiled_with_the_table_made_inside_or_outside():
    outside = all_orders(tvmops.kv, 3, 0.5)

    def loss(x):
        return (outside(x) * all_orders(tvmops.spherical_jn, 3)(x)).sum()

    x = torch.tensor(REAL, requires_grad=True)
    found, expected = (f(x) for f in (torch.compile(loss, fullgraph=True, backend="aot_eager"), loss))
    assert torch.equal(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, x) for each in (found, expected)))


def test_the_mie_example_gives_a_published_efficiency():
    """Bohren and Huffman, appendix A: a radius of 0.525 at the wavelength 0.6328."""
    pytest.importorskip("matplotlib")
    efficiencies = runpy.run_path(str(ROOT / "examples" / "mie.py"))["efficiencies"]
    np.testing.assert_allclose(efficiencies(1.55 + 0j, np.array([2 * np.pi * 0.525 / 0.6328]), np), 3.10543, 2e-6)
