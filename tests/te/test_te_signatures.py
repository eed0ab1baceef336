"""`tvmops.te` for operators of several arrays, several results and complex arguments."""

import numpy as np
import pytest
from tvm import te

import tvmops.te

N = te.var("n", "int64")
X, Y = (te.placeholder((N,), "float64", name) for name in "xy")
x, y = np.random.default_rng(0).uniform(0.1, 3, (2, 37))


def test_two_arrays_and_two_results():
    sine, cosine = tvmops.te.sincos(tvmops.te.hypot(X, y=Y))
    results = tvmops.te.compile([X, Y], [sine, cosine, *tvmops.te.gradient(sine, [Y])])(x, y)
    r = np.hypot(x, y)
    np.testing.assert_allclose(results, [np.sin(r), np.cos(r), np.cos(r) * y / r], atol=1e-14)


def test_a_complex_operand_or_result_is_a_pair():
    real, imag = tvmops.te.exp((X, Y))
    outputs = [real, imag, tvmops.te.abs((X, 2.0)), *tvmops.te.gradient(real, [Y])]
    power = np.exp(x + 1j * y)
    expected = [power.real, power.imag, np.hypot(x, 2), -power.imag]
    np.testing.assert_allclose(tvmops.te.compile([X, Y], outputs)(x, y), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "operands", "cause"),
    [
        ("selu", [(X, Y)], "must be real"),
        ("exp", [(X, Y, X)], "or a pair"),
        ("hypot", [X], "takes x and y"),
        ("iv", [(X, Y), X], "takes real expressions"),
    ],
)
def test_a_wrong_operand_is_named(name, operands, cause):
    with pytest.raises(TypeError, match=cause):
        getattr(tvmops.te, name)(*operands)
