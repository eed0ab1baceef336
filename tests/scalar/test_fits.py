import json
import math
from fractions import Fraction

import numpy as np
import pytest

import tvmops
from tvmops.compiler.fit import fit_all
from tvmops.compiler.minimax import shortest_fit
from tvmops.scalar.fits import COEFFICIENTS, FitProblem
from tvmops.scalar.formats import FORMATS


def test_the_script_reproduces_every_coefficient():
    assert fit_all() == json.loads(COEFFICIENTS.read_bytes())


def test_a_polynomial_is_found_exactly():
    problem = FitProblem("float32", (0.0, 2.0), lambda t: (1 + t * t / 4, 1), 1e-8, 1.0, None)
    assert shortest_fit(problem) == [1.25, 0.5, 0.25]


def test_a_fit_that_cannot_be_met_raises():
    with pytest.raises(ArithmeticError, match="do not meet the tolerance"):
        shortest_fit(FitProblem("float64", (-1.0, 1.0), lambda t: (abs(t), 1), 1e-16, 0.0, None))


@pytest.mark.parametrize("value", [0.0, -0.0, 1 / 3, -1e-7, 1e-42, 5e-324, 65520.0, 3e38, 1e300, math.inf])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_constants_are_rounded_as_numpy_rounds(dtype, value):
    with np.errstate(over="ignore"):
        expected = np.array(value).astype(dtype)
    assert FORMATS[dtype].encode(value) == expected.view(f"u{expected.itemsize}")


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_integer_selu_is_exact_where_the_product_is_nearly_whole(dtype):
    scale, largest = Fraction("1.0507009873554804934193349852946"), np.iinfo(dtype).max
    closest = [scale.limit_denominator(2**bits).denominator for bits in range(1, largest.bit_length() + 1)]
    saturating = [int(largest / scale) + step for step in (-1, 0, 1, 2)]
    x = [n for n in (0, *closest, *saturating, largest) if n <= largest]
    assert tvmops.selu(np.array(x, dtype)).tolist() == [min(int(n * scale), largest) for n in x]
    assert tvmops.selu(np.array([-1, -2, -largest - 1], dtype)).tolist() == [-1, -1, -1]
