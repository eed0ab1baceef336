"""PyTorch tensors on the CPU."""

import numpy as np
import pytest
import runtime_helpers as helpers
from runtime_helpers import FLOAT_TYPES, VIEWS, assert_same_bits, by_kernel, from_torch, sample, to_torch

import tvmops
from tvmops import j0, vjp
from tvmops.abi.kernels import Kernel
from tvmops.benchmark import frameworks, timing
from tvmops.runtime import cpu
from tvmops.tooling.libraries import installed

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("view", VIEWS)
def test_views(view):
    for dtype in FLOAT_TYPES:
        helpers.check_device_views(VIEWS[view], dtype, to_torch, from_torch)


def test_overlaps():
    helpers.check_device_overlaps(to_torch, from_torch)


def test_triangle_types():
    helpers.check_device_triangle_types(to_torch, from_torch)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3), (600_000,)])
def test_the_result_is_an_ordinary_tensor(shape):
    x = torch.from_numpy(np.asarray(sample(shape))).clone()
    result = j0(x)
    assert type(result) is torch.Tensor
    assert x.untyped_storage().resizable() and result.untyped_storage().resizable()
    assert_same_bits(result, by_kernel("j0", "value", x.numpy()))


def test_the_memory_format_is_kept():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert j0(x).stride() == x.stride()


def test_an_expanded_tensor():
    x = sample(4)
    assert_same_bits(j0(torch.from_numpy(x).expand(3, 4)), np.tile(j0(x), (3, 1)))


def test_integers_take_the_default_float_type():
    x = torch.arange(5)
    assert_same_bits(j0(x), j0(np.arange(5, dtype="float32")))
    assert (j0(x > 2).dtype, tvmops.selu(x).dtype) == (torch.float32, torch.int64)
    torch.set_default_dtype(torch.float64)
    try:
        assert j0(x).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_dy_promotes_as_in_a_product():
    dtypes = (torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64)
    tensors = [torch.ones(shape, dtype=dtype) for shape in [(), (3,)] for dtype in dtypes]
    for x in tensors:
        for dy in (*tensors, 2, 0.5, 1e30):
            assert vjp(j0)(x, dy).dtype == (dy * tvmops.grad(j0)(x)).dtype
    assert isinstance(vjp(j0)(2.0, torch.ones(3)), torch.Tensor)


def test_lazy_negation_and_conjugation_are_honoured():
    z = torch.complex(torch.ones(3, 3), torch.from_numpy(sample((3, 3))))
    for negated in (z.conj().imag, torch._neg_view(z.imag.clone())):
        assert negated.is_neg()
        assert torch.equal(tvmops.j1(negated), -tvmops.j1(z.imag))
        with pytest.raises(ValueError, match="negated"):
            j0(z.real, out=negated)
    assert torch.equal(tvmops.tril(z.conj()), torch.tril(z.conj()))


def test_out_is_refused_only_while_autograd_records():
    plain, tracked = torch.ones(3), torch.nn.Parameter(torch.ones(3))
    for call in (lambda: j0(tracked, out=plain), lambda: j0(plain, out=tracked), lambda: j0(tracked, out=tracked)):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            call()
    with torch.no_grad():
        assert j0(plain, out=tracked) is tracked
    assert torch.equal(tracked, j0(plain))


def test_out_tells_autograd_that_it_changed():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    j0(torch.ones(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_meta_tensors():
    x = torch.empty(2, 3, 4, 5, device="meta").contiguous(memory_format=torch.channels_last).requires_grad_()
    n = torch.empty(3, 1, 1, dtype=torch.int64, device="meta")
    for result in (j0(x), tvmops.tril(x), tvmops.jn(2, x), tvmops.jn(n, x)):
        assert (result.device, result.shape, result.dtype, result.stride()) == (x.device, x.shape, x.dtype, x.stride())
        assert torch.autograd.grad(result.sum(), x)[0].is_meta
    assert j0(n).dtype == torch.float32


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_every_way_to_a_kernel_gives_numpys_bits(dtype):
    x = sample((3, 4), dtype)
    for order in (2, 300, np.arange(4), np.array(3, dtype), np.ones((3, 4), dtype)):
        n, expected = order if isinstance(order, int) else to_torch(order[None])[0], tvmops.jn(order, x)
        assert_same_bits(from_torch(tvmops.jn(n, to_torch(x))), expected)
        assert_same_bits(from_torch(tvmops.jn(n, to_torch(x).requires_grad_()).detach()), expected)
        assert_same_bits(from_torch(torch.vmap(lambda row, n=n: tvmops.jn(n, row))(to_torch(x)[None])[0]), expected)


def test_a_list_is_not_rounded_to_the_default_type():
    x = torch.ones(2, dtype=torch.float64)
    assert torch.equal(vjp(j0)(x, [0.1, 0.1]), vjp(j0)(x, 0.1))


def test_a_subclass_is_kept():
    class Tagged(torch.Tensor):
        pass

    assert type(j0(torch.ones(3).as_subclass(Tagged))) is Tagged
    assert type(j0(torch.nn.Parameter(torch.ones(3)))) is torch.Tensor


def _in_worker(seeds):
    return j0(to_torch(sample(600_000, seed=seeds[0])))


@pytest.mark.filterwarnings("ignore")
def test_dataloader_workers_after_the_parent_has_used_threads():
    expected = [_in_worker([seed]) for seed in range(2)]
    loader = torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=_in_worker, timeout=60)
    assert all(torch.equal(*pair) for pair in zip(loader, expected, strict=True))


def test_a_process_that_pytorch_holds_to_one_thread_takes_one(monkeypatch):
    counts, run = [], cpu.run
    monkeypatch.setattr(cpu, "run", lambda *arguments: counts.append(tvmops.get_num_threads()) or run(*arguments))
    for own in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda own=own: own)
        j0(torch.ones(600_000))
    assert counts == [1, tvmops.get_num_threads()]


def test_the_benchmark_times_only_what_pytorch_has(monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(timing, "set_num_threads", lambda _: None)
    rows = frameworks.measure([Kernel("j0", "value", "float32")], installed("cpu", ["pytorch"]), threads=1, rounds=1)
    timed = {(row["work"], row["size"]): set(row["seconds"]) for row in rows}
    assert timed["forward", 8] == {"tvmops", "own", "tvmops on NumPy"}
    has_gradient = torch.special.bessel_j0(torch.ones(1, requires_grad=True)).requires_grad  # in the newest releases
    assert timed["forward and backward", 8] == ({"tvmops", "own"} if has_gradient else {"tvmops"})


def test_inference_mode():
    with torch.inference_mode():
        x = torch.ones(3)
        assert_same_bits(j0(x, out=x), j0(np.ones(3, "float32")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda x: j0(x.to_sparse()), TypeError, "sparse"),
        (lambda x: j0(torch.nested.as_nested_tensor([x, x[1:]])), TypeError, "nested"),
        (lambda x: vjp(j0)(x, x.to("meta")), ValueError, "share a device"),
        (lambda x: vjp(j0)(x, list(x)), TypeError, "torch.stack"),
        (lambda x: tvmops.tril(x), ValueError, "two or more dimensions"),
        (lambda x: torch.vmap(tvmops.tril)(x[None]), ValueError, "two or more dimensions"),
        (lambda x: j0(torch.masked.masked_tensor(x, x > 0)), TypeError, "MaskedTensor"),
        (lambda x: j0(x.to(torch.complex64)), TypeError, "complex64"),
        (lambda x: j0(x.to(torch.float8_e5m2)), TypeError, "float8_e5m2"),
        (lambda x: j0(x, out=x.numpy()), TypeError, "out must be a PyTorch array"),
        (lambda x: j0(x.numpy(), out=x), TypeError, "out must be a NumPy array"),
        (lambda x: j0(x, out=x.double()), TypeError, "out has type float64"),
        (lambda x: j0(x, out=x[:1].expand(3)), ValueError, "overlaps itself"),
        (lambda x: vjp(j0)(x, x.numpy()), TypeError, "cannot mix"),
    ],
)
def test_errors_name_the_cause(call, error, named):
    with pytest.raises(error, match=named):
        call(torch.ones(3))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_small_calls_with_strides_or_an_overlapping_out(dtype):
    x = sample((4, 6), dtype)
    for view in (lambda a: a[1:].T, lambda a: a[1, 1::2], lambda a: a[1:, 1::2].T):
        assert_same_bits(from_torch(tvmops.j0(view(to_torch(x)))), tvmops.j0(view(x)))
    for start in (0, 1, 2):
        memory = to_torch(x)
        out = tvmops.j0(memory[1:3], out=memory[start : start + 2])
        assert_same_bits(from_torch(out), tvmops.j0(x[1:3]))
        assert memory._version


def test_a_plan_serves_no_call_that_pytorch_must_see():
    x, jitted = torch.linspace(1, 2, 6), tvmops.jit(lambda x: tvmops.exp(x) * 1)
    exact = torch.from_numpy(tvmops.exp(x.numpy()))
    for f in (tvmops.exp, jitted):

        def planned(f=f):
            for _ in range(4):
                assert torch.equal(f(x), exact)
            return f

        assert planned()(x.clone().requires_grad_()).requires_grad
        assert torch.equal(planned()(torch._neg_view(-x)), exact)
        assert torch.equal(torch.func.vmap(planned())(torch.stack([x, x]))[1], exact)
        assert torch.equal(torch.func.jvp(planned(), (x,), (torch.ones(6),))[1], exact)
        assert planned()(x.to("meta")).is_meta
        for other in (torch.nested.nested_tensor([x]), x[None].to_sparse_csr(), x.to_sparse(), x.to_mkldnn()):
            with pytest.raises(TypeError, match="only dense tensors"):
                planned()(other)
        assert torch.equal(planned()(x.repeat_interleave(2)[::2]), exact)
        planned()
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x, torch.ones(6))
            assert torch.equal(torch.autograd.forward_ad.unpack_dual(f(dual)).tangent, exact)
        planned()
        assert torch.equal(torch.fx.experimental.proxy_tensor.make_fx(lambda x: f(x))(x)(x * 2), f(x * 2))  # noqa: B023


def test_a_plan_follows_the_default_type_and_the_order():
    whole, x, jitted = torch.arange(4), torch.linspace(1, 2, 4), tvmops.jit(lambda x: (x > 1) * 2.5)
    for default in (torch.float32, torch.float64, torch.float32):
        torch.set_default_dtype(default)
        assert {y.dtype for _ in range(4) for y in (tvmops.j0(whole), jitted(x))} == {default}
    for order in (2.5, 2.5, 2.5, 0.1, 0.1, 0.1, 3.5, 2, 2):
        assert tvmops.kv(order, x).tolist() == tvmops.kv(order, x.numpy()).tolist()
