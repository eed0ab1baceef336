"""Tracing, fusing, broadcasting, caching and the errors of `tvmops.jit`."""

import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from graph_helpers import assert_same_bits, compiling_nothing, positive, rician
from programs import run_python

import tvmops
from tvmops.accuracy.floats import rounded
from tvmops.graph.tracer import MOST_OPERATIONS

fused_rician = tvmops.jit(rician)


@tvmops.jit
def affine(x, a, b=1.0):
    return x * a + b


def test_one_kernel_serves_every_shape_layout_and_number():
    x = positive(6, 70, 9)
    frozen = positive(1100)
    frozen.flags.writeable = False
    record = np.zeros(40, [("pad", "u1"), ("x", "f8")])
    record["x"] = positive(40)
    cases = [
        (positive(), positive(), positive()),
        (positive(0, 3), positive(3), 2.0),
        (positive(3000), 1.5, 2),
        (1.5, positive(70), np.float64(0.7)),
        (positive(7, 1, 300), positive(5, 1), positive(300)),
        (positive(2000, 3), positive(3), positive(2000, 1)),
        (positive(2, 1, 2, 1, 2, 1, 2), positive(2, 1, 2, 1, 2, 1), 1.0),
        (x.T, x[::-1, ::-1].T, 0.3),
        (x[:, ::3, 1:], np.asfortranarray(x[:, ::3, 1:]), x[0, 0, 1:]),
        (frozen, np.broadcast_to(positive(1), (2, 1100)), frozen.astype(">f8")),
        (record["x"], [1.0] * 40, 1.0),
        (positive(300, 400), positive(400), positive(300, 1)),
    ]
    for args in cases:  # a number is another type than an array, since Python does the arithmetic among numbers
        fused_rician(*(type(arg)(3) if isinstance(arg, int | float) else positive(5) for arg in args))
    with compiling_nothing():
        for args in cases:
            expected = rician(*(np.asarray(arg, float) for arg in args))
            for _ in range(2):  # the second call takes the short way
                assert_same_bits(fused_rician(*args), expected)
    assert fused_rician(x.T, 1.0, 1.0).flags.f_contiguous
    assert type(fused_rician(1.0, 1.0, 1.0)) is np.float64


def test_neither_a_temporary_nor_a_broadcast_takes_memory():
    x, nu = positive(1000, 1), positive(1000)
    fused_rician(x, nu, 2.0)
    tracemalloc.start()
    result = fused_rician(x, nu, 2.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 100_000


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_an_operator_gives_its_eager_bits(dtype):
    functions = [tvmops.j0, tvmops.selu, tvmops.grad(tvmops.i0e), tvmops.grad(tvmops.grad(tvmops.i0e))]
    values = np.concatenate([np.geomspace(1e-42, 1e38, 2000), np.linspace(-40, 40, 6000), [0, -0.0, np.inf, np.nan]])
    x = rounded(values, dtype)
    both = tvmops.jit(lambda x, dy: [*(f(x) for f in functions), tvmops.vjp(tvmops.selu)(x, dy)])
    expected = [*(f(x) for f in functions), tvmops.vjp(tvmops.selu)(x, x[::-1])]
    for pair in zip(both(x, x[::-1]), expected, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_rounded_once(half):
    x, f = positive(3000, dtype=half), tvmops.jit(lambda x, scale: tvmops.i0e(x * scale) * scale - 100)
    assert_same_bits(f(x, 1e5), f(x.astype("float32"), 1e5).astype(half))


def test_arithmetic_comparisons_and_choices_match_numpy():
    def everything(x, y):
        chosen = tvmops.where((x > y) & ~(x == 2) | (y <= -1) ^ (x != y), x, -y)
        return {
            "chosen": chosen,
            "others": (x < y, x >= y, abs(x) / y, 1 - x, tvmops.minimum(x, y), tvmops.maximum(x, 0.5)),
        }

    x = np.array([-np.inf, -2, -1, -0.5, 0, 1, 2, np.inf, np.nan])
    found = tvmops.jit(everything)(x[:, None], x)
    with np.errstate(all="ignore"):
        eager = everything(x[:, None], x)
    assert_same_bits(found["chosen"], eager["chosen"])
    for a, b in zip(found["others"], eager["others"], strict=True):
        assert a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)
    assert np.array_equal(eager["others"][4], np.minimum(x[:, None], x), equal_nan=True)
    assert np.array_equal(eager["others"][5], np.maximum(x[:, None], 0.5), equal_nan=True)


def test_powers():
    def powers(x, p):
        return x**0, x**1, x**2, x**3, x**4, x**-1, x**-2, x**0.5, x**2.5, x**7, 2**x, x**p

    x = np.array([-3.0, -0.5, 0.25, 1, 2, 30])
    with np.errstate(invalid="ignore"):
        for p in (3, -1.5):
            np.testing.assert_allclose(tvmops.jit(powers)(x, p), powers(x, p), rtol=5e-16)


def test_types_promote_as_in_numpy():
    def mixed(single, double, whole, flag, number):
        return (
            *(single * number, single * double, single * whole, single * flag, single * np.float64(2), whole / 2),
            *(whole * whole + 1, -whole, whole**3, whole > 1000, whole * 0.5, flag * 2, tvmops.selu(whole), abs(whole)),
            tvmops.sqrt(whole),
        )

    args = positive(4, dtype="f"), positive(4), np.int8([3, -100, 127, 0]), np.array([True, False] * 2), 0.1
    for found, expected in zip(tvmops.jit(mixed)(*args), mixed(*args), strict=True):
        assert_same_bits(found, expected)


def test_triangles_select_and_take_any_diagonal():
    f = tvmops.jit(lambda a, k: tvmops.tril(a * 2, k) + tvmops.triu(a, k + 2))
    a = positive(3, 40, 50, dtype="f")
    a[:, 0, 1] = np.nan
    f(a, 5)
    with compiling_nothing():
        for matrices in (a, a[0].T, a[:, :1], a[:, :, :1], a[:, :3, :3]):
            for k in (0, 3, -7, 2**70):
                assert_same_bits(f(matrices, k), tvmops.tril(matrices * 2, k) + tvmops.triu(matrices, k + 2))
    with pytest.raises(ValueError, match="two or more dimensions"):
        f(a[0, 0], 0)
    with pytest.raises(TypeError, match="k must be an integer"):
        f(a, 0.5)


def test_an_order_is_never_rounded():
    x, f = np.linspace(2000, 2100, 50, dtype="float16"), tvmops.jit(lambda n, x: tvmops.yn(n, x))
    assert_same_bits(f(2049, x), tvmops.yn(2049, x))
    with pytest.raises(ValueError, match="must be an integer"):
        f(2 + 2.0**-30, x)


def test_new_axes_transposes_and_captured_arrays():
    weights = positive(3)
    f = tvmops.jit(lambda x, m: (weights * x[:, None] + m.T)[None, ..., None].swapaxes(0, 1))
    x, m = positive(5), positive(3, 5)
    assert_same_bits(f(x, m), f.__wrapped__(x, m))


def test_results_are_new_arrays_even_where_nothing_is_computed():
    x = positive(4)
    same, again, constant, nothing = tvmops.jit(lambda x: (x, x, 2.0, None))(x)
    assert np.array_equal(same, x) and not np.shares_memory(same, x) and not np.shares_memory(same, again)
    assert (constant, nothing) == (2.0, None)


def test_keywords_defaults_and_static_arguments():
    x = positive(2, 3)
    assert_same_bits(affine(x, b=3.0, a=x), x * x + 3)
    assert_same_bits(affine(x, 2), x * 2 + 1)

    @tvmops.jit(static_argnames="axis")
    def total(x, axis, square=False):
        return tvmops.sum(x * x if square else x, axis)

    assert_same_bits(total(x, 0), tvmops.sum(x, 0))
    assert_same_bits(total(x, axis=1, square=True), tvmops.sum(x * x, 1))
    with pytest.raises(ValueError, match="no argument 'axes'"):
        tvmops.jit(total, static_argnames="axes")


def test_a_long_graph_runs_and_a_longer_one_is_refused():
    def chain(x, steps):
        for step in range(steps):
            x = tvmops.where(x > 0.7, x * 0.5, tvmops.j0(x + step % 3))
        return x

    x = positive(300, dtype="f")
    assert_same_bits(tvmops.jit(chain, static_argnums=1)(x, 200), chain(x, 200))
    with pytest.raises(ValueError, match=f"at most {MOST_OPERATIONS} operations"):
        tvmops.jit(chain, static_argnums=1)(x, 10**9)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x > 0 else -x, "cannot branch.*tvmops.where"),
        (lambda x: max(x, 0), "cannot branch"),
        (lambda x: np.exp(x), "foreign function exp.*Use tvmops.exp"),
        (lambda x: np.where(x > 0, x, 0), "Use tvmops.where"),
        (lambda x: np.asarray(x), "foreign function"),
        (lambda x: math.sin(x), "foreign function"),
        (lambda x: x / x.shape[0], "no shape"),
        (lambda x: x[0], "indexed only with None"),
        (lambda x: tvmops.sum(x, x), "static_argnums"),
        (lambda x: tvmops.j0(x, out=x), "out= cannot be used"),
        (lambda x: x * 1j > 0, "complex128"),
    ],
)
def test_what_cannot_be_traced_says_what_to_do(f, message):
    with pytest.raises(TypeError, match=message):
        tvmops.jit(f)(positive(3))


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"could not be broadcast together with shapes \(.,\) \(.,\)"):
        affine(positive(3), positive(4))
    with pytest.raises(TypeError, match="does not support the type object"):
        affine(positive(3).astype(object), 1.0)
    kept = []
    tvmops.jit(lambda x: kept.append(x))(positive(3))
    for use in (tvmops.j0, lambda x: affine(x, 1.0), tvmops.sum, lambda x: tvmops.jit(lambda y: y + x)(positive(3))):
        with pytest.raises(TypeError, match="return it as a result"):
            use(kept[0])


def test_it_pickles():
    for f in (affine, fused_rician, tvmops.vmap(tvmops.grad(fused_rician, 1))):
        assert_same_bits(pickle.loads(pickle.dumps(f))(*[positive(3)] * 3), f(*[positive(3)] * 3))


PROGRAM = """
import sys, numpy as np
sys.modules["torch"] = None
if sys.argv[1:]:
    sys.modules["tvm"] = None
import tvmops
print(tvmops.jit(lambda x: x * 3 + 1)(np.ones(2)), sys.modules.get("tvm") is not None)
"""


def test_processes_share_the_cache_and_mend_it(tmp_path):
    without = run_python("-c", PROGRAM, "no compiler", TVMOPS_HOME=tmp_path, check=False)
    assert (
        "TvmopsError" in without.stderr and "tvmops[compiler]" in without.stderr and "tvmops.export" in without.stderr
    )
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda _: run_python("-c", PROGRAM, TVMOPS_HOME=tmp_path).stdout, range(2)))
    assert all(output.startswith("[4. 4.]") for output in outputs)
    assert run_python("-c", PROGRAM, TVMOPS_HOME=tmp_path).stdout == "[4. 4.] False\n"
    (library,) = tmp_path.rglob("*.so")
    library.write_bytes(library.read_bytes()[:2000])
    assert run_python("-c", PROGRAM, TVMOPS_HOME=tmp_path).stdout == "[4. 4.] True\n"


LIMITED = """
import os, pathlib, numpy as np, tvmops
home = pathlib.Path(os.environ["TVMOPS_HOME"])
for age, path in enumerate(home / folder / "any" / name for folder, name in OLD):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(600_000))
    os.utime(path, (age, age))
tvmops.jit(lambda x: x * 3 + 1)(np.ones(2))
print(*sorted(path.name if "any" in path.parts else path.suffix for path in home.rglob("*.*o")))
"""


def test_the_cache_drops_objects_and_then_what_was_used_longest_ago(tmp_path):
    old = [("fused", "a-1.so"), ("fused", "b-1.so"), ("objects/fused", "c.o")]
    done = run_python("-c", f"OLD = {old}{LIMITED}", TVMOPS_HOME=tmp_path, TVMOPS_CACHE_MB=1)
    assert done.stdout == ".so b-1.so\n"


def test_numbers_are_compared_and_counted_as_python_does():
    x, a = np.float32([1, 2]), np.ones((3, 3))
    chosen = tvmops.jit(lambda x, p, q: tvmops.where(p > q, x, 0))
    assert chosen(x, 1e-60, 0.0).all() and chosen(x, 2**24 + 1, 2**24).all()
    assert tvmops.jit(lambda h, p: (h == 0.1) & (h == p))(np.float16([0.1]), 0.1).all()
    lower = tvmops.jit(lambda a, k: tvmops.tril(a, abs(k) + 1))
    for k in (0, -1, 2**63 - 1, -(10**30)):
        assert_same_bits(lower(a, k), tvmops.tril(a, abs(k) + 1))
    assert tvmops.jit(tvmops.tril)(a, np.uint64(2**63)).all()
    n, u, large = np.int64([1]), np.uint64([1]), 2**62 + 5
    found = tvmops.jit(lambda n, u, k: (n * k, u + (2**63 + 5)))(n, u, large)
    assert [y.item() for y in found] == [large, 2**63 + 6]


def test_equal_static_values_are_told_apart():
    f = tvmops.jit(lambda x, zero: x * zero[0], static_argnums=-1)
    assert [np.signbit(f(1.0, (zero,))) for zero in (0.0, -0.0)] == [False, True]


def test_transposes_may_pile_up():
    def folded(a):
        for _ in range(12):
            a = a + a.T * 0.5
        return a

    def turned(a):
        for _ in range(1001):
            a = a.T
        return a

    for f in (folded, turned):
        assert_same_bits(tvmops.jit(f)(positive(3, 3)), f(positive(3, 3)))


THREADS = """
import sys, types, numpy as np, tvmops
from concurrent.futures import ThreadPoolExecutor
f = tvmops.jit(lambda x: tvmops.sum(x * 5))
print(*ThreadPoolExecutor(4).map(lambda n: f(np.ones(n)), range(6)))
for name in ("torch", "torch.compiler", "pandas"):  # as they are while another thread imports them
    sys.modules[name] = types.ModuleType(name)
print(f(np.float64(2)))
"""


def test_threads_may_make_the_first_call_together(tmp_path):
    assert run_python("-c", THREADS, TVMOPS_HOME=tmp_path).stdout == "0.0 5.0 10.0 15.0 20.0 25.0\n10.0\n"


def test_a_function_of_numbers_takes_the_arrays_type_on_either_side():
    def f(x):
        c = tvmops.j0(1.5)
        return c * x, x * c, c - x, c / x, c**x, tvmops.hankel1(0, 1.5) + x, c == x

    c = float(tvmops.j0(1.5))
    x = np.float32([c, 2])
    *numbers, is_equal = tvmops.jit(f)(x)
    assert [each.dtype for each in numbers] == ["float32"] * 5 + ["complex64"]
    assert np.array_equal(numbers[0], c * x) and is_equal.tolist() == [True, False]
