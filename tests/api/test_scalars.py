"""Calls on numbers, which C serves, against calls on arrays."""

import contextlib
import ctypes
import inspect
import itertools
import pickle
import platform
import sys

import numpy as np
import pytest
from scipy import integrate

import tvmops
from tvmops.abi.kernels import Kernel, catalogue
from tvmops.abi.targets import TARGETS
from tvmops.api.dispatch import call, unpacked
from tvmops.api.operators import function
from tvmops.compiler.single_lane import single_lane_unit
from tvmops.graph.tracing import WeakFloat

KERNELS = [k for k in catalogue(dtypes=["float32", "float64", "complex64", "complex128"]) if not k.signature.core_axes]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e-40, 1e-300, 1e300, 700.0, 710.0]
LIBM = ctypes.CDLL("libm.so.6")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")


def reals(rng, count):
    wide = 10 ** rng.uniform(-12, 6, count) * rng.choice([1, 1, 1, -1], count)
    return rng.permutation(np.concatenate([SPECIAL, wide, rng.uniform(0, 12, count), rng.uniform(0, 150, count)]))


def arrays_for(kernel, count=150):
    rng = np.random.default_rng(0)
    arrays = [reals(rng, count) for _ in kernel.input_dtypes]
    if orders := kernel.signature.orders:
        v = np.clip(np.nan_to_num(arrays[0]), max(orders.lowest, -2000), 2000)
        arrays[0] = np.where(orders.are_whole | (rng.random(v.size) < 0.3), np.round(v), v)
    if kernel.signature.is_complex(kernel.dtype):
        arrays[-1] = np.stack([arrays[-1], reals(rng, count)], axis=1).view(complex)[:, 0]
    with np.errstate(over="ignore"):
        return [x.astype(dtype) for x, dtype in zip(arrays, kernel.input_dtypes, strict=True)]


def bits(y):
    floats = np.array(y, ndmin=1).view(np.asarray(y).real.dtype)
    return np.asarray(y).dtype, np.where(np.isnan(floats), np.nan, floats).view(f"u{floats.itemsize}").tolist()


def assert_same(got, expected):
    assert [(type(y), bits(y)) for y in unpacked(got)] == [(type(y), bits(y)) for y in unpacked(expected)]


@contextlib.contextmanager
def float_mode(mxcsr):
    saved, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    LIBM.fegetenv(saved)
    changed[:] = [*saved[:7], mxcsr]
    LIBM.fesetenv(changed)
    try:
        yield lambda: (LIBM.fegetenv(changed), changed[7])[1]
    finally:
        LIBM.fesetenv(saved)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_numbers_give_the_bits_of_arrays(kernel):
    f, arrays = function(kernel.op, kernel.mode), arrays_for(kernel, 150 if kernel.mode == "value" else 10)
    got = zip(*(unpacked(f(*numbers)) for numbers in zip(*arrays, strict=True)), strict=True)
    assert [bits(np.array(y)) for y in got] == [bits(y) for y in unpacked(f(*arrays))]


@pytest.mark.parametrize(
    "f",
    [
        tvmops.j0,
        tvmops.sincos,
        tvmops.abs,
        tvmops.selu,
        tvmops.hypot,
        tvmops.iv,
        tvmops.hankel1,
        tvmops.yn,
        tvmops.spherical_jn,
        tvmops.vjp(tvmops.j0),
    ],
    ids=repr,
)
def test_every_type_of_number_gives_the_general_result_or_error(f):
    numbers = [
        1.5,
        0.1,
        3,
        -2,
        True,
        2**24 + 1,
        2**53 + 1,
        2**70,
        1e300,
        np.nan,
        1 + 2j,
        np.float64(0.1),
        np.float32(3),
    ]
    numbers += [np.float16(2), np.complex64(0.1 + 1j), np.complex128(2j), np.int64(2), np.int32(-3), np.uint8(200)]
    numbers += [np.int8(-3), np.int16(-300), np.uint16(40000), np.uint32(2**31), np.uint64(2**63), np.True_]
    for operands in itertools.product(numbers, repeat=Kernel(f.op, f.mode, "float64").inputs):
        with np.errstate(over="ignore"):
            try:
                if f._orders:
                    f._orders.check(f.op, operands[0])
                expected = call(f.op, f.mode, operands)
            except (TypeError, ValueError) as error:
                for _ in range(2):
                    with pytest.raises(type(error)) as raised:
                        f(*operands)
                    assert str(raised.value) == str(error)
            else:
                assert_same(f(*operands), expected)
                assert_same(f(*operands), expected)


def test_a_call_on_numbers_runs_no_python_and_leaks_nothing():
    x, frames = float("1.5"), []
    for _ in range(2):
        tvmops.j0(x), tvmops.kv(2, x + 1j), tvmops.sincos(x)
    before = sys.getrefcount(x), sys.getallocatedblocks()
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name) if event == "call" else None)
    try:
        for _ in range(1000):
            tvmops.j0(x), tvmops.kv(2, x + 1j), tvmops.sincos(x)
    finally:
        sys.setprofile(None)
    assert not frames
    assert sys.getrefcount(x) == before[0] and sys.getallocatedblocks() < before[1] + 100


def test_the_object_is_otherwise_unchanged():
    y = tvmops.k1(1.5)
    assert list(inspect.signature(tvmops.k1).parameters) == ["x", "out"]
    assert pickle.loads(pickle.dumps(tvmops.k1)) is tvmops.k1
    assert type(tvmops.k1)("k1", "value")(np.array([1.5])) == y
    assert tvmops.k1(x=1.5) == tvmops.k1(1.5, np.empty(())) == tvmops.k1([1.5])[0] == y
    with pytest.raises(TypeError, match="missing 1 required"):
        tvmops.k1()


def test_a_gradient_that_is_a_graph_for_complex_numbers():
    """Its class derives from one that C may already serve."""
    function("abs", "grad")(-2.0)
    slope = tvmops.grad(tvmops.abs)
    for _ in range(2):
        assert slope(-2.0) == -1
        assert_same(slope(3 + 4j), slope(np.array([3 + 4j]))[0])


@on_x86
@pytest.mark.parametrize("mxcsr", [0x9FC0, 0x3F80, 0x5F80, 0x7F80], ids=["flush", "down", "up", "to zero"])
def test_the_float_mode_changes_nothing_and_is_kept(mxcsr):
    calls = [(tvmops.j1, (x,)) for x in (1e-310, *np.linspace(0.1, 300, 40).tolist())]
    calls += [(tvmops.k0, (740.0,)), (tvmops.kv, (0.3, 2 + 1j)), (tvmops.grad(tvmops.j0), (1e-310,))]
    expected = tuple(f(*args) for f, args in calls)
    with float_mode(mxcsr) as current:
        got, after = tuple(f(*args) for f, args in calls), current()
    assert_same(got, expected)
    assert after & ~0x3F == mxcsr


@on_x86
def test_short_kernels_raise_no_flag_where_the_mode_is_not_read():
    """`tvmops_run_short` rests on this."""
    rng = np.random.default_rng(1)
    xs = [*2 ** rng.uniform(-16, 6, 2000), *2.0 ** np.arange(-16, 6), *np.arange(0.25, 64, 0.25), np.nextafter(64, 0)]
    for kernel in KERNELS:
        if kernel.input_dtypes == ("float64",) and single_lane_unit(kernel, "", TARGETS["avx2"]):
            f = function(kernel.op, kernel.mode)
            f(1.0), f(xs[0]), f(xs[0])
            with float_mode(0x1F80) as current:
                list(map(f, xs))
                assert current() & 0x1F == 0, kernel.name


def test_a_result_is_weak_only_while_a_function_is_recorded():
    seen = []

    def f(x):
        seen.append(scale := tvmops.j0(1.5))
        return x * scale

    assert type(tvmops.j0(1.5)) is type(tvmops.j0(1.5)) is np.float64
    assert tvmops.jit(f)(np.ones(3, np.float32)).dtype == np.float32
    assert type(seen[0]) is WeakFloat and type(tvmops.j0(1.5)) is np.float64


def test_under_torch_compile():
    torch = pytest.importorskip("torch")
    x, scale = torch.linspace(1, 2, 4), float(tvmops.i1(0.5))
    whole = torch.compile(lambda x: tvmops.i1(x), backend="eager", fullgraph=True)
    assert torch.equal(whole(x), tvmops.i1(x))
    mixed = torch.compile(lambda x, a: x * float(tvmops.i1(a)) * float(tvmops.kve(1, a)), backend="eager")
    assert torch.equal(mixed(x, 0.5), x * scale * float(tvmops.kve(1, 0.5)))


def test_low_level_callables_give_the_integrals_of_python_calls():
    def integral(f, *args):
        return integrate.quad(f, 1, 9, args)

    for f in (tvmops.j0, tvmops.grad(tvmops.k1)):
        assert integral(tvmops.low_level_callable(f)) == integral(f)
    for f in (tvmops.kv, tvmops.grad(tvmops.iv, 1), tvmops.spherical_jn):
        expected = integral(lambda x, f=f: f(2.0, x))
        assert integral(tvmops.low_level_callable(f, 2)) == integral(tvmops.low_level_callable(f), 2) == expected


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((np.sin,), TypeError, "one of tvmops' operators"),
        ((tvmops.hankel1, 1), TypeError, "one real number"),
        ((tvmops.tril,), TypeError, "takes numbers"),
        ((tvmops.j0, 1), TypeError, "takes no order"),
        ((tvmops.kv, 1j), TypeError, "must be a real number"),
        ((tvmops.spherical_jn, 0.5), ValueError, "must be an integer"),
    ],
)
def test_low_level_callable_refuses(args, error, message):
    with pytest.raises(error, match=message):
        tvmops.low_level_callable(*args)
