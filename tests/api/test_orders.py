"""How functions of an order are called: types, broadcasting, memory, and their tensor expressions."""

import itertools
import json
import tracemalloc

import numpy as np
import pytest
from kernel_calls import arrays_for
from runtime_helpers import BFLOAT16, FLOAT_TYPES, VIEWS, assert_same_bits, by_kernel, sample
from tvm import te

import tvmops
import tvmops.te
from tvmops import iv, ive, jn, kv, log_iv, tuning
from tvmops.abi.kernels import Kernel, catalogue, modes_of
from tvmops.accuracy.errors import errors_by
from tvmops.accuracy.floats import differing
from tvmops.api.dispatch import call
from tvmops.api.operators import function
from tvmops.cli import main
from tvmops.ops import OPERATORS, OfOrder
from tvmops.ops.of_order import RELATIVE, ULPS
from tvmops.runtime import cpu
from tvmops.scalar.intervals import without_intervals
from tvmops.scalar.reverse import partial
from tvmops.scalar.specialise import cases
from tvmops.scalar.value import expand, in_order, parameter
from tvmops.te.formula import wrap

NAMES = [name for name, operator in OPERATORS.items() if isinstance(operator, OfOrder)]


@pytest.mark.parametrize("name", NAMES)
def test_each_name_runs_its_own_kernels(name):
    v, x = np.rint(sample(37, seed=1)), sample(37)
    assert ("grad_order" in modes_of(name)) != (OPERATORS[name].integer_order or name == "jn")
    assert function(name, "value") is getattr(tvmops, name)
    for mode in modes_of(name):
        assert_same_bits(function(name, mode)(v, x), by_kernel(name, mode, v, x))
        assert_same_bits(function(name, mode)(3, x), by_kernel(name, mode, np.float32(3), x))


@pytest.mark.parametrize("dtype", FLOAT_TYPES[:2], ids=str)
def test_a_half_is_the_float32_result_rounded_once(dtype):
    v, x = sample(200_000, dtype, seed=1), sample(200_000, dtype) * dtype.type(3)
    with np.errstate(over="ignore"):
        expected = by_kernel("iv", "value", v, x, dtype="float32").astype(dtype)
    with np.errstate(all="raise"):
        assert_same_bits(iv(v, x), expected)
    assert catalogue(["iv"], [dtype.name]) == catalogue(["iv"], ["float32"])


@pytest.mark.parametrize(
    ("v", "x", "expected"),
    [
        (2.5, np.float16([3]), "float16"),
        (0.1, np.float32([3]), "float32"),
        (2, np.int8([3]), "float64"),
        (True, np.float32([3]), "float32"),
        (np.int64(2), np.float32([3]), "float32"),
        (np.int64([2]), np.float16([3]), "float16"),
        (np.int64([2]), 3, "float64"),
        (np.float32([2]), 3.0, "float32"),
        (np.float32([2]), np.int64([3]), "float64"),
        (np.float64(2), np.float32([3]), "float64"),
        (np.float16([2]), np.array([3], BFLOAT16), "float32"),
        ([2.0], np.float32([3]), "float64"),
        (np.array([2], ">f4"), np.array([3], ">f8"), "float64"),
    ],
)
def test_types(v, x, expected):
    result = iv(v, x)
    assert result.dtype == expected
    assert result[0] == pytest.approx(iv(float(np.ravel(v)[0]), 3.0), rel=float(np.finfo(expected).eps))


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_the_short_way_gives_what_the_long_way_does(shape):
    arrays = [sample(shape, dtype) for dtype in ("float16", "float32", "float64", ">f8", "int8", "int64", "uint8")]
    operands = [
        2,
        0.3,
        True,
        np.float32(2),
        np.float64(0.3),
        np.int64(2),
        *map(np.asarray, arrays),
        arrays[2].T.copy().T,
    ]
    for v, x in itertools.product(operands, repeat=2):
        found, expected = kv(v, x), call("kv", "value", (v, x), None)
        assert type(found) is type(expected)
        assert_same_bits(found, expected)


def test_numbers_give_a_number():
    for v, x in [(2, 3), (2.0, 3.0), (np.int64(2), np.float64(3)), (np.array(2), np.array(3.0))]:
        assert type(jn(v, x)) is np.float64 and jn(v, x) == jn([2.0], [3.0])[0]


@pytest.mark.parametrize(
    ("f", "v", "x"),
    [
        (jn, 2049, np.float16([2050, 3000])),
        (jn, np.int16([2049]), np.float16([2050, 3000])),
        (log_iv, 1000.5, np.array([664, 668], BFLOAT16)),
        (iv, -2.00000001, np.float32([0.01])),
        (kv, 500.00001, np.float32([330])),
        (ive, np.int64([2**24 + 1]), np.float32([-1e15])),
    ],
)
def test_an_order_is_never_rounded(f, v, x):
    expected = f(np.float64(v), x.astype("float64")).astype("float32").astype(x.dtype)
    assert_same_bits(f(v, x), expected)
    assert f(np.asarray(v).astype(x.dtype), x).tobytes() != expected.tobytes()


@pytest.mark.parametrize("view", VIEWS)
def test_views_and_broadcasts(view):
    v, x = (VIEWS[view](sample((5, 8, 11), seed=seed)) for seed in (1, 2))
    for order, argument in [(v, x), (v[:1, :1, :1], x), (v[..., :1], x[:1]), (v, x[:1, :1, :1])]:
        assert_same_bits(kv(order, argument), by_kernel("kv", "value", order, argument))


@pytest.mark.parametrize("size", [100, 300_000])
def test_out_may_overlap_either_argument(size):
    before = sample(size + 1, "float64")
    for order, argument in [(slice(-1), slice(1, None)), (slice(1, None), slice(-1)), (slice(1, 2), slice(1, None))]:
        a = before.copy()
        out = a[1:]
        assert ive(a[order], a[argument], out=out) is out
        assert_same_bits(out, by_kernel("ive", "value", before[order], before[argument]))


def test_one_order_reaches_the_kernel_as_one_element(monkeypatch):
    lengths, x = set(), sample(400_000)
    monkeypatch.setattr(cpu, "load_kernel", lambda kernel: lambda v, x, out: lengths.add(v.size))
    for v in (2, 0.1, np.float32([2]), np.broadcast_to(np.float32(2), x.shape)):
        iv(v, x)
    assert lengths == {1}


def test_a_broadcast_takes_little_memory():
    n, x, out = np.arange(1500)[:, None] % 20, sample(2000, "float16"), np.empty((1500, 2000), "float16")
    jn(n[:1], x)
    tracemalloc.start()
    try:
        jn(n, x, out=out)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert_same_bits(out[-1], jn(19, x))


def test_a_mask_on_either_argument_is_kept():
    result = iv(np.ma.array([1, 2, 3], mask=[1, 0, 0]), np.ma.array([1.0, 2, 3], mask=[0, 0, 1]))
    assert result.tolist() == [None, iv(2, 2), None]


@pytest.mark.parametrize(
    ("wrong", "error", "named"),
    [
        (lambda: iv(1j, 2.0), TypeError, "iv does not support the type complex128"),
        (lambda: iv(1, ["2"]), TypeError, "string"),
        (lambda: iv(None, 2.0), TypeError, "object"),
        (lambda: iv([1, 2], [1, 2, 3]), ValueError, r"order has shape \(2,\)"),
        (lambda: iv([[1], [2]], [1.0], out=np.empty(2)), ValueError, "out has shape"),
        (lambda: iv(0.1, np.float32([1]), out=np.empty(1)), TypeError, "result has type float32"),
        (lambda: tvmops.te.iv(1, 2), TypeError, "takes real expressions"),
        (lambda: tvmops.te.iv(te.placeholder((2,)), te.placeholder((3,))), ValueError, "do not broadcast"),
    ],
)
def test_bad_input_is_named(wrong, error, named):
    with pytest.raises(error, match=named):
        wrong()


OUTSIDE = [
    ("yn", 2.00000001),
    ("yn", -10_001),
    ("jn", 10**400),
    ("spherical_jn", -1),
    ("log_iv", 2e6),
    ("log_kv", np.inf),
]


@pytest.mark.parametrize(("name", "v"), OUTSIDE, ids=range(len(OUTSIDE)))
def test_a_number_outside_the_domain_is_refused(name, v):
    x, f = sample(5), getattr(tvmops, name)
    calls = [lambda: f(v, x), lambda: f(v, 1.0), lambda: f(v, x, out=x), lambda: function(name, "grad")(v, x)]
    calls += [lambda: tvmops.jit(lambda x: f(v, x))(x), lambda: getattr(tvmops.te, name)(v, te.placeholder((2,)))]
    calls += [lambda: tvmops.jit(lambda v, x: f(v + 0, x))(v, x), lambda: tvmops.grad(f, 1)(v, x)] * (v != 10**400)
    for wrong in calls:
        with pytest.raises(ValueError, match=f"the order of {name} must be an? .* from"):
            wrong()
    assert np.isnan(f(np.nan, x)).all()


def test_torch_and_jax_refuse_a_number_outside_the_domain():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")

    def f(n, x):
        return tvmops.yn(n, x).sum()

    compiled = torch.compile(f, backend="aot_eager")
    for n in range(3):  # by then it is symbolic
        compiled(n, torch.ones(3))
    forms = [(each, torch.ones(3)) for each in (f, compiled, torch.func.grad(f, 1))]
    forms += [(each, jax.numpy.ones(3)) for each in (f, jax.jit(f, static_argnums=0), jax.grad(f, 1))]
    for (form, x), n in itertools.product(forms, [10_001, 0.5]):
        with pytest.raises(ValueError, match="the order of yn must be an integer"):
            form(n, x)


def test_torch_and_jax_promote_in_their_own_way():
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    x = sample(5)
    for convert in (torch.from_numpy, jnp.asarray):
        assert_same_bits(jn(convert(np.arange(5, dtype="int32")), convert(x)), jn(np.arange(5), x))
        assert_same_bits(kv(50.1, convert(x + 30)), kv(50.1, x + 30))
        assert_same_bits(jn(2049, convert(np.float16([2050]))), jn(2049, np.float16([2050])))
        assert_same_bits(iv(convert(x), convert(np.arange(5, dtype="int32"))), iv(x, np.arange(5, dtype="float32")))
    assert_same_bits(kv(torch.tensor(50.1, dtype=torch.float64), torch.from_numpy(x + 30)), kv(50.1, x + 30))
    assert_same_bits(kv([0.1], torch.from_numpy(x).double()), kv(0.1, x.astype("float64")))


@pytest.mark.parametrize(("order_type", "dtype"), [("int32", "float16"), ("float32", "float32")])
def test_tensor_expressions_give_the_same_bits(order_type, dtype):
    m, n = te.var("m", "int64"), te.var("n", "int64")
    V, X = te.placeholder((m, 1), order_type), te.placeholder((n,), dtype)
    Y = tvmops.te.kve(0.3, X)
    run = tvmops.te.compile([V, X], [tvmops.te.log_iv(V, X), Y, *tvmops.te.gradient(Y, [X])])
    v, x = sample((3, 1), order_type), sample(50, dtype)
    expected = log_iv(v, x), tvmops.kve(0.3, x), function("kve", "grad")(0.3, x)
    for found, wanted in zip(run(v, x), expected, strict=True):
        assert_same_bits(found, wanted)


@pytest.mark.parametrize(
    ("v", "dtype"),
    [(0.3, "float32"), (1000.5, BFLOAT16), (np.arange(50), "float16"), (sample(50), "float32")],
    ids=range(4),
)
def test_graph_mode_gives_the_same_bits(v, dtype):
    x = sample(50, dtype)
    assert_same_bits(tvmops.jit(lambda v, x: log_iv(v, x))(v, x), log_iv(v, x))


def formula_of(name, mode, dtype):
    return expand(partial(OPERATORS[name].primitive, modes_of(name)[mode], parameter(0, dtype), parameter(1, dtype)))


@pytest.mark.parametrize("name", NAMES)
def test_the_commonest_method_is_a_short_interval_with_no_branch(name):
    whole = formula_of(name, "value", "float64")
    first, *others = (in_order([case.formula]) for case in cases(whole))
    assert others and len(first) < len(in_order([whole])) / 3
    assert not any(node.op in ("lazily", "rarely") for node in first)


@pytest.mark.parametrize(
    ("name", "mode", "dtype"),
    [
        ("kv", "value", "float64"),
        ("log_iv", "grad_order", "float32"),
        ("jn", "grad", "float64"),
        ("yn", "value", "float32"),
    ],
)
def test_sorting_by_method_gives_the_bits_of_the_whole_formula(name, mode, dtype):
    inputs = [te.placeholder((size,), dtype) for size in [te.var("n", "int64")] * 2]
    whole = without_intervals(formula_of(name, mode, dtype))
    output = te.compute(inputs[0].shape, lambda i: wrap(whole, [tensor[i] for tensor in inputs], dtype))
    run, pairs = tvmops.te.compile(inputs, [output]), np.tile(arrays_for(OPERATORS[name], dtype), 4)
    for order in np.argsort(pairs[1]), np.random.default_rng(0).permutation(pairs.shape[1]):
        v, x = np.ascontiguousarray(pairs[:, order])
        assert not differing(function(name, mode)(v, x), run(v, x)[0]).any()


def test_errors_are_counted_by_the_measure():
    def error(measure, y, exact):
        exact = np.array([exact], np.longdouble)
        return errors_by(measure, np.float32([y]), exact, np.fmax(abs(exact), 0))[0]

    assert error(RELATIVE, 5, 4) == 0.25 and error(ULPS, 1 + 2**-21, 1) == 4
    assert error(RELATIVE, np.inf, 1e50) == error(RELATIVE, np.nan, np.nan) == 0
    assert error(RELATIVE, 3.4e38, 1e50) == error(RELATIVE, np.nan, 1) == error(RELATIVE, 1, np.nan) == np.inf


def test_verify_fails_a_kernel_that_is_slightly_wrong(monkeypatch, capsys):
    def spoiled(op, mode):
        return lambda v, x: function(op, mode)(v, x) * (1 + 3e-12 * (mode == "value"))

    monkeypatch.setattr("tvmops.accuracy.runner.own_function", spoiled)
    assert main(["verify", "--ops", "kve", "--dtypes", "float64", "--json"]) == 1
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(result["mode"], result["unit"]) for result in results if not result["passed"]] == [("value", "relative")]


def test_tuning_finds_one_schedule_for_all_sizes(tmp_path):
    result = tuning.tune(ops="iv_ratio", dtypes="float16", modes="value", trials=6, logs=tmp_path)
    assert list(result["kernels"]) == [Kernel("iv_ratio", "value", "float32").name]
    compared = tuning.compare(ops="iv_ratio", dtypes="float32", logs=[tmp_path], elements=[500], rounds=1)
    assert compared["failures"] == [] and {"default", "naive"} <= {row["schedule"] for row in compared["results"]}
    assert {curve["size"] for curve in compared["curves"]} == {"cache"}
