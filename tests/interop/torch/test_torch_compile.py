"""PyTorch's tracers and compilers."""

import io

import numpy as np
import pytest
from programs import run_python
from test_torch_autograd import arguments_of, dual, mapped, tangent, total
from torch_helpers import TWINS, assert_close, positive, torch

import tvmops
from tvmops.abi.kernels import modes_of
from tvmops.interop.torch.ops import operator_for
from tvmops.ops import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


def ours(x):
    return sum(twins[0](x) for twins in TWINS.values())


def theirs(x):
    return sum(twins[1](x) for twins in TWINS.values())


def assert_same_with_gradient(f, reference, x):
    x = x.requires_grad_()
    actual, expected = f(x), reference(x)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (actual, expected)))


@pytest.mark.parametrize("op", OPERATORS)
def test_opcheck(op):
    torch.library.opcheck(operator_for(op, "value"), arguments_of(op, "value"))


@pytest.mark.parametrize("op", ["j0", "tril", "jn"])
def test_fake_results_have_the_strides_of_real_ones(op):
    x = positive(2, 3, 4)
    for mode in modes_of(op):
        for view in (x.permute(2, 0, 1), x[:, ::2].mT, x[0].mT.expand(2, 4, 3)):
            arguments = [view if torch.is_tensor(a) else a for a in arguments_of(op, mode)]
            torch.library.opcheck(operator_for(op, mode), arguments, test_utils="test_faketensor")


def test_one_compilation_serves_every_shape_forward_and_backward():
    def causal(triangle):
        return lambda x: triangle(x, x.shape[1] - x.shape[0])

    compiled = torch.compile(
        lambda x: ours(x) + causal(tvmops.tril)(x), backend="aot_eager", fullgraph=True, dynamic=True
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(2, 3), (7, 4), (5, 5)]:
            assert_same_with_gradient(compiled, lambda x: theirs(x) + causal(torch.tril)(x), positive(*shape))


def test_numbers_that_change_give_the_bits_of_an_eager_call():
    def f(n, dy, x):
        return tvmops.jn(n, x), tvmops.vjp(tvmops.j0)(x, dy)

    compiled, x = torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True), positive(5, dtype=torch.float32)
    for n in range(2, 14):
        assert all(map(torch.equal, compiled(n, 0.1 * (n % 2 + 1), x), f(n, 0.1 * (n % 2 + 1), x)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("transform", [tangent, dual, lambda f: mapped(torch.func.grad(total(f)), 1)])
def test_transforms_inside_a_compiled_function(transform, backend):
    x = positive(2, 3)
    assert_close(torch.compile(transform(ours), backend=backend, fullgraph=True)(x), transform(theirs)(x))


def test_out_inside_a_compiled_function():
    x, out = positive(3), torch.zeros(3, dtype=torch.float64)
    assert torch.compile(lambda x, out: tvmops.j0(x, out=out), backend="aot_eager", fullgraph=True)(x, out) is out
    assert torch.equal(out, tvmops.j0(x))


@pytest.mark.filterwarnings("ignore")
def test_other_arrays_break_the_graph():
    def f(x, a):
        return x * tvmops.j0(2.0) + torch.from_numpy(tvmops.j0(a) + tvmops.tril(a))

    x, a = positive(2, 2), np.ones((2, 2))
    assert_close(torch.compile(f, backend="eager")(x, a), f(x, a))


@pytest.mark.filterwarnings("error:Dynamo")
def test_dynamo_keeps_out_of_a_call_that_it_could_not_compile():
    x = positive(2, 3)
    assert_close(tangent(torch.compile(ours, backend="eager"))(x), tangent(theirs)(x))


def test_compiled_autograd():
    x = positive(2, 3).requires_grad_()
    loss = total(ours)(x)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_close(x.grad, torch.func.grad(total(theirs))(x))


class Model(torch.nn.Module):
    def forward(self, x):
        return ours(x)


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    shapes = [{0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")}]
    program = torch.export.export(Model(), (positive(2, 3),), dynamic_shapes=shapes, strict=strict)
    assert "tvmops.i0e" in str(program.graph)
    torch.export.save(program, file := io.BytesIO())
    assert_same_with_gradient(torch.export.load(file).module(), theirs, positive(4, 4))


@pytest.mark.filterwarnings("ignore")
def test_tracers_record_the_call_and_not_its_result():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = positive(2, 3)
    traces = [make_fx(ours, tracing_mode=mode, pre_dispatch=mode == "real")(x) for mode in ("real", "symbolic")]
    if hasattr(torch.jit, "trace"):  # the newest releases have no TorchScript
        traces.append(torch.jit.trace(ours, x))
    for traced in (*traces, make_fx(ours)(x)):
        assert_same_with_gradient(traced, theirs, positive(2, 3, seed=1))


def test_the_first_call_may_be_inductors(tmp_path):
    code = """
import sys, tvmops
assert "torch" not in sys.modules
import torch
x = torch.rand(5, requires_grad=True)
y = torch.compile(lambda x: tvmops.grad(tvmops.j0)(tvmops.j0(x)), fullgraph=True, dynamic=True)(x)
eager = tvmops.grad(tvmops.j0)(tvmops.j0(x))
gradients = [torch.autograd.grad(z, x, torch.ones(5))[0] for z in (y, eager)]
print(torch.equal(y, eager), torch.allclose(*gradients), "tvm" in sys.modules)
"""
    done = run_python(
        "-W", "error::UserWarning", "-c", code, TORCHINDUCTOR_CACHE_DIR=tmp_path, TORCHINDUCTOR_VEC_ISA_OK=1
    )
    assert done.stdout == "True True False\n"
