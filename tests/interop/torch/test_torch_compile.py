"""PyTorch's tracers and compilers."""

import io

import numpy as np
import pytest
from programs import ROOT, run_python
from signature_cases import CASES, ONE_OF_EACH_KIND, SEVERAL_RESULTS
from test_torch_autograd import dual, mapped, tangent, total
from torch_helpers import TWINS, assert_close, positive, tensors_of, torch

import tvmops
from tvmops.api.dispatch import unpacked
from tvmops.api.operators import function
from tvmops.interop.torch.ops import operator_for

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


@pytest.mark.parametrize("case", CASES, ids=str)
def test_opcheck(case):
    torch.library.opcheck(operator_for(case.op, "value"), [*tensors_of(case), *case.whole_numbers])


@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=str)
def test_fake_results_have_the_strides_of_real_ones(case):
    x = positive(2, 3, 4)
    for mode in case.modes:
        for view in (lambda x: x.permute(2, 0, 1), lambda x: x[:, ::2].mT, lambda x: x[0].mT.expand(2, 4, 3)):
            arguments = [*(view(x.to(each.dtype)) for each in tensors_of(case, mode)), *case.whole_numbers]
            torch.library.opcheck(operator_for(case.op, mode), arguments, test_utils="test_faketensor")


@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=str)
def test_every_kind_of_signature_compiles_and_exports(case):
    f, tensors = function(case.op, "value"), tensors_of(case)
    numbers = case.whole_numbers

    class Caller(torch.nn.Module):
        def forward(self, *tensors):
            return f(*tensors, *numbers)

    def with_gradient(module):
        results = unpacked(module(*tensors))
        return *results, *torch.autograd.grad(results, tensors[-1], results)

    torch.export.save(torch.export.export(Caller(), tuple(tensors)), file := io.BytesIO())
    for module in (torch.compile(Caller(), backend="aot_eager", fullgraph=True), torch.export.load(file).module()):
        torch.testing.assert_close(with_gradient(module), with_gradient(Caller()), rtol=0, atol=0)


@pytest.mark.parametrize("case", SEVERAL_RESULTS, ids=str)
def test_out_takes_a_tuple(case):
    f, tensors = function(case.op, "value"), [x.detach() for x in tensors_of(case)]
    expected = f(*tensors)
    for caller in (f, torch.compile(lambda *xs, out: f(*xs, out=out), backend="aot_eager", fullgraph=True)):
        out = (None, *map(torch.zeros_like, expected[1:]))
        results = caller(*tensors, out=out)
        assert all(y is own for y, own in zip(results[1:], out[1:], strict=True))
        assert all(map(torch.equal, results, expected))
    with pytest.raises(RuntimeError, match="requires a gradient"):
        f(*tensors_of(case), out=out)


def test_the_operators_that_saved_programs_name_keep_their_schemas():
    for schema in (ROOT / "tests" / "cases" / "torch_schemas.txt").read_text().splitlines():
        assert str(getattr(torch.ops.tvmops, schema.partition("(")[0]).default._schema) == f"tvmops::{schema}"
    assert torch.equal(torch.ops.tvmops.tril_grad2(torch.ones(2, 2), 0), torch.zeros(2, 2))


def test_importing_the_binding_registers_the_operators():
    code = "import tvmops, torch; import tvmops.interop.torch; print(torch.ops.tvmops.j0(torch.zeros(())).item())"
    assert run_python("-c", code).stdout == "1.0\n"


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
