"""Calls on a GPU's arrays, through the real CUDA module and launcher, to the fake driver.

A stand-in plays CuPy, and PyTorch's CPU tensors pose as CUDA ones. test_gpu.py has the same checks for a real GPU.
"""

import contextlib
import threading
from types import SimpleNamespace

import device_checks
import fake_gpu
import numpy as np
import pytest
import runtime_helpers as helpers
import torch
import tvm_ffi
from any_target import as_if_on_gpu
from cupy_helpers import cupy, from_cupy, launches, to_cupy  # noqa: F401
from fake_gpu import cupy as fake_cupy
from runtime_helpers import FLOAT_TYPES, VIEWS, assert_same_bits, from_torch, sample, to_torch

import tvmops
from tvmops.api import dispatch
from tvmops.interop import uploads
from tvmops.runtime import cuda, modules, planned


@pytest.fixture
def posing_torch(launches, monkeypatch):
    """Gives PyTorch's current stream."""
    stream = fake_cupy.stream_of(0)
    for name, value in {"is_cuda": True, "is_cpu": False, "get_device": lambda _: 0}.items():
        monkeypatch.setattr(torch.Tensor, name, value)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: stream.ptr, raising=False)
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: stream.synchronize())
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", stream.is_capturing)
    return stream


@pytest.fixture(params=["cupy", "posing_torch"])
def conversions(request, launches):
    request.getfixturevalue(request.param)
    return (to_cupy, from_cupy) if request.param == "cupy" else (to_torch, from_torch)


@pytest.mark.parametrize("view", VIEWS)
def test_views(view, conversions, launches):
    for dtype in FLOAT_TYPES:
        helpers.check_device_views(VIEWS[view], dtype, *conversions)
    assert len(launches()) == (0 if view == "empty" else 7 * len(FLOAT_TYPES))


def test_overlaps(conversions):
    helpers.check_device_overlaps(*conversions)


def test_triangle_types(conversions):
    helpers.check_device_triangle_types(*conversions)


def test_integers_scalars_and_broadcasts(conversions):
    to_device, to_host = conversions
    result = to_host(tvmops.j0(to_device(np.arange(5))))
    assert_same_bits(result, tvmops.j0(np.arange(5).astype(result.dtype)))
    x, dy = sample(3), sample((2, 1))
    assert_same_bits(to_host(tvmops.vjp(tvmops.j0)(to_device(x), to_device(dy))), tvmops.vjp(tvmops.j0)(x, dy))
    assert_same_bits(to_host(tvmops.j0(to_device(x[:1]).reshape(()))), np.asarray(tvmops.j0(x[0])))


@pytest.mark.parametrize("view", VIEWS)
def test_orders(view, conversions):
    for dtype in FLOAT_TYPES:
        helpers.check_device_orders(VIEWS[view], dtype, *conversions)


def test_one_order_is_not_expanded(cupy, launches):
    x, v = to_cupy(sample((4, 5))), to_cupy(sample(1))
    for order in (2, 2.5, v, cupy.broadcast_to(v, (4, 5))):
        tvmops.iv(order, x)
    assert (cupy.copies, len(launches())) == ([], 4)


def test_an_order_inside_out_is_read_first(cupy, launches):
    x = sample(40)
    on_x = to_cupy(x)
    assert_same_bits(tvmops.kv(on_x[:1], on_x, out=on_x).host, tvmops.kv(x[0], x))


def test_large_copies_are_made_a_block_at_a_time(cupy, launches, monkeypatch):
    v, x = sample((30, 1), "float16"), sample(100, "float16")
    out = to_cupy(np.empty((30, 100), "float16"))
    monkeypatch.setattr(cuda, "STAGED_ELEMENTS", 512)
    assert_same_bits(tvmops.kve(to_cupy(v), to_cupy(x), out=out).host, tvmops.kve(v, x))
    assert max(cupy.copies) <= 512


def test_cupy_launches_on_the_arrays_device_and_its_stream(cupy, launches):
    result = tvmops.vjp(tvmops.j0)(to_cupy(sample(3), device=1), 2.0)
    assert (result.device.id, [launch[2:] for launch in launches()]) == (1, [(1, cupy.stream_of(1).ptr)])
    assert (cupy.Device.current, tvm_ffi.get_raw_stream(tvm_ffi.device("cuda:1"))) == ((0,), 0)


def test_dense_arrays_are_not_copied(cupy, launches):
    x = to_cupy(sample((4, 5)))
    for dense in (x, x.swapaxes(0, 1), x[1:]):
        tvmops.j0(dense), tvmops.tril(dense), tvmops.vjp(tvmops.j0)(dense, dense, out=dense)
    assert (cupy.copies, len(launches())) == ([], 9)


def test_misaligned_elements_are_moved_first(cupy, launches):
    x = np.zeros(41, "uint8")[1:].view("float32")
    x[...] = before = sample(10)
    assert_same_bits(tvmops.j0(cupy.ndarray(x), out=cupy.ndarray(x)).host, tvmops.j0(before))


def test_arrays_must_share_a_device_and_a_library(cupy, launches):
    x, elsewhere = to_cupy(sample(3)), to_cupy(sample(3), device=1)
    for call in (lambda: tvmops.vjp(tvmops.j0)(x, elsewhere), lambda: tvmops.j0(x, out=elsewhere)):
        with pytest.raises(ValueError, match="share a device"):
            call()
    with pytest.raises(TypeError, match="cannot mix CuPy and NumPy"):
        tvmops.vjp(tvmops.j0)(sample(3), x)
    assert not launches()


def test_no_module_is_an_error_and_not_a_host_copy(cupy, launches, monkeypatch):
    monkeypatch.setattr(modules, "chosen_modules", modules.Choice)
    monkeypatch.setattr(planned, "load_kernel", modules.load_kernel.__wrapped__)
    with pytest.raises(tvmops.TvmopsError, match=r"no CUDA module.*tvmops build --target cuda"):
        tvmops.j0(to_cupy(sample(3)))


def test_another_librarys_gpu_array_is_refused():
    array = type("Foreign", (), {"__dlpack_device__": lambda _: (2, 0)})()
    with pytest.raises(TypeError, match="never copies to the host"):
        tvmops.j0(array)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [helpers.BFLOAT16, "float32"], ids=str)
def test_cupy_runs_a_graph_on_its_device_and_stream(view, dtype, cupy, launches):
    x = sample((5, 8, 11), dtype)
    for f in (lambda x: tvmops.maximum(x, 4.0), lambda x: tvmops.sum(x, 1)):
        result = f(VIEWS[view](to_cupy(x, device=1)))
        assert result.device.id == 1
        assert_same_bits(from_cupy(result), f(VIEWS[view](x)))
    assert {launch[2:] for launch in launches()} == {(1, cupy.stream_of(1).ptr)}


def test_another_librarys_gpu_array_goes_through_cupy(cupy, launches, monkeypatch):
    class Foreign:
        def __init__(self, held):
            self.held, self.device, self.__dlpack_device__ = held, held.device, held.__dlpack_device__

        def __dlpack__(self):
            raise AssertionError("only from_dlpack may ask, since it orders the streams")

        def __array_namespace__(self):
            return SimpleNamespace(from_dlpack=Foreign)

    monkeypatch.setattr(cupy, "from_dlpack", lambda array: array.held, raising=False)
    result = tvmops.j0(Foreign(to_cupy(sample(3), device=1)))
    assert (type(result), result.device.id, [launch.device for launch in launches()]) == (Foreign, 1, [1])
    assert_same_bits(from_cupy(result.held), tvmops.j0(sample(3)))


def test_pytorch_runs_a_graph_and_its_backward_pass(posing_torch, launches):
    x, jitted = sample((5, 8, 11), helpers.BFLOAT16), tvmops.jit(lambda x: tvmops.sum(tvmops.sqrt(x * 0.5), -1))
    for view in VIEWS.values():
        tensor = view(to_torch(x)).requires_grad_()
        result = jitted(tensor)
        assert_same_bits(from_torch(result.detach()), np.asarray(jitted(view(x))))
        assert_same_bits(from_torch(torch.autograd.grad(result.sum(), tensor)[0]), tvmops.grad(jitted)(view(x)))
    assert {launch.stream for launch in launches()} == {posing_torch.ptr}
    assert "sm_89" in {launch.image for launch in launches()}


@pytest.mark.parametrize("check", ["orders_by_value", "subnormals", "changing_layouts", "integers"])
def test_results_have_the_cpus_bits(check, conversions):
    getattr(device_checks, f"check_{check}")(*conversions)


@pytest.mark.parametrize("case", device_checks.OTHER_KINDS, ids=str)
def test_pytorch_runs_any_signature_and_its_backward_pass(case, launches, request):
    expected = device_checks.torch_gradient(case, to_torch)
    stream = request.getfixturevalue("posing_torch")
    assert_same_bits(from_torch(device_checks.torch_gradient(case, to_torch)), from_torch(expected))
    assert [launch.stream for launch in launches()] == [stream.ptr] * (2 + ("grad_imag" in case.modes))
    device_checks.check_signature(case, to_torch, from_torch)


def test_a_function_of_complex_arrays(conversions):
    device_checks.check_complex_function(*conversions)


def test_a_number_as_the_order_takes_one_launch_and_no_fill(cupy, launches):
    for dtype, order in [("float32", 2), ("float32", 2.5), ("float64", 0.1)]:
        tvmops.kv(order, to_cupy(sample((4, 5), dtype)).T)
    assert (cupy.copies, len(launches())) == ([], 3)


def test_a_known_layout_is_not_planned_again(conversions, monkeypatch):
    to_device, _ = conversions
    x = to_device(sample((4, 5)))

    def calls(order):
        tvmops.j0(x), tvmops.j0(x.T), tvmops.kv(order, x), tvmops.tril(x, 1), tvmops.vjp(tvmops.j0)(x, x)

    calls(1.5)
    monkeypatch.setattr(dispatch, "task_of", None)
    calls(2.5)


def test_threads_share_a_plan(conversions):
    to_device, to_host = conversions
    inputs, results = [sample(5000, seed=seed) for seed in range(4)], {}

    def work(at):
        results[at] = [to_host(tvmops.kv(at + 0.5, to_device(inputs[at]))) for _ in range(3)]

    threads = [threading.Thread(target=work, args=(at,)) for at in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert all(np.array_equal(y, tvmops.kv(at + 0.5, x)) for at, x in enumerate(inputs) for y in results[at])


def test_a_failed_launch_is_a_tvmops_error_with_its_cause(conversions, monkeypatch):
    x = conversions[0](sample(3))
    monkeypatch.setenv("FAKE_FAILURE", "cuLaunchKernel 700")
    for f in (tvmops.j0, tvmops.sum):
        with pytest.raises(tvmops.TvmopsError, match=r"could not launch \w+: cuLaunchKernel returned \w+ILLEGAL_ADD"):
            f(x)


def test_a_function_can_hold_numpy_arrays(conversions, tmp_path):
    device_checks.check_captured_arrays(*conversions, tmp_path)


def test_a_held_array_is_captured_and_outlives_the_cache(conversions, monkeypatch):
    (to_device, to_host), stream = conversions, fake_cupy.stream_of(0)
    weights, x = sample(3, seed=7), sample(3)
    f, on_x = tvmops.jit(lambda x: x * weights), to_device(x)
    expected = to_host(f(on_x)).copy()
    with fake_gpu.capture(stream.ptr) as replay:
        result = f(on_x)
        weights += 1
        with pytest.raises(tvmops.TvmopsError, match="call the function once before the capture"):
            f(on_x)
    monkeypatch.setattr(uploads, "MOST_BYTES", 0)
    for _ in range(5):
        weights += 1
        assert_same_bits(to_host(f(on_x)), x * weights)
    replay()
    assert_same_bits(to_host(result), expected)


@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_a_0d_cpu_tensor_may_stand_beside_another_devices(device):
    jitted = tvmops.jit(lambda a, b: tvmops.j0(a * b))
    with torch._subclasses.FakeTensorMode() if device == "cuda" else contextlib.nullcontext():
        x, number = torch.ones(3, device=device), torch.tensor(2.5, dtype=torch.float64)
        for f in (tvmops.ive, tvmops.vjp(tvmops.j0), tvmops.maximum, jitted, lambda a, b: tvmops.where(a > 0, a, b)):
            for y in (f(number, x), f(x, number)):
                assert (y.device.type, y.dtype, y.shape) == (device, torch.float32, (3,))
        with pytest.raises(ValueError, match="share a device"):
            tvmops.ive(number[None], x)


@pytest.mark.parametrize(("kind", "number"), [(3, 0), (13, 1)], ids=["pinned", "managed"])
def test_numpy_arrays_over_cudas_host_memory(kind, number):
    class Exporter:
        def __dlpack__(self, **options):
            return as_if_on_gpu(x, number, kind).__dlpack__(**options)

    x = sample((40, 50))
    held, jitted = np.from_dlpack(Exporter()), tvmops.jit(lambda a, b: tvmops.j0(a) + b)
    assert held.__dlpack_device__() == (kind, number)
    for f in (
        tvmops.j0,
        tvmops.tril,
        tvmops.sum,
        lambda a: tvmops.kv(x, a),
        lambda a: jitted(a, x),
        lambda a: tvmops.j0(a.T),
    ):
        assert_same_bits(f(held), np.asarray(f(x)))
