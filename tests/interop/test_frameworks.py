"""What must hold alike in PyTorch and JAX, each in a fresh process."""

import pytest
from programs import run_python

import tvmops
from tvmops.runtime.modules import best_target

pytest.importorskip("torch")
jax = pytest.importorskip("jax")


def pair(x, scale):
    return x * scale, x > 0, tvmops.sum(tvmops.sqrt(x))


def test_an_unused_result_spoils_no_gradient_in_jax():
    jitted = tvmops.jit(pair)
    assert jax.grad(lambda x: jitted(x, 3.0)[0].sum())(jax.numpy.array([0.0, -1.0])).tolist() == [3, 3]


def test_a_loaded_function_without_the_compiler(tmp_path):
    tvmops.export(tmp_path / "f.tvmops", {"pair": pair}, ["float32"], best_target("cpu").name)
    code = """
import sys
sys.modules["tvm"] = None
import numpy as np, tvmops
pair, rows = tvmops.load("f.tvmops").pair, [[0.0, -1.0], [4.0, 16.0]]
tvmops.j0(1.0), pair(np.float32(rows), 3.0)
assert not {"torch", "jax", "pandas", "xarray", "dask"} & set(sys.modules)

import jax
x = jax.numpy.array(rows)
gradients = jax.vmap(jax.grad(lambda x, k: pair(x, k)[0].sum(), (0, 1)), (0, None))(x, 3.0)
assert [each.tolist() for each in gradients] == [[[3, 3], [3, 3]], [-1, 20]]
assert jax.grad(lambda x: pair(x, np.float64(3))[2])(x[1]).tolist() == [0.25, 0.125]
assert "torch" not in sys.modules

import torch
x = torch.tensor(rows, requires_grad=True)
pair(x, np.float64(3))[0].sum().backward()
assert x.grad.tolist() == [[3, 3], [3, 3]]
gradients = torch.vmap(torch.func.grad(lambda x, k: pair(x, k)[0].sum(), (0, 1)), (0, None))(x, torch.tensor(3.0))
assert [each.tolist() for each in gradients] == [[[3, 3], [3, 3]], [-1, 20]]
assert torch.func.grad(lambda x: torch.vmap(pair, (1, None))(x, 3.0)[2].sum())(x[1:]).tolist() == [[0.25, 0.125]]
assert tvmops.j0(torch.zeros(2, 2, dtype=torch.bfloat16).T).tolist() == [[1, 1], [1, 1]]
print("done")
"""
    assert run_python("-c", code, cwd=tmp_path, TVMOPS_HOME=tmp_path / "home").stdout == "done\n"


def test_a_loaded_complex_function_has_each_frameworks_gradient_without_the_compiler(tmp_path):
    functions = {"f": lambda z, w: (z * z * w, tvmops.sum(z * tvmops.conj(z)))}
    tvmops.export(tmp_path / "f.tvmops", functions, ["complex64"], best_target("cpu").name)
    code = """
import sys
sys.modules["tvm"] = None
import jax, torch, tvmops
f, values = tvmops.load("f.tvmops").f, [1 + 2j, 3 - 1j]
losses = [lambda z, w: f(z, w)[0].imag.sum(), lambda z, w: (f(z, w)[0] * f(z, w)[1]).real.sum()]
plain = [lambda z, w: (z * z * w).imag.sum(), lambda z, w: (z * z * w * (z * z.conj()).sum()).real.sum()]
for grad, vmap, array in [(jax.grad, jax.vmap, jax.numpy.array), (torch.func.grad, torch.vmap, torch.tensor)]:
    for pair in zip(losses, plain):
        gradients = [vmap(grad(loss, (0, 1)), (0, None))(array([values]), array(2 - 1j)) for loss in pair]
        ours, theirs = ([each.tolist() for each in both] for both in gradients)
        print(ours == theirs)
"""
    assert run_python("-c", code, cwd=tmp_path, TVMOPS_HOME=tmp_path / "home").stdout == "True\n" * 4
