"""A jitted call gives what the plain call gives, or raises an error that names the construct."""

import functools
import math
import numbers
import operator

import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, positive

import tvmops
from tvmops import grad, jit, value_and_grad, vmap
from tvmops.runtime.modules import best_target

ONE = np.float32([1])

ARITHMETIC = [
    (lambda x, a, b: x * (b - a), (1_700_000_000, 1_700_000_001)),
    (lambda x, a, b: x * (b - a), (2**60, 2**60 + 1)),
    (lambda x, a, b: x * (b - a), (1e9, 1e9 + 0.5)),
    (lambda x, h, c: x * (h * h / c), (6.6e-34, 1e-66)),
    (lambda x, a, b: x * (tvmops.i0(a) / tvmops.i0(b)), (100.0, 101.0)),
    (lambda x, a, b: x * (tvmops.maximum(a, b) - abs(-a)), (1e9, 1e9 + 0.5)),
    (lambda x, a, b: x * ((a > 0) + (b > 0) + (a > b)), (1.0, 2.0)),
    (lambda x, a, b: tvmops.where((x > 0) & (a < b), x, 0), (1e9, 1e9 + 0.5)),
]
ON_VALUES = [
    (lambda x, a, b: x * (a // b + a % b + 2**-b + (a * 10**30) % 7), (7, 2)),
    (lambda x, a, b: x * {1: 10.0}.get(a, b), (1, 0.0)),
    (lambda x, a, b: x * a if isinstance(a, float) and type(b) is int else x, (3.0, 1)),
    (lambda x, a, b: x * max(math.exp(a), b) + len(f"{a}") + len(range(b)), (3.0, 2)),
    (lambda x, a, b: x * tvmops.i0(a) / tvmops.i0(b), (100.0, 101.0)),
]


def opened(f):
    return lambda *args, state=[]: f(*args)


@pytest.mark.parametrize(("f", "args"), ARITHMETIC + ON_VALUES)
def test_arithmetic_among_numbers_is_pythons(f, args):
    for jitted in (jit(f), jit(opened(f))):
        for given in ((2, 1), (2.5, 1), args, args):
            np.testing.assert_allclose(jitted(ONE, *given), f(ONE, *given), 3e-7)


@pytest.mark.parametrize(("f", "args"), ARITHMETIC)
def test_it_is_also_pythons_in_an_exported_function(f, args, tmp_path):
    dtypes = ["float32"] if args[0] != 2**60 else [("float32", int, int)]
    tvmops.export(tmp_path / "f", {"f": f}, dtypes, best_target("cpu").name, gradients=False)
    np.testing.assert_allclose(tvmops.load(tmp_path / "f").f(ONE, *args), f(ONE, *args), 3e-7)


def test_an_exported_function_takes_a_number_in_any_place_and_draws_none(tmp_path):
    def f(v, a, x):
        return tvmops.iv(v, x) * (a - 1e9)

    x, rng = positive(3, dtype="f") + 30, np.random.default_rng(0)
    tvmops.export(tmp_path / "f", {"f": f}, "float32", best_target("cpu").name, gradients=False)
    assert_same_bits(tvmops.load(tmp_path / "f").f(20.1, 1e9 + 1, x), f(20.1, 1e9 + 1, x))
    with pytest.raises(TypeError, match="export it as an int"):
        tvmops.load(tmp_path / "f").f(1, 2**60 + 1, x)
    for size in (None, 2):
        with pytest.raises(ValueError, match="draws random numbers"):
            tvmops.export(tmp_path / "g", {"g": functools.partial(noisy, rng, size)})


def noisy(rng, size, x):
    return x + rng.normal(size=size)


def test_a_number_that_is_differentiated_is_not_rounded():
    value, slopes = value_and_grad(lambda x, a, b: x * (b - a) ** 2 * a, (1, 2))(ONE, 1e9, 1e9 + 0.5)
    assert value.dtype == np.float32
    np.testing.assert_allclose([*value, *slopes], [0.25e9, -1e9, 1e9], 2e-7)
    x = positive(3, dtype="f") + 30
    assert_same_bits(value_and_grad(tvmops.iv)(20.1, x)[0], tvmops.iv(20.1, x))


def test_a_function_of_numbers_takes_the_type_of_the_arrays():
    def f(x, a):
        return x / (2 * tvmops.i0(a) - tvmops.jn(1, a)), tvmops.i0(a), a + 1

    for jitted in (jit(f), jit(opened(f))) * 2:
        found = jitted(ONE, 3.0)
        assert found[0].dtype == np.float32 and found[1:] == f(ONE, 3.0)[1:]
        assert list(map(type, found[1:])) == [np.float64, float]


@pytest.mark.parametrize(
    ("f", "x", "good", "bad", "error"),
    [
        (lambda x, a: x * (1 / a), ONE, 1.0, 0.0, ZeroDivisionError),
        (lambda x, n: x + n, np.int8([100]), 1, 300, OverflowError),
        (lambda x, n: x * (n - 2), np.uint8([1]), 2, 1, OverflowError),
        (lambda x, n: x + n, np.int64([0]), 1, 2**70, OverflowError),
        (lambda x, n: x < n, np.int64([2**63 - 1]), 1, 2**63, OverflowError),
        (lambda x, n: x + (n if n < 2 else 2**70), np.int64([0]), 1, 2, OverflowError),
        (lambda x, n: tvmops.jn(n + 1, x), ONE, 1, 10**6, ValueError),
        (lambda x, n: grad(tvmops.yn, 1)(n, x), ONE, 1.0, 0.5, ValueError),
    ],
)
def test_a_later_number_is_refused_as_the_first_would_be(f, x, good, bad, error):
    for jitted in (jit(f), jit(opened(f))):
        np.testing.assert_allclose(jitted(x, good), f(x, good), 2e-7, strict=True)
        with pytest.raises(error):
            jitted(x, bad)


def test_integers_are_not_raised_to_an_array_of_integers_in_floats():
    power, exponents = jit(lambda a, b: a**b), np.int64([39, 2])
    for base in (3, np.int64([3])):
        with pytest.raises(TypeError, match="array of integers"):
            power(base, exponents)
    assert power(2.0, exponents).tolist() == power(np.float64([2]), exponents).tolist() == [2.0**39, 4]


def test_integers_stay_exact():
    def f(u, n, k, p):
        return u > k, u == n, u > -1, u < 2**63 + 1, n**p, n * 2**-k

    u, n, jitted = np.uint64([2**60 + 1, 2**63]), np.int64([2**60, -3]), jit(f)
    for k, p in [(-2, 0), (1, 39), (0, 3)]:
        for pair in zip(jitted(u, n, k, p), f(u, n, k, p), strict=True):
            assert_same_bits(*pair)


def test_an_exponent_from_outside_compiles_nothing_more():
    x, f = positive(5), jit(lambda x: x**power + x**2)
    power = 2
    f(x)
    with compiling_nothing():
        for power in (1, 3, 0.5, -1, 2.5):
            np.testing.assert_allclose(f(x), x**power + x**2, 1e-15)


def test_any_count_of_numbers_may_come_from_outside():
    coefficients = list(np.linspace(0, 1, 500).tolist())
    assert_same_bits(jit(f := lambda x: sum(coefficients, x))(ONE), f(ONE))


def accumulated(x):
    total = x * 1
    for _ in range(3):
        total += x
        total *= 2
    return total


def aliased(x):
    a = b = x * 1
    a += 1
    return b


def viewed(x):
    a = x * 1
    b = a.T
    b -= 1
    return a


def overwriting(x):
    x *= 2


def widening(x):
    a = x * 1
    a += np.ones(1)


def into_an_array(x):
    a = np.ones(1)
    a += x


def test_an_update_in_place_that_nothing_else_sees_works():
    assert_same_bits(jit(accumulated)(ONE), accumulated(ONE))
    assert grad(accumulated)(ONE) == 22


@pytest.mark.parametrize("transform", [jit, grad, vmap])
@pytest.mark.parametrize(
    ("f", "message"),
    [
        *((f, r"\+=") for f in (aliased, viewed, overwriting, into_an_array)),
        (lambda x: x * {1.0: 2}.get(x, 0), "key of a dict"),
        (lambda x: x * (x in {1.0}), "key of a dict"),
        (lambda x: x * hasattr(x, "flags"), "attribute 'flags'"),
    ],
)
def test_what_would_differ_is_refused(transform, f, message):
    with pytest.raises(TypeError, match=message):
        transform(f)(ONE.copy())


def test_a_write_that_would_differ_is_refused():
    with pytest.raises(TypeError, match="store float64 in float32"):
        jit(widening)(ONE)
    with pytest.raises(ValueError, match=r"\+="):
        jit(lambda x: operator.iadd(pytest.importorskip("torch").ones(1), x))(ONE)
    with pytest.raises(TypeError, match="writes to a dict or list"):
        jit(lambda state: state.update(x=state["x"] + 1))({"x": ONE})


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("size", [1, 10_000])
def test_a_write_to_an_argument_from_outside_is_refused(library, size):
    state = pytest.importorskip(library).ones(size)
    with pytest.raises(TypeError, match="wrote to one of its arguments"):
        jit(lambda x: (x * 2, operator.iadd(state, 1)))(state)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_isinstance_and_dtype_answer_as_for_the_array(library):
    module = pytest.importorskip(library)
    x = module.asarray(ONE)

    def f(y):
        answers = isinstance(y, type(x)), isinstance(x * y, type(x)), isinstance(y, numbers.Number | tuple)
        return *answers, (y * 2).dtype == module.float32, np.isscalar(y)

    assert jit(f)(x) == f(x) == (True, True, False, True, False)
    assert jit(lambda s: isinstance(s, float) and np.isscalar(s))(np.float64(1))


def test_an_error_under_a_transformation_may_be_caught():
    def f(x):
        try:
            return vmap(np.exp)(x)
        except TypeError:
            return grad(lambda x: x * x)(x)

    assert jit(f)(ONE) == 2


def assert_alike(found, expected):
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    assert type(found) is type(expected)
    if isinstance(found, pd.DataFrame | pd.Series):
        (pd.testing.assert_frame_equal if found.ndim == 2 else pd.testing.assert_series_equal)(found, expected)
    elif isinstance(found, xr.DataArray | xr.Dataset):
        xr.testing.assert_identical(found, expected)
    else:
        assert (found.tolist(), found.dtype) == (expected.tolist(), expected.dtype)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_kinds_of_array_give_their_own_answer_or_are_refused():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    a, c = xr.DataArray([1.0, 2, 3], {"t": [0, 1, 2]}), xr.DataArray([10.0, 20, 30], {"t": [1, 2, 3]})
    frame, holed = pd.DataFrame({0: [1.0, 2], 1: [10.0, 30]}), pd.Series([1, np.nan, 3])
    cases = [
        (lambda a, c: tvmops.sum(a) + tvmops.sum(c), a, c),
        (lambda a, c: tvmops.where(a > 0, a, 0) + c, a.to_series(), c.to_series()),
        (lambda a, o: tvmops.sum(o * a, 0), a, xr.DataArray([1.0, 2], dims="s")),
        (lambda a: a - a.mean(), a.where(a > 1)),
        (lambda d: d - d.mean(), frame),
        (lambda d: d - tvmops.mean(d, 1), frame),
        (lambda d: d + d.T, frame.set_axis([1, 0])),
        (lambda s: s / s.sum(), holed),
        (lambda x: x / holed.set_axis([2, 1, 0]), holed),
        (lambda x: tvmops.sum(1 / x), np.ma.array([1.0, 0, 4])),
        (lambda x: x**0.5, np.ma.array([-1.0, 4])),
        (lambda m: m * m, np.matrix([[1.0, 2], [3, 4]])),
    ]
    for f, *args in cases:
        for jitted in [jit(f)] * 2:
            assert_alike(jitted(*args), f(*args))
        with pytest.raises(TypeError, match=r"cannot .*(pandas|xarray|masked|matrix)"):
            value_and_grad(f)(*args)
    for f, *args in [
        (lambda a, o: o * a, a, xr.DataArray([1.0, 2], dims="s")),
        (lambda d: d + 1, frame.astype({0: "int64"}) + 2**60),
        (lambda s, t: (s > 0) | (t > 0), holed.astype("Float64"), holed.fillna(1)),
    ]:
        assert_alike(jit(f)(*args), f(*args))
