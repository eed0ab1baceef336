"""The parts of SciPy's interface that lie on top of the operators."""

import inspect
import pickle

import flint
import numpy as np
import pytest
from complex_reference import at_large_order
from runtime_helpers import assert_same_bits, sample
from scipy import special

import tvmops
from tvmops import ivp, kvp
from tvmops.api.operators import function
from tvmops.ops import OPERATORS

EXACT = {
    "jvp": ("jv", lambda v, z: z.bessel_j(v)),
    "yvp": ("yv", lambda v, z: z.bessel_y(v)),
    "ivp": ("iv", lambda v, z: z.bessel_i(v)),
    "kvp": ("kv", lambda v, z: z.bessel_k(v)),
    "h1vp": ("hankel1", lambda v, z: z.bessel_j(v) + 1j * z.bessel_y(v)),
    "h2vp": ("hankel2", lambda v, z: z.bessel_j(v) - 1j * z.bessel_y(v)),
}
SPHERICAL = ["spherical_jn", "spherical_yn", "spherical_in", "spherical_kn"]


def exact_derivative(f, v, z, n, bits=1200):
    """A central difference, in so many bits that neither its step nor its cancellation shows."""
    with flint.ctx.workprec(bits):
        step, z = flint.arb(2) ** -80 * min(1, abs(z)), flint.acb(z)
        terms = ((-1) ** k * flint.arb.bin_uiui(n, k) * f(flint.acb(v), z + (n - 2 * k) * step) for k in range(n + 1))
        return complex(sum(terms) / (2 * step) ** n)


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize("name", EXACT)
def test_derivatives_against_arb(name):
    op, exact = EXACT[name]
    points = [(0, 1e-3), (1, 1e-3), (0.3, 2.5), (-2.6, 0.7), (4, 30.0), (200.5, 201.0), (1.5, 2 - 3j), (-3, -4 + 1j)]
    for v, z in points:
        for n in range(6):
            assert getattr(tvmops, name)(v, z, n) == pytest.approx(exact_derivative(exact, v, z, n), rel=1e-9, abs=0)
    x = sample(5)
    assert_same_bits(getattr(tvmops, name)(2, x), function(op, "grad")(2, x))


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize("name", ["jvp", "ivp", "yvp"])
def test_derivatives_where_the_pole_nearly_vanishes(name):
    orders = [-2.5 + 1e-15, -0.5 + 1e-13] if name == "yvp" else [1e-20, -1e-10, 1 - 1e-16, -1 + 2e-16, 0.9e-13, -3]
    v, z = np.array(orders)[:, None], np.array([1e-30, 1e-7, 0.03, 0.9, 4.1])
    for n, at in [(2, z), (3, z * (0.6 + 0.8j)), (6, z)]:
        exact = [[exact_derivative(EXACT[name][1], order, each, n, bits=1500) for each in at] for order in orders]
        np.testing.assert_allclose(getattr(tvmops, name)(v, at, n), exact, rtol=1e-10)


def test_derivatives_that_are_in_range_where_their_terms_are_not():
    assert tvmops.jvp(1e-20, 1e-30, 2) == pytest.approx(-1e40, rel=1e-10)
    assert tvmops.jvp(1e-300, 1e-200, 2) == pytest.approx(-1e100, rel=1e-10)
    assert ivp(5, 1e-100, 5) == 1 / 32
    for v, z in [(5.5, 1e-70), (200, 3.9)]:
        assert tvmops.jvp(v, z, 5) == pytest.approx(exact_derivative(EXACT["jvp"][1], v, z, 5), rel=1e-10, abs=0)


@pytest.mark.parametrize("v", [10_000.3, 1e6])
def test_derivatives_at_the_turning_point_of_a_large_order(v):
    z = v + 7
    for op, d in at_large_order(v, complex(z)).items():
        with flint.ctx.workprec(300):  # the Taylor series that solves Bessel's equation, times z^k
            x, c = flint.arb(z), [0, 0, flint.arb(d[0].real), flint.arb(d[1].real) * z]
            for k in range(5):
                rest = (k * k - flint.arb(v) ** 2) * c[-2] + x * x * (c[-2] + 2 * c[-3] + c[-4])
                c.append(-((k + 1) * (2 * k + 1) * c[-1] + rest) / ((k + 1) * (k + 2)))
            exact = [float(c[n + 2] * flint.arb.fac_ui(n) / x**n) for n in range(2, 7)]
        found = [getattr(tvmops, f"{op}p")(v, z, n) for n in range(2, 7)]
        np.testing.assert_allclose(found, exact, rtol=1e-9)


@pytest.mark.filterwarnings("error")
def test_derivatives_of_the_largest_orders_overflow_with_their_signs():
    z = np.array([0, 0.01, 5e5])
    for n in (2, 3, 6):
        assert tvmops.jvp(1e6, z, n).tolist() == [0] * 3
        assert tvmops.yvp(1e6, z, n).tolist() == [(-1) ** (n + 1) * np.inf] * 3
        assert kvp(1e300, z, n).tolist() == [(-1) ** n * np.inf] * 3
    with pytest.raises(ValueError, match="order"):
        tvmops.jvp(1e6 + 1, 1.0, 2)


@pytest.mark.filterwarnings("error")
def test_derivatives_at_a_pole_keep_their_sign():
    assert [tvmops.yvp(v, 0.0, n) for v in (5, -5) for n in (2, 3)] == [-np.inf, np.inf, np.inf, -np.inf]
    assert [ivp(0.5, 0.0, n) for n in (2, 3, 4)] == [-np.inf, np.inf, -np.inf]
    assert [ivp(2, 0.0, n) for n in (2, 3)] == [0.25, 0]
    assert [tvmops.yvp(-0.5, 0.0, n) for n in (2, 3, 4, 5)] == [-np.inf, np.inf, -np.inf, np.inf]
    assert [ivp(v, 0.0, 2) for v in (1e-20, 1 - 1e-16, 2 - 2e-16, 2 + 5e-16)] == [-np.inf, -np.inf, np.inf, 0]
    assert np.isnan(kvp(1, -1.0, 2)) and np.isnan(ivp(1e-20, -0.01, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EXACT)
def test_a_complex_overflow_has_the_exact_signs(name):
    far = [(v, z) for v in (0, 2.3) for z in (800 + 1j, -800 + 1j, 1 + 800j, 1 - 800j)]
    overflows = 0
    for v, z in [*far, (90.3, 1e-5 + 2e-5j), (-90.3, -3e-5 + 1e-5j)]:
        for n in (2, 3):
            if np.isinf(exact := exact_derivative(EXACT[name][1], v, z, n, bits=3000)):
                assert getattr(tvmops, name)(v, z, n) == exact
                overflows += 1
    assert overflows >= 6


@pytest.mark.parametrize("v", [0.1, np.uint8([0]), np.int8([127]), np.float16([0.1]), np.float32([31.1]), [1.5]])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
def test_a_higher_derivative_has_the_first_ones_type_and_is_rounded_once(v, dtype):
    z = np.array([3, 90], dtype)
    exact = kvp(np.asarray(v, "float64"), z.astype(np.result_type(z, "float64")), 3)
    with np.errstate(over="ignore"):
        assert_same_bits(kvp(v, z, 3), exact.astype(kvp(v, z).dtype))


def test_a_wrong_count_is_refused():
    with pytest.raises(ValueError, match="n must be a non-negative integer"):
        ivp(1, 2.0, -1)
    with pytest.raises(TypeError, match="n must be a non-negative integer"):
        ivp(1, 2.0, 1.5)
    with pytest.raises(TypeError, match="does not support the type"):
        ivp(1, np.array(["2"]), 2)


def test_higher_derivatives_on_labelled_and_lazy_arrays():
    da, pd, xr, xp = map(pytest.importorskip, ("dask.array", "pandas", "xarray", "array_api_strict"))
    x = sample(6)
    for wrap in (da.from_array, pd.Series, xr.DataArray, xp.asarray, np.ma.array):
        found = ivp(wrap(x), wrap(x), 3)
        assert type(found) is type(wrap(x))
        assert_same_bits(np.from_dlpack(found) if wrap is xp.asarray else found, ivp(x, x, 3))
    assert pickle.loads(pickle.dumps(ivp)) is ivp


def test_higher_derivatives_in_frameworks():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x = sample(6)
    expected, slope = ivp(2, x, 2), ivp(2, x, 3)
    tensor = torch.from_numpy(x).requires_grad_()
    for f in (ivp, torch.compile(lambda v, z, n: ivp(v, z, n), backend="eager", fullgraph=True)):
        assert_same_bits((found := f(2, tensor, 2)).detach(), expected)
        np.testing.assert_allclose(torch.autograd.grad(found.sum(), tensor)[0], slope, rtol=1e-5)
    assert_same_bits(ivp([2], tensor.detach(), 2), expected)
    np.testing.assert_allclose(jax.jit(lambda z: ivp(2, z, 2))(x), expected, rtol=1e-5)
    assert float(ivp(1e-10, jax.numpy.float32(1e-7), 2)) == pytest.approx(ivp(1e-10, 1e-7, 2), rel=2e-3)
    np.testing.assert_allclose(jax.grad(lambda z: ivp(2, z, 2).sum())(x), slope, rtol=1e-5)


def test_the_method_that_is_not_chosen_spoils_no_gradient():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    v, z = np.array([1, 1, 1e-20, 2.3, 1e6]), np.array([0, 1e-200, 1e-12, 5, 1e6])
    expected, slope = tvmops.jvp(v, z, 2), tvmops.jvp(v, z, 3)
    tensor = torch.from_numpy(z).requires_grad_()
    assert_same_bits((found := tvmops.jvp(torch.from_numpy(v), tensor, 2)).detach(), expected)
    np.testing.assert_allclose(torch.autograd.grad(found.sum(), tensor)[0], slope, rtol=1e-9)
    with jax.enable_x64():
        found = jax.jit(jax.grad(lambda z, v: tvmops.jvp(v, z, 2).sum()))(z, v)
    np.testing.assert_allclose(found, slope, rtol=1e-9)


def test_derivatives_under_jit_and_grad():
    x = sample(6, "float64")
    assert_same_bits(tvmops.jit(lambda x, n: ivp(0, x, n) + 0)(x, 2), ivp(0, x, 2))
    assert tvmops.jit(lambda x, v: x * ivp(v, 2.0, 2))(sample(3), 1.0).dtype == "float32"
    assert tvmops.jit(lambda x, v: x * ivp(v, 0.0, 4))(sample(3), 0.5).dtype == "float32"
    np.testing.assert_allclose(tvmops.grad(ivp, 1)(0, x), ivp(0, x, 2), rtol=1e-12)


def test_a_higher_derivative_is_holomorphic():
    """The call is traced, but its result is dropped, since a kernel for it would take long to compile."""
    z = np.array([0.01 + 0.01j, 3j])
    assert_same_bits(tvmops.grad(lambda z: (tvmops.yvp(1e-20, z, 2), z * z)[1])(z), 2 * z)
    with pytest.raises(TypeError, match="has no derivative"):
        tvmops.grad(lambda z: (abs(z), z * z)[1])(z)


@pytest.mark.parametrize("name", SPHERICAL)
def test_spherical_functions_take_scipys_parameters_and_the_usual_ones(name):
    f, x, out = getattr(tvmops, name), sample(5, "float64"), np.empty(5)
    assert list(inspect.signature(f).parameters) == ["n", "z", "derivative", "out"]
    for found in (f(n=2, z=x), f(v=2, x=x), f(2, x=x), f(2, x, False)):
        assert_same_bits(found, f(2, x))
    assert f(2, x, True, out=out) is out
    np.testing.assert_allclose(out, getattr(special, name)(2, x, derivative=True), rtol=1e-11)
    for wrong in (lambda: f(2), lambda: f(2, x, x=x), lambda: f(z=x)):
        with pytest.raises(TypeError, match=f"{name} needs the argument"):
            wrong()


def test_kn_is_kv_at_whole_orders():
    x, out = sample(5), np.empty(5, "float32")
    assert tvmops.kn(3, x, out) is out
    assert_same_bits(out, tvmops.kv(3, x))


@pytest.mark.parametrize("n", [1.8, -0.5, np.float32(2.9), [1.8, 2], np.array([-3.99, np.nan]), np.float16([0.9, 7.5])])
def test_kn_truncates_its_order_as_scipy_does(n):
    x = np.array([0.7, 3.0])
    with pytest.warns(RuntimeWarning, match="truncated to an integer"):
        assert_same_bits(tvmops.kn(n, x), tvmops.kv(np.trunc(n), x))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("module", ["torch", "jax.numpy", "dask.array"])
def test_kn_truncates_the_orders_of_any_library(module):
    n, x = np.float32([1.8, -2.5, 3]), np.float32([0.7, 3, 5])
    asarray = pytest.importorskip(module).asarray
    assert_same_bits(np.asarray(tvmops.kn(asarray(n), asarray(x))), tvmops.kn(n.astype(int), x))


@pytest.mark.parametrize("n", [2.9, np.array([1.8, -2.5, np.nan])])
def test_kn_truncates_in_a_jitted_function(n):
    x = np.array([0.7, 3, 5])
    assert_same_bits(tvmops.jit(lambda n, x: tvmops.kn(n, x))(n, x), tvmops.kv(np.trunc(n), x))


def test_out_by_position():
    x, out = sample(5, "float64"), np.empty(5)
    several = next(name for name, op in OPERATORS.items() if len(op.signature.results) > 1 and not op.signature.orders)
    assert tvmops.kv(1, x, out) is out and tvmops.j0(x, (out,)) is out
    assert_same_bits(out, tvmops.j0(x))
    expected = getattr(tvmops, several)(x)
    outs = list(map(np.zeros_like, expected))
    getattr(tvmops, several)(x, *outs)
    assert np.array_equal(outs, expected)


def test_a_traced_function_cannot_write_to_its_arrays_unnoticed():
    weights = sample(5)
    with pytest.raises(TypeError, match="out must be passed by its name"):
        tvmops.jit(lambda x: x * weights + tvmops.j0(weights, weights))(sample(5))


@pytest.mark.parametrize("name", ["jn_zeros", "yn_zeros", "jnp_zeros", "ynp_zeros"])
def test_zeros(name):
    f = getattr(tvmops, name)
    for n, nt in [(0, 3), (1, 20), (-3, 2.0), (np.int64(40), np.int8(5))]:
        np.testing.assert_allclose(f(n, nt), getattr(special, name)(n, int(nt)), rtol=1e-13, strict=True)


def test_zeros_of_a_real_order():
    np.testing.assert_allclose(tvmops.jn_zeros(0.5, 4), np.pi * np.arange(1, 5), rtol=1e-15)


@pytest.mark.parametrize(("n", "nt"), [(0, 0), (0, -1), (0, 1.5), (0, np.nan), ([0], 1), (0, [1]), (np.nan, 1)])
def test_wrong_arguments_for_zeros(n, nt):
    with pytest.raises(ValueError, match="must be"):
        tvmops.jn_zeros(n, nt)
