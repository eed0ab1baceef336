"""The operators inside Numba's compiled functions."""

import os
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pytest

import tvmops
from tvmops.ops import OPERATORS

numba = pytest.importorskip("numba")


def assert_compiles_to_the_same(f, *args):
    got, expected = numba.njit(f)(*args), f(*args)
    np.testing.assert_array_equal(got, expected)
    return got


def test_every_operator():
    signatures = {name: op.signature for name, op in OPERATORS.items() if not op.signature.core_axes}
    calls = [
        f"tvmops.{name}({'n, ' * (len(signature.arrays) - 1)}{x})"
        for name, signature in signatures.items()
        for x in ["x", "z"][: 1 + bool(signature.complex)]
    ]
    f, args = eval(f"lambda n, x, z: ({', '.join(calls)})"), (np.int64(2), 3.0, 1.5 + 2j)
    assert dict(zip(calls, numba.njit(f)(*args), strict=True)) == dict(zip(calls, f(*args), strict=True))


def test_types_are_those_of_numpy_scalars():
    def f(n, x, z):
        return (
            tvmops.j0(x),
            tvmops.iv(n, x),
            tvmops.iv(x, x),
            tvmops.hankel1(x, x),
            tvmops.abs(z),
            tvmops.kv(x, z),
            tvmops.j0(n),
            tvmops.selu(n),
        )

    compiled, args = numba.njit(f), (np.int32(2), np.float32(0.7), np.complex64(1 + 2j))
    assert compiled(*args) == f(*args)
    assert [str(kind) for kind in compiled.nopython_signatures[0].return_type] == [y.dtype.name for y in f(*args)]


def test_derivatives_and_wrappers():
    slope, second, by_order = tvmops.grad(tvmops.j0), tvmops.grad(tvmops.grad(tvmops.j0)), tvmops.grad(tvmops.iv)

    def f(x, flag):
        return (
            *(slope(x), second(x), by_order(1.5, x), tvmops.grad(tvmops.k0)(x), tvmops.grad(tvmops.kv, 1)(0.5, x)),
            *(
                tvmops.spherical_jn(2, x, derivative=flag),
                tvmops.spherical_jn(2, z=x),
                tvmops.kn(2, x),
                tvmops.jvp(1, x),
            ),
        )

    assert_compiles_to_the_same(f, 1.5, True)
    assert numba.njit(lambda n, x: tvmops.kn(n, x))(2.7, 1.5) == tvmops.kv(2, 1.5)


@pytest.mark.parametrize(
    ("f", "z"), [(tvmops.yvp, np.float64(1.5)), (tvmops.kvp, np.complex128(1.5 + 1j)), (tvmops.jvp, np.float32(2))]
)
def test_derivatives_by_count(f, z):
    compiled = numba.njit(lambda v, z, n: f(v, z, n=n))
    rtol = 1e-13 if np.iscomplexobj(z) else 0  # each library rounds a complex product or quotient in its own way
    for n in range(7):
        for v, x in ((np.float32(1e-20), z / 10**12), (np.float32(1e6), z + 10**6), (np.float32(1e6), z * 0)):
            np.testing.assert_allclose(compiled(v, x, n), f(v, x, n), rtol=rtol)
        for v, x in ((np.float32(0.3), z), (np.float32(-2), type(z)(1e-200 if type(z) is np.float64 else 9))):
            np.testing.assert_allclose(compiled(v, x, n), f(v, x, n), rtol=rtol)
        for v, x in ((np.float32(-0.5), z * 0), (np.float32(2.3), z * -800), (np.float32(90.3), z / 10**5)):
            np.testing.assert_allclose(compiled(v, x, n), f(v, x, n), rtol=rtol)
    with pytest.raises(ValueError, match="non-negative"):
        compiled(v, z, -1)


def test_vectorize_warns_of_nothing():
    x = np.array([0, 1e-320, 1.5, -1, 1e3, 1e300, np.inf, np.nan])
    with warnings.catch_warnings(action="error"), np.errstate(all="warn"):
        got = numba.vectorize(["float64(float64)"])(lambda x: tvmops.k0(x))(x)
    np.testing.assert_array_equal(got, tvmops.k0(x))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: tvmops.tril(x, 1), "takes matrices"),
        (lambda x: tvmops.j0(x), "takes scalars"),
        (lambda x: tvmops.j0(1j), "does not support the type complex128"),
        (lambda x: tvmops.grad(tvmops.sincos)(1.0), "only precompiled derivatives"),
    ],
)
def test_typing_errors(f, message):
    with pytest.raises(numba.TypingError, match=message):
        numba.njit(f)(np.ones((2, 2)))


PROGRAM = """
import tvmops, sys
assert "numba" not in sys.modules
import numba, numpy as np

@numba.njit(parallel=True, cache=True)
def f(x, g):
    y = np.empty_like(x)
    for i in numba.prange(x.size):
        y[i] = tvmops.j0(x[i]) + tvmops.kvp(1.5, x[i]) + g(x[i])
    return y

x = np.linspace(1, 30, 1000)
assert (f(x, tvmops.y1) == tvmops.j0(x) + tvmops.kvp(1.5, x) + tvmops.y1(x)).all()
print(len(f.stats.cache_hits))
"""


def test_prange_and_the_cache_in_a_new_process(tmp_path):
    """The second process first meets each kernel in Numba's threads, with no compilation before it."""
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "NUMBA_CACHE_DIR": str(tmp_path)}
    for hits in ("0", "1"):
        done = subprocess.run(
            [sys.executable, tmp_path / "program.py"], env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.stdout.strip() == hits, done.stderr


@pytest.mark.parametrize("imports", ["numba, tvmops", "tvmops, numba"])
def test_a_wrapper_may_be_the_first_that_numba_meets(imports, tmp_path):
    """With Numba second it takes the entry point, which is copied here in case tvmops is not installed."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    if imports.endswith("numba"):
        (folder := tmp_path / "stand_in-1.dist-info").mkdir()
        (folder / "METADATA").write_text("Name: stand-in\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(
            f"[numba_extensions]\ninit = {project['entry-points']['numba_extensions']['init']}"
        )
    program = f"import {imports}; assert numba.njit(lambda x: tvmops.kn(1, x))(1.5) == tvmops.kv(1, 1.5)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=300)
