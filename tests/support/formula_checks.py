"""For the tests of single formulas: any derivative as a function of arrays, and errors in ULP."""

import numpy as np
from flint import ctx
from tvm import te

import tvmops.te
from tvmops.accuracy.exact import long_doubles
from tvmops.accuracy.ulp import ulp
from tvmops.ops import OPERATORS
from tvmops.scalar.formats import real_dtype
from tvmops.scalar.reverse import partial
from tvmops.scalar.value import parameter
from tvmops.te.formula import wrap


def derivative(op, multi_index, *components, dtype="float64"):
    """Each component of the results, from those of the arrays. It is compiled now."""
    real, n = real_dtype(dtype), te.var("n", "int64")
    tensors = [te.placeholder((n,), real) for _ in components]

    def output(primitive):
        formula = partial(primitive, multi_index, *(parameter(i, real) for i in range(len(tensors))))
        return te.compute((n,), lambda i: wrap(formula, [tensor[i] for tensor in tensors], real))

    outputs = [output(primitive) for primitive in OPERATORS[op].signature.overload(dtype).primitives]
    return tvmops.te.compile(tensors, outputs)(*(np.array(component, real) for component in components))


def from_arb(function, *arrays, bits=200):
    """`function` takes Python floats, and gives a real ball."""
    with ctx.workprec(bits):
        balls = [function(*point) for point in zip(*(array.tolist() for array in arrays), strict=True)]
    assert min(ball.rel_accuracy_bits() for ball in balls) > 60
    return long_doubles(balls)


def worst_ulps(found, exact, size=None):
    """Against the ULP of `size`, or else of the exact value. A NaN that is not expected makes the answer NaN."""
    with np.errstate(all="ignore"):
        errors = abs(found.astype(exact.dtype) - exact) / ulp(abs(exact) if size is None else size, found.dtype.name)
        return np.where((found == exact.astype(found.dtype)) & np.isinf(found), 0, errors).max()


def any_finite(rng, count, dtype):
    x = rng.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    return np.where(np.isfinite(x), x, 1)


def every_finite_half(dtype):
    x = np.arange(2**16, dtype="uint16").view(dtype)
    with np.errstate(invalid="ignore"):
        return x[np.isfinite(x)]
