"""Accepts a machine with an NVIDIA GPU: real launches through PyTorch, JAX and CuPy, and building and tuning there."""

import json
from concurrent.futures import ThreadPoolExecutor

import device_checks
import numpy as np
import pytest
import runtime_helpers as helpers
from gpu_tuning_cases import *  # noqa: F403
from programs import run_python
from runtime_helpers import VIEWS, assert_same_bits, from_torch, sample, to_torch

import tvmops
from tvmops.runtime.driver import architectures

pytestmark = pytest.mark.skipif(not architectures(), reason="needs an NVIDIA GPU and its driver")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return torch


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs a build of JAX for the GPU")
    return jax


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(params=["torch", "cupy"])
def conversions(request):
    library = request.getfixturevalue(request.param)
    if request.param == "cupy":
        return library.asarray, library.asnumpy
    return lambda array: to_torch(array).cuda(), from_torch


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_views_give_the_cpus_bits(view, dtype, conversions):
    helpers.check_device_views(VIEWS[view], dtype, *conversions)


def test_bfloat16(torch):
    helpers.check_device_views(VIEWS["offset"], helpers.BFLOAT16, lambda array: to_torch(array).cuda(), from_torch)


def test_overlaps(conversions):
    helpers.check_device_overlaps(*conversions)


def test_triangle_types(conversions):
    helpers.check_device_triangle_types(*conversions)


# Capture fails on any synchronisation, and records only what is launched on the current stream.
def test_torch_launches_on_the_current_stream_without_synchronising(torch):
    x, graph, later = torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph(), sample(1000)
    tvmops.j0(x)
    with torch.cuda.graph(graph):
        result = tvmops.j0(x)
    x.copy_(to_torch(later))
    graph.replay()
    assert_same_bits(from_torch(result), tvmops.j0(later))


def _value_and_gradient(torch, x):
    y = tvmops.j0(x) + tvmops.jn(3, x) + tvmops.tril(x.mT) + tvmops.mean(tvmops.maximum(x, 2.0), 0)
    return y.detach(), *torch.autograd.grad(y.sum(), x)


@pytest.mark.parametrize("compiled", [False, True])
def test_torch_captures_forward_and_backward_on_a_side_stream(torch, compiled):
    step = torch.compile(_value_and_gradient, backend="aot_eager") if compiled else _value_and_gradient
    graph, stream, later = torch.cuda.CUDAGraph(), torch.cuda.Stream(), to_torch(sample((30, 30)))
    with torch.cuda.stream(stream):
        x = torch.ones(30, 30, device="cuda", requires_grad=True)
        step(torch, x)
    with torch.cuda.graph(graph, stream=stream):
        results = step(torch, x)
    x.detach().copy_(later)
    graph.replay()
    torch.testing.assert_close([y.cpu() for y in results], list(_value_and_gradient(torch, later.requires_grad_())))


def test_torch_func_and_autocast_on_a_gpu(torch):
    x = to_torch(sample(5, "float64"))
    hessian = torch.func.hessian(lambda x: tvmops.y0(x).sum())
    assert torch.equal(hessian(x.cuda()).cpu(), hessian(x))
    with torch.autocast("cuda"):
        assert torch.equal(tvmops.y0(x.half().cuda()).cpu(), tvmops.y0(x.half()))


def test_cupy_launches_on_the_current_stream_without_synchronising(cupy):
    later = sample(1000)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(1000, "float32")
        out = tvmops.j0(x)
        stream.begin_capture()
        tvmops.j0(x, out=out)
        graph = stream.end_capture()
        x.set(later)
        graph.launch(stream)
        stream.synchronize()
        assert_same_bits(out.get(), tvmops.j0(later))


def test_a_tensor_on_a_gpu_that_is_not_current(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = sample(1000)
    result = tvmops.j0(to_torch(x).to("cuda:1"))
    assert (result.device.index, torch.cuda.current_device()) == (1, 0)
    assert_same_bits(from_torch(result), tvmops.j0(x))


@pytest.mark.parametrize("dtype", helpers.FLOAT_TYPES, ids=str)
def test_jax_gives_the_cpus_bits(dtype, jax):
    x = sample((300, 500), dtype)
    with jax.enable_x64(True):
        # XLA's own operations before and after show that the launch is in their stream.
        result = jax.jit(jax.grad(lambda x: tvmops.tril(tvmops.j0(-x)).sum()))(x)
        assert result.device.platform == "gpu"
        assert_same_bits(result, -tvmops.vjp(tvmops.j0)(-x, tvmops.grad(tvmops.tril)(x)))
        assert_same_bits(tvmops.iv(1.1, jax.numpy.asarray(x)), tvmops.iv(1.1, x))


each_other_kind = pytest.mark.parametrize("case", device_checks.OTHER_KINDS, ids=str)


@each_other_kind
def test_any_signature_gives_the_cpus_bits(case, conversions):
    device_checks.check_signature(case, *conversions)


@each_other_kind
def test_any_signature_has_the_cpus_gradient_in_torch(case, torch):
    on_gpu = device_checks.torch_gradient(case, lambda array: to_torch(array).cuda())
    torch.testing.assert_close(on_gpu.cpu(), device_checks.torch_gradient(case, to_torch))


@each_other_kind
def test_any_signature_has_the_cpus_bits_and_gradient_in_jax(case, jax):
    @jax.jit
    def with_gradient(*arrays):
        results, backward = jax.vjp(lambda last: case.function()(*arrays[:-1], last), arrays[-1])
        return results, *backward(results)

    with jax.enable_x64(case.dtype in ("float64", "complex128")):
        results, gradient = with_gradient(*case.arrays())
        _, expected = with_gradient(*jax.device_put(case.arrays(), jax.devices("cpu")[0]))
    assert gradient.device.platform == "gpu"
    jax.tree.map(assert_same_bits, results, case.function()(*case.arrays()))
    np.testing.assert_allclose(gradient, expected, 100 * np.finfo(gradient.dtype).eps)


def test_a_function_of_complex_arrays_gives_the_cpus_bits(conversions):
    device_checks.check_complex_function(*conversions)


def test_graphs_give_the_cpus_bits(conversions):
    to_device, to_host = conversions
    x = sample((300, 500))
    for f in (lambda x: tvmops.maximum(x.T, 4.0), lambda x: tvmops.mean(x, 0)):
        assert_same_bits(to_host(f(to_device(x))), f(x))


@pytest.mark.parametrize("view", VIEWS)
def test_orders(view, conversions):
    for dtype in ("float16", "float32", "float64"):
        helpers.check_device_orders(VIEWS[view], dtype, *conversions)


@pytest.mark.parametrize("check", ["orders_by_value", "subnormals", "changing_layouts", "integers"])
def test_results_have_the_cpus_bits(check, conversions):
    getattr(device_checks, f"check_{check}")(*conversions)


def test_a_function_can_hold_numpy_arrays(conversions, tmp_path):
    device_checks.check_captured_arrays(*conversions, tmp_path)


def test_a_held_array_and_a_number_as_the_order_can_be_captured(torch):
    weights, later = sample(1000, seed=1), sample(1000)
    f, x, graph = tvmops.jit(lambda x: x * weights), torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph()
    f(x)
    with torch.cuda.graph(graph):
        results = f(x), tvmops.kv(2.5, x), tvmops.kv(0.1, x), tvmops.ive(torch.tensor(2.5), x)
    x.copy_(to_torch(later))
    graph.replay()
    expected = f(later), tvmops.kv(2.5, later), tvmops.kv(0.1, later), tvmops.ive(2.5, later)
    for result, wanted in zip(results, expected, strict=True):
        assert_same_bits(from_torch(result), wanted)


def test_a_0d_cpu_tensor_gets_its_gradient(torch):
    order, x = torch.tensor(2.5, requires_grad=True), to_torch(sample(9))
    gradients = [torch.autograd.grad(tvmops.log_iv(order, each).sum(), order)[0] for each in (x.cuda(), x)]
    torch.testing.assert_close(*gradients)


def test_a_0d_complex_cpu_tensor_keeps_its_parts(torch):
    order = to_torch(sample(9))
    for z in (complex(-2, -0.0), complex(np.inf, 1)):
        results = [torch.view_as_real(tvmops.kv(each, torch.tensor(z))).cpu() for each in (order.cuda(), order)]
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def test_numpy_arrays_over_pinned_memory(torch):
    x = sample(1000)
    pinned = to_torch(x).pin_memory()
    for f in (tvmops.j0, tvmops.sum):
        assert_same_bits(f(np.from_dlpack(pinned)), np.asarray(f(x)))
        assert_same_bits(from_torch(f(pinned)), np.asarray(f(x)))


def test_managed_memory(cupy):
    x = sample(1000)
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed = cupy.asarray(x)
    assert_same_bits(tvmops.j0(managed).get(), tvmops.j0(x))
    assert_same_bits(tvmops.j0(np.from_dlpack(managed)), tvmops.j0(x))


def test_threads_with_no_context(conversions):
    to_device, to_host = conversions
    x = sample(1000)
    on_x, out = to_device(x), [to_device(x) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda own: tvmops.y1(on_x, out=own), out))
    assert all(np.array_equal(to_host(result), tvmops.y1(x)) for result in results)


def command(*arguments, **variables):
    return json.loads(run_python("-m", "tvmops", *arguments, "--target", "cuda", "--json", **variables).stdout)


@pytest.mark.usefixtures("torch")
def test_every_shipped_kernel_has_the_cpus_bits():
    assert command("verify")["passed"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("size", [2**21 + 77, 2**24 + 77])
def test_the_arrangements_of_large_arrays_have_the_cpus_bits(size, dtype, conversions):
    to_device, to_host = conversions
    x = np.random.default_rng(size).uniform(0, 30, size).astype(dtype) + np.finfo(dtype).eps
    for f in (
        tvmops.j0,
        tvmops.y1,
        tvmops.i0e,
        tvmops.k1,
        lambda x: tvmops.vjp(tvmops.y0)(x, x),
        lambda x: tvmops.kve(2.5, x),
    ):
        assert_same_bits(to_host(f(to_device(x))), f(x))


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("architecture", ["sm_75", None], ids=["through PTX", "default"])
def test_a_module_built_here_runs(architecture, tmp_path):
    few = ["--ops", "j0,kv,tril", "--dtypes", "bfloat16,float32"]
    command("build", *few, *(["--arch", architecture] if architecture else []), TVMOPS_HOME=tmp_path)
    assert command("info", *few, TVMOPS_HOME=tmp_path)["kernels"]["j0.value.float32"]["module"] == "user"
    assert command("verify", *few, TVMOPS_HOME=tmp_path)["passed"]
