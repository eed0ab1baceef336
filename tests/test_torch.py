"""PyTorch tensors on the CPU."""

import numpy as np
import pytest
import runtime_helpers as helpers
from runtime_helpers import FLOAT_TYPES, VIEWS, assert_same_bits, by_kernel, from_torch, sample, to_torch

import tvmops
from tvmops import j0, vjp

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


def test_a_tensor_that_requires_a_gradient_is_refused():
    plain, tracked = torch.ones(3), torch.ones(3, requires_grad=True)
    for call in (lambda: j0(tracked), lambda: vjp(j0)(plain, tracked), lambda: j0(plain, out=tracked)):
        with pytest.raises(TypeError, match="requires a gradient"):
            call()


@pytest.mark.filterwarnings("ignore")
def test_no_transformation_gets_a_silent_wrong_answer():
    x = torch.ones(3)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        j0(torch.autograd.forward_ad.make_dual(x, x))
    for call in (
        lambda: torch.func.jvp(j0, (x,), (x,)),
        lambda: torch.func.vmap(j0)(x),
        lambda: torch.func.grad(lambda a: j0(a).sum())(x),
        lambda: torch.func.grad(lambda a: (a * j0(x)).sum())(x),
        lambda: torch.jit.trace(lambda a: j0(a), x),
    ):
        with pytest.raises(TypeError, match=r"torch\.func"):
            call()


def test_out_tells_autograd_that_it_changed():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    j0(torch.ones(3), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_the_kernel_outside_its_graph():
    def f(a):
        return j0((a * 2)[::2]) + 1

    compiled = torch.compile(f, backend="eager")
    for seed in (0, 1):
        x = to_torch(sample(9, seed=seed))
        assert torch.equal(compiled(x), f(x))


def test_inference_mode():
    with torch.inference_mode():
        x = torch.ones(3)
        assert_same_bits(j0(x, out=x), j0(np.ones(3, "float32")))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda x: j0(x.to_sparse()), TypeError, "sparse"),
        (lambda x: j0(x.to("meta")), TypeError, "meta"),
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
