"""tril and triu through the public call, against NumPy's."""

import pickle

import numpy as np
import pytest
from runtime_helpers import BFLOAT16, FLOAT_TYPES, assert_same_bits, sample
from test_arrays import LAYOUTS, _any_size, extra_bytes  # noqa: F401

import tvmops
from tvmops import grad, tril, triu, vjp
from tvmops.ops import OPERATORS

both = pytest.mark.parametrize("op", ["tril", "triu"])


@both
@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("dtype", OPERATORS["tril"].dtypes)
def test_every_type_and_diagonal(op, dtype):
    dtype = BFLOAT16 if dtype == "bfloat16" else np.dtype(dtype)
    for shape in [(1, 1), (3, 1), (9, 13), (2, 150), (2, 3, 7, 4), (40, 2, 2)]:
        a = (sample(shape) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)
        for k in (-shape[-2] - 1, -2, 0, 1, 70, shape[-1] - 1, shape[-1]):
            assert_same_bits(getattr(tvmops, op)(a, k), getattr(np, op)(a, k))


@both
@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name not in ("vector", "0-d")])
def test_every_layout(op, layout):
    for dtype in ("uint8", "float32", "complex128"):
        a = LAYOUTS[layout](sample((5, 8, 11), dtype))
        for k in (-3, 0, 2):
            assert_same_bits(getattr(tvmops, op)(a, k=k), getattr(np, op)(a.astype(dtype), k))


@pytest.mark.parametrize("k", [2**31, 2**63, 10**400, np.int64(2**63 - 1), np.uint64(2**64 - 1), np.int8(127)])
def test_any_integer_is_a_diagonal(k):
    for a in (sample((3, 4)), sample((3, 4)).T):
        for kept, dropped in [(tril(a, k), triu(a, k)), (triu(a, -int(k)), tril(a, -int(k)))]:
            assert_same_bits(kept, a)
            assert not dropped.any()


def test_what_is_dropped_leaves_no_trace():
    assert_same_bits(tril([[1, np.nan], [-0.0, np.inf]]), np.array([[1, 0], [-0.0, np.inf]]))


@both
@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_gradients(op, dtype):
    ours, numpys = getattr(tvmops, op), getattr(np, op)
    a, dy = sample((2, 5, 6), dtype), sample((2, 5, 6), dtype, seed=1)
    assert_same_bits(vjp(ours)(a, dy, k=1), numpys(dy, 1))
    assert_same_bits(vjp(ours)(a.T, dy.T, -1), numpys(dy.T, -1))
    assert_same_bits(vjp(ours)(a, dy[0, 0]), numpys(np.broadcast_to(dy[0, 0], a.shape)))
    assert_same_bits(grad(ours)(a, -2), numpys(np.ones_like(a), -2))


def test_the_gradient_at_integers_is_a_float():
    assert_same_bits(grad(tril)(np.eye(3, dtype=int)), np.tri(3))


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize("op", [tril, triu])
def test_the_second_derivative_takes_what_the_first_does(op):
    second, out = pickle.loads(pickle.dumps(grad(grad(op)))), np.ones((4, 3)).T
    for x, k in [(np.ones((3, 4), int), 0), (np.ones((3, 4), bool), 9), (np.full((3, 4), np.nan), -9)]:
        assert_same_bits(second(x, k), np.zeros((3, 4)))
    assert second(x, k=1, out=out) is out and not out.any()


@pytest.mark.usefixtures("_any_size")
def test_out_in_place_and_overlapping():
    before = sample((21, 20))
    for source, target in [(lambda a: a, lambda a: a), (lambda a: a[:-1], lambda a: a[1:]), (lambda a: a[1:].T,) * 2]:
        a = before.copy()
        assert_same_bits(triu(source(a), 1, out=target(a)), np.triu(source(before), 1))
    a = before[1:].copy()
    assert_same_bits(tril(a, out=a.T), np.tril(before[1:]))


def test_transposed_matrices_are_not_copied():
    a = np.ones((1000, 1000), "float32").T
    assert tril(a).flags.f_contiguous
    assert extra_bytes(lambda: tril(a)) < 50_000


def test_a_mask_is_kept():
    assert tril(np.ma.array(np.ones((2, 2)), mask=[[0, 1], [1, 0]])).mask.tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda: tril(np.ones(3)), ValueError, "two or more dimensions.*has 1"),
        (lambda: grad(triu)(2.0), ValueError, "two or more dimensions.*has 0"),
        (lambda: tril(np.eye(2), 1.0), TypeError, "k must be an integer, not float"),
        (lambda: tril([["a"]]), TypeError, "string"),
        (lambda: tril(np.eye(2, dtype=np.clongdouble)), TypeError, "complex256"),
        (lambda: grad(tril)(np.eye(2, dtype="complex64")), TypeError, r"grad\(tril\).*complex64"),
    ],
)
def test_errors_name_the_cause(call, error, named):
    with pytest.raises(error, match=named):
        call()
