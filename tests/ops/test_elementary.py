"""What the checks of all operators do not reach: the hardest angles, and derivatives of high order."""

import math
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from formula_checks import derivative

import tvmops
import tvmops.te
from tvmops.accuracy.exact import exact_reference
from tvmops.accuracy.floats import differing, rounded
from tvmops.accuracy.ulp import ulp_errors
from tvmops.compiler.minimax import as_fraction
from tvmops.ops import OPERATORS
from tvmops.scalar.formats import FLOATS, FORMATS


def nearest_to_right_angles(dtype):
    """For each exponent, the significands whose multiples of it come closest, by continued fractions."""
    format = FORMATS[dtype]
    with ctx.workprec(1400):
        quarters = as_fraction(2 / arb.pi())
    for exponent in range(-format.precision, format.bias - format.fraction_bits + 1):
        share = quarters * Fraction(2) ** exponent % 1
        for bits in (format.precision, format.precision - 1):
            yield math.ldexp(share.limit_denominator(2**bits - 1).denominator, exponent)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["sin", "cos"])
def test_the_floats_nearest_to_zeros_keep_their_relative_accuracy(op, dtype):
    operator, x = OPERATORS[op], np.array(list(nearest_to_right_angles(dtype)), dtype)
    reference = exact_reference(operator, x)
    assert abs(reference[:2]).min() < (2.0**-60 if dtype == "float64" else 2.0**-29)
    assert not operator.bound(dtype, 0).local
    assert ulp_errors(operator, 0, x, getattr(tvmops, op)(x), reference).max() <= 2


@pytest.mark.parametrize(
    ("op", "fifth"),
    [
        ("expm1", np.exp),
        ("log", lambda x: np.where(x < 0, np.nan, 24 / abs(x) ** 5)),
        ("log1p", lambda x: np.where(x < -1, np.nan, 24 / (1 + x) ** 5)),
        ("cos", lambda x: -np.sin(x)),
        ("sinh", np.cosh),
        ("tanh", lambda x: 8 * (2 - 15 * np.tanh(x) ** 2 + 15 * np.tanh(x) ** 4) / np.cosh(x) ** 2),
        ("abs", lambda x: 0 * np.sign(x)),
    ],
)
def test_fifth_derivatives(op, fifth):
    x = np.array([-np.inf, -3, -1, -0.5, -0.0, 0, 0.3, 2, 40, np.inf, np.nan])
    (found,) = derivative(op, (5,), x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, fifth(x), rtol=1e-14)


def test_a_star_import_of_the_expressions_leaves_the_builtin_abs_alone():
    assert "abs" in dir(tvmops.te) and "abs" not in tvmops.te.__all__


@pytest.mark.parametrize("dtype", FLOATS)
def test_sincos_has_the_bits_of_sin_and_cos(dtype):
    rng = np.random.default_rng(1)
    x = rounded(np.concatenate([rng.normal(size=999) * np.exp2(rng.uniform(-9, 120, 999)), [-0.0, np.inf]]), dtype)
    for found, alone in zip(tvmops.sincos(x), (tvmops.sin(x), tvmops.cos(x)), strict=True):
        assert not differing(found, alone).any()
