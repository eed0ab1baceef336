"""Derivatives through PyTorch: backward, forward, and under torch.func."""

import functools
import gc
import weakref

import pytest
from signature_cases import CASES, SEVERAL_RESULTS, TWICE_DIFFERENTIATED, Case
from torch_helpers import TWINS, assert_close, positive, tensors_of, torch

import tvmops
from tvmops.api.dispatch import unpacked

func, forward_ad = torch.func, torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


CHECKS = {"check_batched_grad": True, "fast_mode": True}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_first_derivatives_match_finite_differences(case):
    tensors = tensors_of(case)
    for position in case.differentiable:
        tensors[position].requires_grad_()
    assert torch.autograd.gradcheck(
        case.function(), tensors, check_forward_ad=True, check_batched_forward_grad=True, **CHECKS
    )


@pytest.mark.parametrize("case", TWICE_DIFFERENTIATED, ids=str)
def test_second_derivatives_match_finite_differences(case):
    assert torch.autograd.gradgradcheck(case.function(), tensors_of(case), check_fwd_over_rev=True, **CHECKS)


@pytest.mark.parametrize("op", ["j0", "tril"])
@pytest.mark.parametrize("mode", ["grad", "vjp"])
def test_gradients_have_gradients(op, mode):
    f, tensors = Case(op).function(mode), tensors_of(Case(op), mode)
    assert torch.autograd.gradcheck(f, tensors, check_forward_ad=True, check_batched_grad=True)


@pytest.mark.parametrize("case", [x for x in CASES if x.signature.orders and 0 not in x.differentiable], ids=str)
def test_a_gradient_by_an_order_that_has_no_rule_is_an_error(case):
    order, x = tensors_of(case)
    with pytest.raises(NotImplementedError, match=f"{case.op} has no derivative by its order"):
        unpacked(case.function()(order.requires_grad_(), x))[0].real.sum().backward()
    with pytest.raises(NotImplementedError, match="no derivative by its order"):
        func.jvp(lambda order: case.function()(order, x), (order,), (order,))


@pytest.mark.parametrize("case", SEVERAL_RESULTS, ids=str)
def test_a_result_that_is_not_used_adds_nothing_to_the_gradient(case):
    tensors = tensors_of(case)
    for y, slope in zip(case.function()(*tensors), case.function("grad")(*tensors), strict=True):
        (gradient,) = torch.autograd.grad(y.real.sum(), tensors[-1], retain_graph=True)
        assert torch.equal(gradient.real, slope.real)


def total(f):
    return lambda x: f(x).square().sum()


def tangent(f):
    return lambda x: func.jvp(f, (x,), (x.cos(),))[1]


def backward(f):
    def gradient(x):
        x = x if x.requires_grad else x.detach().requires_grad_()
        return torch.autograd.grad(total(f)(x), x, create_graph=True)[0]

    return gradient


def dual(f):
    def derivative(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent

    return derivative


def checkpointed(f, **options):
    return lambda x: torch.utils.checkpoint.checkpoint(f, x, **options)


def by_backward(f):
    def gradient(x):
        total(f)(x := x.clone().requires_grad_()).backward()
        return x.grad

    return gradient


def without_gradient(f):
    return lambda x: torch.no_grad()(f)(x) * x


def mapped(f, axis):
    return lambda x: func.vmap(f, axis, axis)(torch.stack([x, x + 1], axis))


NESTINGS = {
    "backward twice": lambda f: backward(backward(f)),
    "dual": dual,
    "dual of backward": lambda f: lambda x: dual(backward(f))(x.clone().requires_grad_()),
    "backward of dual": lambda f: backward(dual(f)),
    "dual without grad mode": lambda f: torch.no_grad()(dual(f)),
    "grad of grad": lambda f: func.grad(total(func.grad(total(f)))),
    "grad of no_grad": lambda f: func.grad(total(without_gradient(f))),
    "jvp of jvp": lambda f: tangent(tangent(f)),
    "grad of jvp": lambda f: func.grad(total(tangent(f))),
    "backward of grad": lambda f: backward(func.grad(total(f))),
    "hessian": lambda f: func.hessian(total(f)),
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(f)),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f)),
    "vmap of vmap": lambda f: mapped(mapped(f, 2), 1),
    "vmap of grad": lambda f: mapped(func.grad(total(f)), 1),
    "backward of vmap": lambda f: backward(mapped(f, 0)),
    "late vjp": lambda f: lambda x: func.vjp(f, x)[1](x),
    "linearize": lambda f: lambda x: func.linearize(f, x)[1](x.cos()),
    "functionalize": lambda f: func.functionalize(func.grad(total(f))),
    "vectorized hessian": lambda f: functools.partial(torch.autograd.functional.hessian, total(f), vectorize=True),
    "checkpoint": lambda f: backward(backward(checkpointed(f, use_reentrant=False))),
    "reentrant checkpoint": lambda f: by_backward(checkpointed(f, use_reentrant=True)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("nesting", NESTINGS)
def test_any_nesting_agrees_with_pytorchs_own(nesting):
    import torch.utils.checkpoint  # noqa: F401

    for twins in TWINS.values():
        assert_close(*(NESTINGS[nesting](f)(positive(2, 3)) for f in twins))


def test_vmap_over_orders_keeps_the_type_of_one_call():
    n, x = torch.arange(3.0, dtype=torch.float64), positive(2, 4, dtype=torch.float32)
    result = func.vmap(tvmops.jn, (0, None))(n, x)
    assert result.dtype == torch.float32
    assert torch.equal(result, torch.stack([tvmops.jn(order, x) for order in n]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_backward_pass_is_the_vjp_kernel_also_under_autocast(dtype):
    x, dy = positive(5, dtype=dtype).requires_grad_(), positive(5, seed=1, dtype=dtype)
    with torch.autocast("cpu"):
        y = tvmops.y0(x)
    y.backward(dy)
    assert (y.dtype, x.grad.dtype) == (dtype, dtype)
    assert torch.equal(x.grad, tvmops.vjp(tvmops.y0)(x.detach(), dy))


def test_views_pass_their_gradients_on():
    for view in (torch._neg_view, torch.t, lambda x: x[:, ::2], lambda x: x[0].expand(4, 3), lambda x: x[0, 0]):
        assert torch.autograd.gradcheck(lambda x, view=view: tvmops.j1(view(x)), positive(2, 3).requires_grad_())
    z = torch.complex(positive(3, 3), positive(3, 3, seed=1)).requires_grad_()
    assert torch.autograd.gradcheck(lambda z: tvmops.tril(z.conj()), z, check_forward_ad=True)


def test_out_carries_a_tangent():
    x = positive(3)
    assert_close(dual(lambda x: tvmops.sqrt(x, out=torch.empty(3, dtype=x.dtype)))(x), dual(torch.sqrt)(x))


def test_changing_a_saved_input_is_noticed():
    x = positive(3).requires_grad_() + 0
    y = tvmops.j0(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("name", TWINS)
def test_the_backward_pass_lets_go_of_its_inputs(name):
    f, x = TWINS[name][0], positive(2, 3).requires_grad_() + 0
    f(x.detach())
    gc.disable()
    try:
        result, alive = f(x).sum(), weakref.ref(x)
        del x
        result.backward()
        assert alive() is None
    finally:
        gc.enable()
