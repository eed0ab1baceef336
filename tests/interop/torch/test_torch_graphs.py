"""Functions that run as graphs, on tensors. The other files try a jitted one under every transform and compiler."""

import numpy as np
import pytest
from programs import run_python
from runtime_helpers import FLOAT_TYPES, VIEWS, assert_same_bits, from_torch, sample, to_torch
from torch_helpers import assert_close, positive, radial, torch

import tvmops
from tvmops.interop.torch.ops import GRAPH


def smallest(library, x, y):
    return library.minimum(x, y) + library.maximum(y, x * x) + library.where(x > 1, x, 0.5) * library.mean(x, 0)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_views_give_numpys_bits(dtype):
    x = sample((5, 8, 11), dtype)
    for view in VIEWS.values():
        for tensor in (to_torch(x), to_torch(x).requires_grad_()):
            assert_same_bits(from_torch(tvmops.minimum(view(tensor), 3).detach()), tvmops.minimum(view(x), 3))
            assert_same_bits(from_torch(tvmops.sum(view(tensor), 1).detach()), tvmops.sum(view(x), 1))
    assert torch.equal(tvmops.sum(torch._neg_view(to_torch(x))), -tvmops.sum(to_torch(x)))


def test_types_and_memory_formats_are_pytorchs():
    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    for other in (2, 0.5, torch.tensor(2.0, dtype=torch.float64), torch.ones(5, dtype=torch.int64), x.double()):
        for own in (x, x.to("meta").requires_grad_(), x.clone().requires_grad_()):
            result = tvmops.maximum(own, other.to(own.device) if torch.is_tensor(other) else other)
            assert (result.dtype, result.stride()) == ((x * other).dtype, x.stride())
            result.mul_(2)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_small_functions_agree_with_pytorchs(compiled):
    def ours(x, y):
        return smallest(tvmops, x, y) + tvmops.sum(y)

    f = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True) if compiled else ours
    inputs = positive(4, 3).requires_grad_(), positive(3, seed=1).requires_grad_()
    results = f(*inputs), smallest(torch, *inputs) + inputs[1].sum()
    assert_close(*((y, *torch.autograd.grad(y.square().sum(), inputs)) for y in results))


def test_opcheck():
    x = positive(2, 3, 4)
    graph = radial.prepare((x, x, 0.1), {})[0].graph
    for view, checks in [(x, {}), (x.permute(2, 0, 1), {"test_utils": "test_faketensor"})]:
        operands = [view.detach().requires_grad_(), view[0].mT.contiguous().mT, torch.tensor(0.1, dtype=x.dtype)]
        torch.library.opcheck(GRAPH, (operands, graph.text), **checks)
    with pytest.raises(TypeError, match="traced for"):
        GRAPH([operand.half() for operand in operands], graph.text)


def test_an_unused_result_spoils_no_gradient():
    x = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    tripled, _, is_positive = tvmops.jit(lambda x: (3 * x, tvmops.sqrt(x), x > 0))(x)
    assert torch.autograd.grad(tripled.sum(), x)[0].tolist() == [3, 3]
    assert not is_positive.requires_grad


def test_third_derivatives_are_compiled():
    def third(f):
        return torch.func.vmap(torch.func.grad(torch.func.jacfwd(torch.func.grad(f))))(positive(3))

    assert_close(third(tvmops.sqrt), third(torch.sqrt))


def test_transforms_of_operators_inside_a_compiled_function():
    def f(v, x):
        return tvmops.grad(tvmops.kve, (0, 1))(v, x), tvmops.vmap(tvmops.j0, 1)(x)

    inputs = positive(3), positive(2, 3, seed=1)
    assert_close(torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True)(*inputs), f(*inputs))
    assert_close(f(*inputs)[0][0], torch.func.grad(lambda v: tvmops.kve(v, inputs[1]).sum())(inputs[0]))


def test_numbers_and_lengths_stay_symbolic():
    class Model(torch.nn.Module):
        def forward(self, x, scale):
            return radial(x, x, scale / x.shape[0])["wave"] + tvmops.kve(scale, x)

    compiled = torch.compile(Model(), backend="aot_eager", fullgraph=True, dynamic=True)
    program = torch.export.export(Model(), (positive(2), 0.1), dynamic_shapes=[{0: torch.export.Dim("n")}, None])
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x, scale in [(positive(2), 0.7), (positive(7), 0.3)]:
            assert torch.equal(compiled(x, scale), Model()(x, scale))
            assert torch.equal(program.module()(x, 0.1), Model()(x, 0.1))


def test_a_jitted_method_inside_a_compiled_function():
    class Model(torch.nn.Module):
        @tvmops.jit
        def scaled(self, x):
            return x * self.weights

        def forward(self, x):
            return self.scaled(x)

    model, x = Model(), positive(3)
    model.weights = torch.ones(3)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x), x)
    model.weights *= 2
    assert torch.equal(compiled(x), 2 * x)


@pytest.mark.parametrize("kind", ["tensor", "array", "made inside"])
def test_a_compiled_function_sees_what_a_jitted_one_reads_from_outside(kind):
    weights = torch.tensor([1.0, 2.0, 3.0])
    outside = {"tensor": weights, "array": weights.numpy()}
    jitted = tvmops.jit(lambda x: x * (outside[kind] if kind in outside else torch.arange(1.0, 4.0)))
    compiled, x = torch.compile(lambda x: jitted(x), backend="aot_eager", fullgraph=True), positive(3)
    for f in (compiled, jitted):
        assert_close(f(x), x * weights)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_compiled_function_follows_a_change_of_state(backend):
    scale, step, options, x = 2.0, tvmops.j0, {"shift": 1.0}, positive(3)
    closed = tvmops.jit(lambda x: step(x) * scale)
    slope, shifted = tvmops.grad(closed), tvmops.jit(lambda x: closed(x) + options["shift"])

    def f(x):
        return closed(x), slope(x), shifted(x)

    compiled = torch.compile(f, backend=backend, fullgraph=True)
    for scale, step, options["shift"] in [(2.0, tvmops.j0, 1.0), (3.0, tvmops.j0, 1.0), (3.0, tvmops.sin, 5.0)]:
        value = step(x) * scale
        assert_close(compiled(x), (value, tvmops.grad(step)(x) * scale, value + options["shift"]))


@pytest.mark.filterwarnings("ignore")
def test_a_parameter_from_outside_gets_its_gradient():
    layer, x = torch.nn.Linear(3, 3).double(), positive(3)
    jitted = tvmops.jit(lambda x: x * layer.bias)
    for f in (jitted, torch.compile(lambda x: jitted(x), backend="aot_eager")):
        for _ in range(2):
            layer.bias = torch.nn.Parameter(positive(3, seed=1))
            assert_close(torch.autograd.grad(f(x).sum(), layer.bias)[0], x)


def test_a_saved_program_runs_a_loaded_function_without_the_compiler(tmp_path):
    tvmops.export(tmp_path / "f.tvmops", {"f": tvmops.jit(lambda x, k: tvmops.sqrt(x * k))}, dtypes=["float64"])
    loaded = tvmops.load(tmp_path / "f.tvmops").f

    class Model(torch.nn.Module):
        def forward(self, x):
            return loaded(x, 4.0) + tvmops.j0(x)

    x = positive(3)
    assert_close(torch.compile(Model(), backend="aot_eager", fullgraph=True)(x), 2 * x.sqrt() + tvmops.j0(x))
    torch.export.save(torch.export.export(Model(), (x,)), tmp_path / "model.pt2")
    code = """
import sys
sys.modules["tvm"] = None
import torch, tvmops
f = tvmops.load("f.tvmops").f
x = torch.ones(3, dtype=torch.float64, requires_grad=True)
torch.export.load("model.pt2").module()(x).sum().backward()
print(torch.allclose(x.grad, 1 - tvmops.j1(x)), torch.vmap(f, (0, None))(x, 4.0).tolist())
"""
    assert run_python("-c", code, cwd=tmp_path, TVMOPS_HOME=tmp_path / "home").stdout == "True [2.0, 2.0, 2.0]\n"


def test_numpy_scalars_promote_as_numbers():
    x, root = positive(3, dtype=torch.float32), np.sqrt(2)
    assert torch.equal(tvmops.maximum(x, root), tvmops.maximum(x, float(root)))
    assert tvmops.maximum(x, root).dtype == tvmops.iv(root, x[0]).dtype == (x * root).dtype
    assert tvmops.jit(lambda x, k: x * k)(x, root).dtype == x.dtype


@pytest.mark.parametrize("f", [tvmops.j0, tvmops.sum])
def test_a_list_of_tensors_drops_no_tangent(f):
    with torch.autograd.forward_ad.dual_level(), pytest.raises(TypeError, match="list of PyTorch arrays"):
        f([torch.autograd.forward_ad.make_dual(positive(3), positive(3))])


@pytest.mark.parametrize("f", [tvmops.j0, tvmops.sum, lambda x: radial(x, x, 1.0)])
def test_symbolic_trace_is_refused_by_name(f):
    with pytest.raises(TypeError, match="symbolic_trace"):
        torch.fx.symbolic_trace(lambda x: f(x))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.vmap(torch.vmap(f, 1), 2),
        lambda f: torch.vmap(torch.func.jacrev(f), 1),
        lambda f: torch.func.jacrev(torch.vmap(f, 1)),
        lambda f: torch.func.jacfwd(torch.func.jacrev(torch.vmap(f))),
        lambda f: lambda x: torch.autograd.functional.jacobian(torch.vmap(f), x, vectorize=True),
        lambda f: torch.compile(torch.vmap(torch.func.jacrev(f)), backend="aot_eager", fullgraph=True, dynamic=True),
    ],
)
def test_precompiled_sums_under_vmap(transform):
    x, floor = positive(2, 3, 4), positive(1, seed=1)

    def using(library):
        return transform(lambda x: library.mean(library.maximum(x, floor) ** 2, 0))

    assert_close(using(tvmops)(x), using(torch)(x))
