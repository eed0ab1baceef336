"""Third and higher derivatives, which are compiled on demand."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from tvm import te

import tvmops.te
from tvmops.accuracy.exact import long_doubles
from tvmops.accuracy.floats import limits, rounded
from tvmops.accuracy.ulp import local_size
from tvmops.ops import OPERATORS, Elementwise
from tvmops.ops.bessel.derivatives import MOST_DERIVATIVES
from tvmops.scalar.reverse import partial
from tvmops.scalar.value import expand, in_order, parameter
from tvmops.te.formula import wrap

BESSEL = ["j0", "j1", "y0", "y1", "i0", "i1", "k0", "k1", "i0e", "i1e", "k0e", "k1e"]
POWERS = {"sqrt": 0.5, "rsqrt": -0.5}
TOLERANCE = {"float32": 1e-6, "float64": 1e-13}


@functools.cache
def derivative(op, times, dtype="float64"):
    x = te.placeholder((te.var("n", "int64"),), dtype)
    formula = partial(OPERATORS[op].primitive, [times], parameter(0, dtype))
    program = tvmops.te.compile([x], [te.compute(x.shape, lambda i: wrap(formula, [x[i]], dtype))])
    return lambda points: program(rounded(points, dtype))[0]


def bessel_derivatives(op, x, count):
    """By f(n)' = +-f(n - 1) / 2 +- f(n + 1) / 2 (DLMF 10.6.1, 10.29.1), which the formulas do not use."""
    kind, order, scaled = op[0], int(op[1]), op.endswith("e")
    function = functools.partial(getattr(x, f"bessel_{kind}"), **({"scaled": True} if kind in "ik" else {}))
    below, above, rate = {"j": (1, -1, 0), "y": (1, -1, 0), "i": (1, 1, -1), "k": (-1, -1, 1)}[kind]
    values = [function(n) for n in range(order + count + 1)]
    row = [values[abs(n)] * (-1 if kind in "jy" and n < 0 and n % 2 else 1) for n in range(order - count, len(values))]
    for _ in range(count):
        yield row[len(row) // 2] * (1 if scaled else (-rate * x).exp())
        row = [(below * a + above * c) / 2 + scaled * rate * b for a, b, c in zip(row, row[1:], row[2:], strict=False)]


def exact(op, x, times):
    """The derivative that is taken so many times, and the next."""
    for precision in (256, 1024, 4096, 16384, 65536):
        with ctx.workprec(precision):
            if op in POWERS:
                p = arb(POWERS[op])
                balls = [math.prod(p - k for k in range(n)) * arb(x) ** (p - n) for n in (times, times + 1)]
            else:
                balls = list(bessel_derivatives(op, arb(x), times + 2))[times:]
            if min(ball.rel_accuracy_bits() for ball in balls) > 64:
                return long_doubles(balls)
    raise AssertionError(f"no tight enclosure at {x}")


@np.errstate(all="ignore")
def errors(op, times, dtype, x):
    """Relative to the local size. Where the exact result overflows, only the right infinity has no error."""
    reference = np.stack([exact(op, point, times) for point in x.tolist()], axis=1)
    y, limit = derivative(op, times, dtype)(x), limits(dtype)
    found = abs(y - reference[0]) / local_size(x, reference, 0).clip(min=limit.smallest_normal)
    return np.where(abs(reference[0]) > limit.largest, y != np.copysign(np.inf, reference[0]), found)


@pytest.mark.parametrize(
    ("op", "times", "dtype"),
    [(op, 4 + i % 3, "float64") for i, op in enumerate([*BESSEL, *POWERS])]
    + [("j1", 3, "float32"), ("k1e", 3, "float32"), ("rsqrt", 3, "float32"), ("i1e", 32, "float64")],
)
def test_from_the_smallest_float_to_the_largest(op, times, dtype):
    rng, limit = np.random.default_rng(5), limits(dtype)
    ends = [limit.smallest, 1e-30, 1e-8, 712.0, 713.9, 714.1, 730.0, 1e10, 1e30, limit.largest]
    x = rounded([*ends, *range(1, 45), *np.exp(rng.uniform(-4, 5, 40))], dtype)
    assert errors(op, times, dtype, x).max() <= TOLERANCE[dtype]

    function, symmetry = derivative(op, times, dtype), OPERATORS[op].symmetry
    factor = {"even": 1, "odd": -1, "undefined": np.nan}[symmetry] * (-1) ** times
    x = np.append(x, np.inf)
    np.testing.assert_array_equal(function(-x), factor * function(x))
    np.testing.assert_array_equal(function([np.inf, np.nan]), [np.inf if op in ("i0", "i1") else 0, np.nan])
    if symmetry == "undefined":
        assert function([0.0, -0.0]).tolist() == [np.copysign(np.inf, function([1e-3])[0])] * 2


@pytest.mark.parametrize(
    ("op", "times", "limit"),
    [
        ("j0", 4, Fraction(3, 8)),
        ("j1", 3, Fraction(-3, 8)),
        ("j1", 5, Fraction(5, 16)),
        ("i0", 5, 0),
        ("i1", 3, Fraction(3, 8)),
        ("i0e", 6, Fraction(231, 16)),
        ("i1e", 4, 0),  # a kink
        ("cosh", 4, 1),
        ("log1p", 6, -120),
        ("selu", 3, 1.7580993408473768),
    ],
)
def test_limits_at_zero(op, times, limit):
    assert derivative(op, times)([0.0, -0.0]).tolist() == [pytest.approx(float(limit), rel=3e-16, abs=0)] * 2


@pytest.mark.parametrize("op", [name for name, operator in OPERATORS.items() if isinstance(operator, Elementwise)])
def test_formulas_grow_slowly(op):
    def size(times):
        return len(in_order([expand(partial(OPERATORS[op].primitive, [times], parameter(0, "float64")))]))

    assert size(12) <= 1.5 * size(6) + 40


def test_a_derivative_that_would_lose_its_digits_is_refused():
    with pytest.raises(NotImplementedError, match="j1 can be differentiated at most 32 times"):
        partial(OPERATORS["j1"].primitive, [MOST_DERIVATIVES + 1], parameter(0, "float64"))
