"""What the compiler made, run under other releases of apache-tvm-ffi, which other_versions.sh installs."""

import sys
from pathlib import Path

import pytest
from programs import ROOT, run_python

from tvmops.abi.manifest import home
from tvmops.runtime.modules import best_target

RELEASES = [Path(sys.prefix, "ffi", age) for age in ("oldest", "newest")]
PROGRAM = """
import sys, numpy as np, tvmops
from tvmops.runtime.modules import chosen_modules

@tvmops.jit
def f(x, a):
    return tvmops.sum(tvmops.j0(a * x) * x, 0)

def show(*results):
    print(*(np.asarray(result).tobytes().hex() for result in results))

x = np.linspace(0.1, 9, 600_000).reshape(-1, 3)
if "tvm" not in sys.modules:
    tvmops.export("f.tvmops", {"g": lambda x: x * x + tvmops.k0(x)}, "float64", sys.argv[1])
g = tvmops.load("f.tvmops").g
print(chosen_modules("cpu").holder(tvmops.abi.kernels.Kernel("sqrt", "value", "float64")).origin)
show(tvmops.sqrt(x)[-1], tvmops.kv(2.5, x[::-50_000]), tvmops.tril(x[:3]), tvmops.mean(x), f(x, 2.0), g(x[0]))
assert sys.modules["tvm"] or "torch" not in sys.modules  # TVM imports it

import torch, tvm_ffi
t = torch.tensor(x[:4], requires_grad=True)
show(*torch.autograd.grad(f(t, 2.0).sum() + g(t).sum() + tvmops.y1(t).sum(), t), tvmops.j0(t.detach().half().T))
print(tvm_ffi.convert(torch.bfloat16), type(tvm_ffi.use_torch_stream()).__name__)

import jax
jax.config.update("jax_enable_x64", True)
show(*jax.jit(lambda x: (tvmops.i0e(x)[-1], f(x, 2.0), jax.grad(lambda x: g(x).sum())(x[0])))(x))

import ctypes
for library in tvmops.abi.manifest.SHIPPED_MODULES.glob("*/*.so"):
    ctypes.CDLL(library)  # it binds every symbol now, also those that only a GPU would need
print(tvm_ffi.__version__)
"""


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    """The folder, and what the program printed beside the compiler."""
    folder, target = tmp_path_factory.mktemp("warmed"), best_target("cpu").name
    settings = {"cwd": folder, "TVMOPS_HOME": folder / "home"}
    (folder / "home").mkdir()
    (folder / "home" / "objects").symlink_to(home() / "objects")
    run_python("-m", "tvmops", "build", "--isa", target, "--ops", "sqrt", "--dtypes", "float64", **settings)
    return settings, run_python("-c", PROGRAM, target, **settings).stdout.splitlines()


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_warmed_home_and_an_exported_file_give_the_same_bits(warmed, release):
    (settings, expected), program = warmed, "import sys; sys.modules['tvm'] = None" + PROGRAM
    *results, version = run_python("-c", program, **settings, PYTHONPATH=f"{release}:{ROOT}").stdout.splitlines()
    assert (release / f"apache_tvm_ffi-{version}.dist-info").is_dir()
    assert results == expected[:-1] and results[0] == "user"
