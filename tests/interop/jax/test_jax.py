"""Operators on JAX arrays, eagerly and under JAX's transformations."""

import functools
import json
import re

import numpy as np
import pytest
from programs import ROOT, run_python
from runtime_helpers import BFLOAT16, FLOAT_TYPES, assert_same_bits, sample
from signature_cases import CASES, ONE_OF_EACH_KIND, REAL

import tvmops
from tvmops import grad, j0, vjp
from tvmops.api.dispatch import unpacked
from tvmops.api.operators import function
from tvmops.runtime import modules

jax = pytest.importorskip("jax")
jnp = jax.numpy
check_grads = pytest.importorskip("jax.test_util").check_grads
Callee = pytest.importorskip("tvmops.interop.jax.launch").Callee


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def _x64():
    with jax.enable_x64(True):
        yield


def with_extremes(dtype):
    info = jnp.finfo(dtype)
    extremes = [0, -0.0, info.smallest_subnormal, -info.tiny / 3, info.tiny, info.max, np.inf, np.nan, -2]
    return np.concatenate([np.array(extremes, dtype), sample(11, dtype)]).reshape(4, 5)


def summed(f):
    return lambda *operands: f(*operands).sum()


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_every_operator_and_mode_has_numpys_bits(dtype):
    def everything(x, dy):
        return {
            (case.op, mode, at): y
            for case in REAL
            for mode in case.modes
            for at, y in enumerate(unpacked(case.of_last(mode)(x, *[dy] * (mode == "vjp"))))
        }

    x, dy = with_extremes(dtype), sample((4, 5), dtype, 1)
    results = jax.jit(everything)(x, dy)
    for key, expected in everything(x, dy).items():
        assert np.array_equal(np.isnan(expected), np.isnan(results[key])), key
        assert_same_bits(np.asarray(results[key])[~np.isnan(expected)], expected[~np.isnan(expected)])


@pytest.mark.usefixtures("_x64")
def test_every_operators_gradients_are_its_own_kernels():
    def derivatives(case):
        f = case.of_last()
        for mode in ("grad", "grad2"):
            if mode in case.modes:
                f = functools.partial(lambda f, x: jax.jvp(f, [x], [jnp.ones_like(x)])[1], f)
                yield (case, mode), f

    x, functions = sample((2, 3), "float64"), dict(pair for case in REAL for pair in derivatives(case))
    for (case, mode), result in jax.jit(lambda x: {key: f(x) for key, f in functions.items()})(x).items():
        assert np.array_equal(result, case.of_last(mode)(x)), (case, mode)


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("case", [x for x in CASES if x in ONE_OF_EACH_KIND or "grad2" not in x.modes], ids=str)
def test_any_signatures_derivatives_agree_with_differences(case):
    arrays = list(map(jnp.asarray, case.arrays()))
    fixed = case.differentiable[0]
    check_grads(jax.jit(functools.partial(case.function(), *arrays[:fixed])), arrays[fixed:], 1)
    if case in ONE_OF_EACH_KIND:
        check_grads(jax.jit(functools.partial(case.function(), *arrays[:-1])), arrays[-1:], 2)


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=str)
def test_any_signature_has_numpys_bits_eagerly_batched_and_in_threads(case):
    f, (*others, x) = case.function(), case.arrays()
    large = np.tile(x, (1, 35_000)) * np.linspace(1, 2, 105_000)
    batched = jax.vmap(functools.partial(f, *others), 1, 1)(jnp.stack([x, 2 * x], 1))
    tvmops.set_num_threads(2)
    try:
        pairs = [(f(*map(jnp.asarray, (*others, each))), f(*others, each)) for each in (x, x[:, :0], large)]
    finally:
        tvmops.set_num_threads(None)
    for result, expected in [*pairs, (jax.tree.map(lambda y: y[:, 1], batched), f(*others, 2 * x))]:
        jax.tree.map(assert_same_bits, result, expected)


@pytest.mark.parametrize("case", [x for x in CASES if x.signature.orders and 0 not in x.differentiable], ids=str)
def test_a_gradient_by_an_order_that_has_no_rule_is_an_error(case):
    with pytest.raises(TypeError, match=f"{case.op} has no derivative by its order"):
        jax.vjp(case.function(), *case.arrays())


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_eager_calls(shape):
    x = np.asarray(sample(shape))
    for f in (j0, lambda x: vjp(j0)(x, 0.1), lambda x: vjp(j0)(x, sample((2, 1, 1))), lambda x: tvmops.jn(2, x)):
        assert isinstance(f(jnp.asarray(x)), jax.Array)
        assert_same_bits(f(jnp.asarray(x)), np.asarray(f(x)))
    with jax.disable_jit():
        assert_same_bits(j0(jnp.asarray(x)), np.asarray(j0(x)))


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "complex64", "complex128"])
def test_triangles_keep_any_type(dtype):
    a = (sample((2, 3, 4)) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    assert_same_bits(tvmops.triu(jnp.asarray(a), 1), np.triu(a, 1))
    assert_same_bits(tvmops.tril(jnp.asarray(a), 10**30), a)


def test_subnormals_survive_gradients_and_conversions():
    x = with_extremes("float32")[0]
    assert_same_bits(jax.grad(summed(j0))(x), vjp(j0)(x, 1.0))
    for dtype in ("float32", BFLOAT16, "float16"):
        # Without x64 too, the order is not rounded, and the work is in float64.
        narrow = np.concatenate([x[:3], np.geomspace(1e-38, 1e-3, 200)]).astype(dtype)
        assert_same_bits(tvmops.iv(1.1, jnp.asarray(narrow)), tvmops.iv(1.1, narrow))
    with jax.enable_x64(True):
        for narrow in (x, x.astype(BFLOAT16)):
            assert_same_bits(vjp(j0)(jnp.asarray(narrow), jnp.ones(5)), vjp(j0)(narrow, np.ones(5)))


def test_promotion_is_jaxs():
    assert j0(jnp.arange(3)).dtype == jnp.float32
    assert tvmops.selu(jnp.arange(3)).dtype == jnp.int32
    with jax.enable_x64(True):
        assert j0(jnp.arange(3)).dtype == jnp.float64
    half = jnp.ones(3, jnp.float16)
    assert (half * j0(jnp.asarray(2.0))).dtype == jnp.float16
    for dy in (2.0, jnp.asarray(2.0), jnp.arange(3), jnp.ones(3), jnp.ones(3, jnp.bfloat16), np.ones((2, 3))):
        assert jax.eval_shape(lambda x, dy=dy: vjp(j0)(x, dy), half).dtype == (half * dy).dtype


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize(
    ("f", "shapes", "order"),
    [
        (j0, [(3,)], 2),
        (grad(j0), [()], 1),
        (vjp(j0), [(3, 1), (2,)], 1),
        (lambda a: tvmops.tril(a, -1) ** 2, [(3, 4)], 2),
        (lambda a, dy: vjp(tvmops.triu)(a, dy) * grad(tvmops.tril)(a), [(3, 3), (3,)], 1),
        (lambda x: tvmops.jn(jnp.arange(3)[:, None], x), [(2,)], 2),
        (tvmops.log_iv, [(3, 1), (2,)], 1),
    ],
)
def test_derivatives_agree_with_differences(f, shapes, order):
    check_grads(jax.jit(f), [jnp.asarray(sample(shape, "float64", seed)) for seed, shape in enumerate(shapes)], order)


def test_nested_transformations():
    x = sample(4)
    curvature = np.diag(function("j0", "grad2")(x))

    def looped(x):
        return jax.lax.scan(lambda total, each: (total + jax.checkpoint(j0)(each), None), 0.0, x)[0]

    def branched(x):
        return jax.vmap(lambda each: jax.lax.cond(each > 0, j0, jnp.sin, each))(x).sum()

    for f in (summed(j0), summed(jax.vmap(j0)), looped, branched):
        assert np.array_equal(jax.jit(jax.hessian(f))(x), curvature)
    assert np.array_equal(jax.jacrev(jax.jacfwd(summed(j0)))(x), curvature)
    assert_same_bits(jax.jvp(j0, [x], [x])[1], vjp(j0)(x, x))
    assert_same_bits(jax.linearize(j0, x)[1](x), vjp(j0)(x, x))
    assert_same_bits(jax.linear_transpose(tvmops.tril, curvature)(curvature + 1)[0], np.tril(curvature + 1))
    assert jax.jvp(grad(j0), [2.0], [1.0])[1] == function("j0", "grad2")(np.float32(2))
    assert jax.grad(j0)(2.0) == grad(j0)(np.float32(2))


def test_tvmops_own_transformations_take_jax_arrays():
    x = sample((3, 4))
    for f in (tvmops.vmap(j0, 1), lambda x: grad(tvmops.jn, 1)(2, x), lambda x: grad(tvmops.log_iv)(x[0], x)):
        assert_same_bits(jax.jit(f)(x), f(x))


def test_a_gradient_has_its_arguments_type():
    x, dy = jnp.ones(3, jnp.bfloat16), jnp.ones((2, 3), jnp.float16)
    assert [each.dtype for each in jax.grad(summed(vjp(j0)), (0, 1))(x, dy)] == [x.dtype, dy.dtype]


@pytest.mark.parametrize("axes", [(0, 0), (1, 1), (2, None), (None, 1), (1, 0)])
@pytest.mark.parametrize("rank", [2, 3])
def test_vmap_over_any_axes(axes, rank):
    operands = sample((3, 3, 3)), sample((3,) * rank, seed=1)
    for f in (vjp(j0), vjp(tvmops.tril), tvmops.iv, lambda a, b: tvmops.triu(a, 1) + b):
        parts = [
            [x if axis is None else x.take(i, axis) for x, axis in zip(operands, axes, strict=True)] for i in range(3)
        ]
        assert_same_bits(jax.jit(jax.vmap(f, axes))(*operands), np.stack([f(*part) for part in parts]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_call_is_one_custom_call_with_no_copy(dtype):
    x = jax.ShapeDtypeStruct((300, 200), dtype)
    for f in (j0, jax.vmap(j0, 1, 1), tvmops.tril):
        compiled = jax.jit(f).lower(x).compile()
        text = compiled.as_text()
        assert text.count('custom_call_target="tvmops"') == text.count("custom_call_target") == 1
        assert " fusion(" not in text and " copy(" not in text
        assert compiled.memory_analysis().temp_size_in_bytes == 0


def test_a_scalar_order_is_not_expanded():
    compiled = jax.jit(tvmops.iv).lower(2.5, jnp.ones(10_000)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100


def test_threads_share_a_large_call():
    a = sample((3, 500, 300))
    tvmops.set_num_threads(4)
    try:
        for f in (
            j0,
            lambda a: tvmops.triu(a, 5),
            lambda a: tvmops.tril(a.reshape(2, -1), 9),
            lambda a: tvmops.jn(1, a),
        ):
            assert_same_bits(jax.jit(f)(a), f(a))
    finally:
        tvmops.set_num_threads(None)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: j0(x, out=x), "immutable"),
        (lambda x: j0(x * 1j), "complex64"),
        (lambda x: jax.jit(j0)(x * 1j), "complex64"),
        (lambda x: j0(jax.random.key(0)), "key"),
        (lambda x: jax.jit(tvmops.tril)(x[None], 1), "k must be an integer"),
    ],
)
def test_errors_name_the_cause(call, named):
    with pytest.raises(TypeError, match=named):
        call(jnp.ones(3))


def test_sharded_arrays():
    code = "import sys, pytest; sys.modules['torch'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    run_python("-c", code, "-q", "-p", "no:cacheprovider", ROOT / "tests" / "interop" / "jax" / "sharded_jax.py")


def test_a_program_for_a_gpu_calls_the_cuda_module(monkeypatch):
    asked = []

    def load_kernel(kernel, device):
        asked.append((kernel.name, device))
        return modules.load_kernel(kernel)

    monkeypatch.setattr("tvmops.interop.jax.operators.load_kernel", load_kernel)
    monkeypatch.setattr("tvmops.interop.jax.operators.published", lambda name, device, _: Callee(name, device))
    text = jax.jit(jax.grad(summed(j0))).trace(sample(3)).lower(lowering_platforms=("cuda",)).as_text()
    assert "custom_call @tvmops" in text
    assert asked == [("j0.vjp.float32", "cuda")]
    for case in ONE_OF_EACH_KIND:
        jax.jit(case.function()).trace(*case.arrays()).lower(lowering_platforms=("cuda",))
        assert asked[-1][0].startswith(f"{case.op}.value.") and asked[-1][1] == "cuda"


def test_the_example_recovers_the_airy_patterns_parameters(tmp_path):
    printed = run_python(ROOT / "examples" / "airy_pattern.py", cwd=tmp_path).stdout
    true, fitted, error = np.array(re.findall(r"true +(\S+) +fitted +(\S+) \+- (\S+)", printed), float).T
    assert len(true) == 5
    assert np.all(np.abs(fitted - true) < 4 * error) and np.all(error < 0.02 * true)
    assert (tmp_path / "airy_pattern.png").read_bytes().startswith(b"\x89PNG")


def test_gradients_and_loaded_functions_need_no_compiler(tmp_path):
    functions = {"f": lambda x, w: tvmops.mean(x * x * w)}
    tvmops.export(tmp_path / "model.tvmops", functions, ["float32"], modules.best_target("cpu").name)
    code = """if True:
        import sys; sys.modules["torch"] = sys.modules["tvm"] = None
        import jax, numpy as np, tvmops
        f, x = tvmops.load("model.tvmops").f, np.float32([[1, 2], [3, 4]])
        print(jax.jit(jax.vmap(jax.grad(f, 1), (0, None)))(x, 2.0).tolist())
        print(jax.jit(jax.grad(lambda x: tvmops.sum(tvmops.maximum(x, 3))))(x).tolist())
        print(jax.jit(jax.hessian(lambda x: tvmops.j0(x) + tvmops.jn(2, x)))(0.0))
    """
    printed = run_python("-c", code, cwd=tmp_path, TVMOPS_HOME=tmp_path / "home").stdout
    assert printed.splitlines() == ["[2.5, 12.5]", "[[0.0, 0.0], [0.5, 1.0]]", "-0.25"]


def test_bench_times_calls_through_jax():
    options = ["--frameworks", "--peers", "jax", "--dtypes", "float32", "--rounds", "1", "--json"]
    rows = json.loads(run_python("-m", "tvmops", "bench", *options).stdout)["results"]
    timed = {(row["framework"], row["work"], row["size"]): set(row["seconds"]) for row in rows}
    assert timed["JAX", "forward", 250_000] == {"tvmops", "own", "tvmops on NumPy"}
    assert timed["JAX", "forward and backward", 1_000_000] == {"tvmops", "own"}
