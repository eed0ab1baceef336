"""Complex arrays and numbers under jit, the transforms and export."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from cupy_helpers import cupy, from_cupy, launches, to_cupy  # noqa: F401
from graph_helpers import assert_same_bits, compiling_nothing, numeric_gradient, positive

import tvmops
from tvmops.ops import OPERATORS
from tvmops.runtime.modules import best_target
from tvmops.scalar.formats import COMPLEX


def sample(*shape, dtype="complex128", seed=0):
    return ((positive(*shape, seed=seed) - 1.7) + 1j * (positive(*shape, seed=seed + 100) - 1.8)).astype(dtype)


def assert_close(found, expected, ulps=32):
    found, expected = np.asarray(found), np.asarray(expected)
    np.testing.assert_allclose(found, expected, rtol=ulps * np.finfo(expected.dtype).eps, strict=True)


def stages_of(f, *args):
    return len(f.prepare(args, {})[0].graph.program.stages)


def arithmetic(z, x, k):
    w = (z * k - x) / (z + 2j) + z**3 / x - 1 / z**2
    return w, -z.conj() * z.imag + k.real, abs(w), tvmops.where(x > 1.5, z, k), (z == z.conj()) | (z != k)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_arithmetic_agrees_with_numpy_in_any_layout(dtype):
    f, z = tvmops.jit(arithmetic), sample(6, 50, dtype=dtype)
    x = positive(6, 50, dtype=z.real.dtype)
    f(z, x, 1j)
    with compiling_nothing():
        for args in [(z, x, 2 - 1j), (z.T, x.T, 0.5j), (z[::-2, 3::2], x[0, 3::2], 3 + 0j), (z[0, 0], x, 1j)]:
            *found, flags = f(*args)
            *expected, expected_flags = arithmetic(*args)
            for pair in zip(found, expected, strict=True):
                assert_close(*pair, ulps=200)
            assert_same_bits(flags, expected_flags)
    assert f(z[:0], x[:0], 1j)[0].shape == (0, 50)


@pytest.mark.parametrize("other", [2.0, 1j, np.float64(2), np.complex64(1j), np.complex128(1j), np.int32([2]), True])
def test_types_promote_as_in_numpy(other):
    f = tvmops.jit(lambda x, y: x * y * (1 + 1j))
    for x in (sample(3, dtype="F"), positive(3, dtype="f")):
        assert_close(f(x, other), x * other * (1 + 1j))


def test_numbers_from_outside_are_operands():
    state, x = {"k": 1j}, positive(5, dtype="f")
    f = tvmops.jit(lambda x, a: state["k"] * x + tvmops.exp(a) * a.conjugate() ** 2)
    closed = tvmops.jit(lambda x, a: (x * tvmops.exp(a).real + tvmops.sqrt(a) * a.conjugate() ** 2, a * 2))
    f(x, 1j), closed(x, 1j)
    with compiling_nothing():
        for state["k"], a in [(2 - 3j, 0.5 + 0j), (0j, -1 + 2j)]:
            assert_close(f(x, a), state["k"] * x + complex(np.exp(a)) * a.conjugate() ** 2)
            y, number = closed(x, a)
            assert_close(y, x * float(np.exp(a).real) + complex(np.sqrt(a)) * a.conjugate() ** 2)
            assert number == a * 2 and type(number) is complex


def test_zeros_keep_numpys_side_of_a_cut():
    def f(z):
        return tvmops.sqrt(1 - z), tvmops.sqrt(-1 * z), tvmops.log(-z), tvmops.sqrt((-z).conj())

    z = np.array([complex(4, 0.0), complex(4, -0.0)])
    np.testing.assert_array_equal(tvmops.jit(f)(z), f(z))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_quotient_is_right_across_the_whole_range(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    ends = [info.smallest_subnormal * 5, info.tiny, info.tiny**0.5, 0, 1.5, info.max**0.5, info.max]
    scattered = rng.uniform(1, 2, (600, 4)) * 2.0 ** rng.integers(info.minexp - info.nmant, info.maxexp - 1, (600, 4))
    parts = np.concatenate([list(itertools.product(ends, repeat=4)), scattered]).astype(info.dtype)
    parts = parts[(parts[:, 2] != 0) | (parts[:, 3] != 0)]
    parts *= rng.choice([-1, 1], parts.shape).astype(info.dtype)
    divide = tvmops.jit(lambda z, w: z / w)
    for own, found in zip(parts.tolist(), divide(*parts.view(dtype).T).tolist(), strict=True):
        a, b, c, d = map(Fraction, own)
        for part, terms in ((found.real, (a * c, b * d)), (found.imag, (b * c, -a * d))):
            exact, size = (each / (c * c + d * d) for each in (sum(terms), sum(map(abs, terms))))
            if size < float(info.max) * 0.99:
                allowed = 4 * (size * Fraction(float(info.eps)) + Fraction(float(info.smallest_subnormal)))
                assert math.isfinite(part) and abs(Fraction(part) - exact) <= allowed, (own, found)
            elif abs(exact) > Fraction(float(info.max)) * 2 and abs(exact) > size / 1000:
                assert part == (math.inf if exact > 0 else -math.inf), (own, found)
    z, w = np.array([[1 - 2j, 0, 1j], [0, 0, math.inf]], dtype)
    np.testing.assert_array_equal(divide(z, w).view(info.dtype), [math.inf, -math.inf, math.nan, math.nan, 0, 0])


def test_powers():
    f, z = tvmops.jit(lambda z, w: z**w), sample(40)
    for w in (sample(40, seed=1), 0.3 - 2j, 2.5, -7, 0, 150):
        assert_close(f(z, w), z**w, ulps=1000)
    assert f(np.array([1j, 0, -2]), 2).tolist() == [-1, 0, 4]
    assert f(np.zeros(2, complex), np.array([0, 0.5 + 1j])).tolist() == [1, 0]
    assert_close(tvmops.jit(lambda z: z**0.5 + z**-9 + 2.0**z)(z), z**0.5 + z**-9 + 2.0**z, ulps=200)


def test_sums_and_choices_need_no_compiler_outside_jit():
    z = sample(5, 70)
    for name, axis in itertools.product(("sum", "mean"), (None, 0)):
        found = getattr(tvmops, name)(z, axis)
        assert_same_bits(found.real, getattr(tvmops, name)(z.real, axis))
        assert_same_bits(found.imag, getattr(tvmops, name)(z.imag, axis))
    assert tvmops.jit(lambda z: (z - z.mean(0)).sum(1))(z).tolist() == tvmops.sum(z - tvmops.mean(z, 0), 1).tolist()
    np.testing.assert_array_equal(tvmops.where(z.real > 0, z, 2j), np.where(z.real > 0, z, 2j), strict=True)
    for x, name in itertools.product((z, z.real, np.arange(3), [1j, 2], 1 + 2j), ("real", "imag", "conj")):
        np.testing.assert_array_equal(getattr(tvmops, name)(x), getattr(np, name)(x), strict=True)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_triangles_need_no_compiler(library, no_compiler):
    array, z = pytest.importorskip(library).asarray, sample(2, 3, 3)
    z[0, 0, 2] = complex(math.nan, math.inf)
    band = tvmops.jit(lambda z, x, k: (tvmops.triu(tvmops.tril(z.mT, k), -k), tvmops.j0(x) * 2))
    for given in (z, z, z.astype("complex64")):
        found, other = band(array(given), array(z.imag), 1)
        np.testing.assert_array_equal(np.asarray(found), np.triu(np.tril(given.mT, 1), -1), strict=True)
        assert_same_bits(other, tvmops.j0(z.imag) * 2)
    np.testing.assert_array_equal(tvmops.vmap(tvmops.tril)(array(z)), np.tril(z))


@pytest.mark.parametrize(
    "f",
    [tvmops.j0, lambda z: z < 1, lambda z: tvmops.maximum(z, 0), lambda z: z.astype("f"), lambda z: tvmops.iv(z, 1)],
)
def test_what_has_no_meaning_is_refused(f):
    with pytest.raises(TypeError, match="complex128"):
        tvmops.jit(f)(sample(3))


@pytest.mark.parametrize(("name", "dtype"), [("exp", "F"), ("abs", "F"), ("log", "D"), ("kv", "F"), ("hankel1", "f")])
def test_an_operator_gives_its_eager_bits(name, dtype):
    op, z = getattr(tvmops, name), sample(70, dtype=dtype) if dtype.isupper() else positive(70, dtype=dtype)
    args = (0.3, z)[-len(OPERATORS[name].signature.arrays) :]
    np.testing.assert_array_equal(tvmops.jit(op)(*args), op(*args), strict=True)


@pytest.mark.parametrize("k", [2.0, 2 + 0.1j])
def test_a_helmholtz_kernel_is_one_kernel(k):
    f, r = tvmops.jit(lambda r, k: 0.25j * tvmops.hankel1(0, k * r)), positive(100)
    np.testing.assert_array_equal(f(r, k), 0.25j * tvmops.hankel1(0, k * r), strict=True)
    assert stages_of(f, r, k) == 1


def loss(z, k, x):
    return tvmops.sum(abs(tvmops.exp(k * z) / (z + 3) + z**k - x) ** 2) + tvmops.mean(z.conj() * x).imag


def expected_gradient(f, args, position):
    def along(direction):
        def moved(t):
            return f(*args[:position], args[position] + direction * t, *args[position + 1 :])

        return numeric_gradient(moved, [np.zeros(np.shape(args[position]))], 0)

    return along(1) + 1j * along(1j) if np.iscomplexobj(args[position]) else along(1)


def test_the_gradient_of_a_real_loss_is_pytorchs():
    args = sample(4), 0.4 - 0.2j, positive(3, 1)
    value, slopes = tvmops.value_and_grad(loss, (0, 1, 2))(*args)
    assert_close(value, loss(*args))
    for position, slope in enumerate(slopes):
        np.testing.assert_allclose(slope, expected_gradient(loss, args, position), rtol=1e-6, strict=True)


def test_a_complex_result_has_its_derivative_and_a_conjugated_backward_pass():
    z, dy, x = sample(6), sample(6, seed=1), positive(6)
    assert_close(tvmops.grad(lambda z: z**3 / 2)(z), 1.5 * z**2)
    assert_close(tvmops.grad(tvmops.grad(lambda z: 1 / z))(z), 2 / z**3)
    assert_close(tvmops.vmap(tvmops.grad(lambda x: tvmops.exp(2j * x)))(x), 2j * np.exp(2j * x))
    assert_close(tvmops.vjp(lambda z: z * z)(z, dy), dy * (2 * z).conj())
    with pytest.raises(TypeError, match="return a real loss"):
        tvmops.grad(lambda z: z * z.conj())(z)


def test_an_operators_gradients_follow_the_same_rules():
    z, dy = sample(6), sample(6, seed=1)
    assert_close(tvmops.vjp(tvmops.exp)(z, dy), dy * np.exp(z).conj())
    assert_close(tvmops.grad(tvmops.grad(tvmops.log))(z), -1 / z**2)
    assert_close(pickle.loads(pickle.dumps(tvmops.grad(tvmops.abs)))(z), z / abs(z))
    assert_close(tvmops.grad(tvmops.abs)(3 + 4j), np.complex128(0.6 + 0.8j))
    assert_close(tvmops.vjp(tvmops.abs)(z, 2.0), 2 * z / abs(z))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_one_operator_under_a_transform_compiles_nothing(dtype):
    z, v = sample(3, 4, dtype=dtype), np.arange(3)
    with compiling_nothing():
        np.testing.assert_array_equal(tvmops.grad(tvmops.kv, 1)(0.3, z), tvmops.kvp(0.3, z), strict=True)
        np.testing.assert_array_equal(tvmops.vmap(tvmops.kv)(v, z), tvmops.kv(v[:, None], z), strict=True)
        np.testing.assert_array_equal(tvmops.vmap(tvmops.abs, 1)(z), tvmops.abs(z).T, strict=True)


def scattered(z, k=1 + 0.5j):
    return tvmops.sum(tvmops.exp(k * k * z) * WEIGHTS, 0), abs(z * k)


WEIGHTS = sample(4, 1, dtype="F")


def test_export(tmp_path):
    tvmops.export(tmp_path / "f", {"f": scattered}, dtypes=["complex64"], targets=[best_target("cpu").name])
    f, z = tvmops.load(tmp_path / "f").f, sample(4, 5, dtype="F")
    for args in [(z,), (z, 0.3j), (z, 0.3j), (z, 2.0), (z.real, np.complex128(1j))]:
        with compiling_nothing():
            found = f(*args)
        for pair in zip(found, scattered(args[0].astype("F"), *map(complex, args[1:])), strict=True):
            assert_close(*pair)
    assert_close(tvmops.jit(lambda z, k: f(z, k)[0] * 2)(z, 0.3j), 2 * f(z, 0.3j)[0])
    with pytest.raises(TypeError, match="was exported for"):
        f(sample(4, 5))


def standardised(z, k):
    return tvmops.tril((z - tvmops.mean(z, 0)) * k), tvmops.sum(z * z.conj())


def test_dask_and_xarray():
    da, xr, z = pytest.importorskip("dask.array"), pytest.importorskip("xarray"), sample(6, 7)
    for found, expected in zip(tvmops.jit(standardised)(da.from_array(z, 3), 2j), standardised(z, 2j), strict=True):
        np.testing.assert_allclose(found.compute(), expected, atol=1e-13, strict=True)
    f = tvmops.jit(lambda z, k: tvmops.conj(z) * k)
    for array in (z, da.from_array(z, 3)):
        found = f(xr.DataArray(array, dims=("a", "b")), 2j)
        assert found.dims == ("a", "b")
        assert_close(found.values, z.conj() * 2j)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_each_framework_has_its_own_convention(library):
    framework, z, x = pytest.importorskip(library), sample(4, dtype="F"), positive(4, dtype="f")
    f = tvmops.jit(lambda z, x, k: z * z * k / x)
    if library == "torch":
        ours, theirs = (framework.tensor(z, requires_grad=True) for _ in range(2))
        for leaf, function in ((ours, f), (theirs, f.__wrapped__)):
            function(leaf.conj(), framework.tensor(x), 1 + 2j).abs().sum().backward()
        assert_close(ours.grad.resolve_conj(), theirs.grad.resolve_conj())
    else:
        slopes = [framework.grad(lambda z, g=g: abs(g(z, x, 1 + 2j)).sum())(z) for g in (f, f.__wrapped__)]
        assert_close(*slopes)


def test_a_power_of_numbers_may_turn_complex():
    f, x = tvmops.jit(lambda x, a: x * a**0.5), positive(3)
    for a in (4.0, -4.0, 9.0):
        assert_close(f(x, a), x * a**0.5)


def test_masks_and_labels_are_kept():
    pd, z = pytest.importorskip("pandas"), sample(5)
    masked = np.ma.array(z, mask=[0, 1, 0, 0, 1])
    assert tvmops.conj(masked).tolist() == masked.conj().tolist()
    assert_close(tvmops.mean(masked), masked.mean())
    found = tvmops.imag(pd.DataFrame({"complex": z, "real": z.real}))
    assert found.equals(pd.DataFrame({"complex": z.imag, "real": np.zeros(5)}))
    assert tvmops.imag(pd.Series([1, 2], ["a", "b"])).equals(pd.Series([0, 0], ["a", "b"]))


def test_threads_share_a_large_array():
    f, z = tvmops.jit(lambda z, k: (z * k, tvmops.sum(z * k, 0))), sample(700, 301)
    for given in (z, z.T, z.astype(">c16")):
        product, total = f(given, 1j)
        np.testing.assert_array_equal(product, given * 1j)
        np.testing.assert_allclose(total, product.sum(0), atol=1e-10)


@pytest.mark.usefixtures("cupy", "launches")
def test_cuda_gives_the_cpus_bits():
    f, z = tvmops.jit(lambda z, k: (z * k / (z + 3), tvmops.sum(z), abs(z).T)), sample(9, 40, dtype="F")
    for k in (1j, 2 - 1j, 0.5j):
        for found, expected in zip(f(to_cupy(z)[:, ::2], k), f(z[:, ::2], k), strict=True):
            np.testing.assert_array_equal(from_cupy(found), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_of_a_hankel_function_is_its_derivative(dtype):
    x = positive(6, dtype=dtype)
    with compiling_nothing():
        np.testing.assert_array_equal(tvmops.grad(tvmops.hankel1, 1)(0.3, x), tvmops.h1vp(0.3, x), strict=True)
        np.testing.assert_array_equal(tvmops.vmap(tvmops.hankel1)(np.arange(6), x), tvmops.hankel1(range(6), x))
