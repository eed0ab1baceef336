"""What is special to complex tensors. The gradient checks of test_torch_autograd.py cover them too."""

import numpy as np
import pytest
from runtime_helpers import assert_same_bits
from signature_cases import COMPLEX, ONE_OF_EACH_KIND
from test_torch_autograd import NESTINGS
from torch_helpers import assert_close, positive, tensors_of, torch

import tvmops
from tvmops.api.dispatch import unpacked
from tvmops.api.operators import function
from tvmops.interop.torch import rules

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
each_kind = pytest.mark.parametrize("case", [case for case in COMPLEX if case in ONE_OF_EACH_KIND], ids=str)


@each_kind
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_every_way_to_a_kernel_gives_numpys_bits(case, dtype):
    *orders, z = (case := case._replace(dtype=dtype)).arrays()
    f, tensor = case.function(), torch.tensor(z)
    views = [tensor, tensor.clone().requires_grad_(), torch.tensor(z.conj()).conj(), torch._neg_view(-tensor)]
    for others in (orders, case.numbers, [order.astype("int64") for order in orders]):
        own = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in others]
        mapped = torch.vmap(lambda z, own=own: unpacked(f(*own, z)))(tensor[None])
        for results in [*(unpacked(f(*own, view)) for view in views), [y[0] for y in mapped]]:
            for y, expected in zip(results, unpacked(f(*others, z)), strict=True):
                assert_same_bits(y.detach(), expected)


@each_kind
def test_lazy_views_pass_their_gradients_on(case):
    *orders, z = tensors_of(case)
    for view in (torch.conj, lambda z: torch._neg_view(-z)):
        assert torch.autograd.gradcheck(lambda z, view=view: case.function()(*orders, view(z)), z, fast_mode=True)


@each_kind
def test_single_precision_has_the_gradient_of_double(case):
    def gradient(dtype):
        tensors = tensors_of(case._replace(dtype=dtype))
        loss = sum((y * (1 + 2j)).real.sum() for y in unpacked(case.function()(*tensors)))
        return torch.autograd.grad(loss, tensors[-1])[0]

    torch.testing.assert_close(gradient("complex64"), gradient("complex128").cfloat(), rtol=1e-4, atol=1e-5)


@each_kind
def test_a_backward_pass_launches_one_kernel_if_the_function_is_holomorphic(case, monkeypatch):
    tensors, launched, partial_derivative = tensors_of(case), [], rules.partial_derivative
    results = unpacked(case.function()(*tensors))
    monkeypatch.setattr(rules, "partial_derivative", lambda *a: launched.append(f := partial_derivative(*a)) or f)
    torch.autograd.grad(results, tensors[-1], results)
    assert [f.mode for f in launched] == ["grad"] + ["grad_imag"] * (not case.signature.complex.is_holomorphic)


@pytest.mark.parametrize("case", [case for case in COMPLEX if case.signature.orders][:1], ids=str)
def test_the_argument_may_be_a_complex_number_or_a_list(case):
    order, f = case.arrays()[0], function(case.op, "value")
    for z in (0.1 + 0.7j, np.complex128(0.1 + 0.7j), [0.1 + 0.7j, 2]):
        assert_same_bits(f(torch.tensor(order), z), f(order, z))
        assert_same_bits(torch.vmap(lambda v, z=z: f(v, z))(torch.tensor(order)), f(order, z))
    compiled = torch.compile(lambda v: f(v, 0.1 + 0.7j), backend="aot_eager", fullgraph=True)
    assert_same_bits(compiled(torch.tensor(order)), f(order, 0.1 + 0.7j))
    assert_same_bits(f(torch.tensor(order).float(), 0.1 + 0.7j), f(order.astype("float32"), 0.1 + 0.7j))


def wave(library, z, k):
    return 0.25j * library.exp(z * k) + library.abs(z), library.sum(z * z)


JITTED = tvmops.jit(lambda z, k: wave(tvmops, z, k))


def of_reals(f):
    def real_valued(x):
        y, total = f((x + 1j * x.cos()).conj(), x[0])
        return (y * total).imag + y.real

    return real_valued


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("nesting", ["backward twice", "dual", "vmap of grad", "hessian", "jacrev of jacrev"])
@pytest.mark.parametrize("ours", [lambda z, k: wave(tvmops, z, k), JITTED], ids=["operators", "jitted"])
def test_any_nesting_agrees_with_pytorchs_own(nesting, ours):
    assert_close(*(NESTINGS[nesting](of_reals(f))(positive(2, 3)) for f in (ours, lambda z, k: wave(torch, z, k))))


@pytest.mark.parametrize("k", [0.5 - 0.25j, torch.tensor(0.5 - 0.25j, dtype=torch.complex128)], ids=type)
def test_a_jitted_function_takes_a_complex_scalar_also_when_compiled(k):
    z = torch.complex(positive(3), positive(3, seed=1)).requires_grad_()

    def with_gradient(f):
        results = f(z, k)
        return *results, *torch.autograd.grad(results, z, results)

    for f in (JITTED, torch.compile(lambda z, k: JITTED(z, k), backend="aot_eager", fullgraph=True)):
        assert_close(with_gradient(f), with_gradient(lambda z, k: wave(torch, z, k)))
    assert_close(JITTED(z.detach().conj(), k), wave(torch, z.detach().conj(), k))


def test_a_known_call_follows_a_complex_number_that_changes():
    z = torch.complex(positive(3), positive(3, seed=1))
    for k in (1j, 1j, 1j, 0.1 + 2j, 0.1, 3 - 1j, 3 - 1j):
        assert_close(JITTED(z, k), wave(torch, z, k))


def test_a_third_derivative():
    z = torch.complex(positive(3), positive(3, seed=1)).requires_grad_()
    y = tvmops.log(z)
    for _ in range(3):
        y = torch.autograd.grad(y.real.sum(), z, create_graph=True)[0].conj()
    assert_close(y, 2 / z**3)


def test_a_jitted_function_has_no_gradient_by_an_order_at_a_complex_argument():
    order = torch.tensor(1.3, requires_grad=True)
    y = tvmops.jit(lambda v, z: v * z + tvmops.kv(v, z))(order.to("meta"), torch.tensor([1 + 2j], device="meta"))
    with pytest.raises(NotImplementedError, match="kv has no derivative by its order at a complex argument"):
        y.real.sum().backward()


def test_a_gradient_does_not_take_the_fast_path_of_a_complex_kernel():
    z = torch.tensor([3 + 4j], dtype=torch.complex128)
    for _ in range(2):
        assert torch.allclose(function("abs", "grad")(z), z.real / 5)
        assert torch.allclose(tvmops.grad(tvmops.abs)(z), z / 5)
