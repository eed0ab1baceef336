"""Concrete JAX arrays on the CPU."""

import numpy as np
import pytest
from runtime_helpers import FLOAT_TYPES, assert_same_bits, run_python, sample

import tvmops
from tvmops import j0, vjp
from tvmops.runtime import cpu

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_the_result_is_a_jax_array_with_numpys_bits(dtype, shape):
    x, dy = (np.asarray(sample(shape, dtype, seed)) for seed in (0, 1))
    with jax.enable_x64(True):
        for f, inputs in [(j0, [x]), (tvmops.grad(j0), [x]), (vjp(j0), [x, dy])]:
            result = f(*map(jnp.asarray, inputs))
            assert isinstance(result, jax.Array)
            assert_same_bits(result, np.asarray(f(*inputs)))


def test_triangles():
    a = np.arange(24, dtype="int32").reshape(2, 3, 4)
    assert_same_bits(tvmops.triu(jnp.asarray(a), 1), np.triu(a, 1))


def test_neither_input_nor_result_is_copied(monkeypatch):
    seen = []
    monkeypatch.setattr(cpu, "run", lambda task, inputs, out: seen.extend([inputs[0].ctypes.data, out.ctypes.data]))
    x = jnp.ones(10_000)
    result = j0(x)
    assert seen == [x.unsafe_buffer_pointer(), result.unsafe_buffer_pointer()]


def test_promotion_is_jaxs():
    assert j0(jnp.arange(3)).dtype == jnp.float32
    with jax.enable_x64(True):
        assert j0(jnp.arange(3)).dtype == jnp.float64
    half = jnp.ones(3, jnp.float16)
    for dy in (2.0, jnp.asarray(2.0), jnp.arange(3), jnp.ones(3), jnp.ones(3, jnp.bfloat16), np.ones((2, 3))):
        assert vjp(j0)(half, dy).dtype == (half * dy).dtype


def test_the_result_stays_on_the_inputs_devices():
    code = """
        import jax, numpy as np, tvmops
        jax.config.update("jax_num_cpu_devices", 2)
        devices, x = jax.devices("cpu"), np.arange(8, dtype="float32")
        split = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ["d"]), jax.P("d"))
        for placed in (jax.device_put(x, devices[1]), jax.device_put(x, split)):
            result = tvmops.j0(placed)
            print(result.sharding == placed.sharding and np.array_equal(result, tvmops.j0(x)))
    """
    assert run_python(code).split() == ["True", "True"]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: jax.jit(j0)(x), "tracers"),
        (lambda x: jax.vmap(j0)(x), "tracers"),
        (lambda x: jax.grad(j0)(1.0), "tracers"),
        (lambda x: jax.jit(lambda dy: vjp(j0)(x, dy))(x), "tracers"),
        (lambda x: j0(x, out=x), "immutable"),
        (lambda x: j0(x * 1j), "complex64"),
        (lambda x: j0(jax.random.key(0)), "key"),
    ],
)
def test_errors_name_the_cause(call, named):
    with pytest.raises(TypeError, match=named):
        call(jnp.ones(3))
